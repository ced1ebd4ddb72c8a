/* The names that a person or a model would type for an attachment. */
#pragma once

#include "alcove/store/db/db.h"

enum attachment_name_form {
    ATTACHMENT_NAME_AS_SEEN, /* composed, with plain spaces and nothing invisible */
    ATTACHMENT_NAME_ON_KEYS, /* and with the quotes and dashes that a keyboard has */
    ATTACHMENT_NAME_FORMS
};

/* The caller frees it. Where that would be no name of a file, it gives the name itself. */
char *attachment_name_typed(const char *name, enum attachment_name_form form);
/* Rows with a `name`, newest first, among which are all that anyone would type otherwise. */
json_t *attachment_name_list_unusual(struct db *db, int64_t conversation, struct error *err);
