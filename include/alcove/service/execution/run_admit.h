/* The one way to run code: ownership, switches, limits, approval and audit, for any interface. */
#pragma once

#include "alcove/service/runs/run.h"

/*
 * Gives the run once it has ended; or once it has started, if it is a background run, followed or
 * detached; or at once, if it waits for approval. A refusal, or a failure before anything ran,
 * gives NULL.
 */
struct run *run_admit(struct service *service, const struct run_request *request,
                      struct error *err);
