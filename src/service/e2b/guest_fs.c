#include "alcove/service/e2b/guest_fs.h"

#include <limits.h>
#include <poll.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/e2b/e2b_sandbox.h"
#include "alcove/service/files/searched_copy.h"
#include "service/slots/durable.h"

#define LINE_MAX_BYTES (256U << 10)
#define CHUNK_BYTES (64U << 10)
#define LISTING_MAX_BYTES (32U << 20)
#define TIDY_MS 2000
#define LATEST_MS 253402300799000.0 /* the last that RFC 3339 can write */
#define START_ATTEMPTS 3

struct guest_fs {
    struct db *db;
    struct lease lease;
    struct sandbox_process process;
    bool started, writing, for_anyone;
    struct buf output;          /* hostile */
    struct searched_copy *copy; /* of the file that is read, if it had to be searched */
    uint64_t received;
    int64_t record; /* in the audit, of a change that has not been made yet */
};

/* All other actions only look at names. */
static const struct deed {
    const char *action, *audited_as;
    bool changes;
} deeds[] = {
    {"read", "file.read", false}, {"write", "file.write", true},   {"make", "file.write", true},
    {"move", "file.move", true},  {"remove", "file.delete", true}, {NULL, "file.list", false},
};

/* Mended text takes up to three bytes for each. */
#define PATH_TEXT .max = 4 * 4096

static const struct field entry_fields[] = {
    FIELD("path", STRING, "Absolute.", PATH_TEXT, .flags = FIELD_REQUIRED),
    FIELD("type", ENUM, "For a link, that of its target if it has one.",
          .choices = FIELD_CHOICES("file", "folder", "link"), .flags = FIELD_REQUIRED),
    FIELD("target", STRING, "Of a link.", PATH_TEXT),
    FIELD("size", INT, "In bytes."),
    FIELD("mode", INT, "Its permissions.", .max = 0777),
    FIELD("owner", STRING, "A name, or a number.", .flags = FIELD_REQUIRED),
    FIELD("group", STRING, "The same.", .flags = FIELD_REQUIRED),
    FIELD("modified_ms", INT, "Since the epoch.", .min = -LATEST_MS / 10, .max = LATEST_MS),
    FIELD("metadata", MAP, "What it was written with.", .item = FIELD_ITEM(STRING, .max = 1 << 15)),
    FIELD_END,
};

static const struct field change_fields[] = {
    FIELD("name", STRING, "Relative to the folder.", PATH_TEXT, .flags = FIELD_REQUIRED),
    FIELD("change", ENUM, "What happened.", .flags = FIELD_REQUIRED,
          .choices = FIELD_CHOICES("create", "write", "remove", "rename", "chmod")),
    FIELD("entry", OBJECT, "If it is still there.", .fields = entry_fields,
          .flags = FIELD_OPTIONAL),
    FIELD_END,
};

static int explain(const json_t *failure, struct error *err)
{
    const char *detail = doc_text(failure, "detail") ? doc_text(failure, "detail") : "";

    switch (doc_int(failure, "errno")) {
    case ENOENT:
        return error_set(err, ERROR_NOT_FOUND, "file_not_found", "%s", detail);
    case EEXIST:
        return error_set(err, ERROR_CONFLICT, "already_exists", "%s", detail);
    case ESRCH:
        return error_set(err, ERROR_UNAUTHENTICATED, "unknown_user", "%s", detail);
    case ENOSPC:
        return error_set(err, ERROR_NO_SPACE, "disk_full", "%s", detail);
    case EMFILE:
        return error_set(err, ERROR_BUSY, "too_many_watches", "%s", detail);
    case EACCES:
    case EPERM:
    case EROFS:
        return error_set(err, ERROR_FORBIDDEN, "forbidden", "%s", detail);
    default:
        return error_field(err, "path", "%s", detail);
    }
}

static const struct deed *deed_of(const struct guest_fs_call *call)
{
    const struct deed *deed = deeds;

    while (deed->action && !text_equal(deed->action, call->action))
        deed++;
    return deed;
}

