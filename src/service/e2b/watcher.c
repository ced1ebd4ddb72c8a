#include "alcove/service/e2b/watcher.h"

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

struct watcher {
    struct watcher *next;
    char id[ID_SIZE];
    int64_t conversation;
    bool entries;
    bool in_use; /* by a poll, which then has `fs` to itself */
    struct guest_fs *fs;
};

struct watchers {
    struct lock lock;
    struct watcher *first;
};

struct watchers *watcher_new_registry(void)
{
    struct watchers *all = NEW(struct watchers);

    all->lock = (struct lock)LOCK_INIT(LOCK_WATCHERS);
    return all;
}

static void free_list(struct watcher *first)
{
    while (first) {
        AUTO_FREE struct watcher *watcher = first;

        first = watcher->next;
        guest_fs_free(watcher->fs);
    }
}

void watcher_free_registry(struct watchers *all)
{
    if (all)
        free_list(all->first);
    free(all);
}

static struct watcher *take_dead(struct watchers *all)
{
    LOCK(&all->lock);
    struct watcher *dead = NULL;

    for (struct watcher **link = &all->first, *watcher; (watcher = *link);) {
        if (watcher->in_use || guest_fs_alive(watcher->fs)) {
            link = &watcher->next;
            continue;
        }
        *link = watcher->next;
        watcher->next = dead;
        dead = watcher;
    }
    return dead;
}

void watcher_sweep(struct service *service)
{
    free_list(take_dead(service->watchers));
}

static int add(struct watchers *all, struct watcher *watcher, struct error *err)
{
    LOCK(&all->lock);
    size_t own = 0, total = 0;

    for (const struct watcher *at = all->first; at; at = at->next, total++)
        own += at->conversation == watcher->conversation;
    if (own >= WATCHER_MAX_PER_CONVERSATION || total >= WATCHER_MAX_PER_DAEMON)
        return error_set(err, ERROR_BUSY, "too_many_watches",
                         "a sandbox may have %d watchers, and the daemon %d; stop one",
                         WATCHER_MAX_PER_CONVERSATION, WATCHER_MAX_PER_DAEMON);
    watcher->next = all->first;
    all->first = watcher;
    return 0;
}

int watcher_start(const struct guest_fs_call *call, bool entries, char id[ID_SIZE],
                  struct error *err)
{
    AUTO_JSON json_t *folder = NULL;
    AUTO(guest_fs_free) struct guest_fs *fs = guest_fs_open(call, &folder, err);
    struct watcher *watcher;

    if (!fs)
        return -1;
    guest_fs_allow_idle(fs);
    watcher_sweep(call->service);
    watcher = NEW(struct watcher);
    *watcher = (struct watcher){
        .conversation = call->conversation->serial, .entries = entries, .fs = TAKE(fs)};
    id_new(id);
    TEXT_COPY(watcher->id, id);
    if (add(call->service->watchers, watcher, err) == 0)
        return 0;
    free_list(watcher);
    return -1;
}

static struct watcher *acquire(struct watchers *all, int64_t conversation, const char *id,
                               struct error *err)
{
    LOCK(&all->lock);
    struct watcher *watcher = all->first;

    while (watcher && (watcher->conversation != conversation || !text_equal(watcher->id, id)))
        watcher = watcher->next;
    if (watcher && !watcher->in_use) {
        watcher->in_use = true;
        return watcher;
    }
    if (watcher)
        error_fill(err, ERROR_BUSY, "watcher_busy", "another call is reading this watcher");
    else
        error_fill(err, ERROR_NOT_FOUND, "watcher_not_found", "there is no watcher \"%s\"", id);
    return NULL;
}

static void release(struct watchers *all, struct watcher *watcher, bool keep)
{
    struct watcher **link = &all->first;

    lock_take(&all->lock);
    watcher->in_use = false;
    while (*link != watcher)
        link = &(*link)->next;
    if (!keep)
        *link = TAKE(watcher->next);
    lock_release(&all->lock);
    if (!keep)
        free_list(watcher);
}

json_t *watcher_poll(struct service *service, int64_t conversation, const char *id,
                     struct error *err)
{
    struct watcher *watcher = acquire(service->watchers, conversation, id, err);
    AUTO_JSON json_t *changes = json_array();
    json_t *change;
    int status = 0;

    if (!watcher)
        return NULL;
    while (json_array_size(changes) < WATCHER_MAX_CHANGES &&
           (status = guest_fs_change(watcher->fs, 0, &change, err)) > 0 && change) {
        if (!watcher->entries)
            json_object_del(change, "entry");
        json_array_append_new(changes, change);
    }
    release(service->watchers, watcher, status >= 0);
    return status < 0 ? NULL : TAKE(changes);
}

int watcher_end(struct service *service, int64_t conversation, const char *id, struct error *err)
{
    struct watcher *watcher = acquire(service->watchers, conversation, id, err);

    if (!watcher)
        return -1;
    release(service->watchers, watcher, false);
    return 0;
}
