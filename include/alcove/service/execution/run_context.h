/* Runs that name a context, and a conversation's contexts. */
#pragma once

#include "alcove/service/execution/run_job.h"

/* What such a run shows beside any run's fields. */
extern const struct field run_context_fields[];
extern const struct field run_context_list_fields[];

/* These stand for the driver's spawn() and wait(). */
int run_context_start(struct run_job *job, const struct sandbox_program *program,
                      struct error *err);
int run_context_wait(struct run_job *job, struct sandbox_exit *exit, struct error *err);

/* A conversation with no live sandbox has no contexts. Listing them does not wake it. */
json_t *run_context_list(struct service *service, int64_t conversation);
int run_context_end(struct service *service, int64_t conversation, const char *name, bool restart,
                    struct error *err);
