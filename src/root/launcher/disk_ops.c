#include "root/launcher/disk_ops.h"

#include <fcntl.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "root/disk/disk.h"
#include "root/launcher/template_ref.h"
#include "root/disk/series.h"

static int lost(const struct job *job, struct error *err)
{
    if (err->errnum != ENOENT)
        return -1;
    return error_set(err, ERROR_INTERNAL, "disk_lost", "the disk %s is missing", job->request.disk);
}

static int answer(const struct job *job, bool changed, uint64_t new_bytes, struct error *err)
{
    struct wire_reply reply = {.copied = {changed, new_bytes}};

    return msg_send(job->channel, &reply, sizeof(reply), NULL, CLOCK_NEVER, err);
}

/*
 * Gives whether the source changed. Until the copy is known to be of one moment, what code wrote
 * may stand where the file system expects its own blocks, so it is checked before any mount.
 */
static int fill_disk(const struct job *job, int target, struct error *err)
{
    AUTO_FD int source =
        openat(job->host->disks, job->request.disk, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    bool was_same;
    int sound;

    if (source < 0 && errno != ENOENT)
        return error_errno(err, "open the disk %s", job->request.disk);
    disk_distrust(target);
    if (source < 0) {
        sound = series_restore(job->host->disks, job->request.disk, target, err);
        return sound < 0 ? lost(job, err) : sound ? disk_trust(target, err) : 0;
    }
    was_same = disk_has_stamp(source, job->request.stamp);
    if (disk_copy(source, target, err) < 0)
        return -1;
    if (!was_same || !disk_has_stamp(source, job->request.stamp))
        return 1;
    return disk_is_distrusted(source) ? 0 : disk_trust(target, err);
}

int copies_make_disk(const struct job *job, struct error *err)
{
    const int disks = job->host->disks;
    AUTO_FD int target = disk_open_copy(disks, job->request.target, err);
    int changed = target < 0 ? -1 : fill_disk(job, target, err);

    if (changed < 0)
        return -1;
    if (fsync(target) < 0 || fsync(disks) < 0)
        return error_errno(err, "save the copy of a disk");
    scope_close(&target);
    if (!changed && pin_add(job->host, job->request.image, disks, job->request.target, err) < 0)
        return -1;
    return answer(job, changed, 0, err);
}

static int pin_snapshot(const struct job *job, struct error *err)
{
    char name[ID_SIZE];
    AUTO_FD int series = -1;

    wire_series_of(job->request.target, name);
    series = fs_open_dir(job->host->disks, name, err);
    return series < 0 ? -1
                      : pin_add(job->host, job->request.image, series, job->request.target, err);
}

int copies_make_snapshot(const struct job *job, struct error *err)
{
    AUTO_FD int source =
        openat(job->host->disks, job->request.disk, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    uint64_t new_bytes;
    int changed;

    if (source < 0 && error_errno(err, "open the disk %s", job->request.disk) < 0)
        return lost(job, err);
    changed = series_add(job->host->disks, source, &job->request, &new_bytes, err);
    if (changed < 0 || (new_bytes <= job->request.room_bytes && pin_snapshot(job, err) < 0))
        return -1;
    return answer(job, changed, new_bytes, err);
}

int copies_delete(const struct job *job, struct error *err)
{
    pin_remove(job->host, job->request.disk);
    if (series_delete(job->host->disks, job->request.disk, err) < 0)
        return -1;
    return disk_delete(job->host->disks, job->request.disk, err);
}
