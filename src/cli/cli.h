/* The commands of the `alcove` binary. Each gets its own name as argv[0]. */
#pragma once

#include "alcove/base/error.h"

/* The code of an error in how a command was called, which makes the exit status 2. */
#define CLI_USAGE "usage"

int cli_serve(int argc, char **argv, struct error *err);

int cli_check_config(int argc, char **argv, struct error *err);

int cli_doctor(int argc, char **argv, struct error *err);

int cli_template(int argc, char **argv, struct error *err);

int cli_openapi(int argc, char **argv, struct error *err);

int cli_config_schema(int argc, char **argv, struct error *err);

int cli_admin_key(int argc, char **argv, struct error *err);

int cli_forget_secrets(int argc, char **argv, struct error *err);

int cli_backup(int argc, char **argv, struct error *err);

int cli_restore(int argc, char **argv, struct error *err);
