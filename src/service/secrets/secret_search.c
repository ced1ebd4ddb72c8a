/*
 * A stream is the file, or a member of an archive that another stream holds. Each is read once,
 * from its start to its end, and searched on the way, so nothing is unpacked to a disk.
 */
#include "alcove/service/secrets/secret_search.h"

#include <archive.h>
#include <archive_entry.h>
#include <inttypes.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define CHUNK_BYTES (256U << 10)
#define HEAD_BYTES 512 /* enough to tell the format */
#define MAX_DEPTH 8
#define MAX_MEMBERS 200000
/* An archive may unpack to this much, and to so many times its size more. */
#define UNPACKED_BYTES (256U << 20)
#define UNPACKED_TIMES 32
/* libarchive keeps in memory all that it reads for a header. */
#define MAX_HEADER_BYTES (4 << 20)
#define MAX_FOLDER_BYTES 64 /* an empty Deflate stream, and the lengths that follow it */

enum format {
    PLAIN,
    ZIP,
    TAR,
    GZIP,
    OTHER_COMPRESSION
};

struct search {
    struct secret_search_file file;
    const struct mask *mask;
    secret_search_take_fn *take;
    void *data;
    char *chunk;
    uint64_t left, unpacked, members;
    struct error *err;
    bool failed; /* as opposed to libarchive's failures, which mean a damaged archive */
};

struct stream {
    struct search *search;
    struct stream *outer; /* NULL for the file */
    const char *name;     /* of a member; may be NULL */
    int depth;
    struct mask_stream as_is, without_zeros;
    struct buf head; /* what was read to tell the format */
    bool head_taken, ended;
    enum format format;
    struct archive *archive;
    int64_t allowance; /* what libarchive may still read before it has to give something */
};

static void release_stream(struct stream *stream)
{
    archive_read_free(stream->archive);
    buf_release(&stream->as_is.pending);
    buf_release(&stream->without_zeros.pending);
    buf_release(&stream->head);
}

static int refuse(const struct stream *stream, const char *secret)
{
    AUTO_FREE char *name = stream->name ? mask_text(stream->search->mask, stream->name) : NULL;
    AUTO_FREE char *place = name ? mem_printf(" in its member \"%.200s\"", name) : NULL;

    return error_set(stream->search->err, ERROR_CONFLICT, "holds_secret",
                     "the file holds the value of %s%s; write it without that", secret,
                     place ? place : "");
}

#define too_much(search, format, ...)                                                         \
    error_set((search)->err, ERROR_TOO_LARGE, "too_large",                                    \
              "the archive can't be searched for secrets, since " format "; pack less in it", \
              __VA_ARGS__)

/* Without its zeros, UTF-16 of either byte order is one of a value's spellings. */
static const char *find_without_zeros(struct stream *stream, const char *bytes, size_t length)
{
    AUTO_FREE char *rest = mem_resize(NULL, length, 1);
    size_t count = 0;

    for (size_t at = 0; at < length; at++) {
        rest[count] = bytes[at];
        count += bytes[at] != 0;
    }
    return mask_search(stream->search->mask, &stream->without_zeros, rest, count);
}

static int search_piece(struct stream *stream, const char *bytes, size_t length)
{
    const char *secret = mask_search(stream->search->mask, &stream->as_is, bytes, length);

    if (!secret && mask_is_given(stream->search->mask) &&
        (stream->without_zeros.pending.length || memchr(bytes, 0, length)))
        secret = find_without_zeros(stream, bytes, length);
    return secret ? refuse(stream, secret) : 0;
}

static ssize_t read_file(struct search *search, const void **bytes)
{
    size_t size = search->left < CHUNK_BYTES ? search->left : CHUNK_BYTES;
    ssize_t got =
        size ? search->file.read(search->file.context, search->chunk, size, search->err) : 0;

    search->left -= got > 0 ? (uint64_t)got : 0;
    *bytes = search->chunk;
    return got;
}

