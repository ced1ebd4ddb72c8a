/* E2B's commands and cells, started as runs. */
#pragma once

#include "alcove/http/handler/reply.h"
#include "alcove/service/e2b/e2b_sandbox.h"
#include "alcove/service/runs/run.h"

/*
 * Runs `input`, a run's request, in the background and with the sandbox's variables beneath its
 * own. `extras` has what else the request needs. Returns once the run has started: it waits for
 * approval, and fails if that is denied.
 */
struct run *launch_run(struct request *request, json_t *input, struct run_request extras,
                       struct error *err);
/* A folder as E2B reads it: NULL is the user's home, and others may be relative to that. */
char *launch_find_folder(struct request *request, const char *user, const char *folder,
                         struct error *err);
/* `text` and then the notices of a run from run_show(), a line each. */
json_t *launch_add_notices(const char *text, const json_t *run);
