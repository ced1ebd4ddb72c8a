/* The runs that init looks after, from the opening of a channel until their last child is gone. */
#pragma once

#include <poll.h>

#include "guest/guest.h"

#define PROCESS_MAX_DRAINS 512
#define PROCESS_MAX_WATCHED (WIRE_MAX_PROCESSES + PROCESS_MAX_DRAINS)

struct process;

struct process_table {
    const struct guest *guest;
    struct process *first;
    unsigned next_group;
    int64_t sweep_at;     /* when to look for groups that have emptied, or CLOCK_NEVER */
    int64_t spares_until; /* when unused spares are let go, or CLOCK_NEVER */
    uint32_t drops;
    size_t drain_count;
    int drains[PROCESS_MAX_DRAINS];
};

/* Takes the channel, and the spare's socket unless that is -1. */
void process_open(struct process_table *table, int channel, int spare);
void process_kill_tagged(struct process_table *table, uint64_t tag);
/* The runs of which a process is left that is not being killed. */
size_t process_count(struct process_table *table);
/* Of a run that is unknown or gone, it shows no processes. */
struct observation process_observe(const struct process_table *table, uint64_t number);
void process_reap(struct process_table *table);

/* One turn of the event loop: what to wait for and until when, then what came of it. */
size_t process_watch(const struct process_table *table, struct pollfd *watched, int64_t *deadline);
void process_advance(struct process_table *table, const struct pollfd *watched, size_t count);
