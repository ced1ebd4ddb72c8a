/* The commands that start as root. Each gets its own name as argv[0]. */
#pragma once

#include "alcove/cli/cli.h"

int command_serve(int argc, char **argv, struct error *err);
int command_check_config(int argc, char **argv, struct error *err);
int command_doctor(int argc, char **argv, struct error *err);
int command_backup(int argc, char **argv, struct error *err);
int command_restore(int argc, char **argv, struct error *err);
int command_admin_key(int argc, char **argv, struct error *err);
int command_forget_secrets(int argc, char **argv, struct error *err);
int command_template(int argc, char **argv, struct error *err);
