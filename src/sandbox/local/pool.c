/* One thread keeps the shelves filled. It holds the lock only between launches. */
#include "sandbox/local/pool.h"

#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/base/worker.h"
#include "sandbox/local/interpreters.h"
#include "sandbox/local/local_spawn.h"

#define SHELVES 8
#define UNUSED_MS (30 * 60 * 1000)
#define RETRY_MS 5000
#define INTERPRETER_POLL_MS 20

struct item {
    struct item *next;
    struct local_sandbox *instance;
    bool finished; /* it has its spares, or is not going to get them */
};

struct shelf {
    struct shape shape;
    bool in_use;
    bool preferred;
    unsigned wanted; /* grows with demand, up to the pool's size */
    int64_t used_at;
    int64_t retry_at;
    struct item *items;
};

struct pool {
    struct local *local;
    unsigned size;
    struct worker worker;
    pthread_mutex_t lock;
    struct shelf shelves[SHELVES];
    struct item *unwanted;
};

static void push(struct item **list, struct item *item)
{
    item->next = *list;
    *list = item;
}

/* Gives a finished item or an unfinished one, as asked, or NULL. */
static struct item *pop(struct item **list, bool finished)
{
    struct item *item;

    while (*list && (*list)->finished != finished)
        list = &(*list)->next;
    item = *list;
    if (item)
        *list = item->next;
    return item;
}

static unsigned count(const struct shelf *shelf, bool finished)
{
    unsigned total = 0;

    for (const struct item *item = shelf->items; item; item = item->next)
        total += item->finished == finished;
    return total;
}

static void clear(struct pool *pool, struct shelf *shelf)
{
    for (struct item *item; (item = shelf->items);) {
        shelf->items = item->next;
        push(&pool->unwanted, item);
    }
    *shelf = (struct shelf){0};
}

static bool holds(const struct shelf *shelf, const struct shape *shape)
{
    return shelf->in_use && text_equal(shelf->shape.template, shape->template) &&
           text_equal(shelf->shape.packages, shape->packages) &&
           memcmp(&shelf->shape.limits, &shape->limits, sizeof(shape->limits)) == 0;
}

static struct shelf *find(struct pool *pool, const struct shape *shape)
{
    for (struct shelf *shelf = pool->shelves; shelf < pool->shelves + SHELVES; shelf++)
        if (holds(shelf, shape))
            return shelf;
    return NULL;
}

/* A template that was built again empties its shelf. */
static struct shelf *claim(struct pool *pool, const struct shape *shape)
{
    struct shelf *shelf = find(pool, shape);
    bool preferred = shelf && shelf->preferred;

    if (shelf && text_equal(shelf->shape.image, shape->image))
        return shelf;
    for (struct shelf *other = pool->shelves; other < pool->shelves + SHELVES; other++)
        if (!shelf || (!holds(shelf, shape) && !other->preferred &&
                       (shelf->preferred || other->used_at < shelf->used_at)))
            shelf = other;
    clear(pool, shelf);
    *shelf = (struct shelf){.shape = *shape, .in_use = true, .preferred = preferred};
    return shelf;
}

static void discard(struct item *item)
{
    struct error err;

    if (local_sandbox_close(&item->instance->sandbox, false, &err) < 0)
        log_warn("pool: %s", err.detail);
    sandbox_unref(&item->instance->sandbox);
    free(item);
}

/* The shelf may have been given to another shape while the lock was not held. */
static void shelve(struct pool *pool, struct item *item)
{
    struct shelf *shelf = find(pool, &item->instance->shape);
    bool wanted = shelf && text_equal(shelf->shape.image, item->instance->shape.image);

    push(wanted ? &shelf->items : &pool->unwanted, item);
}

static void add_one(struct pool *pool, struct shelf *shelf)
{
    struct shape shape = shelf->shape;
    struct local_sandbox *instance;
    struct item *item;
    struct error err;

    pthread_mutex_unlock(&pool->lock);
    instance = local_sandbox_launch(pool->local, &shape, NULL, &err);
    pthread_mutex_lock(&pool->lock);
    if (!instance) {
        log_warn("pool: %s", err.detail);
        shelf->retry_at = clock_mono_ms() + RETRY_MS;
        return;
    }
    item = NEW(struct item);
    *item = (struct item){.instance = instance};
    shelve(pool, item);
}

