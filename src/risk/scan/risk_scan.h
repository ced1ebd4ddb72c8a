/*
 * What the parts of the classifier share. It walks a program once and runs nothing, so a value is
 * a string in which a byte that UTF-8 never uses stands for each stretch that can't be known.
 */
#pragma once

#include "alcove/base/error.h"
#include "alcove/mask/mask.h"
#include "alcove/risk/scan/risk_reason.h"

#define ANY_TEXT "\xff"
#define ANY_NAME "\xfe"   /* some name within a folder */
#define EVERY_FILE "\xfd" /* all that is beneath a folder, one by one */
#define PLACEHOLDERS ANY_TEXT ANY_NAME EVERY_FILE

struct risk_span {
    const char *start;
    size_t length;
};

struct risk_words {
    const char **items;
    size_t count;
    size_t capacity;
};

/* Names with values, and a log of changes by which a scope is left. */
struct risk_names {
    void *tree;
    struct risk_change *changes;
};

struct risk_scan;

/* Shell, commands and code can each run the others. Calls to a higher folder go through here. */
struct risk_walkers {
    void (*shell)(struct risk_scan *scan, const char *code, const char *input);
    const char *(*command)(struct risk_scan *scan, struct risk_words words, const char *input);
    void (*code)(struct risk_scan *scan, enum risk_form form, const char *code, const char *input);
};

struct risk_scan {
    const struct risk_walkers *walkers;
    struct risk_report *report;
    const struct mask *mask;
    char unmasked[RISK_MOST_REASONS][RISK_REASON_SIZE]; /* the reasons, to find repeats cheaply */
    struct risk_span piece;                             /* the source that the next reason quotes */
    /* The shell's variables; also "." (the directory), "@" (arguments) and "name()" (functions). */
    struct risk_names variables;
    struct risk_names files; /* what the run itself has written, by path */
    bool names_outside;      /* some literal is a path beyond /workspace */
    /* Within Python or JavaScript: takes the first piece that writes to a computed path. */
    struct risk_span *computed_write;
    struct risk_words *locals; /* within a shell function: names and their outer values */
    /*
     * Above 0 in a test, in a trap, and after code that was not read. There a variable that holds
     * "" or "/" may be guarded or replaced, so it turns unknown and can't prove an erasure.
     */
    unsigned uncertain;
    struct risk_block *blocks;
    size_t spent, budget;
    unsigned depth;
};

/* risk_scan.c: memory and work come from one budget. Once it is spent, every loop stops. */

/* Zeroed, and kept until risk_scan_release(). Never fails. */
void *risk_scan_alloc(struct risk_scan *scan, size_t size);
#define SCAN_NEW(scan, type) ((type *)risk_scan_alloc(scan, sizeof(type)))
/* False once the budget is spent. */
bool risk_scan_spend(struct risk_scan *scan, size_t units);
/* Guards every recursion. After true, call risk_scan_leave(). */
bool risk_scan_enter(struct risk_scan *scan);
void risk_scan_leave(struct risk_scan *scan);
char *risk_scan_copy(struct risk_scan *scan, const char *text, size_t length);
const char *risk_scan_join(struct risk_scan *scan, const char *a, const char *b, const char *c);
void risk_scan_push(struct risk_scan *scan, struct risk_words *words, const char *word);
/* The words with a space between each two. */
const char *risk_scan_line(struct risk_scan *scan, struct risk_words words);
void risk_scan_release(struct risk_scan *scan);
/* The words from `first` on; a view, not to be pushed to. */
struct risk_words risk_scan_rest(struct risk_words words, size_t first);
/* Whether a list of words with single spaces between them, which may be NULL, has this one. */
bool risk_scan_listed(const char *list, const char *word);
bool risk_scan_known(const char *value);

/* risk_reason.c: reports the current piece. `subject` follows `why`, and may be NULL. */
void risk_reason_add(struct risk_scan *scan, unsigned kinds, const char *why, const char *subject);

/* risk_names.c: a name that was never set gives NULL. Names and values are not copied. */
const char *risk_names_text(const struct risk_names *names, const char *name);
void *risk_names_data(const struct risk_names *names, const char *name);
void risk_names_set(struct risk_scan *scan, struct risk_names *names, const char *name,
                    const char *text, void *data);
/* Takes back every change since `mark`, an earlier value of `changes`. */
void risk_names_undo(struct risk_names *names, const struct risk_change *mark);
/* After code that may not have run: each text that changed since `mark` is widened to cover both
 * cases. */
void risk_names_widen(struct risk_scan *scan, struct risk_names *names,
                      const struct risk_change *mark);
void risk_names_release(struct risk_names *names);

/* risk_path.c: paths and addresses are judged by their spelling. */

/* Absolute, without dots and with no alias of base/folder_alias.h, or else ANY_TEXT. */
const char *risk_path_resolve(struct risk_scan *scan, const char *path);
void risk_path_enter(struct risk_scan *scan, const char *directory);
/* A change that leaves the contents unknown. */
void risk_path_write(struct risk_scan *scan, const char *path);
void risk_path_store(struct risk_scan *scan, const char *path, const char *contents);
/* What the run stored there, or ANY_TEXT. */
const char *risk_path_contents(struct risk_scan *scan, const char *path);
void risk_path_delete(struct risk_scan *scan, const char *path, bool recursive);
/* The path of a new temporary file or folder. */
const char *risk_path_temporary(struct risk_scan *scan);
/* Some name in the folder that the path is in. */
const char *risk_path_sibling(struct risk_scan *scan, const char *path);
/* Whether an absolute path is one that may be written to unasked. */
bool risk_path_is_harmless(const char *text);
/* Whether a text looks like a path in one of the system's folders, or in the skills'. */
bool risk_path_is_system(const char *text);
/* Sets names_outside if the text looks like such a path. */
void risk_path_notice(struct risk_scan *scan, const char *text);
bool risk_path_is_loopback(const char *address);
/* A URL of another machine. */
bool risk_path_is_remote(const char *text);

/*
 * risk_escape.c: backslash escapes, as bash, Python and JavaScript share them. One for anything but
 * ASCII becomes '?', which no rule tells from the real character.
 */
const char *risk_escape_decode(struct risk_scan *scan, const char *text, size_t length);

/* risk_program.c: classifies a program as a child process. `input` is NULL when there is none. */
void risk_program(struct risk_scan *scan, enum risk_form form, const char *code,
                  struct risk_words args, const char *input);

/* risk_variable.c */

/* Sets a variable, and reports one that makes programs load other code. */
void risk_variable_set(struct risk_scan *scan, const char *name, const char *value);
/* The same for NAME=value. False if the word is not of that form. */
bool risk_variable_assign(struct risk_scan *scan, const char *word);
void risk_variable_set_arguments(struct risk_scan *scan, struct risk_words args);
/* Of the name that the text begins with; 0 if there is none. */
size_t risk_variable_name_length(const char *text);