/* A member ends where it is damaged, and an encrypted one at its start. */
static ssize_t read_member(struct stream *outer, const void **bytes)
{
    struct search *search = outer->search;
    uint64_t most = UNPACKED_BYTES + UNPACKED_TIMES * search->file.size;
    size_t length = 0;
    la_int64_t offset;
    int status;

    outer->allowance = MAX_HEADER_BYTES;
    do
        status = archive_read_data_block(outer->archive, bytes, &length, &offset);
    while (status == ARCHIVE_OK && !length);
    if (search->failed)
        return -1;
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
        return 0;
    if ((search->unpacked += length) > most)
        return too_much(search, "it unpacks to more than %" PRIu64 " MB", most >> 20);
    return (ssize_t)length;
}

/* Gives the length of a piece that has been searched, or 0 at the end. */
static ssize_t next_piece(struct stream *stream, const void **bytes)
{
    struct search *search = stream->search;
    ssize_t got;

    if (search->failed || stream->ended)
        return search->failed ? -1 : 0;
    got = stream->outer ? read_member(stream->outer, bytes) : read_file(search, bytes);
    stream->ended = got == 0;
    if (got > 0 && search_piece(stream, *bytes, (size_t)got) < 0)
        got = -1;
    if (got > 0 && !stream->outer &&
        search->take(search->data, *bytes, (size_t)got, search->err) < 0)
        got = -1;
    search->failed = got < 0;
    return got;
}

static la_ssize_t feed_archive(struct archive *archive, void *data, const void **bytes)
{
    struct stream *stream = data;
    ssize_t got;

    (void)archive;
    if (!stream->head_taken) {
        stream->head_taken = true;
        *bytes = stream->head.data;
        return (la_ssize_t)stream->head.length;
    }
    got = stream->allowance < 0 ? -1 : next_piece(stream, bytes);
    stream->allowance -= got > 0 ? got : 0;
    return got;
}

/* xz, bzip2, zstd and 7z. Most of them take as much memory as the file asks for. */
static bool has_other_compression(const char *head)
{
    return text_starts(head, "\xfd"
                             "7zXZ") ||
           text_starts(head, "\x28\xb5\x2f\xfd") || text_starts(head, "7z\xbc\xaf\x27\x1c") ||
           (text_starts(head, "BZh") && head[3] && text_starts(head + 4, "1AY&SY"));
}

static int refuse_compression(const struct search *search)
{
    return error_set(search->err, ERROR_CONFLICT, "not_searchable",
                     "the conversation was given secrets, and this kind of compression can't be "
                     "searched for them; use an ordinary zip or a .tar.gz");
}

static enum format read_format(struct stream *stream)
{
    struct buf *head = &stream->head;
    const void *bytes;

    for (ssize_t got; head->length < HEAD_BYTES && (got = next_piece(stream, &bytes)) > 0;)
        buf_append(head, bytes, (size_t)got);
    if (text_starts(buf_text(head), "PK\3\4"))
        return ZIP;
    if (text_starts(buf_text(head), "\x1f\x8b\x08"))
        return GZIP;
    if (has_other_compression(buf_text(head)))
        return OTHER_COMPRESSION;
    return head->length >= HEAD_BYTES && text_starts(head->data + 257, "ustar") ? TAR : PLAIN;
}

/* With exactly one format, so that libarchive opens nothing that is not counted here. */
static int prepare_archive(struct stream *stream)
{
    struct archive *archive = stream->archive = archive_read_new();

    if (!archive || archive_read_set_read_callback(archive, feed_archive) != ARCHIVE_OK ||
        archive_read_set_callback_data(archive, stream) != ARCHIVE_OK)
        return ARCHIVE_FATAL;
    if (stream->format == TAR)
        return archive_read_support_format_tar(archive);
    if (stream->format == GZIP)
        return archive_read_support_format_raw(archive) != ARCHIVE_OK
                   ? ARCHIVE_FATAL
                   : archive_read_append_filter(archive, ARCHIVE_FILTER_GZIP);
    return archive_read_support_format_zip_streamable(archive) != ARCHIVE_OK
               ? ARCHIVE_FATAL
               : archive_read_set_format_option(archive, "zip", "ignorecrc32", "1");
}

