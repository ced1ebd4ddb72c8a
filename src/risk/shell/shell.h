/* Bash, parsed into a tree that keeps only what bears on risk, and walked. */
#pragma once

#include "risk/scan/risk_scan.h"

enum shell_part_kind {
    SHELL_TEXT,
    SHELL_VARIABLE, /* text is the name, and `inner` what follows it between the braces */
    SHELL_OUTPUT,   /* $(body) */
    SHELL_PROCESS,  /* <(body) */
    SHELL_ARRAY,    /* (inner inner ...) */
    SHELL_OPAQUE,   /* arithmetic or an extended glob: `inner` matters only for what it runs */
};

struct shell_part {
    enum shell_part_kind kind;
    bool quoted;
    struct risk_span text;
    struct shell_word *inner;
    struct shell_node *body;
    struct shell_part *next;
};

struct shell_word {
    struct shell_part *parts;
    struct shell_word *next;
    bool assigns;
};

enum shell_redirect_kind {
    SHELL_READ,
    SHELL_WRITE,
    SHELL_APPEND,
    SHELL_DUPLICATE,
    SHELL_HERE, /* the word is the text itself */
};

struct shell_redirect {
    enum shell_redirect_kind kind;
    bool standard; /* it is of stdin or stdout */
    struct shell_word *word;
    struct shell_redirect *next;
};

enum shell_node_kind {
    SHELL_SIMPLE,
    SHELL_PIPELINE,
    SHELL_LIST,
    SHELL_SUBSHELL,
    SHELL_BRANCH, /* a list that may not run */
    SHELL_FOR,
    SHELL_FUNCTION,
};

/* The words of any node but a simple command or a loop matter only for what they run. */
struct shell_node {
    enum shell_node_kind kind;
    bool called; /* a function that is being walked */
    struct risk_span source;
    const char *name; /* of a function, or of a loop's variable */
    struct shell_word *words;
    struct shell_redirect *redirects;
    struct shell_node *children;
    struct shell_node *next;
};

struct shell_parser {
    struct risk_scan *scan;
    const char *at;
    bool failed;
    struct shell_here *first_here, *last_here; /* documents that start after this line */
};

/* shell_parse.c: after a failure these give a partial tree, which must not be walked. */

/* The commands up to the end of a line, or NULL at the end of the text. */
struct shell_node *shell_parse_line(struct shell_parser *parser);
/* The commands up to `closer`, which is consumed; "" is the end of the text. */
struct shell_node *shell_parse_until(struct shell_parser *parser, const char *closer);
bool shell_parse_is_test(const struct shell_node *node);
/* Skips blanks, comments and line ends, and reads the here-documents that are due. */
void shell_parse_skip_lines(struct shell_parser *parser);

/* shell_word.c */

/* NULL if no word starts here. */
struct shell_word *shell_word_parse(struct shell_parser *parser);
/* From just after "((" to just after "))". */
struct shell_word *shell_word_arithmetic(struct shell_parser *parser);
struct shell_word *shell_word_document(struct shell_parser *parser, const char *text, bool expands);

/* shell_expand.c */
void shell_expand_fields(struct risk_scan *scan, const struct shell_word *word,
                         struct risk_words *fields);
/* Without splitting, as in an assignment. */
const char *shell_expand_text(struct risk_scan *scan, const struct shell_word *word);

/* shell_walk.c: `input` is stdin, or NULL for none. The result is stdout, as far as it is known. */
void shell_walk(struct risk_scan *scan, const char *code, const char *input);
const char *shell_walk_subshell(struct risk_scan *scan, struct shell_node *node, const char *input);
