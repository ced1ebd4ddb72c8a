#include "alcove/service/slots/capacity.h"
#include "service/slots/slot_private.h"

#include <sys/statvfs.h>

#include <sys/param.h>

#define MB(count) ((int64_t)(count)*1024 * 1024)
/* What a sandbox must find free to start. */
#define STARTING_MEMORY MB(16)

#define QUEUE_POLL_MS 100

/* The first that is set. */
static int64_t either(int64_t a, int64_t b)
{
    return a ? a : b;
}

/* Bytes that the database does not count yet, and those that the volume does not. */
struct pending {
    int64_t unrecorded, unwritten;
};

/* With the registry's lock held. */
static struct pending count_live(struct service *service, struct capacity_scope *scope)
{
    struct pending pending = {0};

    scope->sandboxes.used = scope->memory_bytes.used = 0;
    SLOT_EACH (slot, service->slots) {
        if (!slot_is_in(slot, scope->workspace))
            continue;
        scope->sandboxes.used += slot->counted;
        scope->memory_bytes.used += slot_memory_bytes(slot);
        pending.unwritten += (int64_t)(slot->unwritten_bytes + slot->copying_bytes);
        pending.unrecorded += (int64_t)(slot->copying_bytes + slot->download_bytes);
        if (slot->sandbox && !slot->conversation)
            pending.unrecorded += (int64_t)slot->disk_bytes;
    }
    return pending;
}

/* Gives the bytes that are still to reach the volume. */
static int64_t add_live(struct service *service, struct capacity_scope *scope)
{
    LOCK(&service->slots->lock);
    struct pending pending = count_live(service, scope);

    scope->disk_bytes.used += pending.unrecorded;
    return pending.unwritten;
}

static int64_t reserve_bytes(const struct service *service)
{
    return MB(doc_int(service->options, "capacity.reserve_mb"));
}

static int64_t free_bytes(const struct service *service, struct error *err)
{
    struct statvfs volume;

    if (fstatvfs(service->data_dir, &volume) < 0)
        return error_errno(err, "measure the state volume");
    return (int64_t)(volume.f_bavail * volume.f_frsize);
}

/* Asked once, as the kernel walks every block device to answer. */
static int64_t host_memory(void)
{
    static _Atomic int64_t bytes;

    if (!bytes)
        bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return bytes;
}

/* Stored objects count towards each limit that was set, but take nothing of the volume. */
struct volume {
    int64_t arriving; /* bytes that are about to go to the object store */
    int64_t size;     /* for all that stays on the volume */
};

static int64_t in_object_store(const struct service *service, const json_t *row)
{
    return service->blobs->is_remote ? doc_int(row, "stored_bytes") - doc_int(row, "volume_bytes")
                                     : 0;
}

static int measure_host(struct service *service, struct capacity_scope *scope,
                        struct volume *volume, struct error *err)
{
    const json_t *limits = doc_get(service->options, "capacity");
    AUTO_JSON json_t *row = NULL;
    int64_t room = free_bytes(service, err);

    if (room < 0 || db_row(service->db, &row, err,
                           "SELECT bytes AS stored_bytes, volume_bytes FROM stored") < 0)
        return -1;
    scope->disk_bytes.used = doc_int(row, "stored_bytes");
    room -= reserve_bytes(service) + add_live(service, scope) + service->backup_unwritten_bytes;
    scope->sandboxes.limit = doc_int(limits, "sandboxes");
    scope->memory_bytes.limit = either(MB(doc_int(limits, "memory_mb")), host_memory() / 5 * 4);
    scope->disk_bytes.limit = MIN(either(MB(doc_int(limits, "disk_mb")), INT64_MAX),
                                  scope->disk_bytes.used + room + volume->arriving);
    scope->volume_room = room;
    volume->size =
        scope->disk_bytes.used + room + service->backup_copy_bytes - in_object_store(service, row);
    return 0;
}

static int64_t share(const json_t *own, const json_t *usual, const char *name, int64_t unit,
                     int64_t of_host)
{
    return either(either(doc_int(own, name), doc_int(usual, name)) * unit,
                  either(of_host * 3 / 4, of_host));
}

