#include "skill/metadata/front_matter.h"

#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/skill/metadata/skill_text.h"
#include "alcove/skill/metadata/warning.h"
#include "skill/metadata/front_yaml.h"

#define BLANKS " \t\n"
#define KEY_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."
#define NO_BREAK_SPACE "\xc2\xa0"
#define MAX_SALVAGE_DEPTH 6

struct reading {
    size_t weight;
    struct error *err;
};

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

static bool is_blank(const char *line)
{
    return strchr("\n", line[strspn(line, " \t")]) != NULL;
}

static bool is_fence(const char *line, const char *sign)
{
    return strspn(line, sign) >= 3 && is_blank(line + strspn(line, sign));
}

static bool is_item(const char *text)
{
    return text[0] == '-' && text[1] == ' ';
}

/* The length of `name` in `name: value`, or 0. */
static size_t key_length(const char *text)
{
    size_t length = strspn(text, KEY_LETTERS);

    return text[length + strspn(text + length, " ")] == ':' ? length : 0;
}

/* The code unit in an escape such as \ud83d, or 0. */
static unsigned long escaped_unit(const char *text)
{
    char digits[5] = "";

    if (!text_starts(text, "\\u"))
        return 0;
    TEXT_COPY(digits, text + 2);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtoul(digits, NULL, 16) : 0;
}

/* YAML has no tabs for indenting, nor JSON's bare DEL and its pairs of escapes for emoji. */
static char *mend(const char *text)
{
    AUTO_BUF struct buf mended = BUF_INIT(4 * strlen(text));

    for (bool indenting = true; *text; text++) {
        unsigned long high = escaped_unit(text), low = high ? escaped_unit(text + 6) : 0;

        indenting = *text == '\n' || (indenting && strchr(" \t", *text));
        if (high >> 10 == 0x36 && low >> 10 == 0x37) {
            buf_printf(&mended, "\\U%08lx", 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)));
            text += 11;
        } else if (*text == '\x7f') {
            buf_puts(&mended, "\\x7f");
        } else if (indenting && *text == '\t') {
            buf_puts(&mended, "  ");
        } else {
            buf_append(&mended, text, 1);
        }
    }
    return buf_take(&mended);
}

static int parse(struct reading *reading, const char *text, json_t **value)
{
    return front_yaml_parse(text, strlen(text), &reading->weight, value, reading->err);
}

/* Words as they stand, without the quotes or the sign of a block around them. */
static json_t *as_text(const char *text)
{
    bool block = *text && strchr("|>", *text) && is_blank(text + 1 + strspn(text + 1, "+-"));
    AUTO_FREE char *line = skill_text_line(block ? next_line(text) : text, FRONT_MATTER_MAX_BYTES);
    size_t length = strlen(line);

    if (length >= 2 && strchr("\"'", *line) && line[length - 1] == *line)
        return doc_stringn(line + 1, length - 2);
    return doc_string(line);
}

/* An entry goes on until the next key or item that is indented no further than it is. */
static const char *end_of_entry(const char *entry)
{
    size_t indent = strspn(entry, " ");
    const char *line = next_line(entry);

    for (; *line; line = next_line(line)) {
        const char *start = line + strspn(line, " ");

        if ((size_t)(start - line) <= indent &&
            (*start == '#' || key_length(start) || (is_item(start) && is_item(entry + indent))))
            break;
    }
    return line;
}

static json_t *salvage(struct reading *reading, const char *text, int depth);

/* `entry` is one `key: value` or `- item`, with all its lines. */
static int salvage_entry(struct reading *reading, char *entry, int depth, json_t *into)
{
    char *start = entry + strspn(entry, " ");
    AUTO_FREE char *key = mem_strndup(start, key_length(start));
    AUTO_JSON json_t *value = NULL;
    int valid = parse(reading, entry, &value);
    const char *rest;

    if (valid < 0)
        return -1;
    if (json_array_extend(into, value) == 0 || json_object_update(into, value) == 0)
        return 0;
    json_decref(TAKE(value));
    if (is_item(start)) {
        *start = ' ';
        if ((value = salvage(reading, entry, depth + 1)))
            json_array_append(into, value);
        return value ? 0 : -1;
    }
    if (!*key)
        return 0;
    rest = strchr(start, ':') + 1;
    rest += strspn(rest, " \t");
    if (*rest == '\n' || *rest == '{')
        value = salvage(reading, rest + (*rest == '\n'), depth + 1);
    else
        value = as_text(rest);
    json_object_set(into, key, value);
    return value ? 0 : -1;
}

/* Reads entry by entry, so that one which is not valid costs no other its meaning. */
static json_t *salvage(struct reading *reading, const char *text, int depth)
{
    const char *start = text + strspn(text, BLANKS);
    AUTO_JSON json_t *value = NULL;

    if (depth && parse(reading, text, &value) != 0)
        return TAKE(value);
    if (depth && (depth == MAX_SALVAGE_DEPTH || !(key_length(start) || is_item(start))))
        return as_text(start);
    value = depth && is_item(start) ? json_array() : json_object();
    while (*text) {
        bool idle = is_blank(text) || text[strspn(text, " ")] == '#';
        const char *end = idle ? next_line(text) : end_of_entry(text);
        AUTO_FREE char *entry = mem_strndup(text, (size_t)(end - text));

        if (!idle && salvage_entry(reading, entry, depth, value) < 0)
            return NULL;
        text = end;
    }
    return TAKE(value);
}

