#include "service/core/task.h"

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "alcove/base/text.h"

#define STACK_BYTES (1U << 20)

struct tasks {
    pthread_mutex_t lock;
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

    *tasks = (struct tasks){.lock = PTHREAD_MUTEX_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER};
    return tasks;
}

void task_free_set(struct tasks *tasks)
{
    if (!tasks)
        return;
    pthread_mutex_lock(&tasks->lock);
    while (tasks->running)
        pthread_cond_wait(&tasks->ended, &tasks->lock);
    pthread_mutex_unlock(&tasks->lock);
    free(tasks);
}

static void *run_task(void *argument)
{
    struct task task = *(struct task *)argument;

    free(argument);
    log_set_request(task.request);
    task.run(task.argument);
    pthread_mutex_lock(&task.set->lock);
    task.set->running--;
    pthread_cond_signal(&task.set->ended);
    pthread_mutex_unlock(&task.set->lock);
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
