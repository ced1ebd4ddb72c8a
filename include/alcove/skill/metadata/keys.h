/* A skill's keys: the variables that it needs, as an array of objects of keys_fields. */
#pragma once

#include "alcove/schema/field.h"

#define KEYS_MAX 200

extern const struct field keys_fields[];
/* A field's `check` for a list of them. */
int keys_check_list(json_t **value, struct error *err);

/* Those in front matter. One that can't be a key is left out, with a warning. */
json_t *keys_declared(const json_t *front, json_t *warnings);
/* Adds one that was seen in this file, if it can be a key and is not there yet. */
void keys_suggest(json_t *suggested, const char *name, const char *path);

/* The declared ones, with the administrator's added or in their place. */
json_t *keys_merge(const json_t *declared, const json_t *administrators);
void keys_remove_known(json_t *suggested, const json_t *known);

/* Whether a word of YAML says yes or no; `otherwise` for any other value. */
bool keys_read_flag(const json_t *value, bool otherwise);