static json_t *read_yaml(struct reading *reading, const char *yaml, json_t *warnings)
{
    json_t *value = NULL;
    AUTO_FREE char *mended = NULL;
    int valid = parse(reading, yaml, &value);

    if (valid < 0 || json_is_object(value))
        return value;
    if (!valid)
        warning_add(warnings, "invalid_yaml",
                    "The front matter is not valid YAML (%.200s). It was read entry by entry.",
                    reading->err->detail);
    json_decref(value);
    mended = mend(yaml);
    return salvage(reading, mended, 0);
}

/* The specification allows only strings in `metadata`, so some put JSON into them. */
static int open_up(struct reading *reading, json_t *holder, const char *key, json_t *warnings)
{
    const char *text = json_string_value(json_object_get(holder, key));
    AUTO_FREE char *mended = text && text[strspn(text, BLANKS)] == '{' ? mend(text) : NULL;
    AUTO_JSON json_t *value = NULL;

    if (!mended)
        return 0;
    if (parse(reading, mended, &value) < 0)
        return -1;
    if (json_is_object(value))
        return json_object_set(holder, key, value);
    warning_add(warnings, "invalid_metadata",
                "The JSON in \"%.100s\" can't be read, so no keys or packages were taken from it.",
                key);
    return 0;
}

static int read_metadata(struct reading *reading, json_t *front, json_t *warnings)
{
    bool nested = false;
    json_t *metadata;

    if (open_up(reading, front, "metadata", warnings) < 0)
        return -1;
    /* A copy, since an alias may share it. */
    metadata = json_object();
    json_object_update(metadata, json_object_get(front, "metadata"));
    json_object_set_new(front, "metadata", metadata);
    DOC_EACH_MEMBER (key, value, metadata) {
        nested |= json_is_object(value) || json_is_array(value);
        if (open_up(reading, metadata, key, warnings) < 0)
            return -1;
    }
    if (nested)
        warning_add(warnings, "nested_metadata",
                    "The metadata is nested, where the specification has only strings. It was "
                    "read as it is.");
    return 0;
}

/* Some put a licence or a note in a comment before the front matter. */
static const char *skip_preamble(const char *text)
{
    const char *end;

    while (text_starts(text += strspn(text, BLANKS), "<!--") && (end = strstr(text, "-->")))
        text = end + strlen("-->");
    return text;
}

bool front_matter_begins_document(const char *text)
{
    const char *start = skip_preamble(text);

    return is_fence(start, "-") || (*start == '#' && start[strspn(start, "#")] == ' ');
}

/* Text from a web page has no-break spaces where YAML needs plain ones. */
static void loosen_spaces(char *yaml)
{
    char *to = yaml;

    for (const char *from = yaml; *from; from++) {
        bool loose = text_starts(from, NO_BREAK_SPACE) && (to == yaml || strchr("\n :-,", to[-1]));

        *to++ = (char)(loose ? ' ' : *from);
        from += loose;
    }
    *to = '\0';
}

/* Gives the YAML, or NULL. Without a closing fence, it ends at the first blank line. */
static char *split(const char *text, const char **body, json_t *warnings)
{
    const char *fence = skip_preamble(text), *first = next_line(fence), *line = first;

    if (!is_fence(fence, "-"))
        return NULL;
    while (*line && !is_fence(line, "-") && !is_fence(line, "."))
        line = next_line(line);
    if (!*line) {
        for (line = first; !is_blank(line);)
            line = next_line(line);
        warning_add(warnings, "invalid_yaml",
                    "The front matter has no closing \"---\". It was read up to a blank line.");
    }
    *body = next_line(line);
    return mem_strndup(first, (size_t)(line - first));
}

json_t *front_matter_read(const char *text, const char **body, json_t *warnings, struct error *err)
{
    AUTO_FREE char *yaml = split(text, body, warnings);
    struct reading reading = {.err = err};
    AUTO_JSON json_t *front = NULL;

    if (yaml && strlen(yaml) > FRONT_MATTER_MAX_BYTES)
        return error_null(error_set(err, ERROR_INVALID, "yaml_too_large",
                                    "the YAML at the top of SKILL.md is longer than %u KB",
                                    FRONT_MATTER_MAX_BYTES >> 10));
    if (yaml)
        loosen_spaces(yaml);
    front = yaml ? read_yaml(&reading, yaml, warnings) : json_object();
    if (!front)
        return NULL;
    if (!json_object_size(front)) {
        warning_add(warnings, "no_front_matter", "SKILL.md has no front matter.");
        *body = text;
    }
    return read_metadata(&reading, front, warnings) < 0 ? NULL : TAKE(front);
}
