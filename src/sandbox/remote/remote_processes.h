/* The driver's operations on a sandbox's processes. */
#pragma once

#include "sandbox/remote/remote_sandbox.h"

int remote_processes_spawn(struct sandbox *sandbox, const struct sandbox_program *program,
                           struct sandbox_process *process, struct error *err);
void remote_processes_kill(struct sandbox *sandbox, struct sandbox_process *process);
void remote_processes_signal(struct sandbox *sandbox, struct sandbox_process *process, int number);
void remote_processes_resize(struct sandbox *sandbox, struct sandbox_process *process,
                             struct sandbox_window window);
int remote_processes_wait(struct sandbox *sandbox, struct sandbox_process *process,
                          struct sandbox_exit *exit, struct error *err);
void remote_processes_forget(struct sandbox *sandbox, struct sandbox_process *process);
int remote_processes_activity(struct sandbox *sandbox, struct sandbox_activity *activity,
                              struct error *err);
