/* Processes in a local sandbox. */
#pragma once

#include "sandbox/local/local_sandbox.h"

/* Has a spare of each kind made, and waits for the warm one. */
void local_spawn_prepare(struct local_sandbox *instance);
void local_spawn_drop_spares(struct local_sandbox *instance);

/* Operations of driver_ops. */
int local_spawn_start(struct sandbox *sandbox, const struct sandbox_program *program,
                      struct sandbox_process *process, struct error *err);
void local_spawn_kill(struct sandbox *sandbox, struct sandbox_process *process);
void local_spawn_signal(struct sandbox *sandbox, struct sandbox_process *process, int number);
void local_spawn_resize(struct sandbox *sandbox, struct sandbox_process *process,
                        struct sandbox_window window);
int local_spawn_observe(struct sandbox *sandbox, const struct sandbox_process *process,
                        struct observation *seen, struct error *err);
int local_spawn_wait(struct sandbox *sandbox, struct sandbox_process *process,
                     struct sandbox_exit *exit, struct error *err);
void local_spawn_forget(struct sandbox *sandbox, struct sandbox_process *process);
int local_spawn_kill_tagged(struct sandbox *sandbox, uint64_t tag, struct error *err);