/* Without a sandbox there is no mask, so a refusal's record has no path. */
static int record(struct guest_fs *filer, const struct guest_fs_call *call, const char *refusal,
                  struct error *err)
{
    const struct deed *deed = deed_of(call);
    AUTO(mask_unref) struct mask *mask = refusal ? NULL : sandbox_mask(filer->lease.sandbox);
    AUTO_FREE char *path = refusal ? NULL : mask_text(mask, call->path);
    AUTO_JSON json_t *facts = mask_doc(
        mask, json_pack("{s:s, s:s*, s:o*}", "as", call->user, "to",
                        !refusal && text_equal(call->action, "move") ? call->argument : NULL,
                        "signed_url", call->for_anyone ? json_true() : NULL));
    struct audit_file file = {.caller = call->caller,
                              .conversation = call->conversation->id,
                              .interface = "e2b",
                              .action = deed->audited_as,
                              .target = path,
                              .facts = facts,
                              .refusal = refusal,
                              .only_reads = !deed->changes,
                              .record = deed->changes && !refusal ? &filer->record : NULL};

    return audit_file(call->service->db, &file, err);
}

static int record_if_read(struct guest_fs *filer, const struct guest_fs_call *call,
                          struct error *err)
{
    return deed_of(call)->changes ? 0 : record(filer, call, NULL, err);
}

static int check_switches(struct guest_fs *filer, const struct guest_fs_call *call,
                          struct error *err)
{
    if (!deed_of(call)->changes ||
        e2b_sandbox_check_permit(call->service, call->caller, call->conversation->id, err) == 0)
        return 0;
    if (err->kind == ERROR_FORBIDDEN)
        record(filer, call, err->code, &(struct error){0});
    return -1;
}

static int check_may_leave(const struct guest_fs *filer, struct error *err)
{
    if (filer->for_anyone && slot_is_network_closed(filer->lease.slot))
        return error_set(err, ERROR_FORBIDDEN, "protected",
                         "signed URLs are closed while a protected turn or conversation holds "
                         "documents that may not leave");
    return 0;
}

static int try_start(struct guest_fs *filer, const struct guest_fs_call *call, struct error *err)
{
    AUTO_JSON json_t *arguments =
        json_pack("[s, s, s, s*]", call->action, call->user, call->path, call->argument);
    struct sandbox_program program = {
        .helper = SANDBOX_FS_HELPER, .arguments = arguments, .cwd = "/"};
    struct lease *lease = &filer->lease;

    if (!arguments)
        return error_field(err, "path", "a user, a path and metadata must be UTF-8");
    if (lease_files(call->service, call->caller, call->conversation, lease, err) < 0 ||
        check_may_leave(filer, err) < 0 ||
        (deed_of(call)->changes && !filer->record && record(filer, call, NULL, err) < 0) ||
        (conversation_is_non_owner(call->caller, call->conversation) &&
         conversation_note_non_owner(call->service->db, slot_conversation(lease->slot), err) < 0))
        return -1;
    return lease->sandbox->ops->spawn(lease->sandbox, &program, &filer->process, err);
}

struct guest_fs *guest_fs_start(const struct guest_fs_call *call, struct error *err)
{
    AUTO(guest_fs_free) struct guest_fs *filer = NEW(struct guest_fs);

    if (strlen(call->path) > GUEST_FS_PATH_MAX) {
        error_fill_field(err, "path", "path must have at most %d bytes", GUEST_FS_PATH_MAX);
        return NULL;
    }
    filer->db = call->service->db;
    filer->for_anyone = call->for_anyone;
    if (check_switches(filer, call, err) < 0)
        return NULL;
    for (int attempt = 1; try_start(filer, call, err) < 0; attempt++) {
        lease_release(&filer->lease);
        if (attempt == START_ATTEMPTS || !text_equal(err->code, SANDBOX_GONE))
            return NULL;
    }
    filer->started = true;
    filer->writing = text_equal(call->action, "write");
    filer->output = BUF_INIT(LINE_MAX_BYTES);
    return TAKE(filer);
}

static bool await(int fd, short events, int64_t deadline_ms)
{
    struct pollfd watched = {fd, events, 0};

    return TEMP_FAILURE_RETRY(poll(&watched, 1, clock_timeout(deadline_ms))) > 0;
}

void guest_fs_free(struct guest_fs *filer)
{
    if (!filer)
        return;
    /* It removes the new file that it had begun. */
    if (filer->writing) {
        scope_close(&filer->process.input);
        await(filer->process.ended, POLLIN, clock_mono_ms() + TIDY_MS);
    }
    if (filer->started) {
        filer->lease.sandbox->ops->kill(filer->lease.sandbox, &filer->process);
        filer->lease.sandbox->ops->forget(filer->lease.sandbox, &filer->process);
    }
    audit_fail(filer->db, filer->record, NULL);
    lease_release(&filer->lease);
    searched_copy_free(filer->copy);
    buf_release(&filer->output);
    free(filer);
}

