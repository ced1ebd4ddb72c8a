/*
 * Configuration files, described by a field table. A line is `key = value`, `[section]` or a
 * comment. Keys may be dotted, and a section stands before the keys that follow it. A comment
 * starts with "#" or ";" at the start of a line, or with "#" after a space. A value in double
 * quotes is a JSON string.
 */
#pragma once

#include "alcove/schema/field.h"

#define CONF_MAX_BYTES (1 << 20)

/* These give the document of explicit values, or NULL. Errors name the line. */
json_t *conf_read(const struct field *table, const char *path, struct error *err);
json_t *conf_parse(const struct field *table, const char *bytes, size_t length, struct error *err);
