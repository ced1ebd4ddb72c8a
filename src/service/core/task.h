/* Threads that nobody joins, counted so that the daemon can wait for them before it ends. */
#pragma once

#include "alcove/base/error.h"

struct tasks *task_new_set(void);
/* Waits for them all. */
void task_free_set(struct tasks *tasks);
int task_start(struct tasks *tasks, void (*run)(void *), void *argument, struct error *err);
/* Where no thread can be started, it runs in this one. */
void task_start_or_run(struct tasks *tasks, void (*run)(void *), void *argument);
