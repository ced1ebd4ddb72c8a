/*
 * The languages that a run can have. The API's choices, the tools, E2B's names, skills' scripts and
 * both drivers take what they know of one from its row:
 *
 *     ROW(id, name, risk reader, tool, tool's description, members of struct language...)
 *
 * The risk reader names a RISK_FORM_. A starter or a kernel is embedded in language.c.
 */
#pragma once

#include <stdbool.h>

#include "alcove/base/error.h"

/* clang-format off */
#define LANGUAGES_WITH_CONTEXTS(ROW)                                                               \
    ROW(PYTHON, "python", PYTHON, "run_python",                                                    \
        "Run Python in /workspace as a notebook's cell, and get what it prints and its last "      \
        "expression. Each call is a new process, so variables don't last. Figures that it shows, " \
        "and files that it saves in /workspace/outputs, are given to the user.",                   \
        .e2b_name = "python", .e2b_alias = "py", .scripts = {{".py", "python"}},                   \
        .interpreter = "python3", .starter = {"run.py", python_starter}, .has_warm_process = true, \
        .cell_starter = {"cell.py", python_cell}, .kernel = python_kernel)                         \
    ROW(NODE, "node", NODE, "run_node",                                                            \
        "Run a JavaScript program with Node in /workspace, and get what it prints. It may use "    \
        "require, import and top-level await. Files that it saves in /workspace/outputs are "      \
        "given to the user.",                                                                      \
        .e2b_name = "javascript", .e2b_alias = "js",                                               \
        .scripts = {{".js", "node"}, {".mjs", "node"}, {".cjs", "node"}},                          \
        .interpreter = "node", .starter = {"run.cjs", node_starter}, .files_skip_starter = true,   \
        /* The check would abort Node when a timer's callback is interrupted. */                   \
        .kernel = node_kernel, .kernel_options = {"--no-force-async-hooks-checks", "-e"})

#define LANGUAGES(ROW)                                                                             \
    LANGUAGES_WITH_CONTEXTS(ROW)                                                                   \
    ROW(BASH, "bash", SHELL, "run_shell",                                                          \
        "Run a bash command as root in /workspace, and get what it prints. It gets no input. To "  \
        "leave a program running, end the line with `>log 2>&1 &`.",                               \
        .e2b_name = "bash", .e2b_alias = "sh", .scripts = {{".sh", "bash"}, {".bash", "sh"}},      \
        .interpreter = "bash")

#define LANGUAGE_ROW_ID(id, ...) LANGUAGE_##id,
#define LANGUAGE_ROW_TOOL(id, name, reader, tool, ...) tool,
enum language_id { LANGUAGES(LANGUAGE_ROW_ID) LANGUAGE_COUNT };
/* clang-format on */

struct language_script {
    const char *suffix;
    const char *program; /* as a "#!" line names it, without a version */
};

struct language {
    enum language_id id;
    const char *name, *tool;
    const char *e2b_name, *e2b_alias;
    struct language_script scripts[4]; /* the usual kind first; ends with {0} */

    /* A run is `interpreter [starter] script args...`. warm.py counts on Python's two words. */
    const char *interpreter;
    struct {
        const char *file, *source;
    } starter, cell_starter; /* the second, if there is one, is for the tool's code */
    bool files_skip_starter; /* a skill's script goes straight to the interpreter */
    bool has_warm_process;

    /* The source of its contexts' process, or NULL. It is run as code, or follows these options. */
    const char *kernel;
    const char *kernel_options[3];
};

extern const struct language languages[LANGUAGE_COUNT];
/* These end with NULL, as a field's choices do. */
extern const char *const language_names[], *const language_context_names[];

/* NULL for any other name, and for NULL. */
const struct language *language_named(const char *name);
/* Such as "python, node or bash". The caller frees it. */
char *language_join_names(const char *const *names);
/* Makes those that the folder lacks. */
int language_place_starters(int folder, struct error *err);
