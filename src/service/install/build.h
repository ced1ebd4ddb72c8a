/*
 * Building a skill into a configuration's next skill set, in up to five sandboxes in turn:
 *
 *   survey     no network   what it declares; with nothing to install, it is checked and saved here
 *   mirrors    no network   where the template's package managers look; the skill is never in it
 *   build      mirrors      its dependencies, then the installer model; its folder is saved
 *   packages   mirrors      the system packages of all the skills, if they changed; no skill's code
 *   proof      no network   the layers as conversations will have them, checked again
 */
#pragma once

#include "alcove/service/catalog/skill_set.h"
#include "service/install/build_sandbox.h"

struct build {
    struct install_job *job;
    struct config *config;
    json_t *skill; /* as in skill.h */
    json_t *mirrors;
    struct build_sandbox sandbox;
    char base[ID_SIZE]; /* the driver's image of the template */
    bool has_environment;
    struct skill_set_change change;
};

/* A job's `work`. The second is for after an uninstall. */
int build_skill(struct install_job *job, struct error *err);
int build_packages(struct install_job *job, struct error *err);

/* The daemon's own check of the skill in build->sandbox. What it finds is BUILD_SANDBOX_FAILED. */
int build_verify(struct build *build, struct error *err);

/*
 * installer_loop.c: lets the installer model run commands, until it has finished and build_verify()
 * agrees. `failure` is why the skill failed without a model, or NULL.
 */
int installer_loop_run(struct build *build, const char *failure, struct error *err);
