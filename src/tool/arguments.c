#include "tool/arguments.h"

#include <ctype.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "tool/result_text.h"

#define MOST_NAMED 10
#define NAME_CHARS 64
#define SPACES " \t\r\n"

/* What other sandboxes call a field. In all lists here, letter case, "_" and "-" don't count. */
static const struct {
    const char *field, *names;
    unsigned flags; /* that the field must have */
} synonyms[] = {
    {"code", "python_code javascript program script source_code", 0},
    {"command", "cmd commands code script shell_command", 0},
    {"timeout_s", "timeout timeout_sec timeout_secs timeout_seconds timeout_ms time_limit", 0},
    {"skill", "skill_name", 0},
    {"skill", "name", FIELD_REQUIRED},
    {"name", "skill skill_name", FIELD_REQUIRED},
    {"name", "filename", 0},
    {"script", "script_name script_path path file_path file", 0},
    {"args", "arguments argv", 0},
    {"file", "path file_path", 0},
    {"path", "file_path file filename target_file absolute_path relative_path image image_path", 0},
    {"path", "dir dir_path directory directory_path target_directory folder", 0},
    {"first_line", "start_line line_start start offset", 0},
    {"lines", "limit max_lines num_lines line_count", 0},
    {"content", "contents file_text file_content text data", 0},
    {"old_text", "old_str old_string old old_content search find", 0},
    {"new_text", "new_str new_string new new_content replace replacement", 0},
    {"replace_all", "all global", 0},
    {"recursive", "recurse", 0},
    {"page", "page_number", 0},
    {"url", "link uri", 0},
    {"expires_in_s", "expires_in expires_in_seconds ttl ttl_seconds", 0},
    {"expression", "expr formula", 0},
};

/*
 * A tool that changes something does not ignore these: it would destroy or give away something
 * other than was meant. With one of the `usual` values, they ask for what it does anyway.
 */
static const struct {
    const char *names, *usual, *advice;
} unignorable[] = {
    {"cwd workdir working_dir working_directory dir dir_path directory folder",
     "false . ./ /workspace /workspace/", "code starts in /workspace, and can change its folder"},
    {"append mode write_mode", "false w wt write overwrite rewrite create",
     "a file is written whole; add to one with edit_file or with code"},
    {"overwrite", "true", "a file that is there is replaced; look for it first"},
    {"create_only exclusive no_clobber if_not_exists backup", "false",
     "a file that is there is replaced; look for it first"},
    {"insert_line line line_number first_line start_line end_line view_range offset position "
     "occurrence",
     "", "say where by the text that stands there, with edit_file"},
    {"count max_replacements expected_replacements", "1",
     "the text must stand there once, or set replace_all"},
    {"regex is_regex use_regex", "false", "text is matched exactly"},
    {"base64 is_base64 binary", "false", "write binary files with code"},
    {"dry_run preview", "false", "a call takes effect"},
    {"env environment env_vars", "", "set variables in the code"},
    {"stdin input args arguments argv", "", "put it in the code"},
    {"background run_in_background is_background detach", "false",
     "to leave a program running, end its shell line with `>log 2>&1 &`"},
    {"password private expires expires_at expiry max_downloads", "false",
     "anyone who has a link can use it, for expires_in_s"},
};

static bool is_same_name(const char *name, const char *word, size_t length)
{
    for (const char *end = word + length;; name++, word++) {
        name += strspn(name, "_-");
        while (word < end && *word == '_')
            word++;
        if (word == end || tolower((unsigned char)*name) != *word)
            return word == end && !*name;
    }
}

static bool is_among(const char *name, const char *words)
{
    for (size_t length; (length = strcspn(words, " ")); words += length + (words[length] == ' '))
        if (is_same_name(name, words, length))
            return true;
    return false;
}

static bool find_field(const struct field *table, const char *name, struct field *found)
{
    FIELD_EACH (at, table)
        if (is_among(name, at.field.name))
            return field_find(table, at.field.name, found);
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (is_among(name, synonyms[i].names) && field_find(table, synonyms[i].field, found) &&
            (found->flags & synonyms[i].flags) == synonyms[i].flags)
            return true;
    return false;
}

/* What a string holds as JSON; NULL if it holds none, or is no string. */
static json_t *parse(const json_t *value)
{
    if (!json_is_string(value))
        return NULL;
    return doc_parse(json_string_value(value), json_string_length(value), &(struct error){0});
}

static bool is_empty_text(const json_t *value)
{
    return json_is_string(value) && !json_string_length(value);
}

/* Any value as a word: a string's own text, or its JSON. The caller frees it. */
static char *spell(const json_t *value)
{
    AUTO_FREE char *brief = json_is_string(value) ? NULL : doc_print(value);
    AUTO_JSON json_t *again = brief ? json_loads(brief, JSON_DECODE_ANY, NULL) : NULL;

    if (!brief)
        return mem_strdup(json_string_value(value));
    return json_equal(again, value) ? TAKE(brief) : doc_dump(value);
}

