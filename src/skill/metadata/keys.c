#include "alcove/skill/metadata/keys.h"

#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/mask/variable_name.h"
#include "alcove/skill/metadata/skill_text.h"
#include "alcove/skill/metadata/warning.h"

#define DESCRIPTION_CHARS 1000

static int check_name(json_t **value, struct error *err)
{
    return variable_name_check_key("", json_string_value(*value), err);
}

const struct field keys_fields[] = {
    FIELD("name", STRING, "The variable's name.", .max = VARIABLE_NAME_MAX, .check = check_name,
          .flags = FIELD_REQUIRED),
    FIELD("required", BOOL, "Whether a run stops when it has no value.", .fallback = "true"),
    FIELD("description", STRING, "What it is, for the person who is asked for it.",
          .max = 4 * DESCRIPTION_CHARS, .fallback = "\"\""),
    FIELD("source", ENUM, "Who says that the skill needs it.", .flags = FIELD_READ_ONLY,
          .choices = FIELD_CHOICES("declared", "administrator", "suggested")),
    FIELD_END_AS("SkillKey"),
};

static json_t *find(const json_t *keys, const char *name)
{
    DOC_EACH (key, keys)
        if (text_equal(doc_text(key, "name"), name))
            return key;
    return NULL;
}

int keys_check_list(json_t **value, struct error *err)
{
    DOC_EACH (key, *value)
        if (find(*value, doc_text(key, "name")) != key)
            return error_field(err, "", "has %s twice", doc_text(key, "name"));
    return 0;
}

static json_t *find_or_add(json_t *keys, const char *name, const char *source)
{
    if (!find(keys, name))
        json_array_append_new(keys, json_pack("{s:s, s:b, s:s, s:s}", "name", name, "required",
                                              false, "description", "", "source", source));
    return find(keys, name);
}

bool keys_read_flag(const json_t *value, bool otherwise)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};

    for (size_t i = 0; json_is_string(value) && i < COUNT_OF(words); i++)
        if (strcasecmp(json_string_value(value), words[i]) == 0)
            return i % 2;
    return otherwise;
}

struct declaring {
    json_t *keys;
    json_t *warnings;
    bool required; /* unless an entry says otherwise */
};

/* `details` is an object, a description or NULL. */
static void declare(const struct declaring *all, const char *name, const json_t *details)
{
    const char *about =
        json_is_string(details) ? json_string_value(details) : doc_text(details, "description");
    AUTO_FREE char *description = skill_text_line(about ? about : "", DESCRIPTION_CHARS);
    bool optional = keys_read_flag(doc_get(details, "optional"), !all->required);
    struct error why;
    json_t *key;

    if (variable_name_check_key("", name, &why) < 0) {
        warning_add(all->warnings, "key_refused", "The key \"%.128s\" was refused: a key %.300s.",
                    name, why.detail);
        return;
    }
    if (json_array_size(all->keys) == KEYS_MAX && !find(all->keys, name)) {
        warning_add(all->warnings, "key_refused", "The key %s was refused: a skill may have %d.",
                    name, KEYS_MAX);
        return;
    }
    key = find_or_add(all->keys, name, "declared");
    if (keys_read_flag(doc_get(details, "required"), !optional))
        json_object_set_new(key, "required", json_true());
    if (*description)
        doc_set_text(key, "description", description);
}

/* Names in a string, an object with a name, details by name, or a list of any of those. */
static void declare_all(const struct declaring *all, json_t *given)
{
    AUTO_FREE char *names = mem_strdup(json_string_value(given));

    for (char *rest = names, *name; (name = strsep(&rest, ", \n"));)
        if (*name)
            declare(all, name, NULL);
    DOC_EACH (item, given)
        declare_all(all, item);
    if (doc_text(given, "name"))
        declare(all, doc_text(given, "name"), given);
    else if (!doc_get(given, "required") && !doc_get(given, "description"))
        DOC_EACH_MEMBER (name, item, given)
            declare(all, name, item);
}

static void declare_in(const json_t *holder, json_t *keys, json_t *warnings)
{
    declare_all(&(struct declaring){keys, warnings, true}, doc_get(holder, "requires.env"));
    declare_all(&(struct declaring){keys, warnings, false}, doc_get(holder, "primaryEnv"));
    declare_all(&(struct declaring){keys, warnings, true}, doc_get(holder, "envVars"));
}

json_t *keys_declared(const json_t *front, json_t *warnings)
{
    json_t *keys = json_array();

    DOC_EACH_MEMBER (name, holder, doc_get(front, "metadata"))
        declare_in(holder, keys, warnings);
    declare_in(doc_get(front, "metadata"), keys, warnings);
    declare_in(front, keys, warnings);
    return keys;
}

void keys_suggest(json_t *suggested, const char *name, const char *path)
{
    if (json_array_size(suggested) < KEYS_MAX && variable_name_well_formed(name) &&
        !find(suggested, name) && !variable_name_is_reserved(name))
        json_object_set_new(find_or_add(suggested, name, "suggested"), "description",
                            json_sprintf("Used in %s.", path));
}

json_t *keys_merge(const json_t *declared, const json_t *administrators)
{
    json_t *keys = json_deep_copy(declared);

    DOC_EACH (given, administrators) {
        json_t *key = find_or_add(keys, doc_text(given, "name"), "administrator");

        json_object_set_new(key, "required", json_true());
        json_object_update(key, given);
        doc_set_text(key, "source", "administrator");
    }
    return keys;
}

void keys_remove_known(json_t *suggested, const json_t *known)
{
    for (size_t i = json_array_size(suggested); i-- > 0;)
        if (find(known, doc_text(json_array_get(suggested, i), "name")))
            json_array_remove(suggested, i);
}
