/* One thread keeps the groups filled. It holds the lock only between launches. */
#include "sandbox/local/pool.h"

#include <sys/param.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/base/worker.h"
#include "sandbox/local/interpreters.h"
#include "sandbox/local/local_spawn.h"

#define GROUPS 8
#define UNUSED_MS (30 * 60 * 1000)
#define RETRY_MS 5000
#define INTERPRETER_POLL_MS 20

struct group {
    struct spec spec;
    bool in_use;
    bool preferred;
    unsigned wanted; /* grows with demand, up to the pool's size */
    int64_t used_at;
    int64_t retry_at;
    struct local_sandbox *items;
};

struct pool {
    struct local *local;
    unsigned size;
    struct worker worker;
    struct lock lock;
    struct group groups[GROUPS];
    struct local_sandbox *unwanted;
};

static void push(struct local_sandbox **list, struct local_sandbox *item)
{
    item->next = *list;
    *list = item;
}

/* Gives a finished item or an unfinished one, as asked, or NULL. */
static struct local_sandbox *pop(struct local_sandbox **list, bool finished)
{
    struct local_sandbox *item;

    while (*list && (*list)->finished != finished)
        list = &(*list)->next;
    item = *list;
    if (item)
        *list = item->next;
    return item;
}

static unsigned count(const struct group *group, bool finished)
{
    unsigned total = 0;

    for (const struct local_sandbox *item = group->items; item; item = item->next)
        total += item->finished == finished;
    return total;
}

static void clear(struct pool *pool, struct group *group)
{
    for (struct local_sandbox *item; (item = group->items);) {
        group->items = item->next;
        push(&pool->unwanted, item);
    }
    *group = (struct group){0};
}

static bool matches(const struct group *group, const struct spec *spec)
{
    return group->in_use && text_equal(group->spec.template, spec->template) &&
           text_equal(group->spec.packages, spec->packages) &&
           memcmp(&group->spec.limits, &spec->limits, sizeof(spec->limits)) == 0;
}

static struct group *find(struct pool *pool, const struct spec *spec)
{
    for (struct group *group = pool->groups; group < pool->groups + GROUPS; group++)
        if (matches(group, spec))
            return group;
    return NULL;
}

/* A template that was built again empties its group. */
static struct group *claim(struct pool *pool, const struct spec *spec)
{
    struct group *group = find(pool, spec);
    bool preferred = group && group->preferred;

    if (group && text_equal(group->spec.image, spec->image))
        return group;
    if (!group) {
        group = pool->groups;
        for (struct group *other = group + 1; other < pool->groups + GROUPS; other++)
            if (!other->preferred && (group->preferred || other->used_at < group->used_at))
                group = other;
    }
    clear(pool, group);
    *group = (struct group){.spec = *spec, .in_use = true, .preferred = preferred};
    return group;
}

/* The group may have been given to another spec while the lock was not held. */
static void put_back(struct pool *pool, struct local_sandbox *item)
{
    struct group *group = find(pool, &item->spec);
    bool wanted = group && text_equal(group->spec.image, item->spec.image);

    push(wanted ? &group->items : &pool->unwanted, item);
}

static void add_one(struct pool *pool, struct group *group)
{
    struct spec spec = group->spec;
    struct local_sandbox *instance;
    struct error err;

    lock_release(&pool->lock);
    instance = local_sandbox_launch(pool->local, &spec, NULL, &err);
    lock_take(&pool->lock);
    if (!instance) {
        log_warn("pool: %s", err.detail);
        group->retry_at = clock_mono_ms() + RETRY_MS;
        return;
    }
    put_back(pool, instance);
}

static void finish_one(struct pool *pool, struct group *group)
{
    struct local_sandbox *item = pop(&group->items, false);

    lock_release(&pool->lock);
    local_spawn_prepare(item);
    lock_take(&pool->lock);
    item->finished = true;
    put_back(pool, item);
}

