/* Finding the documents, pictures, media and archives that a run has left in the workdir. */
#pragma once

#include "guest/guest.h"

#define DOCUMENTS_MOST_MS 500

/* The disk's free blocks and inodes, and when they were last found changed. It starts as zeros. */
struct documents_disk {
    uint64_t free_blocks, free_files;
    int64_t changed_ns;
};

/*
 * Appends, as a listing, at most `most` that were written since that time, the shallowest first. It
 * reads a folder that has changed whole, and of the others together only a little: least if the
 * disk shows no change.
 */
void documents_find(const struct guest *guest, struct documents_disk *disk, int64_t since_ns,
                    uint32_t most, struct buf *entries);
