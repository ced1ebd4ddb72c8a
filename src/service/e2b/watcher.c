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

static void free_list(struct watcher *first)
{
    while (first) {
        AUTO_FREE struct watcher *watcher = first;

        first = watcher->next;
        guest_fs_free(watcher->fs);
    }
}

void watcher_free_all(struct service *service)
{
    free_list(TAKE(service->watchers));
}

static struct watcher *take_dead(struct service *service)
{
    LOCK(&service->watchers_lock);
    struct watcher *dead = NULL;

    for (struct watcher **link = &service->watchers, *watcher; (watcher = *link);) {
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
    free_list(take_dead(service));
}

static int add(struct service *service, struct watcher *watcher, struct error *err)
{
    LOCK(&service->watchers_lock);
    size_t own = 0, total = 0;

    for (const struct watcher *at = service->watchers; at; at = at->next, total++)
        own += at->conversation == watcher->conversation;
    if (own >= WATCHER_MAX_PER_CONVERSATION || total >= WATCHER_MAX_PER_DAEMON)
        return error_set(err, ERROR_BUSY, "too_many_watches",
                         "a sandbox may have %d watchers, and the daemon %d; stop one",
                         WATCHER_MAX_PER_CONVERSATION, WATCHER_MAX_PER_DAEMON);
    watcher->next = service->watchers;
    service->watchers = watcher;
    return 0;
}

int watcher_start(const struct guest_fs_call *call, bool entries, char id[ID_SIZE],
                  struct error *err)
{
    AUTO_JSON json_t *folder = NULL;
    struct guest_fs *fs = guest_fs_open(call, &folder, err);
    struct watcher *watcher;

    if (!fs)
        return -1;
    guest_fs_allow_idle(fs);
    watcher_sweep(call->service);
    watcher = NEW(struct watcher);
    *watcher =
        (struct watcher){.conversation = call->conversation->serial, .entries = entries, .fs = fs};
    id_new(id);
    TEXT_COPY(watcher->id, id);
    if (add(call->service, watcher, err) == 0)
        return 0;
    free_list(watcher);
    return -1;
}

static struct watcher *acquire(struct service *service, int64_t conversation, const char *id,
                               struct error *err)
{
    LOCK(&service->watchers_lock);
    struct watcher *watcher = service->watchers;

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

static void release(struct service *service, struct watcher *watcher, bool keep)
{
    struct watcher **link = &service->watchers;

    lock_take(&service->watchers_lock);
    watcher->in_use = false;
    while (*link != watcher)
        link = &(*link)->next;
    if (!keep)
        *link = TAKE(watcher->next);
    lock_release(&service->watchers_lock);
    if (!keep)
        free_list(watcher);
}

json_t *watcher_poll(struct service *service, int64_t conversation, const char *id,
                     struct error *err)
{
    struct watcher *watcher = acquire(service, conversation, id, err);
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
    release(service, watcher, status >= 0);
    return status < 0 ? NULL : TAKE(changes);
}

int watcher_end(struct service *service, int64_t conversation, const char *id, struct error *err)
{
    struct watcher *watcher = acquire(service, conversation, id, err);

    if (!watcher)
        return -1;
    release(service, watcher, false);
    return 0;
}
