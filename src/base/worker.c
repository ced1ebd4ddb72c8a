#include "alcove/base/worker.h"

/* False when it is to stop. */
static bool sleep_until_due(struct worker *worker)
{
    LOCK(&worker->lock);

    while (!worker->stopping && worker->due_at > clock_mono_ms())
        lock_wait(&worker->changed, &worker->lock, worker->due_at);
    worker->due_at = CLOCK_NEVER;
    return !worker->stopping;
}

static void *run(void *argument)
{
    struct worker *worker = argument;

    while (sleep_until_due(worker))
        worker_wake_at(worker, worker->round(worker->data));
    return NULL;
}

int worker_start(struct worker *worker, const char *name, worker_round_fn *round, void *data,
                 struct error *err)
{
    worker->round = round;
    worker->data = data;
    errno = pthread_create(&worker->thread, NULL, run, worker);
    if (errno)
        return error_errno(err, "start %s", name);
    worker->started = true;
    return 0;
}

void worker_wake_at(struct worker *worker, int64_t due_at)
{
    LOCK(&worker->lock);

    if (due_at < worker->due_at) {
        worker->due_at = due_at;
        pthread_cond_signal(&worker->changed);
    }
}

bool worker_is_stopping(struct worker *worker)
{
    LOCK(&worker->lock);

    return worker->stopping;
}

void worker_stop(struct worker *worker)
{
    if (!worker->started)
        return;
    lock_take(&worker->lock);
    worker->stopping = true;
    pthread_cond_signal(&worker->changed);
    lock_release(&worker->lock);
    pthread_join(worker->thread, NULL);
    worker->started = false;
}
