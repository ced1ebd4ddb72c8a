/* Which of the documents that a run has left the user lacks. */
#pragma once

#include "guest/folders/documents.h"

#define UNDELIVERED_MOST_KNOWN 4096

/*
 * The latest files that the server has put, or that the user was found to have. File times are too
 * coarse to tell them from the work of the next run. It starts as zeros.
 */
struct undelivered_known {
    struct {
        uint64_t inode, size;
        int64_t modified_ns;
    } files[UNDELIVERED_MOST_KNOWN];
    size_t count; /* of all that there have been */
    struct documents_disk disk;
};

void undelivered_note_put(struct undelivered_known *known, int file);
void undelivered_note_uploads(struct undelivered_known *known, const struct guest *guest);
bool undelivered_was_noted(const struct undelivered_known *known, const struct wire_entry *entry);
/*
 * As documents_find(), less those that are also among the uploads or the outputs, and those that
 * came out of a zip or went into one.
 */
void undelivered_find(const struct guest *guest, struct undelivered_known *known, int64_t since_ns,
                      uint32_t most, struct buf *entries);
