#include "alcove/skill/metadata/script.h"

#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/skill/metadata/keys.h"

/* Those that are known for scripts, though runs have no language for them. */
static const struct language_script others[] = {
    {".ts", "deno"}, {".rb", "ruby"}, {".pl", "perl"}, {0}};

const struct field script_argument_fields[] = {
    FIELD("name", STRING, "Its name.", .min = 1, .max = 256,
          .flags = FIELD_REQUIRED | FIELD_PRINTABLE),
    FIELD("type", STRING, "Its type, such as `string` or `number`.", .min = 1, .max = 64,
          .flags = FIELD_PRINTABLE, .fallback = "\"string\""),
    FIELD("description", STRING, "What it means.", .fallback = "\"\""),
    FIELD("required", BOOL, "Whether the script needs it.", .fallback = "false"),
    FIELD_END_AS("ScriptArgument"),
};

/* One of the two is NULL. */
static struct script_kind find(const char *suffix, const char *program)
{
    for (size_t i = 0; i <= LANGUAGE_COUNT; i++) {
        const struct language *language = i < LANGUAGE_COUNT ? &languages[i] : NULL;

        for (const struct language_script *at = language ? language->scripts : others; at->suffix;
             at++)
            if (suffix ? strcasecmp(suffix, at->suffix) == 0 : text_equal(program, at->program))
                return (struct script_kind){at->suffix, language};
    }
    return (struct script_kind){0};
}

/* In `#!/usr/bin/env -S python3.11 -u`, the words are env, -S, python and -u. */
static struct script_kind by_first_line(const char *text)
{
    AUTO_FREE char *line = mem_strndup(text, strcspn(text, "\r\n"));
    struct script_kind kind = {0};

    for (char *rest = line, *word; !kind.suffix && (word = strsep(&rest, "/ \t!"));) {
        word[strcspn(word, "0123456789")] = '\0';
        kind = find(NULL, word);
    }
    return kind;
}

struct script_kind script_kind_of(const char *path, const char *text)
{
    const char *suffix = strrchr(text_last_part(path), '.');
    const char *line = text + text_bom_length(text);
    bool announced = text_starts(line, "#!") && line[2 + strspn(line + 2, " ")] == '/';
    struct script_kind kind = announced ? by_first_line(line) : (struct script_kind){0};

    if (!kind.suffix && suffix)
        kind = find(suffix, NULL);
    return !kind.suffix && announced ? (struct script_kind){"", NULL} : kind;
}

bool script_mend(struct buf *text)
{
    size_t was = text->length;

    /* One that carries binary data after its commands must stay as it is. */
    if (!was || strlen(text->data) != was)
        return false;
    text->length = text_to_unix(text->data, TEXT_CRLF);
    return text->length != was;
}

static json_t *read_arguments(const json_t *stated)
{
    json_t *arguments = json_array();

    DOC_EACH (one, stated) {
        AUTO_JSON json_t *given =
            json_pack("{s:s?, s:s?, s:s?, s:b}", "name", doc_text(one, "name"), "type",
                      doc_text(one, "type"), "description", doc_text(one, "description"),
                      "required", keys_read_flag(doc_get(one, "required"), false));
        AUTO_JSON json_t *valid =
            field_apply(script_argument_fields, FIELD_PUT, NULL, given, &(struct error){0});

        if (valid)
            json_array_append_new(arguments,
                                  field_show(script_argument_fields, valid, FIELD_VIEW_PUBLIC));
    }
    return arguments;
}

json_t *script_describe(const char *path, const struct language *language, const json_t *front)
{
    const json_t *stated = json_object_get(doc_get(front, "metadata.alcove.scripts"), path);

    return json_pack("{s:s, s:s?, s:s?, s:o}", "path", path, "language",
                     language ? language->name : NULL, "description",
                     doc_text(stated, "description"), "arguments",
                     read_arguments(doc_get(stated, "arguments")));
}
