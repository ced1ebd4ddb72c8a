/* A skill that is described in a form. It becomes the files of an ordinary one. */
#pragma once

#include "alcove/schema/field.h"

extern const struct field form_fields[];

/* A field's `check`. */
int form_check_debian_package(json_t **value, struct error *err);

/* `form` is of form_fields, with defaults. Gives an object of the files' texts by their paths. */
json_t *form_write(const json_t *form, struct error *err);
