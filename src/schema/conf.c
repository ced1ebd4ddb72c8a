#include "alcove/schema/conf.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define syntax_error(err, ...) error_set(err, ERROR_INVALID, "invalid_syntax", __VA_ARGS__)

struct parser {
    const struct field *table;
    const char *section;
    json_t *doc;
    json_t *seen; /* from key to line */
    int line;
};

static char *trim(char *text)
{
    size_t length = strlen(text);

    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

static void cut_comment(char *line)
{
    bool quoted = false;

    for (char *at = line; *at; at++) {
        if (quoted && *at == '\\' && at[1])
            at++;
        else if (*at == '"')
            quoted = !quoted;
        else if (*at == '#' && !quoted && (at == line || isspace((unsigned char)at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

/* Makes {"a": {"b": value}} of "a.b", and puts the names of fields in lower case on the way. */
static json_t *make_patch(const struct field *parent, char *key, const char *text)
{
    struct field field = {.type = FIELD_TYPE_STRING};
    char *rest = NULL;

    if (parent->type == FIELD_TYPE_MAP) {
        field = *parent->item;
    } else {
        rest = key;
        key = strsep(&rest, ".");
        for (char *at = key; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        field_find(parent->fields, key, &field);
    }
    return json_pack("{s:o}", key,
                     rest ? make_patch(&field, rest, text) : field_from_text(&field, text));
}

static int assign(struct parser *parser, const char *key, const char *text, struct error *err)
{
    AUTO_FREE char *path = mem_printf("%s%s%s", parser->section, *parser->section ? "." : "", key);
    AUTO_JSON json_t *unquoted = NULL, *patch = NULL;
    size_t length = strlen(path);
    json_t *doc, *earlier;

    if (*text == '"') {
        unquoted = json_loads(text, JSON_DECODE_ANY, NULL);
        text = json_string_value(unquoted);
        if (!text)
            return syntax_error(err, "a value in quotes must be one JSON string");
    }
    if (length > FIELD_ID_MAX)
        return syntax_error(err, "the key is longer than %d bytes", FIELD_ID_MAX);
    patch = make_patch(FIELD_ITEM(OBJECT, .fields = parser->table), path, text);
    earlier = json_object_getn(parser->seen, path, length);
    if (earlier)
        return syntax_error(err, "%s is already set on line %d", key,
                            (int)json_integer_value(earlier));
    json_object_setn_new(parser->seen, path, length, json_integer(parser->line));
    doc = field_apply(parser->table, FIELD_DRAFT, parser->doc, patch, err);
    if (!doc)
        return -1;
    json_decref(parser->doc);
    parser->doc = doc;
    return 0;
}

static int parse_line(struct parser *parser, char *line, struct error *err)
{
    char *equals;

    if (!text_valid(line, strlen(line)))
        return syntax_error(err, "this is not UTF-8; save the file as UTF-8");
    cut_comment(line);
    line = trim(line);
    if (!*line || *line == ';')
        return 0;
    if (*line == '[' && text_ends(line, "]")) {
        line[strlen(line) - 1] = '\0';
        parser->section = trim(line + 1);
        return 0;
    }
    equals = strchr(line, '=');
    if (!equals || equals == line)
        return syntax_error(err, "expected `key = value` or `[section]`");
    *equals = '\0';
    return assign(parser, trim(line), trim(equals + 1), err);
}

json_t *conf_parse(const struct field *table, const char *bytes, size_t length, struct error *err)
{
    AUTO_FREE char *text = mem_strndup(bytes, length);
    AUTO_JSON json_t *seen = json_object();
    struct parser parser = {.table = table, .section = "", .seen = seen};
    char *rest = text + text_bom_length(text);

    if (strlen(text) != length)
        return error_null(error_set(err, ERROR_INVALID, "invalid_syntax",
                                    "it contains NUL, as UTF-16 does; save the file as UTF-8"));
    parser.doc = json_object();
    for (parser.line = 1; rest; parser.line++) {
        if (parse_line(&parser, strsep(&rest, "\n"), err) < 0) {
            error_prefix(err, "line %d", parser.line);
            json_decref(parser.doc);
            return NULL;
        }
    }
    return parser.doc;
}

json_t *conf_read(const struct field *table, const char *path, struct error *err)
{
    AUTO_BUF struct buf text = BUF_INIT(CONF_MAX_BYTES);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    json_t *doc = NULL;

    if (fd < 0)
        error_fill_errno(err, "open");
    else if (buf_read_fd(&text, fd, err) == 0)
        doc = conf_parse(table, buf_text(&text), text.length, err);
    if (!doc)
        error_prefix(err, "%s", path);
    return doc;
}
