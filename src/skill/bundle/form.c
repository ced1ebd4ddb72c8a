#include "alcove/skill/bundle/form.h"

#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/skill/archive/path.h"
#include "alcove/skill/metadata/keys.h"
#include "alcove/skill/metadata/script.h"
#include "alcove/skill/metadata/skill_text.h"
#include "skill/metadata/front_matter.h"
#include "skill/metadata/skillmd.h"

#define TEXT_BYTES (512 << 10)

int form_check_debian_package(json_t **value, struct error *err)
{
    const char *name = json_string_value(*value);

    if (strchr("+-.", *name) || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789+-.")])
        return error_field(err, "", "must be the name of a Debian package");
    return 0;
}

static const struct field script_fields[] = {
    FIELD("name", STRING, "Its name, in any words. `Hash text` becomes scripts/hash-text.py.",
          .min = 1, .max = 200, .flags = FIELD_REQUIRED | FIELD_PRINTABLE),
    FIELD("language", ENUM, "By default what its name or first line says, or else `python`.",
          .choices = language_names),
    FIELD("code", STRING, "Its source.", .min = 1, .max = TEXT_BYTES, .flags = FIELD_REQUIRED),
    FIELD("description", STRING, "What it does.", .fallback = "\"\""),
    FIELD("arguments", LIST, "What it takes.", .max = 64,
          .item = FIELD_ITEM(OBJECT, .fields = script_argument_fields), .fallback = "[]"),
    FIELD_END_AS("FormScript"),
};

const struct field form_fields[] = {
    FIELD("name", STRING, "Of a form: the skill's name, in any words.", .max = 600,
          .flags = FIELD_PRINTABLE),
    FIELD("description", STRING, "Of a form: what it does, and when to use it."),
    FIELD("instructions", STRING, "Of a form: what the model should do, in Markdown.",
          .max = TEXT_BYTES),
    FIELD("scripts", LIST, "Of a form: its scripts.", .max = 100,
          .item = FIELD_ITEM(OBJECT, .fields = script_fields)),
    FIELD("keys", LIST, "Of a form: the variables that it needs.", .max = KEYS_MAX,
          .item = FIELD_ITEM(OBJECT, .fields = keys_fields), .check = keys_check_list),
    FIELD("packages", LIST, "Of a form: the Debian packages that it needs.", .max = 100,
          .item = FIELD_ITEM(STRING, .min = 2, .max = 128, .check = form_check_debian_package)),
    FIELD("files", MAP, "Of a form: other texts by their paths, such as requirements.txt.",
          .max = 200, .item = FIELD_ITEM(STRING, .max = TEXT_BYTES)),
    FIELD_END,
};

/* In double quotes, with everything escaped that front_matter.c or YAML would refuse or change. */
static void put_quoted(struct buf *out, const char *key, const char *text)
{
    size_t length = strlen(text);
    uint32_t character;
    int size;

    buf_printf(out, "%s: \"", key);
    for (; (size = text_decode(text, length, &character)) > 0; text += size, length -= (size_t)size)
        if (character < 0x20 || (character >= 0x7f && character <= 0xa0) || character == 0x2028 ||
            character == 0x2029 || character == 0xfeff || character >> 1 == 0x7fff)
            buf_printf(out, "\\u%04x", character);
        else
            buf_printf(out, "%s%.*s", strchr("\"\\", *text) ? "\\" : "", size, text);
    buf_puts(out, "\"\n");
}

/* A name that is a script's file name already stays as it is. */
static char *script_path(const json_t *script, struct error *err)
{
    const char *name = doc_text(script, "name");
    const struct language *language = language_named(doc_text(script, "language"));
    struct script_kind named = script_kind_of(name, "");
    const char *suffix = script_kind_of(name, doc_text(script, "code")).suffix;
    AUTO_FREE char *plain = NULL;

    if (named.suffix && language && named.language != language)
        return error_null(error_field(
            err, "scripts", "the script \"%s\" is not named like one in %s", name, language->name));
    if (named.suffix)
        return mem_printf("%s%s", text_starts(name, "scripts/") ? "" : "scripts/", name);
    if (language || !suffix)
        suffix = (language ? language : &languages[LANGUAGE_PYTHON])->scripts[0].suffix;
    plain = name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] ? skillmd_name(name)
                                                                        : mem_strdup(name);
    return mem_printf("scripts/%s%s", plain, suffix);
}

/* Gives the clean path, which `files` owns. */
static const char *add_file(json_t *files, const char *field, const char *given, json_t *text,
                            struct error *err)
{
    AUTO_FREE char *path = path_clean(given, err);

