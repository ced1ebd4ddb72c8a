#include "gateway/loop/queue.h"

#include <stddef.h>

static void run_first(void *data)
{
    struct queue *queue = data;
    struct queue_job *job = TAILQ_FIRST(&queue->jobs);

    queue_remove(job);
    if (!TAILQ_EMPTY(&queue->jobs))
        reactor_arm(queue->reactor, &queue->turn, 0);
    job->run(job->data);
}

void queue_init(struct queue *queue, struct reactor *reactor)
{
    *queue = (struct queue){.reactor = reactor, .turn = {.fire = run_first, .data = queue}};
    TAILQ_INIT(&queue->jobs);
}

void queue_add(void *data)
{
    struct queue_job *job = data;
    struct queue *queue = job->queue;

    if (job->queued)
        return;
    job->queued = true;
    TAILQ_INSERT_TAIL(&queue->jobs, job, link);
    if (!queue->turn.armed)
        reactor_arm(queue->reactor, &queue->turn, 0);
}

void queue_remove(struct queue_job *job)
{
    struct queue *queue = job->queue;

    if (!job->queued)
        return;
    job->queued = false;
    TAILQ_REMOVE(&queue->jobs, job, link);
    if (TAILQ_EMPTY(&queue->jobs))
        reactor_disarm(queue->reactor, &queue->turn);
}