/* In a zip, LZMA and its like take as much memory as the file asks for. */
static bool can_unpack(const struct stream *stream)
{
    const char *method = archive_format_name(stream->archive);

    return stream->format != ZIP || text_ends(method, "(deflation)") ||
           text_ends(method, "(uncompressed)");
}

/* To find the end of a zip's folder, libarchive unpacks whatever is in it and gives none of that.
 */
static int skip_rest(struct stream *stream, struct archive_entry *header)
{
    bool is_folder = stream->format == ZIP && archive_entry_filetype(header) != AE_IFREG;
    la_int64_t before = archive_filter_bytes(stream->archive, 0);
    int status;

    stream->allowance = is_folder ? MAX_FOLDER_BYTES : INT64_MAX;
    status = archive_read_data_skip(stream->archive);
    if (is_folder && archive_filter_bytes(stream->archive, 0) - before > MAX_FOLDER_BYTES)
        return too_much(stream->search, "a folder's entry has more than %d bytes",
                        MAX_FOLDER_BYTES);
    stream->allowance = MAX_HEADER_BYTES;
    return status != ARCHIVE_FATAL;
}

static int search_stream(struct search *search, struct stream *outer, const char *name);

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MAX_DEPTH */
static int search_members(struct stream *stream)
{
    struct search *search = stream->search;
    struct archive_entry *header;
    int status;

    if (stream->format == OTHER_COMPRESSION)
        return refuse_compression(search);
    if (stream->depth == MAX_DEPTH)
        return too_much(search, "it has archives more than %d deep", MAX_DEPTH);
    if (prepare_archive(stream) != ARCHIVE_OK)
        return error_internal(search->err, "libarchive could not begin to read an archive");
    stream->allowance = MAX_HEADER_BYTES;
    if (archive_read_open1(stream->archive) != ARCHIVE_OK)
        return 0;
    while ((status = archive_read_next_header(stream->archive, &header)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN) {
        const char *name = stream->format == GZIP ? stream->name : archive_entry_pathname(header);

        if (++search->members > MAX_MEMBERS)
            return too_much(search, "it has more than %d members", MAX_MEMBERS);
        if (!can_unpack(stream) && !archive_entry_is_encrypted(header))
            return refuse_compression(search);
        if (can_unpack(stream) && search_stream(search, stream, name) < 0)
            return -1;
        if ((status = skip_rest(stream, header)) <= 0)
            return status;
    }
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MAX_DEPTH */
static int search_stream(struct search *search, struct stream *outer, const char *name)
{
    __attribute__((cleanup(release_stream))) struct stream stream = {
        .search = search,
        .outer = outer,
        .name = name,
        .depth = outer ? outer->depth + 1 : 0,
        .as_is = MASK_STREAM,
        .without_zeros = MASK_STREAM,
        .head = MASK_STREAM.pending};
    const void *bytes;
    ssize_t got;

    stream.format = mask_is_given(search->mask) ? read_format(&stream) : PLAIN;
    if (search->failed || (stream.format != PLAIN && search_members(&stream) < 0))
        return -1;
    while ((got = next_piece(&stream, &bytes)) > 0)
        continue;
    return (int)got;
}

int secret_search_copy(struct secret_search_file file, const struct mask *mask,
                       secret_search_take_fn *take, void *data, struct error *err)
{
    AUTO_FREE char *chunk = mem_resize(NULL, CHUNK_BYTES, 1);
    struct search search = {file, mask, take, data, chunk, .left = file.size, .err = err};

    return search_stream(&search, NULL, NULL);
}

static ssize_t read_sandbox_file(void *context, void *bytes, size_t size, struct error *err)
{
    struct sandbox_file *file = context;

    return file->sandbox->ops->file_read(file, bytes, size, err);
}

struct secret_search_file secret_search_sandbox_file(struct sandbox_file *file, uint64_t size)
{
    return (struct secret_search_file){file, read_sandbox_file, size};
}
