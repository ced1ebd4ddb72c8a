#include "service/core/task.h"

#include "alcove/base/clock.h"
#include "alcove/base/lock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define STACK_BYTES (1U << 20)

struct tasks {
    struct lock lock;
    pthread_cond_t ended;
    unsigned running;
};

struct task {
    struct tasks *set;
    void (*run)(void *);
    void *argument;
    char request[LOG_REQUEST_SIZE]; /* that started it */
};

struct tasks *task_new_set(void)
{
    struct tasks *tasks = NEW(struct tasks);

    *tasks = (struct tasks){.lock = LOCK_INIT(LOCK_TASKS), .ended = PTHREAD_COND_INITIALIZER};
    return tasks;
}

void task_free_set(struct tasks *tasks)
{
    if (!tasks)
        return;
    lock_take(&tasks->lock);
    while (tasks->running)
        lock_wait(&tasks->ended, &tasks->lock, CLOCK_NEVER);
    lock_release(&tasks->lock);
    free(tasks);
}

static void *run_task(void *argument)
{
    struct task task = *(struct task *)argument;

    free(argument);
    log_set_request(task.request);
    task.run(task.argument);
    lock_take(&task.set->lock);
    task.set->running--;
    pthread_cond_signal(&task.set->ended);
    lock_release(&task.set->lock);
    return NULL;
}

int task_start(struct tasks *tasks, void (*run)(void *), void *argument, struct error *err)
{
    struct task *task = NEW(struct task);
    pthread_attr_t attributes;
    pthread_t thread;
    int failed;
    LOCK(&tasks->lock);

    *task = (struct task){tasks, run, argument, ""};
    TEXT_COPY(task->request, log_request());
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    failed = pthread_create(&thread, &attributes, run_task, task);
    pthread_attr_destroy(&attributes);
    if (failed) {
        free(task);
        return error_set(err, ERROR_UNAVAILABLE, "no_capacity", "the daemon can start no thread");
    }
    tasks->running++;
    return 0;
}

void task_start_or_run(struct tasks *tasks, void (*run)(void *), void *argument)
{
    if (task_start(tasks, run, argument, &(struct error){0}) < 0)
        run(argument);
}
