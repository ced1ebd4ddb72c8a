/*
 * The file that says where a snapshot's blocks are: a head, and then its parts in the disk's order.
 * It is read and written as a stream. Numbers are little-endian, and places and lengths in bytes.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "alcove/base/error.h"
#include "alcove/base/id.h"

#define SERIES_MAP_DAMAGED "storage_damaged"

struct series_head {
    char format[8];
    uint64_t number; /* rises with each snapshot of the series */
    uint64_t parts;
    int64_t size;
    uint64_t needs_check;
    int64_t stamp; /* of the disk, as in wire.h; 0 if that changed while it was read */
    char disk[ID_LENGTH];
};

struct series_part {
    int64_t at, stored, length;
};

struct series_map {
    FILE *file;
    struct series_head head;
    struct series_part part; /* the last that was read or added */
    uint64_t parts_read;
    off_t stored_end;
};

/* No part of it may lie beyond `stored_end` in the series' blocks. */
int series_map_open(int folder, const char *name, off_t stored_end, struct series_map *map,
                    struct error *err);
/* Gives 0 at the end. */
int series_map_next(struct series_map *map, struct error *err);

int series_map_create(int folder, const char *name, const struct series_head *head,
                      struct series_map *map, struct error *err);
void series_map_add(struct series_map *map, struct series_part part);
/* Makes it durable, and reports any failure to write it. */
int series_map_finish(struct series_map *map, struct error *err);

void series_map_close(struct series_map *map);
#define AUTO_SERIES_MAP __attribute__((cleanup(series_map_close)))