static int give_up(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "sandbox_stalled",
                     "the sandbox did not answer for %d s", GUEST_FS_PATIENCE_MS / 1000);
}

/* At the end of its output. */
static int check_exit(struct guest_fs *filer, struct error *err)
{
    struct sandbox *sandbox = filer->lease.sandbox;
    struct sandbox_exit exit;

    if (!await(filer->process.ended, POLLIN, clock_mono_ms() + GUEST_FS_PATIENCE_MS))
        return give_up(err);
    if (sandbox->ops->wait(sandbox, &filer->process, &exit, err) < 0)
        return -1;
    if (exit.code == 0)
        return 0;
    return error_set(err, ERROR_CONFLICT, "file_call_failed",
                     "the file call was cut short in the sandbox (status %d, signal %d), perhaps "
                     "by its limit on memory or processes",
                     exit.code, exit.signal);
}

static int take_line(struct guest_fs *filer, size_t length, const struct field *table,
                     json_t **line, struct error *err)
{
    AUTO_JSON json_t *parsed = doc_parse(filer->output.data, length, err);

    buf_consume(&filer->output, length + 1);
    if (check_may_leave(filer, err) < 0) /* a name or an error can carry text out, too */
        return -1;
    if (doc_get(parsed, "errno"))
        return explain(parsed, err);
    *line = parsed ? field_apply(table, FIELD_PUT, NULL, parsed, err) : NULL;
    return *line ? 1 : error_wrap(err, "the sandbox's answer makes no sense");
}

/* Gives 1 with a line, or with NULL at the deadline; 0 after a good end. */
static int next_line(struct guest_fs *filer, const struct field *table, int64_t deadline_ms,
                     json_t **line, struct error *err)
{
    struct buf *output = &filer->output;
    char chunk[PIPE_BUF];
    const char *end;

    *line = NULL;
    while (!(end = memchr(buf_text(output), '\n', output->length))) {
        ssize_t got;

        if (!await(filer->process.output[0], POLLIN, deadline_ms))
            return 1;
        got = read(filer->process.output[0], chunk, sizeof(chunk));
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return check_exit(filer, err);
        if (got > 0 && buf_append(output, chunk, (size_t)got) < 0)
            return error_field(err, "path", "the sandbox's answer is too long");
        filer->received += got > 0 ? (size_t)got : 0;
    }
    return take_line(filer, (size_t)(end - output->data), table, line, err);
}

static int next_entry(struct guest_fs *filer, int64_t deadline_ms, json_t **entry,
                      struct error *err)
{
    int status = next_line(filer, entry_fields, deadline_ms, entry, err);

    return status > 0 && !*entry ? give_up(err) : status;
}

static int cut_short(struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "file_call_failed", "the sandbox's answer was cut short");
}

static json_t *require_entry(struct guest_fs *filer, struct error *err)
{
    json_t *entry = NULL;

    if (next_entry(filer, clock_mono_ms() + GUEST_FS_PATIENCE_MS, &entry, err) == 0)
        cut_short(err);
    return entry;
}

static ssize_t read_bytes(void *context, void *bytes, size_t size, struct error *err)
{
    struct guest_fs *filer = context;
    size_t held = filer->output.length < size ? filer->output.length : size;
    ssize_t got;

    if (held) {
        memcpy(bytes, filer->output.data, held);
        buf_consume(&filer->output, held);
        return (ssize_t)held;
    }
    while ((got = read(filer->process.output[0], bytes, size)) < 0 && errno == EAGAIN)
        if (!await(filer->process.output[0], POLLIN, clock_mono_ms() + GUEST_FS_PATIENCE_MS))
            return give_up(err);
    return got < 0 ? error_errno(err, "read a file") : got;
}

/* Whoever has a signed URL may not be the owner who made it. */
static int check_download(struct guest_fs *filer, const struct guest_fs_call *call,
                          const json_t *entry, struct error *err)
{
    struct secret_search_file file = {filer, read_bytes, (uint64_t)doc_int(entry, "size")};

    if (!text_equal(call->action, "read") ||
        (!call->for_anyone && conversation_is_owner(call->caller, call->conversation)))
        return 0;
    if (searched_copy_check(&filer->lease, file, &filer->copy, err) < 0) {
        record(filer, call, err->code, &(struct error){0});
        return -1;
    }
    return filer->copy && filer->copy->size != file.size ? cut_short(err) : 0;
}

