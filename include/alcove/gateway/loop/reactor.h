/* The gateway's one thread. Others may call only reactor_watch, reactor_post, reactor_call and
 * reactor_free. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "alcove/base/error.h"

struct reactor;

typedef void reactor_fn(void *data);

/* Edge-triggered: after a call, the owner works until it would block, or sets a timer to go on. */
struct reactor_watch {
    int fd; /* -1 when closed */
    reactor_fn *ready;
    void *data;
    bool failed; /* the kernel has reported an error on it */
};

struct reactor_timer {
    reactor_fn *fire;
    void *data;
    bool armed;
    int64_t at_ms;
    TAILQ_ENTRY(reactor_timer) link;
};

struct reactor_task {
    reactor_fn *run;
    void *data;
    STAILQ_ENTRY(reactor_task) link;
};

struct reactor *reactor_new(struct error *err);
/* Runs the tasks that were posted, then ends the thread. */
void reactor_free(struct reactor *reactor);

/* `events` are epoll's. */
int reactor_watch(struct reactor *reactor, struct reactor_watch *watch, uint32_t events,
                  struct error *err);
/*
 * No call follows either, so the watch may be freed at once. The first gives back the descriptor.
 */
int reactor_unwatch(struct reactor *reactor, struct reactor_watch *watch);
void reactor_close(struct reactor *reactor, struct reactor_watch *watch);

/* A delay of 0 fires after the others have had their turn. */
void reactor_arm(struct reactor *reactor, struct reactor_timer *timer, int64_t delay_ms);
void reactor_disarm(struct reactor *reactor, struct reactor_timer *timer);

/* The task must last until it runs. */
void reactor_post(struct reactor *reactor, struct reactor_task *task);
/* Runs the function on the reactor's thread, and waits for it. */
void reactor_call(struct reactor *reactor, reactor_fn *run, void *data);
