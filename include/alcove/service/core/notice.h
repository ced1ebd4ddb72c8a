/* Notices tell the model what it could not otherwise know. */
#pragma once

#include "alcove/schema/field.h"

#define NOTICE_MAX 32
#define NOTICE_DETAIL_SIZE 2048

extern const struct field notice_fields[];

/*
 * Appends to an array, unless it has the same one already. Past NOTICE_MAX only the first of each
 * code is added, and one `more_notices` stands for the rest.
 */
PRINTF(3, 4) void notice_add(json_t *notices, const char *code, const char *format, ...);
