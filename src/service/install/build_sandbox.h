/*
 * A build sandbox. It belongs to no conversation, has none of the configuration's secrets, and runs
 * everything through run_admit(). What its programs print goes to the job's log.
 */
#pragma once

#include "alcove/service/install/install_job.h"
#include "alcove/service/lifecycle/lease.h"

#define BUILD_SANDBOX_FAILED "install_failed"
#define BUILD_SANDBOX_NO_PYTHON "no_python"

struct build_sandbox {
    struct install_job *job;
    struct lease lease;
    char *folder; /* the skill's, if it is here */
};

struct build_sandbox_params {
    const struct config *config;
    /* URLs that it may reach besides what the configuration allows. With NULL it has no network. */
    const json_t *mirrors;
    json_t *skill_set;   /* as in skill_set.h; NULL for the template alone */
    const json_t *skill; /* as in skill.h, or NULL; unpacked unless there is a skill set */
};

int build_sandbox_open(struct install_job *job, const struct build_sandbox_params *params,
                       struct build_sandbox *builder, struct error *err);
void build_sandbox_close(struct build_sandbox *builder);

/* Runs a step of src/guest/install/, and gives its answer. Its failure is BUILD_SANDBOX_FAILED. */
json_t *build_sandbox_step(struct build_sandbox *builder, const char *step, json_t *input,
                           struct error *err);
/* Runs a shell line as a run of the skill would, in its folder. Gives it as the API shows runs. */
json_t *build_sandbox_shell(struct build_sandbox *builder, const char *command, double timeout_s,
                            struct error *err);
/* Ends the sandbox, having made a layer of the skill, or if there is none, of its packages. */
int build_sandbox_save(struct build_sandbox *builder, struct sandbox_layer *layer,
                       struct error *err);
