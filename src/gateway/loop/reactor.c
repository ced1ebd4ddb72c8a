#include "alcove/gateway/loop/reactor.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "alcove/base/worker.h"

TAILQ_HEAD(timers, reactor_timer);

struct reactor {
    int epoll;
    struct worker thread;
    bool stopping;
    struct epoll_event events[64];
    int event_count;
    struct timers timers; /* soonest first */

    struct reactor_watch wake;
    struct lock mutex; /* guards `tasks` */
    STAILQ_HEAD(, reactor_task) tasks;
};

int reactor_watch(struct reactor *reactor, struct reactor_watch *watch, uint32_t events,
                  struct error *err)
{
    struct epoll_event event = {.events = events | EPOLLET, .data.ptr = watch};

    if (epoll_ctl(reactor->epoll, EPOLL_CTL_ADD, watch->fd, &event) < 0)
        return error_errno(err, "watch a socket");
    return 0;
}

int reactor_unwatch(struct reactor *reactor, struct reactor_watch *watch)
{
    if (watch->fd < 0)
        return -1;
    epoll_ctl(reactor->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
    for (int i = 0; i < reactor->event_count; i++)
        if (reactor->events[i].data.ptr == watch)
            reactor->events[i].data.ptr = NULL;
    watch->failed = false;
    return TAKE_FD(watch->fd);
}

void reactor_close(struct reactor *reactor, struct reactor_watch *watch)
{
    int fd = reactor_unwatch(reactor, watch);

    scope_close(&fd);
}

void reactor_disarm(struct reactor *reactor, struct reactor_timer *timer)
{
    if (timer->armed)
        TAILQ_REMOVE(&reactor->timers, timer, link);
    timer->armed = false;
}

/* Searches from the nearer end, so that taking turns costs nothing for each distant deadline. */
static struct reactor_timer *last_due_by(struct reactor *reactor, int64_t at_ms, bool is_near)
{
    struct reactor_timer *found = NULL;

    if (is_near) {
        for (struct reactor_timer *next = TAILQ_FIRST(&reactor->timers);
             next && next->at_ms <= at_ms; next = TAILQ_NEXT(next, link))
            found = next;
        return found;
    }
    found = TAILQ_LAST(&reactor->timers, timers);
    while (found && found->at_ms > at_ms)
        found = TAILQ_PREV(found, timers, link);
    return found;
}

void reactor_arm(struct reactor *reactor, struct reactor_timer *timer, int64_t delay_ms)
{
    struct reactor_timer *before;

    reactor_disarm(reactor, timer);
    timer->armed = true;
    timer->at_ms = clock_mono_ms() + delay_ms;
    before = last_due_by(reactor, timer->at_ms, delay_ms == 0);
    if (before)
        TAILQ_INSERT_AFTER(&reactor->timers, before, timer, link);
    else
        TAILQ_INSERT_HEAD(&reactor->timers, timer, link);
}

/* Counted first, so that a timer which arms itself again waits for the next round. */
static void fire_timers(struct reactor *reactor)
{
    int64_t now_ms = clock_mono_ms();
    struct reactor_timer *timer = TAILQ_FIRST(&reactor->timers);
    size_t due = 0;

    for (; timer && timer->at_ms <= now_ms; timer = TAILQ_NEXT(timer, link))
        due++;
    while (due-- && (timer = TAILQ_FIRST(&reactor->timers)) && timer->at_ms <= now_ms) {
        reactor_disarm(reactor, timer);
        timer->fire(timer->data);
    }
}

static struct reactor_task *take_tasks(struct reactor *reactor)
{
    LOCK(&reactor->mutex);
    struct reactor_task *first = STAILQ_FIRST(&reactor->tasks);

    STAILQ_INIT(&reactor->tasks);
    return first;
}

static void run_tasks(void *data)
{
    struct reactor *reactor = data;
    struct reactor_task *next;

    eventfd_read(reactor->wake.fd, &(eventfd_t){0});
    for (struct reactor_task *task = take_tasks(reactor); task; task = next) {
        next = STAILQ_NEXT(task, link);
        task->run(task->data);
    }
}

static void dispatch(struct reactor *reactor)
{
    struct reactor_timer *first = TAILQ_FIRST(&reactor->timers);

    reactor->event_count = epoll_wait(reactor->epoll, reactor->events, COUNT_OF(reactor->events),
                                      clock_timeout(first ? first->at_ms : CLOCK_NEVER));
    for (int i = 0; i < reactor->event_count; i++) {
        struct reactor_watch *watch = reactor->events[i].data.ptr;

        if (!watch)
            continue;
        watch->failed |= (reactor->events[i].events & EPOLLERR) != 0;
        watch->ready(watch->data);
    }
    reactor->event_count = 0;
}

/* The worker's only round: it sleeps in epoll_wait(). */
static int64_t serve(void *data)
{
    struct reactor *reactor = data;
    sigset_t all;

    /* splice() and OpenSSL cannot ask for MSG_NOSIGNAL. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_setname_np(pthread_self(), "gateway");
    while (!reactor->stopping) {
        dispatch(reactor);
        fire_timers(reactor);
    }
    return CLOCK_NEVER;
}

void reactor_post(struct reactor *reactor, struct reactor_task *task)
{
    LOCK(&reactor->mutex);

    STAILQ_INSERT_TAIL(&reactor->tasks, task, link);
    eventfd_write(reactor->wake.fd, 1);
}

struct call {
    reactor_fn *run;
    void *data;
    sem_t done;
};

static void answer_call(void *data)
{
    struct call *call = data;

    call->run(call->data);
    sem_post(&call->done);
}

void reactor_call(struct reactor *reactor, reactor_fn *run, void *data)
{
    struct call call = {.run = run, .data = data};
    struct reactor_task task = {.run = answer_call, .data = &call};

    sem_init(&call.done, 0, 0);
    reactor_post(reactor, &task);
    TEMP_FAILURE_RETRY(sem_wait(&call.done));
    sem_destroy(&call.done);
}

static void release(struct reactor *reactor)
{
    scope_close(&reactor->wake.fd);
    scope_close(&reactor->epoll);
    free(reactor);
}
DEFINE_AUTO(struct reactor *, release);

struct reactor *reactor_new(struct error *err)
{
    AUTO(release) struct reactor *reactor = NEW(struct reactor);

    reactor->epoll = epoll_create1(EPOLL_CLOEXEC);
    reactor->wake = (struct reactor_watch){
        .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .ready = run_tasks, .data = reactor};
    reactor->mutex = (struct lock)LOCK_INIT(LOCK_REACTOR);
    STAILQ_INIT(&reactor->tasks);
    TAILQ_INIT(&reactor->timers);
    reactor->thread = WORKER_INIT(0);
    if (reactor->epoll < 0 || reactor->wake.fd < 0 ||
        reactor_watch(reactor, &reactor->wake, EPOLLIN, err) < 0)
        return error_null(error_errno(err, "start the gateway's thread"));
    if (worker_start(&reactor->thread, "the gateway's thread", serve, reactor, err) < 0)
        return NULL;
    return TAKE(reactor);
}

static void stop(void *data)
{
    ((struct reactor *)data)->stopping = true;
}

void reactor_free(struct reactor *reactor)
{
    if (!reactor)
        return;
    reactor_call(reactor, stop, reactor);
    worker_stop(&reactor->thread);
    release(reactor);
}
