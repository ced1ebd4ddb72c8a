/* The bytes of files, and /health. */
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/http/handler/upload.h"
#include "alcove/service/lifecycle/make_room.h"
#include "api/e2b/dialect.h"

#define MOST_FILES 10000
#define METADATA_MAX 2048 /* ext4 keeps all of a file's attributes in one block */

static const struct field query_fields[] = {
    FIELD("path", STRING, "Absolute, or in the user's home.", .max = GUEST_FS_PATH_MAX),
    FIELD("username", STRING, "A user of the sandbox.", .min = 1, .max = 32),
    FIELD("signature", STRING, "In place of the token."),
    FIELD("signature_expiration", INT, "In seconds since the epoch."),
    FIELD_END,
};

static struct guest_fs_call make_call(struct request *request, const char *action)
{
    const char *user = doc_text(request->query, "username");
    struct guest_fs_call call = dialect_fs_call(request, action, user ? user : DIALECT_USER,
                                                doc_text(request->query, "path"));

    call.for_anyone = doc_get(request->query, "signature") != NULL;
    return call;
}

static ssize_t read_file(void *fs, void *bytes, size_t size, struct error *err)
{
    return guest_fs_read(fs, bytes, size, err);
}

static void close_file(void *fs)
{
    guest_fs_free(fs);
}

static int download(struct request *request, struct error *err)
{
    AUTO_JSON json_t *entry = NULL;
    struct guest_fs_call call = make_call(request, "read");
    AUTO(guest_fs_free) struct guest_fs *fs = NULL;

    if (!call.path)
        return error_field(err, "path", "path is required");
    if (!(fs = guest_fs_open(&call, &entry, err)))
        return -1;
    return reply_download(request,
                          (struct reply_download){.name = text_last_part(doc_text(entry, "path")),
                                                  .length = doc_int(entry, "size")},
                          (struct reply_source){TAKE(fs), read_file, close_file});
}

struct upload {
    struct request *request;
    char *metadata;
    struct guest_fs *fs; /* of the file that is open */
    json_t *written;
};

static int commit(struct upload *upload, struct error *err)
{
    AUTO(guest_fs_free) struct guest_fs *fs = TAKE(upload->fs);
    const struct request *request = upload->request;
    AUTO_JSON json_t *entry = NULL;
    const char *path;

    if (!fs)
        return 0;
    if (request_confirm_key(request, err) < 0 ||
        e2b_sandbox_check_permission(request->service, &request->caller,
                                     request->sandbox->conversation.id, err) < 0 ||
        !(entry = guest_fs_commit(fs, err)))
        return -1;
    path = doc_text(entry, "path");
    return json_array_append_new(
        upload->written, json_pack("{s:s, s:s, s:s, s:O*}", "name", text_last_part(path), "type",
                                   "file", "path", path, "metadata", doc_get(entry, "metadata")));
}

/* A path in the query stands, whatever a form says: that is all that a signature covers. */
static int open_file(void *context, const char *name, struct error *err)
{
    struct upload *upload = context;
    struct guest_fs_call call = make_call(upload->request, "write");

    if (commit(upload, err) < 0)
        return -1;
    if (call.path && *call.path && json_array_size(upload->written))
        return error_field(err, "path", "send one file with `path`, or several without it");
    if (json_array_size(upload->written) == MOST_FILES)
        return error_field(err, "file", "a form may have %d files", MOST_FILES);
    if (!call.path || !*call.path)
        call.path = name;
    if (!call.path || !*call.path)
        return error_field(err, "path", "path is required");
    call.argument = upload->metadata;
    upload->fs = guest_fs_start(&call, err);
    return upload->fs ? 0 : -1;
}

static int write_file(void *context, const void *bytes, size_t length, struct error *err)
{
    const struct upload *upload = context;

    return guest_fs_write(upload->fs, bytes, length, err);
}

static void free_upload(void *context)
{
    struct upload *upload = context;

    guest_fs_free(upload->fs);
    json_decref(upload->written);
    free(upload->metadata);
    free(upload);
}

static int begin_upload(struct request *request, struct error *err)
{
    AUTO_JSON json_t *metadata = request_headers_after(request, "X-Metadata-");
    AUTO_FREE char *text = doc_dump(metadata);
    int64_t length = request_length(request);
    struct upload *upload;

    if (request_open_target(request, ROUTE_TOKEN_SANDBOX, err) < 0 ||
        make_room(request->service, request->caller.workspace, length > 0 ? length : 0, err) < 0)
        return -1;
    if (strlen(text) > METADATA_MAX)
        return error_field(err, "metadata", "metadata must have at most %d bytes", METADATA_MAX);
    upload = NEW(struct upload);
    *upload = (struct upload){request, TAKE(text), NULL, json_array()};
    return upload_begin(request, (struct upload_target){upload, open_file, write_file, free_upload},
                        err);
}

static int finish_upload(struct request *request, struct error *err)
{
    struct upload *upload = upload_finish(request, err);

    if (!upload || commit(upload, err) < 0)
        return -1;
    return reply_json(request, 200, json_incref(upload->written));
}

/* Asking does not wake a paused one. */
static int check_health(struct request *request, struct error *err)
{
    const char *id = request_param(request, "sandbox");
    AUTO_E2B_SANDBOX struct e2b_sandbox *sandbox = e2b_sandbox_load(request->db, id, err);

    if (!sandbox)
        return -1;
    return sandbox->paused ? e2b_sandbox_not_found(id, err) : reply_status(request, 204);
}

const struct route e2b_content_routes[] = {
    {"GET", "/files", DIALECT_IN_SANDBOX(signed), .query = query_fields, .handler = download},
    {"POST", "/files", .dialect = &dialect_signed, .query = query_fields, .any_coding = true,
     .begin = begin_upload, .handler = finish_upload},
    {"GET", "/health", .dialect = &dialect_sandbox, .handler = check_health},
    {0},
};
