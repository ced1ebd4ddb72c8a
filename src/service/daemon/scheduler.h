/* The threads that keep deadlines: idle sandboxes, expired disks, idle turns, garbage. */
#pragma once

#include "alcove/service/slots/slot.h"

int scheduler_start(struct service *service, struct error *err);
/* After service_interrupt(): returns when no sandbox is live. */
void scheduler_stop(struct service *service);

/* Has it look again no later than this time since the epoch. */
void wakeup_all(struct service *service, int64_t due_at);
/* A disk has got a deadline. */
void scheduler_expect_disks(struct service *service);
/* A rental has started, ended or got another deadline. */
void scheduler_expect_rentals(struct service *service);
/* Conversations were deleted, and must go from the database's log too. */
void wakeup_for_scrub(struct service *service);
/* Has it look again at a slot's next deadline. The registry's lock is held. */
void idle_schedule(const struct sandbox_slot *slot);

/*
 * For a lane's round: does `work` for each of the rows that is due, and sets when to look again.
 * They have `conversation` and `due`, and are the first due_work_batch() by that time.
 * Where it may wait for another host, it is done in a task.
 */
typedef int due_work_fn(struct service *service, const json_t *row, struct error *err);
int due_work_run(struct service *service, const json_t *rows, due_work_fn *work, int64_t *due_at,
                 struct error *err);
unsigned due_work_batch(const struct service *service);
