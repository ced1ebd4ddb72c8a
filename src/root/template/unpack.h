/* Unpacks a tar archive, plain or compressed with gzip, zstd or xz, in a confined child. */
#pragma once

#include <stdint.h>

#include "alcove/base/error.h"

#define UNPACK_DEFAULT_SIZE_MB 32768
#define UNPACK_DEFAULT_ENTRIES 2000000

struct unpack_limits {
    int64_t size_mb; /* of all files together, with the holes of sparse ones */
    int64_t entries;
};

/* Keeps owners, modes and times. Leaves out devices, FIFOs, extended attributes and ACLs. */
int unpack_archive(int archive, int folder, const struct unpack_limits *limits, struct error *err);