static bool awaits_interpreter(struct pool *pool, const struct group *group)
{
    return group->items->can_be_warm &&
           interpreters_check(pool->local->interpreters, &group->spec) == INTERPRETERS_STARTING;
}

/* Takes one step, and gives when the group next needs one. */
static int64_t maintain(struct pool *pool, struct group *group)
{
    int64_t now = clock_mono_ms(),
            due = group->preferred ? CLOCK_NEVER : group->used_at + UNUSED_MS;
    unsigned unfinished = count(group, false);

    if (now >= due) {
        clear(pool, group);
        return now;
    }
    if (unfinished && !awaits_interpreter(pool, group)) {
        finish_one(pool, group);
        return now;
    }
    if (unfinished + count(group, true) < (group->preferred ? pool->size : group->wanted)) {
        if (now >= group->retry_at)
            add_one(pool, group);
        due = MIN(due, group->retry_at);
    }
    return unfinished ? MIN(due, now + INTERPRETER_POLL_MS) : due;
}

static void discard_unwanted(struct pool *pool)
{
    for (struct local_sandbox *item; (item = pool->unwanted);) {
        pool->unwanted = item->next;
        lock_release(&pool->lock);
        sandbox_discard(&item->sandbox, false);
        lock_take(&pool->lock);
    }
}

static int64_t keep_filled(void *argument)
{
    struct pool *pool = argument;
    int64_t due = CLOCK_NEVER;
    LOCK(&pool->lock);

    discard_unwanted(pool);
    for (struct group *group = pool->groups; group < pool->groups + GROUPS; group++) {
        int64_t next = group->in_use ? maintain(pool, group) : CLOCK_NEVER;

        due = MIN(due, next);
    }
    return pool->unwanted ? 0 : due;
}

struct pool *pool_start(struct local *local, unsigned size, struct error *err)
{
    AUTO_FREE struct pool *pool = NEW(struct pool);

    *pool = (struct pool){.local = local,
                          .size = size,
                          .worker = WORKER_INIT(CLOCK_NEVER),
                          .lock = LOCK_INIT(LOCK_POOL)};
    if (worker_start(&pool->worker, "the pool's thread", keep_filled, pool, err) < 0)
        return NULL;
    return TAKE(pool);
}

void pool_stop(struct pool *pool)
{
    if (!pool)
        return;
    worker_stop(&pool->worker);
    lock_take(&pool->lock);
    for (struct group *group = pool->groups; group < pool->groups + GROUPS; group++)
        clear(pool, group);
    discard_unwanted(pool);
    lock_release(&pool->lock);
    free(pool);
}

void pool_prefer(struct pool *pool, const struct spec *spec)
{
    LOCK(&pool->lock);

    claim(pool, spec)->preferred = true;
    worker_wake_at(&pool->worker, 0);
}

struct local_sandbox *pool_take(struct pool *pool, const struct spec *spec)
{
    LOCK(&pool->lock);
    struct group *group = claim(pool, spec);

    group->used_at = clock_mono_ms();
    group->wanted += group->wanted < pool->size;
    worker_wake_at(&pool->worker, 0);
    for (struct local_sandbox *item;
         (item = pop(&group->items, true)) || (item = pop(&group->items, false));) {
        if (local_sandbox_alive(&item->sandbox))
            return item;
        push(&pool->unwanted, item);
    }
    return NULL;
}

void pool_forget(struct pool *pool, const char *packages)
{
    LOCK(&pool->lock);

    for (struct group *group = pool->groups; group < pool->groups + GROUPS; group++)
        if (group->in_use && text_equal(group->spec.packages, packages))
            clear(pool, group);
    worker_wake_at(&pool->worker, 0);
}

json_t *pool_status(struct pool *pool)
{
    LOCK(&pool->lock);
    unsigned ready = 0, other = 0;

    for (struct group *group = pool->groups; group < pool->groups + GROUPS; group++)
        *(group->preferred ? &ready : &other) += count(group, true);
    return json_pack("{s:i, s:i, s:i}", "size", pool->size, "ready", ready, "ready_for_others",
                     other);
}
