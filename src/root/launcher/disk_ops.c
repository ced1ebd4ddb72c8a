/* The launcher's requests that copy and delete disks and snapshots. */
#include "root/launcher/workers.h"

#include <fcntl.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "root/disk/disk.h"
#include "root/disk/series.h"
#include "root/launcher/template_ref.h"

static int lost(const struct launcher_job *job, struct error *err)
{
    if (err->errnum != ENOENT)
        return -1;
    return error_set(err, ERROR_INTERNAL, "disk_lost", "the disk %s is missing", job->request.disk);
}

static int answer(const struct launcher_job *job, bool changed, uint64_t new_bytes,
                  struct error *err)
{
    struct wire_reply reply = {.copied = {changed, new_bytes}};

    return msg_send(job->channel, &reply, sizeof(reply), NULL, CLOCK_NEVER, err);
}

/*
 * Gives whether the source changed. Until the copy is known to be of one moment, what code wrote
 * may stand where the file system expects its own blocks, so it is checked before any mount.
 */
static int fill_disk(const struct launcher_job *job, int target, struct error *err)
{
    AUTO_FD int source =
        openat(job->shared->disks, job->request.disk, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    bool was_same;
    int sound;

    if (source < 0 && errno != ENOENT)
        return error_errno(err, "open the disk %s", job->request.disk);
    disk_set_needs_check(target);
    if (source < 0) {
        sound = series_restore(job->shared->disks, job->request.disk, target, err);
        return sound < 0 ? lost(job, err) : sound ? disk_clear_needs_check(target, err) : 0;
    }
    was_same = disk_has_stamp(source, job->request.stamp);
    if (disk_copy(source, target, err) < 0)
        return -1;
    if (!was_same || !disk_has_stamp(source, job->request.stamp))
        return 1;
    return disk_needs_check(source) ? 0 : disk_clear_needs_check(target, err);
}

int disk_ops_make_disk(const struct launcher_job *job, struct error *err)
{
    const int disks = job->shared->disks;
    AUTO_FD int target = disk_open_copy(disks, job->request.target, err);
    int changed = target < 0 ? -1 : fill_disk(job, target, err);

    if (changed < 0)
        return -1;
    if (fsync(target) < 0 || fsync(disks) < 0)
        return error_errno(err, "save the copy of a disk");
    scope_close(&target);
    if (!changed &&
        template_ref_add(job->shared, job->request.image, disks, job->request.target, err) < 0)
        return -1;
    return answer(job, changed, 0, err);
}

static int ref_template_for_snapshot(const struct launcher_job *job, struct error *err)
{
    char name[ID_SIZE];
    AUTO_FD int series = -1;

    wire_series_of(job->request.target, name);
    series = fs_open_dir(job->shared->disks, name, err);
    return series < 0 ? -1
                      : template_ref_add(job->shared, job->request.image, series,
                                         job->request.target, err);
}

int disk_ops_make_snapshot(const struct launcher_job *job, struct error *err)
{
    AUTO_FD int source =
        openat(job->shared->disks, job->request.disk, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    uint64_t new_bytes;
    int changed;

    if (source < 0 && error_errno(err, "open the disk %s", job->request.disk) < 0)
        return lost(job, err);
    changed = series_add(job->shared->disks, source, &job->request, &new_bytes, err);
    if (changed < 0 ||
        (new_bytes <= job->request.room_bytes && ref_template_for_snapshot(job, err) < 0))
        return -1;
    return answer(job, changed, new_bytes, err);
}

int disk_ops_delete(const struct launcher_job *job, struct error *err)
{
    template_ref_remove(job->shared, job->request.disk);
    if (series_delete(job->shared->disks, job->request.disk, err) < 0)
        return -1;
    return disk_delete(job->shared->disks, job->request.disk, err);
}
