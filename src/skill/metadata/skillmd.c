#include "skill/metadata/skillmd.h"

#include <string.h>
#include <strings.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/sha256.h"
#include "alcove/skill/metadata/keys.h"
#include "alcove/skill/metadata/skill_text.h"
#include "alcove/skill/metadata/warning.h"
#include "skill/metadata/front_matter.h"

#define TITLE_CHARS 200
#define DESCRIPTION_CHARS 1024 /* by the specification */
#define KEPT_DESCRIPTION_CHARS 4096

/* In any letter case. */
static json_t *member(json_t *front, const char *wanted)
{
    json_t *found = json_object_get(front, wanted);

    DOC_EACH_MEMBER (key, value, front)
        if (!found && strcasecmp(key, wanted) == 0)
            found = value;
    return found;
}

/* To YAML, `[Beta: a tool]` is a list with a mapping in it. To its author it was text. */
static void flatten(json_t *value, struct buf *text)
{
    if (json_is_string(value))
        buf_printf(text, "%s ", json_string_value(value));
    DOC_EACH (item, value)
        flatten(item, text);
    DOC_EACH_MEMBER (key, item, value) {
        buf_printf(text, "%s: ", key);
        flatten(item, text);
    }
}

static char *text_of(json_t *front, const char *key)
{
    AUTO_BUF struct buf text = BUF_INIT(2 * FRONT_MATTER_MAX_BYTES);

    flatten(member(front, key), &text);
    return skill_text_trim(buf_text(&text), text.length);
}

static void check_keys(json_t *front, json_t *warnings)
{
    static const char *const known[] = {"name",          "description", "license",
                                        "compatibility", "metadata",    "allowed-tools"};
    AUTO_BUF struct buf unknown = BUF_INIT(400);

    DOC_EACH_MEMBER (key, value, front) {
        size_t i = 0;

        while (i < COUNT_OF(known) && !text_equal(key, known[i]))
            i++;
        if (i == COUNT_OF(known))
            buf_printf(&unknown, "%s%s", unknown.length ? ", " : "", key);
    }
    if (unknown.length)
        warning_add(warnings, "unknown_keys",
                    "The front matter has keys that the specification lacks: %s.", unknown.data);
}

static char *first_heading(const char *body)
{
    const char *sign = *body == '#' ? body : strstr(body, "\n#");
    const char *words = sign ? sign + strspn(sign, "\n#") : "";
    AUTO_FREE char *heading = mem_strndup(words, strcspn(words, "\n"));

    return skill_text_line(heading, TITLE_CHARS);
}

/* The first run of lines that are no heading, rule, picture, table or markup. */
static char *first_paragraph(const char *body)
{
    AUTO_BUF struct buf paragraph = BUF_INIT(SKILLMD_MAX_BYTES);
    AUTO_FREE char *copy = mem_strdup(body);
    bool in_code = false;

    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        bool fence = text_starts(line += strspn(line, " \t>"), "```");

        in_code ^= fence;
        if (!fence && !in_code && !strchr("#<|!", *line) && line[strspn(line, "-=*_ ")])
            buf_printf(&paragraph, "%s ", line);
        else if (paragraph.length)
            break;
    }
    return skill_text_line(buf_text(&paragraph), DESCRIPTION_CHARS);
}

char *skillmd_name(const char *words)
{
    AUTO_FREE char *name = skill_text_to_name(words);
    char digits[9];

    if (*name)
        return TAKE(name);
    sha256_hex(words, strlen(words), digits, sizeof(digits));
    return mem_printf("skill-%s", digits);
}

static void warn_of_name(const char *stated, const char *name, const char *folder, json_t *warnings)
{
    AUTO_FREE char *folders = skill_text_to_name(folder);

    if (!*stated)
        warning_add(warnings, "no_name", "SKILL.md states no name. It is called \"%s\".", name);
    else if (!text_equal(stated, name))
        warning_add(warnings, "invalid_name",
                    "The name \"%.200s\" is not up to 64 lower-case letters, digits and hyphens. "
                    "It is called \"%s\".",
                    stated, name);
    if (*stated && *folder && !text_equal(folders, name))
        warning_add(warnings, "folder_name",
                    "The folder \"%.200s\" is not named like the skill, which is called \"%s\".",
                    folder, name);
}

static int read_name(json_t *manifest, json_t *front, const char *body, const char *folder,
                     json_t *warnings, struct error *err)
{
    AUTO_FREE char *stated = text_of(front, "name"), *heading = first_heading(body);
    const char *words = *stated ? stated : *folder ? folder : heading;
    const char *title = doc_text(front, "metadata.alcove.title");
    AUTO_FREE char *name = skillmd_name(words);
    AUTO_FREE char *line = skill_text_line(title ? title : words, TITLE_CHARS);

    if (!*words)
        return error_set(err, ERROR_INVALID, "no_skill",
                         "the skill has no name: state one in SKILL.md, give that a heading, or "
                         "put it in a folder");
    warn_of_name(stated, name, folder, warnings);
    doc_set_text(manifest, "name", name);
    doc_set_text(manifest, "title", line);
    return 0;
}

static json_t *read_description(json_t *front, const char *body, const char *title,
                                json_t *warnings)
{
    AUTO_FREE char *stated = text_of(front, "description"), *summary = NULL, *opening = NULL;
    size_t length = strlen(stated);

    if (text_count(stated, length) > DESCRIPTION_CHARS)
        warning_add(warnings, "long_description",
                    "The description is longer than %d characters. Up to %d are kept.",
                    DESCRIPTION_CHARS, KEPT_DESCRIPTION_CHARS);
    if (length)
        return doc_stringn(stated, text_head(stated, length, KEPT_DESCRIPTION_CHARS));
    warning_add(warnings, "no_description",
                "SKILL.md states no description, so its opening words stand in for one.");
    summary = text_of(front, "summary");
    opening = first_paragraph(*summary ? summary : body);
    return doc_string(*opening ? opening : title);
}

json_t *skillmd_read(const char *text, const char *folder, json_t *warnings, struct error *err)
{
    const char *body = text;
    AUTO_JSON json_t *front = front_matter_read(text, &body, warnings, err),
                     *manifest = json_object();

    if (!front || read_name(manifest, front, body, folder, warnings, err) < 0)
        return NULL;
    check_keys(front, warnings);
    json_object_set_new(manifest, "description",
                        read_description(front, body, doc_text(manifest, "title"), warnings));
    doc_set_text(manifest, "instructions", body + strspn(body, "\n"));
    json_object_set_new(manifest, "keys", keys_declared(front, warnings));
    json_object_set(manifest, "front_matter", front);
    return TAKE(manifest);
}
