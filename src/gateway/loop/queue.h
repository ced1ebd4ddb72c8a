/*
 * One sandbox's work on the reactor's thread. Each queue runs one item a round, so a sandbox with
 * many busy connections gets no more of the thread than a sandbox with one.
 */
#pragma once

#include "alcove/gateway/loop/reactor.h"

struct queue_item {
    struct queue *queue;
    reactor_fn *run; /* does a bounded piece of work, and may free the item */
    void *data;
    bool queued;
    TAILQ_ENTRY(queue_item) link;
};

/* Needs no release once every item has run or was removed. */
struct queue {
    struct reactor *reactor;
    struct reactor_timer turn;
    TAILQ_HEAD(, queue_item) items;
};

void queue_init(struct queue *queue, struct reactor *reactor);
/* Takes an item, and is a reactor_fn so that a watch can call it. A queued item keeps its place. */
void queue_add(void *data);
void queue_remove(struct queue_item *item);
