/* A SKILL.md with its front matter, and the scripts that are searched for keys. */
#include "alcove/mask/variable_name.h"
#include "alcove/skill/metadata/keys.h"
#include "alcove/skill/metadata/script.h"
#include "alcove/skill/metadata/skill_text.h"
#include "fuzz.h"
#include "skill/metadata/front_matter.h"
#include "skill/metadata/scan.h"
#include "skill/metadata/skillmd.h"

/* It is stored as JSON, and must be read again. */
static void require_storable(const json_t *value)
{
    AUTO_FREE char *text = doc_dump(value);
    AUTO_JSON json_t *again = text ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;

    REQUIRE(json_equal(value, again));
}

static void require_keys(const json_t *keys)
{
    const json_t *key;
    struct error err;
    size_t i;

    REQUIRE(json_array_size(keys) <= KEYS_MAX);
    json_array_foreach (keys, i, key)
        REQUIRE(variable_name_check_key("", doc_text(key, "name"), &err) == 0);
}

/* A name is a folder's, and is what it would be named. */
static void require_name(const char *name)
{
    AUTO_FREE char *again = skillmd_name(name);

    REQUIRE(*name && strlen(name) <= SKILL_TEXT_NAME_BYTES && text_printable(name, strlen(name)));
    REQUIRE(!strpbrk(name, "/. ") && text_equal(name, again));
}

static void check_manifest(struct input input)
{
    AUTO_JSON json_t *warnings = json_array(), *manifest = NULL, *script = NULL;
    AUTO_FREE char *text = skill_text_decode(input.bytes, input.length, warnings);
    struct error err;

    REQUIRE(fuzz_is_utf8(text) && !strchr(text, '\r'));
    front_matter_begins_document(text);
    manifest = skillmd_read(text, input.length % 2 ? "folder" : "", warnings, &err);
    if (!manifest) {
        fuzz_require_refusal(&err);
        return;
    }
    require_name(doc_text(manifest, "name"));
    require_keys(doc_get(manifest, "keys"));
    REQUIRE(doc_text(manifest, "description") &&
            text_ends(text, doc_text(manifest, "instructions")));
    script =
        script_describe("a.py", &languages[LANGUAGE_PYTHON], doc_get(manifest, "front_matter"));
    require_storable(manifest);
    require_storable(warnings);
    require_storable(script);
}

static void check_name(struct input input)
{
    AUTO_FREE char *words = fuzz_line(&input), *name = skillmd_name(words);

    require_name(name);
}

static void check_script(struct input input)
{
    AUTO_FREE char *text = fuzz_text(input);
    AUTO_JSON json_t *suggested = json_array();
    AUTO_BUF struct buf script = FUZZ_BUF;

    script_kind_of("run", text);
    scan_code(text, "a", suggested);
    scan_shell(text, "a", suggested);
    scan_prose(text, "a", suggested);
    require_keys(suggested);
    buf_puts(&script, text);
    REQUIRE(script_mend(&script) == (script.length != strlen(text)));
}

const struct fuzz_part fuzz_parts[] = {
    {'m', check_manifest}, {'n', check_name}, {'s', check_script}, {0}};
