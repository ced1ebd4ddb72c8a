#include "root/disk/series_map.h"

#include <fcntl.h>
#include <string.h>

#include "alcove/base/scope.h"
#include "root/disk/ext4.h"

#define FORMAT "alcove1\n"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "maps are stored as they are in memory");

static int open_stream(int folder, const char *name, int flags, struct series_map *map,
                       struct error *err)
{
    int fd = openat(folder, name, flags | O_NOFOLLOW | O_CLOEXEC, 0600);

    map->file = fd < 0 ? NULL : fdopen(fd, flags == O_RDONLY ? "r" : "w");
    if (map->file)
        return 0;
    error_fill_errno(err, "open the snapshot %s", name);
    scope_close(&fd);
    return -1;
}

static int unreadable(const struct series_map *map, struct error *err)
{
    if (ferror(map->file))
        return error_errno(err, "read a snapshot");
    return error_set(err, ERROR_UPSTREAM, SERIES_MAP_DAMAGED, "the snapshot is damaged");
}

int series_map_open(int folder, const char *name, off_t stored_end, struct series_map *map,
                    struct error *err)
{
    if (open_stream(folder, name, O_RDONLY, map, err) < 0)
        return -1;
    map->stored_end = stored_end;
    if (fread(&map->head, sizeof(map->head), 1, map->file) != 1 ||
        memcmp(map->head.format, FORMAT, sizeof(map->head.format)) != 0 || map->head.size <= 0)
        return unreadable(map, err);
    return 0;
}

int series_map_next(struct series_map *map, struct error *err)
{
    struct series_part part;

    if (map->parts_read == map->head.parts)
        return 0;
    if (fread(&part, sizeof(part), 1, map->file) != 1 ||
        (part.at | part.stored | part.length) % EXT4_BLOCK || part.length <= 0 || part.stored < 0 ||
        part.at < map->part.at + map->part.length || part.at > map->head.size - part.length ||
        part.stored > map->stored_end - part.length)
        return unreadable(map, err);
    map->part = part;
    map->parts_read++;
    return 1;
}

int series_map_create(int folder, const char *name, const struct series_head *head,
                      struct series_map *map, struct error *err)
{
    if (open_stream(folder, name, O_WRONLY | O_CREAT | O_TRUNC, map, err) < 0)
        return -1;
    map->head = *head;
    memcpy(map->head.format, FORMAT, sizeof(map->head.format));
    fwrite(&map->head, sizeof(map->head), 1, map->file);
    return 0;
}

static void write_part(struct series_map *map)
{
    if (map->part.length)
        map->head.parts += fwrite(&map->part, sizeof(map->part), 1, map->file);
}

void series_map_add(struct series_map *map, struct series_part part)
{
    struct series_part *last = &map->part;

    if (part.at == last->at + last->length && part.stored == last->stored + last->length) {
        last->length += part.length;
        return;
    }
    write_part(map);
    *last = part;
}

int series_map_finish(struct series_map *map, struct error *err)
{
    write_part(map);
    if (fseek(map->file, 0, SEEK_SET) < 0 ||
        fwrite(&map->head, sizeof(map->head), 1, map->file) != 1 || fflush(map->file) != 0 ||
        ferror(map->file) || fsync(fileno(map->file)) < 0)
        return error_errno(err, "save a snapshot");
    return 0;
}

void series_map_close(struct series_map *map)
{
    if (map->file)
        fclose(TAKE(map->file));
}
