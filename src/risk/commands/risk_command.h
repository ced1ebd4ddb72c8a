/* One command whose words are known, judged by the row that its program has in risk_catalog.c. */
#pragma once

#include "risk/scan/risk_scan.h"

struct risk_command {
    struct risk_scan *scan;
    const char *name;           /* without its folder or version */
    struct risk_words args;     /* as given */
    struct risk_words operands; /* those that are no options */
    struct risk_words options;  /* in pairs: "-o" or "--output", and the value or "" */
    const char *input;          /* NULL for none */
    const char *output;         /* ANY_TEXT unless the handler knows better */
};

typedef void risk_handler(struct risk_command *command);

/* Lists are words with single spaces between them. */
struct risk_tool {
    const char *names;
    risk_handler *handler;
    const char *why;
    const char *valued; /* options that take a value */
    const char *writes; /* options whose value is a path that it writes */
    unsigned kinds;     /* what it always risks, for the reason `why` */
    bool wraps;         /* its options end at the first operand */
};

/* Takes the place of a tool's handler and risks when a subcommand or an option is given. */
struct risk_verb {
    const char *names;
    const char *when; /* "a:b" is a subcommand of a subcommand, and ":" is none at all */
    unsigned kinds;
    const char *why;
    risk_handler *handler;
};

/* risk_catalog.c: these give NULL if there is no row. */
const struct risk_tool *risk_catalog_tool(const char *name);
const struct risk_verb *risk_catalog_verb(const struct risk_command *command);

/* risk_command.c */

/* Gives the command's output. */
const char *risk_command_run(struct risk_scan *scan, struct risk_words words, const char *input);
/* The value of the last of these options, or NULL. */
const char *risk_command_option(const struct risk_command *command, const char *names);
/* "" if there is no such operand. */
const char *risk_command_operand(const struct risk_command *command, size_t index);
/* What is in a file that the command reads, where "-" is its input. */
const char *risk_command_read(const struct risk_command *command, const char *path);

/* risk_builtin.c: commands that change the shell's state or whose output is known. */
risk_handler risk_builtin_cd, risk_builtin_declare, risk_builtin_read, risk_builtin_set,
    risk_builtin_shift, risk_builtin_eval, risk_builtin_source, risk_builtin_trap,
    risk_builtin_echo, risk_builtin_printf, risk_builtin_cat, risk_builtin_filter, risk_builtin_pwd,
    risk_builtin_ls, risk_builtin_name, risk_builtin_dirname, risk_builtin_realpath,
    risk_builtin_mktemp, risk_builtin_silent;

/* risk_files.c: programs that change, fetch or send files. */
risk_handler risk_files_remove, risk_files_write, risk_files_write_first, risk_files_write_here,
    risk_files_attributes, risk_files_copy, risk_files_move, risk_files_read_urls,
    risk_files_convert, risk_files_tee, risk_files_dd, risk_files_sed, risk_files_awk,
    risk_files_sqlite, risk_files_tar, risk_files_unzip, risk_files_compress, risk_files_rsync,
    risk_files_fetch;

/* risk_find.c */
risk_handler risk_find;

/* risk_wrapper.c: programs that run other programs. */
risk_handler risk_wrapper_plain, risk_wrapper_second, risk_wrapper_env, risk_wrapper_xargs,
    risk_wrapper_line, risk_wrapper_shell, risk_wrapper_python, risk_wrapper_node;
/* Runs the words with each `mark` in them replaced by `item`. */
const char *risk_wrapper_fill(struct risk_scan *scan, struct risk_words words, const char *mark,
                              const char *item);
/* Classifies the script at a path, which can be read only if the run itself wrote it. */
void risk_wrapper_script(struct risk_command *command, enum risk_form form, const char *path,
                         struct risk_words args);
