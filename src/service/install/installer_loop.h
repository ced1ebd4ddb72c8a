/* The loop in which an installer model runs commands in a build sandbox. */
#pragma once

#include "service/install/build.h"

/*
 * Succeeds once the model has finished and build_verify() agrees. `failure` is why the skill failed
 * without a model, or NULL.
 */
int installer_loop_run(struct build *build, const char *failure, struct error *err);
