/*
 * Tools for a model, as the routes and MCP offer them. A tool turns the model's arguments into a
 * call of service/, and the outcome into text. It has no powers of its own.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/service/catalog/skill_set.h"
#include "alcove/service/execution/operation.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/tenancy/conversation.h"
#include "alcove/service/tenancy/run_permission.h"

/* Who is calling, and what there is for them. The caller fills the first part. */
struct toolbox {
    struct service *service;
    const struct caller *caller;
    const char *conversation; /* NULL for one-shots */
    const char *interface;
    const char *api_url; /* for links, where the daemon knows no public_url */
    const char *idempotency_key;
    bool detached; /* tool_call() does not wait for a run's end */

    struct conversation *found; /* NULL while the conversation has not been made */
    struct run_permission permit;
    struct config *config; /* the one in force; NULL where no code runs */
    struct skill_set_view view;
    json_t *skills;               /* as from skill_available_list() */
    struct conversation *entered; /* the same, after tool_enter() */
    struct config *chosen;        /* the stored configuration, also while code is off */
    const struct tool *called;    /* during tool_call() */
    unsigned languages;           /* as from the driver's languages() */
    bool protected;
};

struct tool_result {
    struct buf text;
    json_t *problem;   /* {code, detail, ...} if the call was refused or made no sense */
    bool is_error;     /* that, or a run that did not succeed */
    struct run *run;   /* or NULL */
    json_t *shown_run; /* as the text tells it */
    json_t *artifacts;
    json_t *images;  /* [{media_type, data}] */
    json_t *ignored; /* the names of arguments that the tool does not have */
};

enum tool_need {
    TOOL_CODE = 1 << 0,
    TOOL_CONVERSATION = 1 << 1,
    TOOL_SKILLS = 1 << 2,
    TOOL_UNPROTECTED = 1 << 3,
    TOOL_NO_SANDBOX = 1 << 4, /* code is on, but there is nowhere to run it */
};

/* A table of them ends with {0}. */
struct tool {
    const char *name;
    const char *description;
    const struct field *fields;
    unsigned needs;
    bool read_only;
    int (*call)(struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
                struct error *err);
    struct operation operation; /* for tool_operate() */
};

extern const struct tool code_tools[], file_tools[], link_tools[], skill_tools[], calculate_tools[];

int tool_open(struct toolbox *toolbox, struct error *err);
void tool_close(struct toolbox *toolbox);
#define AUTO_TOOLBOX __attribute__((cleanup(tool_close)))

bool tool_is_offered(const struct toolbox *toolbox, const char *name);
/* Those on offer, as [{name, description, schema, read_only}]. */
json_t *tool_list(const struct toolbox *toolbox);

/*
 * Fails only for what is the caller's to mend or to retry, such as `tool_not_found`. The rest goes
 * to the model, as the result's text. Call tool_conclude() next, after any wait for the run.
 */
int tool_call(struct toolbox *toolbox, const char *name, json_t *arguments,
              struct tool_result *result, struct error *err);
/* Tells how the run stands, if there is one, and which arguments were ignored. */
void tool_conclude(struct tool_result *result);
void tool_result_release(struct tool_result *result);
#define AUTO_TOOL_RESULT __attribute__((cleanup(tool_result_release)))

/* prompt.c: what a model should know of its sandbox, for a system prompt. The caller frees it. */
char *prompt_write(const struct toolbox *toolbox, struct error *err);

/* For the tools. */

/* The one that it runs, or NULL. */
const struct language *tool_language(const struct tool *tool);
/* Makes the conversation if it is new, and fails where code is off. */
int tool_enter(struct toolbox *toolbox, struct error *err);
/* A tool's `call` that passes its arguments to run_admit(), with the tool's language for `code`. */
int tool_run(struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
             struct error *err);
/* The same for what the daemon does itself; see operation.h. */
int tool_operate(struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
                 struct error *err);