static int64_t usual_disk_share(const struct service *service, const struct volume *volume,
                                const json_t *row)
{
    int64_t set = MB(doc_int(service->options, "capacity.disk_mb"));

    return MIN(either(set * 3 / 4, INT64_MAX),
               volume->size * 3 / 4 + in_object_store(service, row) + volume->arriving);
}

static int measure_workspace(struct service *service, const char *workspace,
                             struct capacity_scope *scope, const struct volume *volume,
                             struct error *err)
{
    const json_t *usual = doc_get(service->options, "capacity.workspace"), *own;
    AUTO_JSON json_t *row = NULL;

    if (db_row(service->db, &row, err,
               "SELECT document, stored_bytes, volume_bytes FROM workspaces WHERE id = ?",
               workspace) < 0)
        return -1;
    own = doc_get(row, "document.capacity");
    scope->workspace = workspace;
    scope->sandboxes.limit = share(own, usual, "sandboxes", 1, scope->sandboxes.limit);
    scope->memory_bytes.limit = share(own, usual, "memory_mb", MB(1), scope->memory_bytes.limit);
    scope->disk_bytes.limit =
        either(share(own, usual, "disk_mb", MB(1), 0), usual_disk_share(service, volume, row));
    scope->disk_bytes.used = doc_int(row, "stored_bytes");
    add_live(service, scope);
    return 0;
}

static int measure(struct service *service, const char *workspace, int64_t arriving,
                   struct capacity_scope scopes[CAPACITY_SCOPES], struct error *err)
{
    struct capacity_scope *host = &scopes[CAPACITY_HOST];
    struct volume volume = {.arriving = arriving};

    *host = (struct capacity_scope){0};
    if (measure_host(service, host, &volume, err) < 0)
        return -1;
    scopes[CAPACITY_WORKSPACE] = *host;
    return workspace
               ? measure_workspace(service, workspace, &scopes[CAPACITY_WORKSPACE], &volume, err)
               : 0;
}

int capacity_measure(struct service *service, const char *workspace,
                     struct capacity_scope scopes[CAPACITY_SCOPES], struct error *err)
{
    return measure(service, workspace, 0, scopes, err);
}

static int refuse(const struct capacity_scope *scope, const char *what, const char *setting,
                  struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "no_capacity",
                     "%s has no %s to spare (capacity.%s); try again later, or ask a system "
                     "administrator for more",
                     scope->workspace ? "this workspace" : "the host", what, setting);
}

int capacity_keep_reserve(struct service *service, int64_t bytes, struct error *err)
{
    int64_t room = free_bytes(service, err);

    if (room >= 0 && room - bytes <= reserve_bytes(service) / 2)
        return refuse(&(struct capacity_scope){0}, "disk space", "reserve_mb", err);
    return room < 0 ? -1 : 0;
}

/* The workspace's own first, so that one which is over its share costs no other a disk. */
static const struct capacity_scope *find_full(const struct capacity_scope scopes[CAPACITY_SCOPES],
                                              int64_t bytes)
{
    for (const struct capacity_scope *scope = scopes; scope < scopes + CAPACITY_SCOPES; scope++)
        if (scope->disk_bytes.used + bytes > scope->disk_bytes.limit)
            return scope;
    return NULL;
}

/* A share that follows from the volume's size is short because the volume is. */
static int refuse_bytes(const struct capacity_scope scopes[CAPACITY_SCOPES],
                        const struct capacity_scope *full, int64_t bytes, struct error *err)
{
    if (full->volume_room < bytes)
        return refuse(&scopes[CAPACITY_HOST], "disk space", "reserve_mb", err);
    return refuse(full, "disk space", "disk_mb", err);
}

int capacity_find_shortage(struct service *service, const char *workspace, int64_t bytes,
                           int64_t arriving, struct capacity_shortage *shortage, struct error *err)
{
    struct capacity_scope scopes[CAPACITY_SCOPES];
    const struct capacity_scope *full;

    if (measure(service, workspace, arriving, scopes, err) < 0)
        return -1;
    full = find_full(scopes, bytes);
    if (!full)
        return 0;
    shortage->workspace = full->workspace;
    shortage->bytes = full->disk_bytes.used + bytes - full->disk_bytes.limit;
    refuse_bytes(scopes, full, bytes - arriving, &shortage->refusal);
    return 1;
}

