#include "service/outputs/output_file.h"

#include "alcove/base/folder_alias.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/base64.h"
#include "alcove/service/outputs/artifact.h"
#include "alcove/service/secrets/secret_search.h"
#include <sys/param.h>

#define MB (1 << 20)
#define ONE_SHOT_FILES_MB 64 /* all of them together, unless one artifact may be larger */

struct copy {
    struct sha256 hash;
    struct blob *blob; /* these two may be NULL */
    struct buf *bytes;
    uint64_t size;
};

static uint64_t most_bytes(const struct output_scan *scan)
{
    return (uint64_t)(doc_number(scan->service->options, "limits.artifact_mb") * MB);
}

static struct sandbox_file *open_file(const struct output_scan *scan, const char *name,
                                      struct output_history_version *version, struct error *err)
{
    struct sandbox *sandbox = scan->sandbox;
    AUTO_FREE char *path =
        mem_printf("%s%s", folder_alias_in_data(name) ? "" : ARTIFACT_FOLDER "/", name);
    AUTO(sandbox_file_close) struct sandbox_file *file = NULL;
    struct sandbox_entry entry;

    if (sandbox->ops->file_open(sandbox, path, &entry, &file, err) < 0)
        return NULL;
    if (!file)
        return error_null(error_set(err, ERROR_CONFLICT, "not_a_file", "it is not a regular file"));
    if (entry.size > most_bytes(scan))
        return error_null(
            error_set(err, ERROR_TOO_LARGE, "too_large",
                      "it has %.1f MB, and an artifact may have %g MB (limits.artifact_mb)",
                      (double)entry.size / MB, (double)most_bytes(scan) / MB));
    version->size = entry.size;
    return TAKE(file);
}

static int take_piece(void *data, const void *bytes, size_t length, struct error *err)
{
    struct copy *copy = data;

    sha256_add(&copy->hash, bytes, length);
    copy->size += length;
    if (copy->bytes)
        buf_append(copy->bytes, bytes, length);
    return copy->blob ? copy->blob->ops->write(copy->blob, bytes, length, err) : 0;
}

static int read_out(struct sandbox_file *file, const struct mask *mask, struct copy copy,
                    struct output_history_version *version, struct error *err)
{
    copy.hash = sha256_begin();
    if (secret_search_copy(secret_search_sandbox_file(file, version->size), mask, take_piece, &copy,
                           err) < 0)
        return -1;
    version->size = copy.size;
    sha256_end_hex(&copy.hash, version->digest);
    return 0;
}

int output_file_hash(const struct output_scan *scan, const char *name,
                     struct output_history_version *version, struct error *err)
{
    AUTO(sandbox_file_close) struct sandbox_file *file = open_file(scan, name, version, err);

    return file ? read_out(file, NULL, (struct copy){0}, version, err) : -1;
}

static struct blob *try_to_store(struct output_scan *scan, const char *name,
                                 struct output_history_version *version, struct error *err)
{
    struct blob_store *store = scan->service->blobs;
    AUTO(sandbox_file_close) struct sandbox_file *file = open_file(scan, name, version, err);
    AUTO(blob_close) struct blob *blob = NULL;

    if (!file || scan->find_room(scan, (int64_t)version->size, err) < 0 ||
        !(blob = (scan->nearby ? store->ops->create_nearby : store->ops->create)(store, err)) ||
        read_out(file, scan->mask, (struct copy){.blob = blob}, version, err) < 0 ||
        blob->ops->finish(blob, err) < 0)
        return NULL;
    scan->taken_bytes += version->size;
    return TAKE(blob);
}

/* Nobody can send an artifact again, so it waits on this host for a store that is down. */
struct blob *output_file_store(struct output_scan *scan, const char *name,
                               struct output_history_version *version, struct error *err)
{
    struct blob *blob = try_to_store(scan, name, version, err);

    if (blob || scan->nearby || !text_equal(err->code, S3_UNAVAILABLE))
        return blob;
    scan->nearby = true;
    return try_to_store(scan, name, version, err);
}

json_t *output_file_encode(struct output_scan *scan, const char *name,
                           struct output_history_version *version, struct error *err)
{
    uint64_t most = most_bytes(scan), room = (uint64_t)ONE_SHOT_FILES_MB * MB;
    AUTO(sandbox_file_close) struct sandbox_file *file = open_file(scan, name, version, err);
    AUTO_BUF struct buf bytes = BUF_INIT(version->size), encoded = BUF_INIT(SIZE_MAX / 4);

    if (!file)
        return NULL;
    if (scan->taken_bytes + version->size > MAX(most, room))
        return error_null(error_set(err, ERROR_TOO_LARGE, "too_large",
                                    "a one-shot's files may have %d MB in all", ONE_SHOT_FILES_MB));
    if (read_out(file, scan->mask, (struct copy){.bytes = &bytes}, version, err) < 0)
        return NULL;
    scan->taken_bytes += version->size;
    base64_append(&encoded, buf_text(&bytes), bytes.length);
    buf_release(&bytes);
    return json_stringn_nocheck(buf_text(&encoded), encoded.length);
}
