/* The cgroup of one run, by which all that it started can be found. */
#pragma once

#include "guest/guest.h"
#include "guest/observe.h"

int group_create(const struct guest *guest, unsigned number, struct error *err);
/* The files to which a process writes "0" to join the group and the sandbox's limits. */
int group_open_joins(const struct guest *guest, unsigned number, struct msg_fds *joins,
                     struct error *err);
/* Like fork(), but the child is in the group when it returns. */
pid_t group_fork(const struct guest *guest, unsigned number, struct error *err);
void group_list(const struct guest *guest, unsigned number, struct observe_processes *processes);
/* To be repeated until group_remove() succeeds. */
void group_kill(const struct guest *guest, unsigned number);
/* False while a process is left in it. */
bool group_remove(const struct guest *guest, unsigned number);
