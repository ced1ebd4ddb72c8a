#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/crypto/sha256.h"
#include "alcove/skill/archive/path.h"
#include "alcove/skill/bundle/bundle.h"

#define CHUNK_BYTES (256 << 10)
/* The start of 2000. Python can't put a file from before 1980 into a wheel. */
#define FILE_TIME 946684800

DEFINE_AUTO(struct archive *, archive_write_free);
DEFINE_AUTO(struct archive_entry *, archive_entry_free);

struct packing {
    const struct source *source;
    struct archive *archive;
    struct blob *blob;
    struct sha256 hash;
    bool failed; /* `err` is filled */
    struct error *err;
};

static la_ssize_t write_blob(struct archive *archive, void *data, const void *bytes, size_t length)
{
    struct packing *packing = data;

    (void)archive;
    sha256_add(&packing->hash, bytes, length);
    if (!packing->failed)
        packing->failed = packing->blob->ops->write(packing->blob, bytes, length, packing->err) < 0;
    return packing->failed ? -1 : (la_ssize_t)length;
}

static int check(struct packing *packing, la_ssize_t status)
{
    if (status < ARCHIVE_OK && !packing->failed) {
        (void)error_internal(packing->err, "pack a skill: %s",
                             archive_error_string(packing->archive));
        packing->failed = true;
    }
    return packing->failed ? -1 : 0;
}

static int write_header(struct packing *packing, const char *path, mode_t mode, int64_t size,
                        const char *target)
{
    AUTO(archive_entry_free) struct archive_entry *header = archive_entry_new();

    archive_entry_set_pathname(header, path);
    archive_entry_set_mode(header, mode);
    archive_entry_set_size(header, size);
    archive_entry_set_mtime(header, FILE_TIME, 0);
    if (target)
        archive_entry_set_symlink(header, target);
    return check(packing, archive_write_header(packing->archive, header));
}

/* Those of its folders that the file before it was not in. */
static int write_folders(struct packing *packing, const char *path, const char *before)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *folder = mem_strndup(path, (size_t)(slash - path));

        if (!path_beneath(folder, before) &&
            write_header(packing, folder, AE_IFDIR | 0755, 0, NULL) < 0)
            return -1;
    }
    return 0;
}

static int write_file(struct packing *packing, struct bundle_file *file)
{
    AUTO_FREE char *target = file->link ? path_between(file->path, file->link) : NULL;
    mode_t mode = target ? AE_IFLNK | 0777 : AE_IFREG | (file->executable ? 0755 : 0644);

    if (write_header(packing, file->path, mode, file->size, target) < 0)
        return -1;
    file->packed = archive_filter_bytes(packing->archive, 0);
    for (int64_t done = 0; done < file->size; done += CHUNK_BYTES) {
        AUTO_BUF struct buf chunk = BUF_INIT(CHUNK_BYTES);

        if (source_read(packing->source, file->spooled + done, file->size - done, &chunk,
                        packing->err) < 0 ||
            check(packing, archive_write_data(packing->archive, chunk.data, chunk.length)) < 0)
            return -1;
    }
    return 0;
}

/* GNU's format keeps names as bytes, whatever the locale of the program that unpacks it. */
static int write_all(struct packing *packing, struct bundle *bundle)
{
    if (check(packing, archive_write_set_format_gnutar(packing->archive)) < 0 ||
        check(packing, archive_write_set_bytes_per_block(packing->archive, CHUNK_BYTES)) < 0 ||
        check(packing, archive_write_set_bytes_in_last_block(packing->archive, 1)) < 0 ||
        check(packing, archive_write_open(packing->archive, packing, NULL, write_blob, NULL)) < 0)
        return -1;
    for (size_t i = 0; i < bundle->count; i++)
        if (write_folders(packing, bundle->files[i].path, i ? bundle->files[i - 1].path : "") < 0 ||
            write_file(packing, &bundle->files[i]) < 0)
            return -1;
    return check(packing, archive_write_close(packing->archive));
}

int bundle_pack(struct bundle *bundle, struct blob *blob, struct error *err)
{
    struct packing packing = {
        .source = bundle->source, .blob = blob, .hash = sha256_begin(), .err = err};
    AUTO(archive_write_free) struct archive *archive = packing.archive = archive_write_new();

    if (!archive)
        return error_internal(err, "prepare to pack a skill");
    if (write_all(&packing, bundle) < 0) {
        packing.failed = true; /* or freeing the archive would pad the unfinished file */
        return -1;
    }
    sha256_end_hex(&packing.hash, bundle->hash);
    return 0;
}
