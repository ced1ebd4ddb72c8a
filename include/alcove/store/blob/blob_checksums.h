/*
 * The table `checksums`: each blob's size, and a CRC-64 of each of its pieces. They find accidents,
 * not forgeries. A row is written before any row names its blob, so the commit that makes the name
 * durable does the same for it. A blob from before there were checksums has only its size at first.
 */
#pragma once

#include <sys/types.h>

#include "alcove/base/buf.h"
#include "alcove/store/db/db.h"

/* Part of the format. */
#define BLOB_CHECKSUMS_PIECE_BYTES ((size_t)256 << 10)

/* Those of a blob that is being written. It starts as BLOB_CHECKSUMS_INIT. */
struct blob_checksums {
    uint64_t size, crc; /* the latter of the unfinished piece */
    struct buf text;
};

#define BLOB_CHECKSUMS_INIT ((struct blob_checksums){.text = BUF_INIT(SIZE_MAX / 4)})
#define AUTO_BLOB_CHECKSUMS __attribute__((cleanup(blob_checksums_release)))

void blob_checksums_add(struct blob_checksums *sums, const void *bytes, size_t length);
/* After the last bytes. Gives what the column `sums` takes. */
const char *blob_checksums_finish(struct blob_checksums *sums);
/* Finishes them, and writes the row. */
int blob_checksums_save(struct blob_checksums *sums, struct db *db, const char *id,
                        struct error *err);
void blob_checksums_release(struct blob_checksums *sums);

/* These take a row with the table's columns, and the blob's file. They fail with BLOB_DAMAGED. */

/* Checks the file's size, and gives it. */
int64_t blob_checksums_check_size(const json_t *row, int file, struct error *err);
/* Reads and checks one piece of a file that has `size` bytes, and gives its length. */
ssize_t blob_checksums_read_piece(const json_t *row, int file, uint64_t size, uint64_t number,
                                  void *bytes, struct error *err);
int blob_checksums_check_file(const json_t *row, int file, struct error *err);