static json_t *as_word(json_t *value)
{
    AUTO_FREE char *word = json_is_string(value) || json_is_null(value) ? NULL : spell(value);

    return word ? json_string(word) : json_incref(value);
}

/* Of ["line"] and ["bash", "-lc", "line"]. Other lists could be words or lines. */
static json_t *shell_line_of(const json_t *list)
{
    const char *shell = json_string_value(json_array_get(list, 0));
    const char *option = json_string_value(json_array_get(list, 1));

    if (json_array_size(list) == 3 && shell && option &&
        is_among(text_last_part(shell), "bash sh") &&
        (text_equal(option, "-c") || text_equal(option, "-lc")))
        return json_array_get(list, 2);
    return json_array_size(list) == 1 ? json_array_get(list, 0) : NULL;
}

/* Fractions and booleans are left to be refused: nothing tells 1.10 from 1.1, or True from true. */
static json_t *as_text(const struct field *field, json_t *value)
{
    AUTO_FREE char *document = NULL;

    if (json_is_integer(value))
        return as_word(value);
    if (text_equal(field->name, "command") && shell_line_of(value))
        return json_incref(shell_line_of(value));
    if (!text_equal(field->name, "content") || !json_is_object(value))
        return json_incref(value);
    document = spell(value);
    return json_sprintf("%s\n", document);
}

/* A number of seconds may have its unit. */
static json_t *as_number(const struct field *field, json_t *value)
{
    const char *text = json_string_value(value);
    size_t length = text ? strspn(text, " +-.0123456789eE") : 0;
    AUTO_JSON json_t *number = length ? doc_parse(text, length, &(struct error){0}) : NULL;

    if (number && (!text[length] || (text_ends(field->name, "_s") &&
                                     is_among(text + length, "s sec secs second seconds"))))
        return TAKE(number);
    return json_incref(value);
}

static json_t *as_bool(json_t *value)
{
    AUTO_FREE char *word = spell(value);

    if (is_among(word, "true yes") || text_equal(word, "1"))
        return json_true();
    return is_among(word, "false no 0") ? json_false() : json_incref(value);
}

/* Text with spaces could be one item or several, so it stays as it is. */
static json_t *as_list(const struct field *field, json_t *value)
{
    const char *text = json_string_value(value);
    AUTO_JSON json_t *parsed = parse(value);
    json_t *items = json_is_array(parsed) ? parsed : value, *list;

    if (!json_is_array(items)) {
        if (json_is_number(value) || (text && *text != '[' && !strpbrk(text, SPACES)))
            return json_pack("[o]", as_word(value));
        return json_incref(value);
    }
    list = json_array();
    DOC_EACH (item, items)
        json_array_append_new(list, field->item->type == FIELD_TYPE_STRING ? as_word(item)
                                                                           : json_incref(item));
    return list;
}

static json_t *as_document(json_t *value)
{
    AUTO_JSON json_t *parsed = parse(value);

    return json_is_object(parsed) || json_is_array(parsed) ? TAKE(parsed) : json_incref(value);
}

/* What does not fit the type is given back, for the table to refuse. */
static json_t *convert(const struct field *field, json_t *value)
{
    switch (field->type) {
    case FIELD_TYPE_BOOL:
        return as_bool(value);
    case FIELD_TYPE_INT:
    case FIELD_TYPE_NUMBER:
        return as_number(field, value);
    case FIELD_TYPE_LIST:
        return as_list(field, value);
    case FIELD_TYPE_OBJECT:
    case FIELD_TYPE_MAP:
    case FIELD_TYPE_ANY:
        return as_document(value);
    default:
        return as_text(field, value);
    }
}

/* What a model sends for a field that it has no use for. */
static bool is_absent(const struct field *field, const json_t *value)
{
    bool is_number = field->type == FIELD_TYPE_INT || field->type == FIELD_TYPE_NUMBER;

    if (json_is_null(value) || field->flags & FIELD_REQUIRED)
        return json_is_null(value);
    return is_empty_text(value) ||
           (is_number && field->min > 0 && json_is_number(value) && json_number_value(value) == 0);
}

static int take_known(const struct field *field, const char *name, json_t *given, json_t *taken,
                      struct error *err)
{
    AUTO_JSON json_t *value = is_absent(field, given) ? json_null() : convert(field, given);
    const json_t *earlier = json_object_get(taken, field->name);

    if (is_absent(field, value))
        return 0;
    if (is_among(name, "timeout_ms") && json_is_number(value)) {
        AUTO_JSON json_t *milliseconds = value;

        value = json_real(json_number_value(milliseconds) / 1000);
    }
    if (earlier && !json_equal(earlier, value))
        return error_field(err, field->name,
                           "%s is given twice, under two names and with different values",
                           field->name);
    return json_object_set(taken, field->name, value);
}

