#include "alcove/store/blob/blob_checksums.h"

#include <inttypes.h>
#include <lzma.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/store/blob/blob.h"

#define SUM_FORMAT "%016" PRIx64
#define SUM_LENGTH 16

static void end_piece(struct blob_checksums *sums)
{
    buf_printf(&sums->text, SUM_FORMAT, sums->crc);
    sums->crc = 0;
}

void blob_checksums_add(struct blob_checksums *sums, const void *bytes, size_t length)
{
    for (size_t done = 0, taken; done < length; done += taken) {
        size_t room = BLOB_CHECKSUMS_PIECE_BYTES - sums->size % BLOB_CHECKSUMS_PIECE_BYTES;

        taken = MIN(length - done, room);
        sums->crc = lzma_crc64((const uint8_t *)bytes + done, taken, sums->crc);
        sums->size += taken;
        if (taken == room)
            end_piece(sums);
    }
}

const char *blob_checksums_finish(struct blob_checksums *sums)
{
    if (sums->text.length / SUM_LENGTH * BLOB_CHECKSUMS_PIECE_BYTES < sums->size)
        end_piece(sums);
    return buf_text(&sums->text);
}

int blob_checksums_save(struct blob_checksums *sums, struct db *db, const char *id,
                        struct error *err)
{
    const char *text = blob_checksums_finish(sums);

    return db_exec(db, err, "INSERT OR REPLACE INTO checksums VALUES (?, ?, ?)", id,
                   (int64_t)sums->size, text);
}

void blob_checksums_release(struct blob_checksums *sums)
{
    buf_release(&sums->text);
}

static int damaged(const json_t *row, const char *how, struct error *err)
{
    error_fill(err, ERROR_UPSTREAM, BLOB_DAMAGED, "the stored file %s is damaged: %s",
               doc_text(row, "id"), how);
    log_error("%s", err->detail);
    return -1;
}

int64_t blob_checksums_check_size(const json_t *row, int file, struct error *err)
{
    struct stat found;

    if (fstat(file, &found) < 0)
        return error_errno(err, "examine the stored file %s", doc_text(row, "id"));
    if (!doc_get(row, "size") || found.st_size == doc_int(row, "size"))
        return found.st_size;
    return damaged(row, found.st_size < doc_int(row, "size") ? "it is cut short" : "it has grown",
                   err);
}

static bool matches(const json_t *sums, uint64_t number, const void *bytes, size_t length)
{
    char sum[SUM_LENGTH + 1];

    snprintf(sum, sizeof(sum), SUM_FORMAT, lzma_crc64(bytes, length, 0));
    return number < json_string_length(sums) / SUM_LENGTH &&
           memcmp(sum, json_string_value(sums) + number * SUM_LENGTH, SUM_LENGTH) == 0;
}

ssize_t blob_checksums_read_piece(const json_t *row, int file, uint64_t size, uint64_t number,
                                  void *bytes, struct error *err)
{
    const json_t *sums = doc_get(row, "sums");
    uint64_t start = number * BLOB_CHECKSUMS_PIECE_BYTES;
    size_t length = MIN(size - start, BLOB_CHECKSUMS_PIECE_BYTES);
    ssize_t got;

    for (size_t done = 0; done < length; done += (size_t)got) {
        got = TEMP_FAILURE_RETRY(
            pread(file, (char *)bytes + done, length - done, (off_t)(start + done)));
        if (got < 0)
            return error_errno(err, "read the stored file %s", doc_text(row, "id"));
        if (got == 0)
            return damaged(row, "it is cut short", err);
    }
    if (sums && !matches(sums, number, bytes, length))
        return damaged(row, "its checksum differs", err);
    return (ssize_t)length;
}

int blob_checksums_check_file(const json_t *row, int file, struct error *err)
{
    AUTO_FREE char *piece = mem_resize(NULL, BLOB_CHECKSUMS_PIECE_BYTES, 1);
    int64_t size = blob_checksums_check_size(row, file, err);

    if (size < 0)
        return -1;
    for (uint64_t number = 0; number * BLOB_CHECKSUMS_PIECE_BYTES < (uint64_t)size; number++)
        if (blob_checksums_read_piece(row, file, (uint64_t)size, number, piece, err) < 0)
            return -1;
    return 0;
}
