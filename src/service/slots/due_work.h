/* For a scheduler's round that works through the conversations whose time has come. */
#pragma once

#include "alcove/base/error.h"
#include "alcove/service/core/service.h"

typedef int due_work_fn(struct service *service, const json_t *row, struct error *err);

/*
 * Does `work` for each of the rows that is due, and sets when to look again. They have
 * `conversation` and `due`, and are the first due_work_batch() by that time. Where it may wait for
 * another host, it is done in a task.
 */
int due_work_run(struct service *service, const json_t *rows, due_work_fn *work, int64_t *due_at,
                 struct error *err);
unsigned due_work_batch(const struct service *service);
