/* What the processes of one run are doing at a moment, as the sandbox's /proc tells it. */
#pragma once

#include <stdint.h>

/* Code can forge it on another host, so any values must do no harm. */
struct observation {
    uint32_t processes;
    uint32_t first_pid; /* which leads the run's process group; 0 once it has ended */
    uint32_t newest_pid;
    uint32_t running; /* threads that have or want a processor, or wait for the disk */
    uint32_t cpu_ms;
    uint32_t memory_kb, largest_kb; /* resident: of all, and of one */
    /* The longest that a thread sleeps or waits for a lock, and for events, but for very long. */
    uint32_t sleep_ms, poll_ms;
    uint32_t unknown_waits; /* timers of unknown length, and threads that can't be looked into */
    uint32_t port;          /* the lowest that they listen on and loopback reaches, or 0 */
    uint32_t accepted;      /* connections to their ports, open or lately closed */
    uint32_t dialled;       /* open connections that they have made */
};