bool capacity_has_room(struct service *service, const char *workspace, int64_t bytes)
{
    struct capacity_scope scopes[CAPACITY_SCOPES];

    return measure(service, workspace, 0, scopes, &(struct error){0}) == 0 &&
           !find_full(scopes, bytes);
}

int capacity_check_share(struct service *service, const char *workspace, int64_t bytes,
                         struct error *err)
{
    struct capacity_scope scopes[CAPACITY_SCOPES];
    const struct capacity_scope *own = &scopes[CAPACITY_WORKSPACE];

    if (bytes <= 0)
        return 0;
    if (measure(service, workspace, service->archives->is_remote ? bytes : 0, scopes, err) < 0)
        return -1;
    if (own->disk_bytes.used + bytes > own->disk_bytes.limit)
        return refuse(own, "disk space", "disk_mb", err);
    return 0;
}

/* Each run can write a little before the monitor stops it, and that must not add up. */
static const struct capacity_scope *find_over_limit(const struct capacity_scope *scopes)
{
    for (const struct capacity_scope *scope = scopes; scope < scopes + CAPACITY_SCOPES; scope++)
        if (scope->disk_bytes.used > scope->disk_bytes.limit + scope->disk_bytes.limit / 4)
            return scope;
    return NULL;
}

bool capacity_was_over_limit(const struct sandbox_slot *slot)
{
    return slot->over_limit;
}

int capacity_check_over_limit(struct sandbox_slot *slot, struct error *err)
{
    struct capacity_scope scopes[CAPACITY_SCOPES];
    const struct capacity_scope *over_limit;

    if (capacity_measure(slot->service, slot->workspace, scopes, err) < 0)
        return -1;
    over_limit = find_over_limit(scopes);
    slot->over_limit = over_limit != NULL;
    if (!over_limit)
        return 0;
    refuse_bytes(scopes, over_limit, 0, err);
    return error_wrap(err, "no code runs until files, snapshots or conversations are deleted");
}

const struct capacity_scope *capacity_admit(struct sandbox_slot *slot,
                                            struct capacity_scope scopes[CAPACITY_SCOPES],
                                            struct error *err)
{
    LOCK(&slot->service->slots->lock);

    slot->over_limit = find_over_limit(scopes) != NULL;
    for (struct capacity_scope *scope = scopes; scope < scopes + CAPACITY_SCOPES; scope++) {
        bool crowded;

        count_live(slot->service, scope);
        crowded = scope->sandboxes.used >= scope->sandboxes.limit;
        if (crowded || scope->memory_bytes.used + STARTING_MEMORY > scope->memory_bytes.limit) {
            refuse(scope, crowded ? "sandbox" : "memory", crowded ? "sandboxes" : "memory_mb", err);
            return scope;
        }
    }
    slot->counted = true;
    return NULL;
}

bool capacity_await_room(struct service *service, int64_t deadline)
{
    struct slot_registry *all = service->slots;
    int64_t now = clock_mono_ms();
    LOCK(&all->lock);

    if (now < deadline)
        lock_wait(&all->freed, &all->lock, MIN(deadline, now + QUEUE_POLL_MS));
    return now < deadline;
}

void capacity_withdraw(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    slot->counted = false;
    pthread_cond_broadcast(&slot->service->slots->freed);
}

void capacity_recount(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    slot->counted = slot->sandbox != NULL;
}

bool capacity_is_ample(struct service *service)
{
    struct error unknown;

    return free_bytes(service, &unknown) - reserve_bytes(service) > host_memory();
}

const struct capacity_scope *capacity_find_memory_excess(const struct capacity_scope *scopes)
{
    for (const struct capacity_scope *scope = scopes; scope < scopes + CAPACITY_SCOPES; scope++)
        if (scope->memory_bytes.used > scope->memory_bytes.limit)
            return scope;
    return NULL;
}
