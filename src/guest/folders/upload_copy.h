/*
 * Copies of uploads. One that nobody has written to is known by its time of modification, whose
 * nanoseconds are a hash of its use, name and size. So no note is kept, which a crash, a snapshot
 * or an archive could part from the file.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "guest/guest.h"

#define UPLOAD_COPY_MOST_BYTES (UINT64_C(256) << 20) /* that one request copies or compares */

enum upload_copy_use {
    UPLOAD_COPY_IN_DATA,
    UPLOAD_COPY_LENT
};

struct upload_copies {
    const struct guest *guest;
    enum upload_copy_use use;
    int uploads, dir; /* from and to; the caller closes them */
    uint64_t bytes;   /* copied or compared so far */
    int64_t opening_ms;
};

/* Gives a descriptor of /workspace/uploads, or -1. */
int upload_copy_open_folder(const struct guest *guest);
/* Opens a regular file of the workdir for reading, or gives -1. */
int upload_copy_open_file(const struct guest *guest, int dir, const char *path);
/* Whether two such files have the same bytes. It adds what it reads to *bytes, up to the limit. */
bool upload_copy_same_bytes(int one, int other, uint64_t *bytes);

/*
 * Replaces the file of that name. Without room for a copy, /mnt/data gets a hard link. Fails if
 * there is no such upload.
 */
int upload_copy_make(struct upload_copies *copies, const char *name);
/* The same, but fails if the name is taken, even while it copies. */
int upload_copy_add(struct upload_copies *copies, const char *name);
bool upload_copy_is_marked(enum upload_copy_use use, const char *name, uint64_t size,
                           int64_t modified_ns);
bool upload_copy_is_untouched(const struct upload_copies *copies, const char *name);
/* Whether the file has the bytes of the upload of its name. If so, it is untouched from now on. */
bool upload_copy_is_current(struct upload_copies *copies, const char *name);
