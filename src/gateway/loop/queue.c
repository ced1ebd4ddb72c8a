#include "gateway/loop/queue.h"

static void run_first(void *data)
{
    struct queue *queue = data;
    struct queue_item *item = TAILQ_FIRST(&queue->items);

    queue_remove(item);
    if (!TAILQ_EMPTY(&queue->items))
        reactor_arm(queue->reactor, &queue->turn, 0);
    item->run(item->data);
}

void queue_init(struct queue *queue, struct reactor *reactor)
{
    *queue = (struct queue){.reactor = reactor, .turn = {.fire = run_first, .data = queue}};
    TAILQ_INIT(&queue->items);
}

void queue_add(void *data)
{
    struct queue_item *item = data;
    struct queue *queue = item->queue;

    if (item->queued)
        return;
    item->queued = true;
    TAILQ_INSERT_TAIL(&queue->items, item, link);
    if (!queue->turn.armed)
        reactor_arm(queue->reactor, &queue->turn, 0);
}

void queue_remove(struct queue_item *item)
{
    struct queue *queue = item->queue;

    if (!item->queued)
        return;
    item->queued = false;
    TAILQ_REMOVE(&queue->items, item, link);
    if (TAILQ_EMPTY(&queue->items))
        reactor_disarm(queue->reactor, &queue->turn);
}