    if (!path) {
        TEXT_COPY(err->field, field);
        return NULL;
    }
    if (!*path || json_object_get(files, path) || (path_is_manifest(path) && !strchr(path, '/')))
        return error_null(
            error_field(err, field, "%s can't have \"%.300s\": that path is taken", field, given));
    json_object_set(files, path, text);
    return json_object_iter_key(json_object_iter_at(files, path));
}

/* Gives what is said about each, by its path. */
static json_t *add_scripts(json_t *files, const json_t *scripts, struct error *err)
{
    AUTO_JSON json_t *described = json_object();

    DOC_EACH (script, scripts) {
        AUTO_FREE char *wanted = script_path(script, err);
        const char *path =
            wanted ? add_file(files, "scripts", wanted, doc_get(script, "code"), err) : NULL;

        if (!path)
            return NULL;
        json_object_set_new(described, path,
                            json_pack("{s:O, s:O}", "description", doc_get(script, "description"),
                                      "arguments", doc_get(script, "arguments")));
    }
    return TAKE(described);
}

/* The model reads the instructions, so that is where it learns of the scripts. */
static void put_scripts(struct buf *out, json_t *described)
{
    if (json_object_size(described))
        buf_puts(out, "\n## Scripts\n");
    DOC_EACH_MEMBER (path, script, described) {
        const char *about = doc_text(script, "description");

        buf_printf(out, "\n### `%s`\n\n%s%s", path, about, *about ? "\n\n" : "");
        DOC_EACH (argument, doc_get(script, "arguments")) {
            AUTO_FREE char *line = skill_text_line(doc_text(argument, "description"), TEXT_BYTES);

            buf_printf(out, "- `%s` (%s, %s)%s%s\n", doc_text(argument, "name"),
                       doc_text(argument, "type"),
                       doc_bool(argument, "required") ? "required" : "optional", *line ? ": " : "",
                       line);
        }
    }
}

/* As JSON in a string, since the specification allows nothing else in `metadata`. */
static void put_metadata(struct buf *out, const json_t *form, const char *title, json_t *described)
{
    AUTO_JSON json_t *install = json_array(), *own = NULL;
    AUTO_FREE char *text = NULL;

    DOC_EACH (package, doc_get(form, "packages"))
        json_array_append_new(install, json_pack("{s:s, s:O}", "kind", "apt", "package", package));
    own = json_pack("{s:s, s:O, s:O*, s:O}", "title", title, "scripts", described, "envVars",
                    doc_get(form, "keys"), "install", install);
    text = json_dumps(own, JSON_ENSURE_ASCII);
    buf_puts(out, "metadata:\n");
    put_quoted(out, "  alcove", text);
}

static char *trimmed(const json_t *form, const char *field)
{
    const char *text = doc_text(form, field);

    return text ? skill_text_trim(text, strlen(text)) : mem_strdup("");
}

static int add_manifest(json_t *files, const json_t *form, json_t *described, struct error *err)
{
    AUTO_FREE char *title = trimmed(form, "name"), *name = skillmd_name(title);
    AUTO_FREE char *description = trimmed(form, "description");
    AUTO_BUF struct buf out = BUF_INIT(SKILLMD_MAX_BYTES);
    const char *instructions = doc_text(form, "instructions");

    if (!*title)
        return error_field(err, "name", "name must not be blank");
    if (!*description)
        return error_field(err, "description", "description must say when to use the skill");
    buf_puts(&out, "---\n");
    put_quoted(&out, "name", name);
    put_quoted(&out, "description", description);
    put_metadata(&out, form, title, described);
    if (out.length > FRONT_MATTER_MAX_BYTES)
        out.overflow = true;
    buf_printf(&out, "---\n\n%s", instructions ? instructions : description);
    if (!text_ends(buf_text(&out), "\n"))
        buf_puts(&out, "\n");
    put_scripts(&out, described);
    if (out.overflow)
        return error_field(err, "scripts",
                           "the descriptions of scripts and keys may have %u KB in all",
                           FRONT_MATTER_MAX_BYTES >> 10);
    doc_set_text(files, PATH_MANIFEST, buf_text(&out));
    return 0;
}

json_t *form_write(const json_t *form, struct error *err)
{
    AUTO_JSON json_t *files = json_object();
    AUTO_JSON json_t *described = add_scripts(files, doc_get(form, "scripts"), err);

    if (!described)
        return NULL;
    DOC_EACH_MEMBER (path, text, doc_get(form, "files"))
        if (!add_file(files, "files", path, text, err))
            return NULL;
    return add_manifest(files, form, described, err) < 0 ? NULL : TAKE(files);
}
