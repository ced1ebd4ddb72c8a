#include "root/template/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "alcove/base/scope.h"
#include "root/template/pidns_child.h"
#include "root/template/unpack_confine.h"

#define BLOCK_SIZE (256 * 1024)
#define TAR_RECORD_SIZE 512
#define DISK_OPTIONS                                                       \
    (ARCHIVE_EXTRACT_OWNER | ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | \
     ARCHIVE_EXTRACT_SECURE_SYMLINKS | ARCHIVE_EXTRACT_SECURE_NODOTDOT)

#define bad_archive(err, ...) error_set(err, ERROR_INVALID, "invalid_archive", __VA_ARGS__)
#define too_large(err, ...) error_set(err, ERROR_TOO_LARGE, "archive_too_large", __VA_ARGS__)

DEFINE_AUTO(struct archive *, archive_free);

struct unpack_job {
    struct unpack_limits limits;
    struct archive *in;
    struct archive *out;
    int64_t bytes;
    int64_t entries;
};

static const char *reason(struct archive *archive)
{
    const char *text = archive_error_string(archive);

    return text ? text : "no more is known";
}

static int read_failed(const struct unpack_job *job, struct error *err)
{
    if (job->entries == 0 && !strcasestr(reason(job->in), "truncated"))
        return bad_archive(err, "this is no tar archive, plain or in gzip, zstd or xz (%s)",
                           reason(job->in));
    return bad_archive(err, "the archive is truncated or damaged (%s)", reason(job->in));
}

static int write_failed(const struct unpack_job *job, const char *path, struct error *err)
{
    errno = archive_errno(job->out);
    if (errno == ENOSPC || errno == EDQUOT)
        return error_errno(err, "write %.300s", path);
    return bad_archive(err, "the entry %.300s is refused (%s)", path, reason(job->out));
}

static int count(struct unpack_job *job, struct archive_entry *entry, struct error *err)
{
    int64_t size = archive_entry_size(entry);

    if (++job->entries > job->limits.entries)
        return too_large(err, "the archive has more than %lld entries; --max-entries allows more",
                         (long long)job->limits.entries);
    if (size < 0 || size > job->limits.size_mb * 1024 * 1024 - job->bytes)
        return too_large(err, "the archive holds more than %lld MB; --max-size-mb allows more",
                         (long long)job->limits.size_mb);
    job->bytes += size;
    return 0;
}

static bool is_wanted(struct archive_entry *entry)
{
    mode_t type = archive_entry_filetype(entry);

    return type != AE_IFCHR && type != AE_IFBLK && type != AE_IFIFO && type != AE_IFSOCK;
}

static int copy_data(const struct unpack_job *job, const char *path, struct error *err)
{
    const void *block;
    la_int64_t offset;
    size_t size;
    int status;

    while ((status = archive_read_data_block(job->in, &block, &size, &offset)) == ARCHIVE_OK)
        if (archive_write_data_block(job->out, block, size, offset) < ARCHIVE_OK)
            return write_failed(job, path, err);
    return status == ARCHIVE_EOF ? 0 : read_failed(job, err);
}

static int extract(struct unpack_job *job, struct archive_entry *entry, struct error *err)
{
    const char *path = archive_entry_pathname(entry);

    if (count(job, entry, err) < 0)
        return -1;
    if (!is_wanted(entry))
        return 0;
    if (!path)
        return bad_archive(err, "entry %lld has no name", (long long)job->entries);
    if (archive_write_header(job->out, entry) != ARCHIVE_OK)
        return write_failed(job, path, err);
    if (archive_entry_size(entry) > 0 && copy_data(job, path, err) < 0)
        return -1;
    return archive_write_finish_entry(job->out) == ARCHIVE_OK ? 0 : write_failed(job, path, err);
}

/* libarchive takes input that stops between two entries for a whole archive. */
static int check_end(const struct unpack_job *job, struct error *err)
{
    if (archive_filter_bytes(job->in, 0) - archive_read_header_position(job->in) < TAR_RECORD_SIZE)
        return bad_archive(err, "the archive is truncated: its end marker is missing");
    return 0;
}

static int extract_all(struct unpack_job *job, struct error *err)
{
    struct archive_entry *entry;
    int status;

    if (archive_read_open_fd(job->in, STDIN_FILENO, BLOCK_SIZE) != ARCHIVE_OK)
        return read_failed(job, err);
    /* In the C locale a name that is not ASCII comes with a warning, and byte for byte. */
    while ((status = archive_read_next_header(job->in, &entry)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN)
        if (extract(job, entry, err) < 0)
            return -1;
    if (status != ARCHIVE_EOF)
        return read_failed(job, err);
    if (check_end(job, err) < 0)
        return -1;
    return archive_write_close(job->out) == ARCHIVE_OK ? 0 : write_failed(job, "/", err);
}

static int work(void *context, struct error *err)
{
    AUTO(archive_free) struct archive *in = archive_read_new();
    AUTO(archive_free) struct archive *out = archive_write_disk_new();
    struct unpack_job *job = context;

    /* A filter that would need a helper program gives a warning here. */
    if (!in || !out || archive_read_support_format_tar(in) != ARCHIVE_OK ||
        archive_read_support_filter_gzip(in) != ARCHIVE_OK ||
        archive_read_support_filter_zstd(in) != ARCHIVE_OK ||
        archive_read_support_filter_xz(in) != ARCHIVE_OK ||
        archive_write_disk_set_options(out, DISK_OPTIONS) != ARCHIVE_OK)
        return error_internal(err, "this libarchive lacks tar, gzip, zstd or xz");
    job->in = in;
    job->out = out;
    return unpack_confine(err) < 0 ? -1 : extract_all(job, err);
}

int unpack_archive(int archive, int folder, const struct unpack_limits *limits, struct error *err)
{
    struct unpack_job job = {.limits = *limits};

    return pidns_child_run(archive, folder, work, &job, err);
}
