/* Runs that name a skill: its folder, its dependencies and its scripts. For the gate alone. */
#pragma once

#include "alcove/service/execution/run_job.h"

/*
 * In the transaction that admits the run, once its turn is known: settles its image, and sets
 * job->skill if it names one.
 */
int invoke_admit(struct supervision *job, struct db *tx, struct error *err);
/* For a run that has waited: its skill may have been taken away meanwhile. */
int invoke_confirm(const struct supervision *job, const json_t *conversation, struct error *err);

/* Whether the run is of a script, and the plan is not yet of the version that job->skill has. */
bool invoke_lacks_script(const struct supervision *job);
/* Reads it from the catalogue, which may be slow, and puts it into the plan. */
int invoke_read_script(struct supervision *job, struct error *err);

/* Gives the plan the variables by which programs find what is installed in a skill's folder. */
void invoke_set_folder(struct order_plan *plan, const char *folder);
