/*
 * Whoever may write to a disk holds its lock. One that is free is copied without the lock, and the
 * copy stands if it is still free and unchanged afterwards. Otherwise the daemon makes a copy. So
 * the daemon never waits for the backup's own volume, and the backup waits with no lock held.
 */
#include "root/backup/disks.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "root/backup/daemon_socket.h"
#include "root/disk/series.h"

/* For a disk that the daemon can't copy: it is starting or stopping, or is copying a snapshot. */
#define IN_USE_WAIT_MS ((int64_t)10 * 60 * 1000)
#define RETRY_MS 50

/* Gives 1 and the time of its last change, or 0 if it is in use. */
static int probe_idle(int disk, int64_t *changed_ns, struct error *err)
{
    struct stat info;

    if (flock(disk, LOCK_SH | LOCK_NB) < 0)
        return errno == EWOULDBLOCK ? 0 : error_errno(err, "lock it");
    if (fstat(disk, &info) < 0)
        return error_errno(err, "examine it");
    *changed_ns = info.st_ctim.tv_sec * 1000000000 + info.st_ctim.tv_nsec;
    clock_await_tick(*changed_ns);
    return flock(disk, LOCK_UN) < 0 ? error_errno(err, "unlock it") : 1;
}

/* These give 1 if the copy is whole. */
static int copy_idle(const struct dirs *state, int to, const char *id, struct error *err)
{
    AUTO_FD int disk = dirs_open_file(state->dir[DIRS_DISKS], id, err);
    int64_t before, after;
    int idle = disk < 0 ? -1 : probe_idle(disk, &before, err);

    if (idle <= 0)
        return idle;
    if (dirs_copy_file(disk, to, id, err) < 0)
        return -1;
    idle = probe_idle(disk, &after, err);
    return idle <= 0 ? idle : before == after;
}

static int copy_in_use(const struct dirs *state, int to, const char *id, struct error *err)
{
    AUTO_FD int channel = -1, source = -1;
    char copy[ID_SIZE];
    int made = daemon_socket_ask(state->dir[DIRS_TOP], id, copy, &channel, err);

    /* A deletion takes the disk away from under the daemon too. */
    if (made < 0 && faccessat(state->dir[DIRS_DISKS], id, F_OK, 0) < 0)
        return 0;
    if (made <= 0)
        return made;
    source = dirs_open_file(state->dir[DIRS_DISKS], copy, err);
    if (source < 0)
        return err->errnum == ENOENT ? 0 : -1;
    return dirs_copy_file(source, to, id, err) < 0 ? -1 : 1;
}

int disks_copy(const struct dirs *state, const struct dirs *backup, const char *id,
               struct error *err)
{
    const int64_t deadline = clock_mono_ms() + IN_USE_WAIT_MS;
    const int to = backup->dir[DIRS_DISKS];
    int copied;

    while ((copied = copy_idle(state, to, id, err)) == 0 &&
           (copied = copy_in_use(state, to, id, err)) == 0) {
        if (clock_mono_ms() > deadline)
            return error_set(err, ERROR_UNAVAILABLE, "sandbox_busy",
                             "the disk %s stays in use, and the daemon gives no copy of it; if the "
                             "daemon is of an older version, restart it",
                             id);
        clock_sleep_ms(RETRY_MS);
    }
    return copied < 0 ? error_wrap(err, "the disk %s", id) : 0;
}

bool disks_is_in_series(const struct dirs *state, const struct dirs *backup, const char *id)
{
    char series[ID_SIZE];

    wire_series_of(id, series);
    return faccessat(state->dir[DIRS_DISKS], series, F_OK, 0) == 0 ||
           faccessat(backup->dir[DIRS_DISKS], series, F_OK, 0) == 0;
}

bool disks_has_snapshot(const struct dirs *dirs, const char *id)
{
    AUTO_FREE char *path = NULL;
    char series[ID_SIZE];

    wire_series_of(id, series);
    path = mem_printf("%s/%s", series, id);
    return faccessat(dirs->dir[DIRS_DISKS], path, F_OK, 0) == 0;
}

int disks_prune_series(const struct dirs *backup, const char *series, const json_t *kept,
                       struct error *err)
{
    AUTO(closedir) DIR *maps = fs_list(backup->dir[DIRS_DISKS], series, err);

    for (const struct dirent *map; maps && (map = fs_next(maps));)
        if (id_valid(map->d_name) && !json_object_get(kept, map->d_name) &&
            series_delete(backup->dir[DIRS_DISKS], map->d_name, err) < 0)
            return -1;
    return maps ? 0 : -1;
}