struct guest_fs *guest_fs_open(const struct guest_fs_call *call, json_t **entry, struct error *err)
{
    AUTO(guest_fs_free) struct guest_fs *filer = guest_fs_start(call, err);
    AUTO_JSON json_t *first = filer ? require_entry(filer, err) : NULL;

    if (!first || check_download(filer, call, first, err) < 0 ||
        record_if_read(filer, call, err) < 0)
        return NULL;
    *entry = TAKE(first);
    return TAKE(filer);
}

json_t *guest_fs_ask(const struct guest_fs_call *call, struct error *err)
{
    AUTO(guest_fs_free) struct guest_fs *filer = guest_fs_start(call, err);
    int64_t deadline = clock_mono_ms() + GUEST_FS_PATIENCE_MS;
    AUTO_JSON json_t *entries = json_array();
    int status = -1;

    for (json_t *entry; filer && (status = next_entry(filer, deadline, &entry, err)) > 0;) {
        json_array_append_new(entries, entry);
        if (json_array_size(entries) > GUEST_FS_MAX_LISTED || filer->received > LISTING_MAX_BYTES) {
            error_fill_field(err, "path",
                             "a listing may have %d entries and %u MB; ask for less depth",
                             GUEST_FS_MAX_LISTED, LISTING_MAX_BYTES >> 20);
            return NULL;
        }
    }
    if (status < 0 || record_if_read(filer, call, err) < 0)
        return NULL;
    filer->record = 0;
    if (deed_of(call)->changes && durable_sync(filer->lease.slot, filer->lease.sandbox, err) < 0)
        return NULL;
    return TAKE(entries);
}

int guest_fs_change(struct guest_fs *filer, int64_t deadline_ms, json_t **change, struct error *err)
{
    int status = next_line(filer, change_fields, deadline_ms, change, err);

    return status == 0 ? cut_short(err) : status;
}

/* Asked after the read, so that nothing passes that was written once protection had begun. */
ssize_t guest_fs_read(struct guest_fs *filer, void *bytes, size_t size, struct error *err)
{
    ssize_t got = filer->copy ? searched_copy_read(filer->copy, bytes, size, err)
                              : read_bytes(filer, bytes, size, err);

    return got < 0 || check_may_leave(filer, err) < 0 ? -1 : got;
}

static int send_all(struct guest_fs *filer, const char *bytes, size_t length, struct error *err)
{
    while (length) {
        ssize_t wrote = write(filer->process.input, bytes, length);

        if (wrote < 0 && errno != EAGAIN) {
            AUTO_JSON json_t *instead_of_the_reason = require_entry(filer, err);

            return instead_of_the_reason ? cut_short(err) : -1;
        }
        if (wrote < 0 &&
            !await(filer->process.input, POLLOUT, clock_mono_ms() + GUEST_FS_PATIENCE_MS))
            return give_up(err);
        bytes += wrote > 0 ? wrote : 0;
        length -= wrote > 0 ? (size_t)wrote : 0;
    }
    return 0;
}

int guest_fs_write(struct guest_fs *filer, const void *bytes, size_t length, struct error *err)
{
    for (size_t at = 0; at < length; at += CHUNK_BYTES) {
        uint32_t piece = length - at < CHUNK_BYTES ? (uint32_t)(length - at) : CHUNK_BYTES;

        if (send_all(filer, (const char *)&piece, sizeof(piece), err) < 0 ||
            send_all(filer, (const char *)bytes + at, piece, err) < 0)
            return -1;
    }
    return 0;
}

json_t *guest_fs_commit(struct guest_fs *filer, struct error *err)
{
    struct sandbox *sandbox = filer->lease.sandbox;
    AUTO_JSON json_t *entry = NULL;
    const uint32_t end = 0;

    if (send_all(filer, (const char *)&end, sizeof(end), err) < 0 ||
        !(entry = require_entry(filer, err)))
        return NULL;
    filer->record = 0;
    return durable_sync(filer->lease.slot, sandbox, err) < 0 ? NULL : TAKE(entry);
}

void guest_fs_rest(struct guest_fs *filer)
{
    lease_change(&filer->lease, LEASE_IDLE);
}

bool guest_fs_alive(const struct guest_fs *filer)
{
    return filer->lease.sandbox->ops->alive(filer->lease.sandbox);
}
