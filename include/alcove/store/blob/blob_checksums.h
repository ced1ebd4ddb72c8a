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
#define SUMS_PIECE_BYTES ((size_t)256 << 10)

/* Those of a blob that is being written. It starts as SUMS_INIT. */
struct sums {
    uint64_t size, crc; /* the latter of the unfinished piece */
    struct buf text;
};

#define SUMS_INIT ((struct sums){.text = BUF_INIT(SIZE_MAX / 4)})
#define AUTO_SUMS __attribute__((cleanup(sums_release)))

void sums_add(struct sums *sums, const void *bytes, size_t length);
/* After the last bytes. Gives what the column `sums` takes. */
const char *sums_finish(struct sums *sums);
/* Finishes them, and writes the row. */
int sums_save(struct sums *sums, struct db *db, const char *id, struct error *err);
void sums_release(struct sums *sums);

/* These take a row with the table's columns, and the blob's file. They fail with BLOB_DAMAGED. */

/* Checks the file's size, and gives it. */
int64_t sums_check_size(const json_t *row, int file, struct error *err);
/* Reads and checks one piece of a file that has `size` bytes, and gives its length. */
ssize_t sums_read_piece(const json_t *row, int file, uint64_t size, uint64_t number, void *bytes,
                        struct error *err);
int sums_check_file(const json_t *row, int file, struct error *err);
