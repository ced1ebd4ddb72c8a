/*
 * Python and JavaScript. Both are cut into tokens and read by one walker that knows brackets,
 * imports, assignments and calls, and steps over all else.
 */
#pragma once

#include <stdint.h>

#include "risk/scan/risk_scan.h"

/* Any other punctuation has its own character as its kind. */
enum {
    TOKEN_END = 0,
    TOKEN_NAME = 256,
    TOKEN_STRING,
    TOKEN_NUMBER,
    TOKEN_SHELL,  /* a notebook's !line */
    TOKEN_UPDATE, /* += and the like */
    TOKEN_ARROW,
    TOKEN_OTHER,
};

struct risk_token {
    int kind;
    uint32_t offset;
    const char *text; /* never NULL */
};

struct risk_value {
    const char *text;        /* as a string or a path; never NULL */
    const char *symbol;      /* its dotted name, such as "os.path.join", or NULL */
    struct risk_item *items; /* of a list or an object */
};

#define RISK_VALUE_UNKNOWN ((struct risk_value){.text = ANY_TEXT})
/* The symbols of values that have methods of their own. */
#define RISK_STRING "str"
#define RISK_PATH "pathlib.Path"

struct risk_item {
    const char *key; /* NULL if it stands by position */
    struct risk_value value;
    struct risk_item *next;
};

/* A risk that is reported at the end, if the rest of the code bears it out. */
struct risk_deferred {
    struct risk_span piece;
    const char *subject;
};

struct risk_code {
    struct risk_scan *scan;
    bool python;
    const char *source;
    const char *input;
    struct risk_token *tokens; /* the last is TOKEN_END */
    size_t count, capacity;
    const struct risk_token *at;
    struct risk_names names;      /* data is a struct risk_value */
    struct risk_names name_usage; /* see risk_prepass.c */
    struct risk_words starred;    /* modules of `from m import *` */
    struct risk_deferred computed_write, computed_read, network_import;
    bool has_conditions;
    bool names_remote; /* some literal is another machine's URL */
    bool stays_local;  /* a network module was seen to be used within the sandbox */
};

/* risk_token.c: an f-string or a template becomes ("text" + (expression) + "text"). */
void risk_token_read(struct risk_code *code);
bool risk_token_is(const struct risk_token *token, const char *names);

/* risk_prepass.c: how each name gets its values. */
void risk_prepass_run(struct risk_code *code);
/* Whether something that the walker doesn't track may give the name a value. */
bool risk_prepass_untracked(const struct risk_code *code, const char *name);
bool risk_prepass_grows(const struct risk_code *code, const char *name);
bool risk_prepass_reassigned(const struct risk_code *code, const char *name);

/* risk_code.c */
void risk_code_walk(struct risk_scan *scan, enum risk_form form, const char *source,
                    const char *input);
void risk_code_bind(struct risk_code *code, const char *name, struct risk_value value);
/* Makes the source from `first` up to the current token the piece that reasons quote. */
void risk_code_quote(struct risk_code *code, const struct risk_token *first);

/* risk_import.c */

/* Reads an import statement. False if none starts here. */
bool risk_import_statement(struct risk_code *code);
struct risk_value risk_import_module(struct risk_code *code, const char *name);
/* Binds each name in {a, b: c} or {a, b as c} to a member of the value. */
void risk_import_members(struct risk_code *code, const struct risk_token *open,
                         struct risk_value from);
/* The closing brace of such a list, or NULL if the braces hold anything else. */
const struct risk_token *risk_import_members_end(const struct risk_token *open);

/* risk_library.c: what modules and their functions do. */

enum risk_use {
    USE_NOTHING,
    USE_FLAG, /* always has the row's risks */
    USE_FETCH,
    USE_SERVE,
    USE_READ,
    USE_WRITE,
    USE_MAYBE_WRITE, /* takes a path or else the data itself */
    USE_MOVE,
    USE_OPEN,
    USE_DELETE,
    USE_DELETE_TREE,
    USE_SHELL,
    USE_SPAWN, /* a program, and then its arguments in a list or one by one */
    USE_EVAL,
    USE_CHDIR,
    /* The rest only make a value. */
    USE_IMPORT,
    USE_SYMBOL,
    USE_LIST, /* of a folder; "*" stands for all that is in it */
    USE_MEMBER,
    USE_SAME,
    USE_CONSTANT,
    USE_ABSOLUTE,
    USE_PARENT,
    USE_JOIN,
    USE_TEMPORARY,
    USE_VARIABLE,
    USE_FORMAT,
    USE_SPLIT,
    USE_JOIN_WORDS,
};

enum {
    RISK_RECEIVER = -1 /* as a position: the value whose method is called */
};

struct risk_function {
    const char *owner; /* a module, "" for a global, or "*" for a method of anything */
    const char *names;
    enum risk_use use;
    int at;           /* the position of the argument that matters */
    const char *text; /* the reason for USE_FLAG; what USE_CONSTANT or USE_SYMBOL gives */
    unsigned kinds;
    bool gives_path;
};

struct risk_module {
    const char *names;
    unsigned kinds;
    const char *why;
};

/* These give NULL if there is no row. A module's row covers what is beneath it. */
const struct risk_function *risk_library_function(bool python, const char *symbol);
const struct risk_module *risk_library_module(bool python, const char *name);
bool risk_library_is_network(bool python, const char *symbol);

/* risk_value.c: strings and paths, as far as they can be worked out. */
struct risk_value risk_value_string(const char *text);
struct risk_value risk_value_member(struct risk_code *code, struct risk_value of, const char *name);
/* Joins two paths. If `restarts`, an absolute right one replaces the left. */
const char *risk_value_join(struct risk_scan *scan, const char *left, const char *right,
                            bool restarts);
/* Fills each {...}, or each %s, from the items. */
struct risk_value risk_value_format(struct risk_scan *scan, const char *format, char mark,
                                    const struct risk_item *items);
/* The result of a function that only makes a value, from the argument that matters. */
struct risk_value risk_value_make(struct risk_code *code, const struct risk_function *function,
                                  struct risk_value subject, const struct risk_item *args);
/* NULL if there is no such argument. */
const struct risk_value *risk_value_at(const struct risk_item *items, int position);

/* risk_call.c */
struct risk_value risk_call(struct risk_code *code, const char *symbol, struct risk_value receiver,
                            const struct risk_item *args);
/* A function that is handed on, as in map(os.remove, paths), is called with who knows what. */
void risk_call_later(struct risk_code *code, const char *symbol);
