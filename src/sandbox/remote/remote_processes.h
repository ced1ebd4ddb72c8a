/* The driver's operations on a box's processes. */
#pragma once

#include "sandbox/remote/remote_sandbox.h"

int work_spawn(struct sandbox *sandbox, const struct sandbox_program *program,
               struct sandbox_process *process, struct error *err);
void work_kill(struct sandbox *sandbox, struct sandbox_process *process);
void work_signal(struct sandbox *sandbox, struct sandbox_process *process, int number);
void work_resize(struct sandbox *sandbox, struct sandbox_process *process,
                 struct sandbox_window window);
int work_wait(struct sandbox *sandbox, struct sandbox_process *process, struct sandbox_exit *exit,
              struct error *err);
void work_forget(struct sandbox *sandbox, struct sandbox_process *process);
int work_activity(struct sandbox *sandbox, struct sandbox_activity *activity, struct error *err);
