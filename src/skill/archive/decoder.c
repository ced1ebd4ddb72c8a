#include "skill/archive/decoder.h"

#include <archive.h>
#include <lzma.h>
#include <stdbool.h>

#include "alcove/base/mem.h"
#include "alcove/base/scope.h"

#define CHUNK_BYTES (64 << 10)
/* Twice what `xz -9` needs. libarchive would take what the file asks for, up to 4 GB. */
#define XZ_MEMORY_MB 128

struct decoder {
    int fd, filter;
    struct archive *archive;
    lzma_stream xz;
    lzma_ret xz_status;
    uint8_t in[CHUNK_BYTES], out[CHUNK_BYTES];
};

struct decoder *decoder_new(int fd, int filter)
{
    struct decoder *decoder = NEW(struct decoder);

    decoder->fd = fd;
    decoder->filter = filter;
    if (filter == ARCHIVE_FILTER_XZ)
        decoder->xz_status =
            lzma_stream_decoder(&decoder->xz, (uint64_t)XZ_MEMORY_MB << 20, LZMA_CONCATENATED);
    return decoder;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    archive_read_free(decoder->archive);
    lzma_end(&decoder->xz);
    free(decoder);
}

static la_ssize_t read_plain(struct archive *archive, void *data, const void **bytes)
{
    struct decoder *decoder = data;

    (void)archive;
    *bytes = decoder->in;
    return read(decoder->fd, decoder->in, sizeof(decoder->in));
}

/* What came before a fault is given first: a tar may have ended by then. */
static ssize_t read_xz(struct decoder *decoder, struct error *err)
{
    lzma_stream *xz = &decoder->xz;

    xz->next_out = decoder->out;
    xz->avail_out = sizeof(decoder->out);
    while (decoder->xz_status == LZMA_OK && xz->avail_out) {
        if (!xz->avail_in) {
            ssize_t got = read(decoder->fd, decoder->in, sizeof(decoder->in));

            if (got < 0)
                return error_errno(err, "read it");
            xz->next_in = decoder->in;
            xz->avail_in = (size_t)got;
        }
        decoder->xz_status = lzma_code(xz, xz->avail_in ? LZMA_RUN : LZMA_FINISH);
    }
    if (xz->avail_out < sizeof(decoder->out) || decoder->xz_status == LZMA_STREAM_END)
        return (ssize_t)(sizeof(decoder->out) - xz->avail_out);
    if (decoder->xz_status == LZMA_MEMLIMIT_ERROR)
        return error_internal(err, "its xz needs more than %d MB of memory", XZ_MEMORY_MB);
    return error_internal(err, "its xz can't be decoded");
}

static bool open_filter(struct decoder *decoder)
{
    struct archive *archive = decoder->archive = archive_read_new();
    struct archive_entry *whole;

    return archive && archive_read_support_format_raw(archive) == ARCHIVE_OK &&
           archive_read_set_read_callback(archive, read_plain) == ARCHIVE_OK &&
           archive_read_set_callback_data(archive, decoder) == ARCHIVE_OK &&
           archive_read_append_filter(archive, decoder->filter) == ARCHIVE_OK &&
           archive_read_open1(archive) == ARCHIVE_OK &&
           archive_read_next_header(archive, &whole) == ARCHIVE_OK;
}

static ssize_t read_filtered(struct decoder *decoder, struct error *err)
{
    ssize_t got = decoder->archive || open_filter(decoder)
                      ? archive_read_data(decoder->archive, decoder->out, sizeof(decoder->out))
                      : -1;
    const char *reason = got < 0 && decoder->archive ? archive_error_string(decoder->archive) : "";

    return got < 0 ? error_internal(err, "%s", reason ? reason : "it can't be decoded") : got;
}

ssize_t decoder_read(struct decoder *decoder, const void **bytes, struct error *err)
{
    ssize_t got;

    *bytes = decoder->out;
    if (decoder->filter == ARCHIVE_FILTER_XZ)
        return read_xz(decoder, err);
    if (decoder->filter != ARCHIVE_FILTER_NONE)
        return read_filtered(decoder, err);
    got = read_plain(NULL, decoder, bytes);
    return got < 0 ? error_errno(err, "read it") : got;
}
