/*
 * A build sandbox. It belongs to no conversation, has none of the configuration's secrets, and runs
 * everything through the gate. What its programs print goes to the attempt's log.
 */
#pragma once

#include "alcove/service/install/install_job.h"
#include "alcove/service/lifecycle/lease.h"

#define WORKSHOP_TIMEOUT_S 1800 /* of any one command */
#define WORKSHOP_FAILED "install_failed"
#define WORKSHOP_NO_PYTHON "no_python"

struct workshop {
    struct attempt *attempt;
    struct lease lease;
    char *folder; /* the skill's, if it is here */
};
#define AUTO_WORKSHOP __attribute__((cleanup(workshop_close)))

struct workshop_order {
    const json_t *config;
    /* URLs that it may reach besides what the configuration allows. With NULL it has no network. */
    const json_t *mirrors;
    json_t *image;       /* as in skill_set.h; NULL for the template alone */
    const json_t *skill; /* as in skill.h, or NULL; unpacked unless there is an image */
};

int workshop_open(struct attempt *attempt, const struct workshop_order *order,
                  struct workshop *shop, struct error *err);
void workshop_close(struct workshop *shop);

/* Runs a step of src/guest/install/, and gives its answer. Its failure is WORKSHOP_FAILED. */
json_t *workshop_step(struct workshop *shop, const char *step, json_t *input, struct error *err);
/* Runs a shell line as a run of the skill would, in its folder. Gives it as the API shows runs. */
json_t *workshop_shell(struct workshop *shop, const char *command, double timeout_s,
                       struct error *err);
/* Ends the sandbox, having made a layer of the skill, or if there is none, of its packages. */
int workshop_save(struct workshop *shop, struct sandbox_layer *layer, struct error *err);

/* A build sandbox's configuration, with the network that it gets once `config` has changed. */
json_t *workshop_follow_config(const json_t *of_build, const json_t *config);