static void finish_one(struct pool *pool, struct shelf *shelf)
{
    struct item *item = pop(&shelf->items, false);

    pthread_mutex_unlock(&pool->lock);
    local_spawn_prepare(item->instance);
    pthread_mutex_lock(&pool->lock);
    item->finished = true;
    shelve(pool, item);
}

static bool awaits_interpreter(struct pool *pool, const struct shelf *shelf)
{
    return shelf->items->instance->can_be_warm &&
           interpreters_check(pool->local->interpreters, &shelf->shape) == INTERPRETERS_STARTING;
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Takes one step, and gives when the shelf next needs one. */
static int64_t tend(struct pool *pool, struct shelf *shelf)
{
    int64_t now = clock_mono_ms(),
            due = shelf->preferred ? CLOCK_NEVER : shelf->used_at + UNUSED_MS;
    unsigned unfinished = count(shelf, false);

    if (now >= due) {
        clear(pool, shelf);
        return now;
    }
    if (unfinished && !awaits_interpreter(pool, shelf)) {
        finish_one(pool, shelf);
        return now;
    }
    if (unfinished + count(shelf, true) < (shelf->preferred ? pool->size : shelf->wanted)) {
        if (now >= shelf->retry_at)
            add_one(pool, shelf);
        due = earlier(due, shelf->retry_at);
    }
    return unfinished ? earlier(due, now + INTERPRETER_POLL_MS) : due;
}

static void discard_unwanted(struct pool *pool)
{
    for (struct item *item; (item = pool->unwanted);) {
        pool->unwanted = item->next;
        pthread_mutex_unlock(&pool->lock);
        discard(item);
        pthread_mutex_lock(&pool->lock);
    }
}

static int64_t keep_filled(void *argument)
{
    struct pool *pool = argument;
    int64_t due = CLOCK_NEVER;
    LOCK(&pool->lock);

    discard_unwanted(pool);
    for (struct shelf *shelf = pool->shelves; shelf < pool->shelves + SHELVES; shelf++)
        if (shelf->in_use)
            due = earlier(due, tend(pool, shelf));
    return pool->unwanted ? 0 : due;
}

struct pool *pool_start(struct local *local, unsigned size, struct error *err)
{
    AUTO_FREE struct pool *pool = NEW(struct pool);

    *pool = (struct pool){.local = local,
                          .size = size,
                          .worker = WORKER_INIT(CLOCK_NEVER),
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    if (worker_start(&pool->worker, "the pool's thread", keep_filled, pool, err) < 0)
        return NULL;
    return TAKE(pool);
}

void pool_stop(struct pool *pool)
{
    if (!pool)
        return;
    worker_stop(&pool->worker);
    pthread_mutex_lock(&pool->lock);
    for (struct shelf *shelf = pool->shelves; shelf < pool->shelves + SHELVES; shelf++)
        clear(pool, shelf);
    discard_unwanted(pool);
    pthread_mutex_unlock(&pool->lock);
    free(pool);
}

void pool_prefer(struct pool *pool, const struct shape *shape)
{
    LOCK(&pool->lock);

    claim(pool, shape)->preferred = true;
    worker_wake_at(&pool->worker, 0);
}

struct local_sandbox *pool_take(struct pool *pool, const struct shape *shape)
{
    LOCK(&pool->lock);
    struct shelf *shelf = claim(pool, shape);

    shelf->used_at = clock_mono_ms();
    shelf->wanted += shelf->wanted < pool->size;
    worker_wake_at(&pool->worker, 0);
    for (struct item *item;
         (item = pop(&shelf->items, true)) || (item = pop(&shelf->items, false));) {
        struct local_sandbox *instance = item->instance;

        if (local_sandbox_alive(&instance->sandbox)) {
            free(item);
            return instance;
        }
        push(&pool->unwanted, item);
    }
    return NULL;
}

void pool_forget(struct pool *pool, const char *packages)
{
    LOCK(&pool->lock);

    for (struct shelf *shelf = pool->shelves; shelf < pool->shelves + SHELVES; shelf++)
        if (shelf->in_use && text_equal(shelf->shape.packages, packages))
            clear(pool, shelf);
    worker_wake_at(&pool->worker, 0);
}

json_t *pool_status(struct pool *pool)
{
    LOCK(&pool->lock);
    unsigned ready = 0, other = 0;

    for (struct shelf *shelf = pool->shelves; shelf < pool->shelves + SHELVES; shelf++)
        *(shelf->preferred ? &ready : &other) += count(shelf, true);
    return json_pack("{s:i, s:i, s:i}", "size", pool->size, "ready", ready, "ready_for_others",
                     other);
}
