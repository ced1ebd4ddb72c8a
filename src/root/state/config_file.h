/* The configuration file, and the flags that override it. */
#pragma once

#include "alcove/schema/doc.h"

/*
 * Reads --config, --state-dir and --listen, and gives 1 with the options (service/daemon/options.h)
 * that result, and `config_file` if one was read. After --help it has printed `usage`, and gives 0.
 * Unless `operand` is NULL, the command may be given one other word.
 */
int config_file_read(int argc, char **argv, const char *usage, json_t **options, char **operand,
                     struct error *err);

/* Reads gateway.ca_file if it is set, since the serving user may not be able to. */
int config_file_read_ca(const json_t *options, char **pem, struct error *err);
/* The same, if an object store is configured. */
int config_file_read_store_ca(const json_t *options, char **pem, struct error *err);
