/* The flags of the commands that work on a state directory. */
#pragma once

#include "alcove/schema/doc.h"

/*
 * Reads --config, --state-dir and --listen, and gives 1 with the options (service/daemon/options.h)
 * that result, and `config_file` if one was read. After --help it has printed `usage`, and gives 0.
 */
int flags_read(int argc, char **argv, const char *usage, json_t **options, struct error *err);
/* The same for a command that may be given one other word. */
int flags_read_with_operand(int argc, char **argv, const char *usage, json_t **options,
                            char **operand, struct error *err);
