/* The threads that keep deadlines: idle sandboxes, expired disks, idle turns, garbage. */
#pragma once

#include "alcove/service/slots/slot.h"

int scheduler_start(struct service *service, struct error *err);
/* After service_interrupt(): returns when no sandbox is live. */
void scheduler_stop(struct service *service);

/* Has it look again no later than this time since the epoch. */
void scheduler_expect(struct service *service, int64_t due_at);
/* A disk has got a deadline. */
void scheduler_expect_disks(struct service *service);
/* A rental has started, ended or got another deadline. */
void scheduler_expect_rentals(struct service *service);
/* Conversations were deleted, and must go from the database's log too. */
void scheduler_expect_scrub(struct service *service);
/* Has it look again at a slot's next deadline. The registry's lock is held. */
void scheduler_expect_idle(const struct sandbox_slot *slot);

/*
 * For a lane's round: does `work` for each of the rows that is due, and sets when to look again.
 * They have `conversation` and `due`, and are the first scheduler_batch() by that time.
 * Where it may wait for another host, it is done in a task.
 */
typedef int scheduler_work_fn(struct service *service, const json_t *row, struct error *err);
int scheduler_work_off(struct service *service, const json_t *rows, scheduler_work_fn *work,
                       int64_t *due_at, struct error *err);
unsigned scheduler_batch(const struct service *service);
