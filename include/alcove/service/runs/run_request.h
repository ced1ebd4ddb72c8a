/* A request to run code, whichever interface it came by. */
#pragma once

#include "alcove/sandbox/driver.h"
#include "alcove/service/core/caller.h"

#define RUN_REQUEST_BODY_LIMIT (16U << 20)
#define RUN_REQUEST_MAX_CHARS 1048576 /* of output, in a reply */

extern const struct field run_request_fields[];
extern const struct field run_request_one_shot_fields[];

struct run_request {
    const struct caller *caller;
    const char *conversation; /* NULL for a one-shot */
    const char *interface;    /* for the audit */
    const char *idempotency_key;
    json_t *body;     /* valid by one of the tables above, with defaults */
    bool followed;    /* the caller reads the output as it comes, so it must not wait for the end */
    bool detached;    /* the caller waits for the end by itself */
    bool shows_ports; /* the caller's reply has `ports`, and may wait a little for them */
    /* An administrator's trial of a configuration, or a build: in this sandbox, on any channel. */
    const struct lease *trial;
    const char *trial_skill; /* the folder of the skill that is being built there, or NULL */
    json_t *problem; /* an object for the members that a refusal adds to its problem, or NULL */
    const char *sandbox_user; /* whom it runs as there; NULL for root */
    /* Makes it interactive; see console.h. The body's own input, if any, comes first. */
    struct console *console;
    /*
     * A person's own shell. It belongs to no turn, leaves no trace or artifact, and keeps the
     * sandbox awake. Where commands need approval, it is only for the one who would give that.
     */
    bool own_shell;
    bool notebook;                     /* of a cell; see struct context_params */
    const char *tool;                  /* the name of the tool that sent it, a constant; or NULL */
    const struct operation *operation; /* in place of code; see operation.h */
    const char *api_url;               /* for the links that an operation makes */
};

/* What a body asks for, worked out. It points into the body, too. */
struct run_plan {
    struct sandbox_program program;
    json_t *arguments;
    char *code, *cwd, *input;
    size_t input_length;
    /* Of a run that names a skill, or whose skill is guessed; see run_skill.h. */
    char *skill_name, *skill_folder, *script;
    json_t *searched_first;
    int64_t script_version;
    /* These three are the request's. */
    const char *tool;
    const struct operation *operation;
    char *api_url;
};

void run_request_release_plan(struct run_plan *plan);

/* Checks that the body is one of the forms of a run. The environment and the tag are left unset. */
int run_request_plan(const json_t *body, struct run_plan *plan, struct error *err);
/* Makes it the plan of a skill's script. Takes over the path and the code. */
void run_request_plan_script(const json_t *body, const char *language, char *path, char *code,
                             struct run_plan *plan);
/* 0 is no limit. */
int run_request_timeout(const json_t *body, const struct config *config, bool one_shot,
                        int64_t *timeout_ms, struct error *err);

/* The code or command as text. The caller frees it. */
char *run_request_command(const json_t *body);
/* What a trace keeps: everything but the input and the variables' values. */
json_t *run_request_trace(const json_t *body);
