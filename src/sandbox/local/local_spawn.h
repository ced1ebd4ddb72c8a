/* Processes in a local sandbox. */
#pragma once

#include "sandbox/local/local_sandbox.h"

/* Has a spare of each kind made, and waits for the warm one. */
void spawn_prepare(struct instance *instance);
void spawn_drop_spares(struct instance *instance);

/* Operations of driver_ops. */
int spawn_start(struct sandbox *sandbox, const struct sandbox_program *program,
                struct sandbox_process *process, struct error *err);
void spawn_kill(struct sandbox *sandbox, struct sandbox_process *process);
void spawn_signal(struct sandbox *sandbox, struct sandbox_process *process, int number);
void spawn_resize(struct sandbox *sandbox, struct sandbox_process *process,
                  struct sandbox_window window);
int spawn_wait(struct sandbox *sandbox, struct sandbox_process *process, struct sandbox_exit *exit,
               struct error *err);
void spawn_forget(struct sandbox *sandbox, struct sandbox_process *process);
int spawn_kill_tagged(struct sandbox *sandbox, uint64_t tag, struct error *err);
