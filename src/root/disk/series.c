#include "root/disk/series.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "root/disk/blocks.h"
#include "root/disk/disk.h"
#include "root/disk/ext4.h"
#include "root/disk/series_map.h"

#define DRAFT "draft"

struct series {
    char name[ID_SIZE];
    int folder; /* locked */
    int blocks;
    off_t length;
    uint8_t *used; /* a bit for each block below `length` that a map names */
    unsigned maps;
    char newest[ID_SIZE];
    uint64_t newest_number;
};

static void close_series(struct series *series)
{
    scope_close(&series->blocks);
    scope_close(&series->folder);
    free(series->used);
}

#define AUTO_SERIES __attribute__((cleanup(close_series)))
#define NO_SERIES ((struct series){.folder = -1, .blocks = -1})

/* Whoever deletes its last snapshot removes the folder, perhaps while this waits for the lock. */
static int open_series(int disks, const char *id, int lock, bool make, struct series *series,
                       struct error *err)
{
    struct stat found = {0};

    wire_series_of(id, series->name);
    while (!found.st_nlink) {
        scope_close(&series->folder);
        series->folder = make ? fs_make_dir(disks, series->name, 0755, err)
                              : fs_open_dir(disks, series->name, err);
        if (series->folder < 0 && (!make || err->errnum != ENOENT))
            return -1;
        if (series->folder >= 0 &&
            (flock(series->folder, lock) < 0 || fstat(series->folder, &found) < 0))
            return error_errno(err, "lock the snapshots");
    }
    series->blocks =
        openat(series->folder, SERIES_BLOCKS, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (series->blocks < 0 || fstat(series->blocks, &found) < 0)
        return error_errno(err, "open the snapshots' blocks");
    series->length = found.st_size - found.st_size % EXT4_BLOCK;
    return 0;
}

static bool is_used(const struct series *series, off_t at)
{
    return at < series->length && series->used[at / EXT4_BLOCK / 8] >> at / EXT4_BLOCK % 8 & 1;
}

static int note_map(struct series *series, const char *id, struct error *err)
{
    AUTO_SERIES_MAP struct series_map map = {0};
    int more;

    if (series_map_open(series->folder, id, series->length, &map, err) < 0)
        return -1;
    while ((more = series_map_next(&map, err)) > 0)
        for (off_t at = map.part.stored; at < map.part.stored + map.part.length; at += EXT4_BLOCK)
            series->used[at / EXT4_BLOCK / 8] |= 1 << at / EXT4_BLOCK % 8;
    if (more == 0 && map.head.number > series->newest_number) {
        series->newest_number = map.head.number;
        TEXT_COPY(series->newest, id);
    }
    return more;
}

/* A map that is damaged can't be restored, so it keeps no block from the others. */
static int read_maps(struct series *series, struct error *err)
{
    AUTO(closedir) DIR *listing = fs_list(series->folder, ".", err);

    if (!listing)
        return -1;
    series->used = mem_zero((size_t)(series->length / EXT4_BLOCK / 8 + 1), 1);
    for (struct dirent *entry; errno = 0, (entry = fs_next(listing));) {
        if (!id_valid(entry->d_name))
            continue;
        if (note_map(series, entry->d_name, err) < 0 && !text_equal(err->code, SERIES_MAP_DAMAGED))
            return -1;
        series->maps++;
    }
    return errno ? error_errno(err, "list the snapshots") : 0;
}

/* That includes what a crash or a failure left. */
static int free_unused(int disks, const struct series *series, struct error *err)
{
    if (!series->maps)
        return fs_remove_tree(disks, series->name, err);
    unlinkat(series->folder, DRAFT, 0);
    for (off_t at = 0, end = 0; at < series->length; at = end += EXT4_BLOCK) {
        while (end < series->length && !is_used(series, end))
            end += EXT4_BLOCK;
        if (end > at && end < series->length)
            fallocate(series->blocks, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, end - at);
        else if (end > at)
            return ftruncate(series->blocks, at) < 0 ? error_errno(err, "free blocks") : 0;
    }
    return ftruncate(series->blocks, series->length) < 0 ? error_errno(err, "free blocks") : 0;
}

struct new_snapshot {
    struct series *series;
    int source;
    struct series_map base, map; /* the newest snapshot, if there is one, and the new one */
    off_t free_at;
    uint64_t new_bytes, room_bytes;
};

static void release_snapshot(struct new_snapshot *snapshot)
{
    series_map_close(&snapshot->base);
    series_map_close(&snapshot->map);
}

/* Past the room, it goes on only to count. */
static int store(struct new_snapshot *snapshot, off_t at, off_t length, struct error *err)
{
    const struct series *series = snapshot->series;

    snapshot->new_bytes += (uint64_t)length;
    for (off_t fits; length && snapshot->new_bytes <= snapshot->room_bytes; length -= fits) {
        while (is_used(series, snapshot->free_at))
            snapshot->free_at += EXT4_BLOCK;
        for (fits = 0; fits < length && !is_used(series, snapshot->free_at + fits);)
            fits += EXT4_BLOCK;
        if (blocks_copy((struct blocks_position){snapshot->source, at},
                        (struct blocks_position){series->blocks, snapshot->free_at}, fits, err) < 0)
            return -1;
        series_map_add(&snapshot->map, (struct series_part){at, snapshot->free_at, fits});
        snapshot->free_at += fits;
        at += fits;
    }
    return 0;
}

static off_t stored_in_base(const struct new_snapshot *snapshot, off_t at)
{
    return snapshot->base.part.stored + (at - snapshot->base.part.at);
}

static int share_or_store(void *data, off_t at, off_t length, bool equal, struct error *err)
{
    struct new_snapshot *snapshot = data;

    if (!equal)
        return store(snapshot, at, length, err);
    series_map_add(&snapshot->map, (struct series_part){at, stored_in_base(snapshot, at), length});
    return 0;
}

/* Takes the range in steps, each of which lies within a part of the base or between two. */
static int add_range(void *data, off_t at, off_t length, bool unused, struct error *err)
{
    struct new_snapshot *snapshot = data;
    const struct series_part *part = &snapshot->base.part;

    (void)unused;
    for (off_t step; length; at += step, length -= step) {
        int result = snapshot->base.file ? 1 : 0;

        while (result > 0 && part->at + part->length <= at)
            result = series_map_next(&snapshot->base, err);
        if (result < 0)
            return -1;
        if (result == 0 || part->at > at) {
            step = result ? MIN(length, part->at - at) : length;
            result = store(snapshot, at, step, err);
        } else {
            step = MIN(length, part->at + part->length - at);
            result = blocks_compare(
                (struct blocks_position){snapshot->source, at},
                (struct blocks_position){snapshot->series->blocks, stored_in_base(snapshot, at)},
                step, share_or_store, snapshot, err);
        }
        if (result < 0)
            return -1;
    }
    return 0;
}

static int add_parts(struct new_snapshot *snapshot, struct error *err)
{
    const struct series_head *base = &snapshot->base.head, *head = &snapshot->map.head;
    int more;

    if (!base->stamp || base->stamp != head->stamp ||
        memcmp(base->disk, head->disk, ID_LENGTH) != 0)
        return blocks_each(snapshot->source, add_range, snapshot, err);
    while ((more = series_map_next(&snapshot->base, err)) > 0)
        series_map_add(&snapshot->map, snapshot->base.part);
    return more;
}

/* The blocks are durable before the map has its name. */
static int finish(int disks, struct new_snapshot *snapshot, const char *id, struct error *err)
{
    const int folder = snapshot->series->folder;

    if (series_map_finish(&snapshot->map, err) < 0)
        return -1;
    if ((snapshot->new_bytes && fdatasync(snapshot->series->blocks) < 0) ||
        renameat2(folder, DRAFT, folder, id, RENAME_NOREPLACE) < 0 || fsync(folder) < 0 ||
        (!snapshot->series->maps && fsync(disks) < 0))
        return error_errno(err, "save the snapshot");
    return 0;
}

static int add(int disks, struct new_snapshot *snapshot,
               const struct wire_launcher_request *request, struct error *err)
{
    const struct series *series = snapshot->series;
    struct series_head head = {
        .number = series->newest_number + 1,
        .stamp = disk_has_stamp(snapshot->source, request->stamp) ? request->stamp : 0,
        .size = lseek(snapshot->source, 0, SEEK_END),
        .needs_check = disk_needs_check(snapshot->source)};

    memcpy(head.disk, request->disk, ID_LENGTH);
    if ((*series->newest && series_map_open(series->folder, series->newest, series->length,
                                            &snapshot->base, err) < 0) ||
        series_map_create(series->folder, DRAFT, &head, &snapshot->map, err) < 0 ||
        add_parts(snapshot, err) < 0)
        return -1;
    if (!disk_has_stamp(snapshot->source, request->stamp))
        snapshot->map.head.stamp = 0;
    return snapshot->new_bytes > snapshot->room_bytes
               ? 0
               : finish(disks, snapshot, request->target, err);
}

int series_add(int disks, int source, const struct wire_launcher_request *request,
               uint64_t *new_bytes, struct error *err)
{
    AUTO_SERIES struct series series = NO_SERIES;
    __attribute__((cleanup(release_snapshot))) struct new_snapshot snapshot = {
        .series = &series, .source = source, .room_bytes = request->room_bytes};
    int result;

    if (open_series(disks, request->target, LOCK_EX, true, &series, err) < 0 ||
        read_maps(&series, err) < 0)
        return -1;
    result = add(disks, &snapshot, request, err);
    if (faccessat(series.folder, request->target, F_OK, 0) < 0 && errno == ENOENT)
        free_unused(disks, &series, &(struct error){0});
    *new_bytes = snapshot.new_bytes;
    return result < 0 ? -1 : snapshot.map.head.stamp == 0;
}

int series_restore(int disks, const char *id, int to, struct error *err)
{
    AUTO_SERIES struct series series = NO_SERIES;
    AUTO_SERIES_MAP struct series_map map = {0};
    int more;

    if (open_series(disks, id, LOCK_SH, false, &series, err) < 0 ||
        series_map_open(series.folder, id, series.length, &map, err) < 0)
        return -1;
    if (ftruncate(to, 0) < 0 || ftruncate(to, map.head.size) < 0)
        return error_errno(err, "make a disk");
    while ((more = series_map_next(&map, err)) > 0)
        if (blocks_copy((struct blocks_position){series.blocks, map.part.stored},
                        (struct blocks_position){to, map.part.at}, map.part.length, err) < 0)
            return -1;
    return more < 0 ? -1 : !map.head.needs_check && map.head.stamp;
}

int series_delete(int disks, const char *id, struct error *err)
{
    AUTO_SERIES struct series series = NO_SERIES;

    if (open_series(disks, id, LOCK_EX, false, &series, err) < 0)
        return err->errnum == ENOENT ? 0 : -1;
    /* Or a power cut could bring back a map whose blocks have gone to another. */
    if ((unlinkat(series.folder, id, 0) < 0 && errno != ENOENT) || fsync(series.folder) < 0)
        return error_errno(err, "delete a snapshot");
    return read_maps(&series, err) < 0 ? -1 : free_unused(disks, &series, err);
}
