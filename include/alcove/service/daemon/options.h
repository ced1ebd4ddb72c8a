/*
 * The daemon's configuration file. To add a key, add a line to the table in options.c and run
 * `make reference`; read it with doc_int(service->options, "audit.retention_days").
 */
#pragma once

#include "alcove/schema/field.h"

extern const struct field options_fields[];

#define OPTIONS_FILE "/etc/alcove/alcove.conf"

/* OPTIONS_FILE, or NULL if it is missing. */
const char *options_installed_file(void);
/* Gives every option, defaults included. Without a path, the defaults alone. */
json_t *options_load(const char *path, struct error *err);

bool options_use_tls(const json_t *options);
/* How people reach the API, perhaps through a proxy: "http" or "https". */
const char *options_scheme(const json_t *options);
