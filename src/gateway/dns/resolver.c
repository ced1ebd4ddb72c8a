#include "alcove/gateway/dns/resolver.h"

#include <netdb.h>
#include <resolv.h>

#include "alcove/base/clock.h"
#include "alcove/base/lock.h"
#include "alcove/base/mem.h"

#define MAX_THREADS 512
#define MAX_PER_OWNER 4
#define IDLE_MS 60000

struct resolver_lookup {
    const void *owner;
    struct host host;
    bool searched;
    struct resolver_answer answer;
    resolver_fn *done; /* NULL once cancelled; the reactor's thread alone touches it */
    void *data;
    bool waiting;
    struct reactor_task task;
    TAILQ_ENTRY(resolver_lookup) link;
};

struct resolver {
    struct lock mutex;
    pthread_cond_t work;
    struct reactor *reactor; /* NULL once the last thread is to free the resolver */
    TAILQ_HEAD(, resolver_lookup) waiting, running;
    size_t threads;
    size_t running_count;
};

/*
 * Leaving out the search list by a final dot would hide /etc/hosts. `_res` is the thread's own,
 * and is put back because res_init() would take a changed one for the machine's settings.
 */
static int ask_system(const char *name, bool searched, struct addrinfo **list)
{
    unsigned long usual;
    int status;

    if (res_init() < 0)
        return EAI_AGAIN;
    usual = _res.options;
    if (!searched)
        _res.options &= ~(unsigned long)(RES_DNSRCH | RES_DEFNAMES);
    status = getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, list);
    _res.options = usual;
    return status;
}

static void look_up(const struct host *host, bool searched, struct resolver_answer *answer)
{
    struct addrinfo *list;
    int status;

    if (host->is_address) {
        *answer = (struct resolver_answer){.addresses = {host->address}, .count = 1};
        return;
    }
    status = ask_system(host->text, searched, &list);
    *answer = (struct resolver_answer){.failure = gai_strerror(status ? status : EAI_NONAME)};
    if (status != 0)
        return;
    for (struct addrinfo *at = list; at && answer->count < RESOLVER_MAX_ADDRESSES; at = at->ai_next)
        if (address_from_socket(at->ai_addr, &answer->addresses[answer->count], &(uint16_t){0}))
            answer->count++;
    freeaddrinfo(list);
}

static void deliver(void *data)
{
    AUTO_FREE struct resolver_lookup *lookup = data;

    if (lookup->done)
        lookup->done(lookup->data, &lookup->answer);
}

static size_t count_running(const struct resolver *resolver, const void *owner)
{
    const struct resolver_lookup *lookup;
    size_t count = 0;

    TAILQ_FOREACH(lookup, &resolver->running, link)
    count += lookup->owner == owner;
    return count;
}

/* Gives NULL when the thread should end. */
static struct resolver_lookup *await_lookup(struct resolver *resolver)
{
    int64_t deadline_ms = clock_mono_ms() + IDLE_MS;
    struct resolver_lookup *lookup;

    for (bool may_wait = true; resolver->reactor;) {
        TAILQ_FOREACH(lookup, &resolver->waiting, link)
        if (count_running(resolver, lookup->owner) < MAX_PER_OWNER)
            return lookup;
        if (!may_wait)
            break;
        may_wait = lock_wait(&resolver->work, &resolver->mutex, deadline_ms);
    }
    return NULL;
}

/* Holds the mutex except while it waits for the answer. */
static void run_lookup(struct resolver *resolver, struct resolver_lookup *lookup)
{
    lookup->waiting = false;
    TAILQ_REMOVE(&resolver->waiting, lookup, link);
    TAILQ_INSERT_TAIL(&resolver->running, lookup, link);
    resolver->running_count++;

    lock_release(&resolver->mutex);
    look_up(&lookup->host, lookup->searched, &lookup->answer);
    lock_take(&resolver->mutex);

    resolver->running_count--;
    TAILQ_REMOVE(&resolver->running, lookup, link);
    if (resolver->reactor)
        reactor_post(resolver->reactor, &lookup->task);
    else
        free(lookup);
}

static void unlock_and_free_if_unused(struct resolver *resolver)
{
    bool unused = !resolver->reactor && !resolver->threads;

    lock_release(&resolver->mutex);
    if (unused)
        free(resolver);
}

static void *work(void *data)
{
    struct resolver *resolver = data;
    struct resolver_lookup *lookup;

    pthread_setname_np(pthread_self(), "resolver");
    lock_take(&resolver->mutex);
    while ((lookup = await_lookup(resolver)))
        run_lookup(resolver, lookup);
    resolver->threads--;
    unlock_and_free_if_unused(resolver);
    return NULL;
}

/* Whether each lookup that could run now has a thread. It may ask for a few too many. */
static bool has_enough_threads(const struct resolver *resolver, const void *owner)
{
    const struct resolver_lookup *lookup;
    size_t wanted = resolver->running_count;
    size_t own = count_running(resolver, owner);

    TAILQ_FOREACH(lookup, &resolver->waiting, link)
    {
        own += lookup->owner == owner;
        wanted++;
    }
    return own > MAX_PER_OWNER || resolver->threads >= wanted || resolver->threads == MAX_THREADS;
}

struct resolver_lookup *resolver_start(struct resolver *resolver,
                                       const struct resolver_question *question, resolver_fn *done,
                                       void *data)
{
    LOCK(&resolver->mutex);
    struct resolver_lookup *lookup = NEW(struct resolver_lookup);
    pthread_t thread;

    *lookup = (struct resolver_lookup){.owner = question->owner,
                                       .host = *question->host,
                                       .searched = question->searched,
                                       .done = done,
                                       .data = data,
                                       .waiting = true,
                                       .task = {.run = deliver, .data = lookup}};
    TAILQ_INSERT_TAIL(&resolver->waiting, lookup, link);
    /* With no thread to be had, the lookup waits for one, or for its caller's timeout. */
    if (!has_enough_threads(resolver, lookup->owner) &&
        pthread_create(&thread, NULL, work, resolver) == 0) {
        pthread_detach(thread);
        resolver->threads++;
    }
    pthread_cond_signal(&resolver->work);
    return lookup;
}

void resolver_cancel(struct resolver *resolver, struct resolver_lookup *lookup)
{
    LOCK(&resolver->mutex);

    lookup->done = NULL;
    if (lookup->waiting) {
        TAILQ_REMOVE(&resolver->waiting, lookup, link);
        free(lookup);
    }
}

void resolver_disown(struct resolver *resolver, const void *owner)
{
    LOCK(&resolver->mutex);
    struct resolver_lookup *lookup;

    TAILQ_FOREACH(lookup, &resolver->running, link)
    if (lookup->owner == owner)
        lookup->owner = NULL;
}

struct resolver *resolver_new(struct reactor *reactor)
{
    struct resolver *resolver = NEW(struct resolver);

    resolver->reactor = reactor;
    resolver->mutex = (struct lock)LOCK_INIT(LOCK_RESOLVER);
    pthread_cond_init(&resolver->work, NULL);
    TAILQ_INIT(&resolver->waiting);
    TAILQ_INIT(&resolver->running);
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    lock_take(&resolver->mutex);
    resolver->reactor = NULL;
    pthread_cond_broadcast(&resolver->work);
    unlock_and_free_if_unused(resolver);
}
