/*
 * A run with no process: network use that the daemon does itself, on a model's word. It passes
 * admission as code does, so it is approved, audited, joined and cancelled in the same way. Its
 * body has `tool` and `arguments`, and it does not count against its turn.
 */
#pragma once

#include "alcove/service/execution/run_job.h"

struct operation {
    /*
     * Refuses what no decision could allow. It is called at admission, where `db` is a transaction,
     * and again after an approval.
     */
    int (*check)(const struct run_job *job, struct db *db, struct error *err);
    /* What it would do, in one line for the person who decides. The caller frees it. */
    char *(*describe)(const json_t *arguments);
    /* `text` becomes the run's output. */
    int (*perform)(const struct run_job *job, struct buf *text, struct error *err);
};
