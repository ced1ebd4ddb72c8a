/* Turns: one answer or job of a conversation, with its budget of runs and its marks. */
#pragma once

#include "alcove/service/runs/run.h"
#include "alcove/service/tenancy/conversation.h"

extern const struct field turn_fields[];

#define TURN_UNCOUNTED (-1) /* for `most_runs`: the run costs its turn nothing */

/*
 * Counts a run against its caller's turn, opening it if need be, and sets run->turn. A run that
 * names none is counted against the latest open one, so that leaving the header out escapes
 * nothing. If there is none, the run is a turn of its own.
 */
int turn_charge(struct db *tx, struct run *run, int64_t most_runs, struct error *err);
/* Lowers *most_runs to the turn's own budget, and gives whether there is such a turn. "" as above.
 */
int turn_budget(struct db *db, int64_t conversation, const char *id, int64_t *most_runs,
                struct error *err);
/* Gives the run back to the budget, since nothing of it ran. */
int turn_refund(struct db *db, int64_t serial, struct error *err);
int turn_touch(struct db *db, int64_t serial, struct error *err);

/* These give the turn as the API shows it, or NULL. Marks and budgets can only be tightened. */
json_t *turn_get(struct db *db, int64_t conversation, const char *id, struct error *err);
json_t *turn_put(struct service *service, const struct caller *caller,
                 const struct conversation *of, const char *id, const json_t *input, bool *created,
                 struct error *err);
json_t *turn_end(struct service *service, const struct caller *caller,
                 const struct conversation *of, const char *id, struct error *err);

/* Ends those that have been idle too long, and gives the time of the next in *due_at. */
int turn_end_idle(struct service *service, int64_t *due_at, struct error *err);
