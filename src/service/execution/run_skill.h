/* Runs that name a skill: its folder, its dependencies and its scripts. For admission alone. */
#pragma once

#include "alcove/service/execution/run_job.h"

/*
 * In the transaction that admits the run, once its turn is known: settles its skill set, and sets
 * job->skill if it names one.
 */
int run_skill_admit(struct run_job *job, struct db *tx, struct error *err);
/* For a run that has waited: its skill may have been taken away meanwhile. */
int run_skill_confirm(const struct run_job *job, struct error *err);

/* Whether the run is of a script, and the plan is not yet of the version that job->skill has. */
bool run_skill_lacks_script(const struct run_job *job);
/* Reads it from the catalogue, which may be slow, and puts it into the plan. */
int run_skill_read_script(struct run_job *job, struct error *err);

/* Gives the plan the variables by which programs find what is installed in a skill's folder. */
void run_skill_set_folder(struct run_plan *plan, const char *folder);