static int check_language(const struct tool *tool, const char *word, struct error *err)
{
    for (const struct language *other = languages; other < languages + LANGUAGE_COUNT; other++)
        if (!text_equal(other->tool, tool->name) &&
            (is_among(word, other->name) || is_among(word, other->e2b_name)))
            return error_field(err, "language", "%s does not run %s; %s does", tool->name,
                               other->name, other->tool);
    return 0;
}

static int check_ignorable(const struct tool *tool, const char *name, const json_t *value,
                           struct error *err)
{
    AUTO_FREE char *word = spell(value);

    if (tool->read_only || !*word || is_among(word, "null [] {}"))
        return 0;
    if (is_among(name, "language lang") && tool_language(tool))
        return check_language(tool, word, err);
    for (size_t i = 0; i < COUNT_OF(unignorable); i++)
        if (is_among(name, unignorable[i].names) && !is_among(word, unignorable[i].usual))
            return error_field(err, name, "%s has no argument %.64s, and did nothing: %s",
                               tool->name, name, unignorable[i].advice);
    return 0;
}

/* `end_line`, and `view_range` as [first, last], where -1 is the end. Gives whether it took them.
 */
static bool take_range(const struct field *table, const char *name, json_t *value, json_t *taken)
{
    AUTO_JSON json_t *range = as_document(value), *end = NULL;
    json_t *start = json_object_get(taken, "first_line");
    json_int_t first, last;
    struct field lines;

    if (!field_find(table, "lines", &lines) || json_object_get(taken, "lines"))
        return false;
    if (is_among(name, "view_range line_range") && json_array_size(range) == 2 && !start) {
        start = json_array_get(range, 0);
        end = as_number(&lines, json_array_get(range, 1));
    } else if (is_among(name, "end_line last_line line_end end")) {
        end = as_number(&lines, value);
    }
    first = start ? json_integer_value(start) : 1;
    last = json_integer_value(end);
    if (first < 1 || (last < first && last != -1))
        return false;
    doc_set_int(taken, "first_line", first);
    if (last != -1)
        doc_set_int(taken, "lines", last - first + 1);
    return true;
}

/* The name of the only field that is required, or NULL. */
static const char *sole_field(const struct field *table)
{
    const char *name = NULL;
    int count = 0;

    FIELD_EACH (at, table)
        if (at.field.flags & FIELD_REQUIRED && count++ == 0)
            name = at.field.name;
    return count == 1 ? name : NULL;
}

/* The object itself, from its JSON text, from a wrapper, or from the one value that it needs. */
static json_t *unwrap(const struct field *table, json_t *given)
{
    AUTO_JSON json_t *whole = as_document(given), *inner = NULL;
    const char *text = json_string_value(whole);
    void *only = json_object_size(whole) == 1 ? json_object_iter(whole) : NULL;

    if (json_is_null(whole) || is_empty_text(whole))
        return json_object();
    /* With a brace, it is more likely an object that was cut short. */
    if (text && text[strspn(text, SPACES)] != '{' && sole_field(table))
        return json_pack("{s:O}", sole_field(table), whole);
    if (only && is_among(json_object_iter_key(only), "arguments args parameters params input"))
        inner = as_document(json_object_iter_value(only));
    return json_is_object(inner) ? TAKE(inner) : TAKE(whole);
}

json_t *arguments_take(const struct tool *tool, json_t *given, json_t *ignored, struct error *err)
{
    AUTO_JSON json_t *whole = unwrap(tool->fields, given);
    AUTO_JSON json_t *taken = json_object();
    struct field field;

    if (!json_is_object(whole))
        return error_null(error_field(err, "", "the arguments must be a JSON object"));
    DOC_EACH_MEMBER (name, value, whole)
        if (find_field(tool->fields, name, &field) &&
            take_known(&field, name, value, taken, err) < 0)
            return NULL;
    DOC_EACH_MEMBER (name, value, whole) {
        if (find_field(tool->fields, name, &field) || take_range(tool->fields, name, value, taken))
            continue;
        if (check_ignorable(tool, name, value, err) < 0)
            return NULL;
        json_array_append_new(ignored,
                              doc_stringn(name, text_head(name, strlen(name), NAME_CHARS)));
    }
    return field_complete(tool->fields, FIELD_PUT, taken, err);
}

void arguments_tell_ignored(const json_t *ignored, struct buf *text)
{
    size_t count = json_array_size(ignored);

    if (!count)
        return;
    if (text->length && text->data[text->length - 1] != '\n')
        buf_puts(text, "\n");
    buf_printf(text, "[Ignored, as this tool has no such argument%s: ", count == 1 ? "" : "s");
    for (size_t i = 0; i < count && i < MOST_NAMED; i++) {
        buf_puts(text, i ? ", " : "");
        result_text_of_name("", json_string_value(json_array_get(ignored, i)), text);
    }
    buf_puts(text, count > MOST_NAMED ? " and more.]\n" : ".]\n");
}
