#include "sandbox/local/local_disks.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "sandbox/local/local_sandbox.h"

_Static_assert(SANDBOX_SERIES_AT == WIRE_SERIES_AT, "the service and the launcher must agree");

int local_disks_delete(struct driver *driver, const char *disk, struct error *err)
{
    struct wire_launcher_request request = {.op = WIRE_DELETE_DISK};

    TEXT_COPY(request.disk, disk);
    return local_sandbox_call_launcher(local_of(driver), &request, &(struct wire_reply){0}, err);
}

/* A disk's earlier try is brought up to date. A snapshot's is the next one's base, then goes. */
static void name_target(const struct local *local, const struct sandbox_copy *copy,
                        char target[ID_SIZE])
{
    const char *sibling = *copy->id ? copy->id : copy->sibling;

    id_new_in(local->id_prefix, target);
    if (!copy->is_snapshot && *copy->id)
        memcpy(target, copy->id, ID_SIZE);
    else if (copy->is_snapshot && sibling && id_valid(sibling))
        memcpy(target + WIRE_SERIES_AT, sibling + WIRE_SERIES_AT, ID_SIZE - WIRE_SERIES_AT);
}

static int try_copy(struct driver *driver, struct sandbox_copy *copy, struct error *err)
{
    struct wire_launcher_request request = {
        .op = copy->is_snapshot ? WIRE_SNAPSHOT : WIRE_COPY_DISK, .room_bytes = copy->room_bytes};
    struct wire_reply reply;
    struct error deleting;
    int result;

    TEXT_COPY(request.disk, copy->disk);
    TEXT_COPY(request.image, copy->image);
    name_target(local_of(driver), copy, request.target);
    if (!copy->live)
        request.stamp = fs_modified_ns(local_of(driver)->launcher->disks, copy->disk);
    else if (local_sandbox_flush_and_stamp(local_sandbox_of(copy->live),
                                           copy->mode != SANDBOX_COPY_AHEAD, &request.stamp,
                                           err) < 0)
        return -1;
    result = local_sandbox_call_launcher(local_of(driver), &request, &reply, err);
    copy->new_bytes = result < 0 ? 0 : reply.copied.new_bytes;
    if (copy->new_bytes > copy->room_bytes)
        return 0;
    if (*copy->id && !text_equal(copy->id, request.target) &&
        local_disks_delete(driver, copy->id, &deleting) < 0)
        log_warn("delete an unused copy of a disk: %s", deleting.detail);
    memcpy(copy->id, request.target, ID_SIZE);
    return result < 0 ? -1 : !reply.copied.changed || copy->mode == SANDBOX_COPY_AHEAD;
}

int local_disks_duplicate(struct driver *driver, struct sandbox_copy *copy, struct error *err)
{
    struct local_sandbox *instance = local_sandbox_of(copy->live);
    struct error resuming;
    bool pauses;
    int result;

    if (!instance || copy->mode != SANDBOX_COPY_STILL)
        return try_copy(driver, copy, err);
    pauses = !instance->paused;
    if (pauses && local_sandbox_pause(copy->live, err) < 0)
        return -1;
    local_sandbox_lock_disk(instance, true);
    result = try_copy(driver, copy, err);
    local_sandbox_unlock_disk(instance);
    return pauses && local_sandbox_resume(copy->live, result < 0 ? &resuming : err) < 0 ? -1
                                                                                        : result;
}

static uint64_t bytes_of(int folder, const char *name)
{
    struct stat found;

    return fstatat(folder, name, &found, 0) < 0 ? 0 : (uint64_t)found.st_blocks * 512;
}

uint64_t local_disks_bytes(struct driver *driver, const char *disk)
{
    const int disks = local_of(driver)->launcher->disks;
    uint64_t bytes = bytes_of(disks, disk);
    AUTO(closedir) DIR *listing = NULL;
    char series[ID_SIZE];

    if (bytes || !disk || !id_valid(disk))
        return bytes;
    wire_series_of(disk, series);
    listing = fs_list(disks, series, &(struct error){0});
    for (struct dirent *entry; listing && (entry = fs_next(listing));)
        bytes += bytes_of(dirfd(listing), entry->d_name);
    return bytes;
}

bool local_disks_has(struct driver *driver, const char *disk)
{
    return faccessat(local_of(driver)->launcher->disks, disk, F_OK, 0) == 0;
}

/* A series that has no snapshot is listed itself, and deleting that removes it. */
static int list_old(const struct local *local, const char *folder, json_t *ids, struct error *err)
{
    AUTO(closedir) DIR *listing = fs_list(local->launcher->disks, folder, err);
    bool is_top = !id_valid(folder), is_empty = true;

    if (!listing)
        return err->errnum == ENOENT ? 0 : -1;
    for (struct dirent *entry; (entry = fs_next(listing));) {
        if (!id_valid(entry->d_name))
            continue;
        is_empty = false;
        if (is_top && wire_is_series(entry->d_name)) {
            if (list_old(local, entry->d_name, ids, err) < 0)
                return -1;
        } else if (!id_is_in(local->id_prefix, entry->d_name)) {
            json_array_append_new(ids, json_string(entry->d_name));
        }
    }
    if (is_empty && !is_top)
        json_array_append_new(ids, json_string(folder));
    return 0;
}

json_t *local_disks_list_old(struct driver *driver, struct error *err)
{
    AUTO_JSON json_t *ids = json_array();

    return list_old(local_of(driver), ".", ids, err) < 0 ? NULL : TAKE(ids);
}

int64_t local_disks_stamp(struct sandbox *sandbox)
{
    return fs_modified_ns(local_sandbox_of(sandbox)->local->launcher->disks, sandbox->disk);
}

int local_disks_keep(struct sandbox *sandbox, struct error *err)
{
    if (fsync(local_sandbox_of(sandbox)->local->launcher->disks) < 0)
        return error_errno(err, "save the name of the sandbox's disk");
    return 0;
}
