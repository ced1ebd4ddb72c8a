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
#define CLEANUP_MS 2000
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
static const struct action {
    const char *name, *audited_as;
    bool changes;
} actions[] = {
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

static const struct action *action_of(const struct guest_fs_call *call)
{
    const struct action *action = actions;

    while (action->name && !text_equal(action->name, call->action))
        action++;
    return action;
}

/* Without a sandbox there is no mask, so a refusal's record has no path. */
static int record(struct guest_fs *fs, const struct guest_fs_call *call, const char *refusal,
                  struct error *err)
{
    const struct action *action = action_of(call);
    AUTO(mask_unref) struct mask *mask = refusal ? NULL : sandbox_mask(fs->lease.sandbox);
    AUTO_FREE char *path = refusal ? NULL : mask_text(mask, call->path);
    AUTO_JSON json_t *facts = mask_doc(
        mask, json_pack("{s:s, s:s*, s:o*}", "as", call->user, "to",
                        !refusal && text_equal(call->action, "move") ? call->argument : NULL,
                        "signed_url", call->for_anyone ? json_true() : NULL));
    struct audit_file file = {.caller = call->caller,
                              .conversation = call->conversation->id,
                              .interface = "e2b",
                              .action = action->audited_as,
                              .target = path,
                              .facts = facts,
                              .refusal = refusal,
                              .only_reads = !action->changes,
                              .record = action->changes && !refusal ? &fs->record : NULL};

    return audit_file(call->service->db, &file, err);
}

static int check_may_leave(const struct guest_fs *fs, struct error *err)
{
    if (fs->for_anyone && slot_is_network_closed(fs->lease.slot))
        return error_set(err, ERROR_FORBIDDEN, "protected",
                         "signed URLs are closed while a protected turn or conversation holds "
                         "documents that may not leave");
    return 0;
}

static int try_start(struct guest_fs *fs, const struct guest_fs_call *call, struct error *err)
{
    AUTO_JSON json_t *arguments =
        json_pack("[s, s, s, s*]", call->action, call->user, call->path, call->argument);
    struct sandbox_program program = {
        .helper = SANDBOX_FS_HELPER, .arguments = arguments, .cwd = "/"};
    struct lease *lease = &fs->lease;

    if (!arguments)
        return error_field(err, "path", "a user, a path and metadata must be UTF-8");
    if (lease_files(call->service, call->caller, call->conversation, lease, err) < 0 ||
        check_may_leave(fs, err) < 0 ||
        (action_of(call)->changes && !fs->record && record(fs, call, NULL, err) < 0) ||
        (conversation_is_non_owner(call->caller, call->conversation) &&
         conversation_note_non_owner(call->service->db, slot_conversation(lease->slot), err) < 0))
        return -1;
    return lease->sandbox->ops->spawn(lease->sandbox, &program, &fs->process, err);
}

struct guest_fs *guest_fs_start(const struct guest_fs_call *call, struct error *err)
{
    AUTO(guest_fs_free) struct guest_fs *fs = NEW(struct guest_fs);

    if (strlen(call->path) > GUEST_FS_PATH_MAX)
        return error_null(
            error_field(err, "path", "path must have at most %d bytes", GUEST_FS_PATH_MAX));
    fs->db = call->service->db;
    fs->for_anyone = call->for_anyone;
    if (action_of(call)->changes && e2b_sandbox_check_permission(call->service, call->caller,
                                                                 call->conversation->id, err) < 0) {
        if (err->kind == ERROR_FORBIDDEN)
            record(fs, call, err->code, &(struct error){0});
        return NULL;
    }
    for (int attempt = 1; try_start(fs, call, err) < 0; attempt++) {
        lease_release(&fs->lease);
        if (attempt == START_ATTEMPTS || !text_equal(err->code, SANDBOX_GONE))
            return NULL;
    }
    fs->started = true;
    fs->writing = text_equal(call->action, "write");
    fs->output = BUF_INIT(LINE_MAX_BYTES);
    return TAKE(fs);
}

static bool await(int fd, short events, int64_t deadline_ms)
{
    struct pollfd watched = {fd, events, 0};

    return TEMP_FAILURE_RETRY(poll(&watched, 1, clock_timeout(deadline_ms))) > 0;
}

void guest_fs_free(struct guest_fs *fs)
{
    if (!fs)
        return;
    /* It removes the new file that it had begun. */
    if (fs->writing) {
        scope_close(&fs->process.input);
        await(fs->process.ended, POLLIN, clock_mono_ms() + CLEANUP_MS);
    }
    if (fs->started) {
        fs->lease.sandbox->ops->kill(fs->lease.sandbox, &fs->process);
        fs->lease.sandbox->ops->forget(fs->lease.sandbox, &fs->process);
    }
    audit_fail(fs->db, fs->record, NULL);
    lease_release(&fs->lease);
    searched_copy_free(fs->copy);
    buf_release(&fs->output);
    free(fs);
}

static int timed_out(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "sandbox_stalled",
                     "the sandbox did not answer for %d s", GUEST_FS_TIMEOUT_MS / 1000);
}

/* At the end of its output. */
static int check_exit(struct guest_fs *fs, struct error *err)
{
    struct sandbox *sandbox = fs->lease.sandbox;
    struct sandbox_exit exit;

    if (!await(fs->process.ended, POLLIN, clock_mono_ms() + GUEST_FS_TIMEOUT_MS))
        return timed_out(err);
    if (sandbox->ops->wait(sandbox, &fs->process, &exit, err) < 0)
        return -1;
    if (exit.code == 0)
        return 0;
    return error_set(err, ERROR_CONFLICT, "file_call_failed",
                     "the file call was cut short in the sandbox (status %d, signal %d), perhaps "
                     "by its limit on memory or processes",
                     exit.code, exit.signal);
}

/* Gives 1 with a line, or with NULL at the deadline; 0 after a good end. */
static int next_line(struct guest_fs *fs, const struct field *table, int64_t deadline_ms,
                     json_t **line, struct error *err)
{
    struct buf *output = &fs->output;
    char chunk[PIPE_BUF];
    AUTO_JSON json_t *parsed = NULL;
    const char *end;
    size_t length;

    *line = NULL;
    while (!(end = memchr(buf_text(output), '\n', output->length))) {
        ssize_t got;

        if (!await(fs->process.output[0], POLLIN, deadline_ms))
            return 1;
        got = read(fs->process.output[0], chunk, sizeof(chunk));
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return check_exit(fs, err);
        if (got > 0 && buf_append(output, chunk, (size_t)got) < 0)
            return error_field(err, "path", "the sandbox's answer is too long");
        fs->received += got > 0 ? (size_t)got : 0;
    }
    length = (size_t)(end - output->data);
    parsed = doc_parse(output->data, length, err);
    buf_consume(output, length + 1);
    if (check_may_leave(fs, err) < 0) /* a name or an error can carry text out, too */
        return -1;
    if (doc_get(parsed, "errno"))
        return explain(parsed, err);
    *line = parsed ? field_apply(table, FIELD_PUT, NULL, parsed, err) : NULL;
    return *line ? 1 : error_wrap(err, "the sandbox's answer makes no sense");
}

static int next_entry(struct guest_fs *fs, int64_t deadline_ms, json_t **entry, struct error *err)
{
    int status = next_line(fs, entry_fields, deadline_ms, entry, err);

    return status > 0 && !*entry ? timed_out(err) : status;
}

static int cut_short(struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "file_call_failed", "the sandbox's answer was cut short");
}

static json_t *require_entry(struct guest_fs *fs, struct error *err)
{
    json_t *entry = NULL;

    if (next_entry(fs, clock_mono_ms() + GUEST_FS_TIMEOUT_MS, &entry, err) == 0)
        cut_short(err);
    return entry;
}

static ssize_t read_bytes(void *context, void *bytes, size_t size, struct error *err)
{
    struct guest_fs *fs = context;
    size_t held = fs->output.length < size ? fs->output.length : size;
    ssize_t got;

    if (held) {
        memcpy(bytes, fs->output.data, held);
        buf_consume(&fs->output, held);
        return (ssize_t)held;
    }
    while ((got = read(fs->process.output[0], bytes, size)) < 0 && errno == EAGAIN)
        if (!await(fs->process.output[0], POLLIN, clock_mono_ms() + GUEST_FS_TIMEOUT_MS))
            return timed_out(err);
    return got < 0 ? error_errno(err, "read a file") : got;
}

/* Whoever has a signed URL may not be the owner who made it. */
static int check_download(struct guest_fs *fs, const struct guest_fs_call *call,
                          const json_t *entry, struct error *err)
{
    struct secret_search_file file = {fs, read_bytes, (uint64_t)doc_int(entry, "size")};

    if (!text_equal(call->action, "read") ||
        (!call->for_anyone && conversation_is_owner(call->caller, call->conversation)))
        return 0;
    if (searched_copy_check(&fs->lease, file, &fs->copy, err) < 0) {
        record(fs, call, err->code, &(struct error){0});
        return -1;
    }
    return fs->copy && fs->copy->size != file.size ? cut_short(err) : 0;
}

struct guest_fs *guest_fs_open(const struct guest_fs_call *call, json_t **entry, struct error *err)
{
    AUTO(guest_fs_free) struct guest_fs *fs = guest_fs_start(call, err);
    AUTO_JSON json_t *first = fs ? require_entry(fs, err) : NULL;

    if (!first || check_download(fs, call, first, err) < 0 || record(fs, call, NULL, err) < 0)
        return NULL;
    *entry = TAKE(first);
    return TAKE(fs);
}

json_t *guest_fs_ask(const struct guest_fs_call *call, struct error *err)
{
    AUTO(guest_fs_free) struct guest_fs *fs = guest_fs_start(call, err);
    int64_t deadline = clock_mono_ms() + GUEST_FS_TIMEOUT_MS;
    AUTO_JSON json_t *entries = json_array();
    int status = -1;

    for (json_t *entry; fs && (status = next_entry(fs, deadline, &entry, err)) > 0;) {
        json_array_append_new(entries, entry);
        if (json_array_size(entries) > GUEST_FS_MAX_LISTED || fs->received > LISTING_MAX_BYTES)
            return error_null(error_field(
                err, "path", "a listing may have %d entries and %u MB; ask for less depth",
                GUEST_FS_MAX_LISTED, LISTING_MAX_BYTES >> 20));
    }
    if (status < 0 || (!action_of(call)->changes && record(fs, call, NULL, err) < 0))
        return NULL;
    fs->record = 0;
    if (action_of(call)->changes && durable_sync(fs->lease.slot, fs->lease.sandbox, err) < 0)
        return NULL;
    return TAKE(entries);
}

int guest_fs_change(struct guest_fs *fs, int64_t deadline_ms, json_t **change, struct error *err)
{
    int status = next_line(fs, change_fields, deadline_ms, change, err);

    return status == 0 ? cut_short(err) : status;
}

/* Asked after the read, so that nothing passes that was written once protection had begun. */
ssize_t guest_fs_read(struct guest_fs *fs, void *bytes, size_t size, struct error *err)
{
    ssize_t got = fs->copy ? searched_copy_read(fs->copy, bytes, size, err)
                           : read_bytes(fs, bytes, size, err);

    return got < 0 || check_may_leave(fs, err) < 0 ? -1 : got;
}

static int send_all(struct guest_fs *fs, const char *bytes, size_t length, struct error *err)
{
    while (length) {
        ssize_t wrote = write(fs->process.input, bytes, length);

        if (wrote < 0 && errno != EAGAIN) {
            AUTO_JSON json_t *instead_of_the_reason = require_entry(fs, err);

            return instead_of_the_reason ? cut_short(err) : -1;
        }
        if (wrote < 0 && !await(fs->process.input, POLLOUT, clock_mono_ms() + GUEST_FS_TIMEOUT_MS))
            return timed_out(err);
        bytes += wrote > 0 ? wrote : 0;
        length -= wrote > 0 ? (size_t)wrote : 0;
    }
    return 0;
}

int guest_fs_write(struct guest_fs *fs, const void *bytes, size_t length, struct error *err)
{
    for (size_t at = 0; at < length; at += CHUNK_BYTES) {
        uint32_t piece = length - at < CHUNK_BYTES ? (uint32_t)(length - at) : CHUNK_BYTES;

        if (send_all(fs, (const char *)&piece, sizeof(piece), err) < 0 ||
            send_all(fs, (const char *)bytes + at, piece, err) < 0)
            return -1;
    }
    return 0;
}

json_t *guest_fs_commit(struct guest_fs *fs, struct error *err)
{
    AUTO_JSON json_t *entry = NULL;
    const uint32_t end = 0;

    if (send_all(fs, (const char *)&end, sizeof(end), err) < 0 || !(entry = require_entry(fs, err)))
        return NULL;
    fs->record = 0;
    return durable_sync(fs->lease.slot, fs->lease.sandbox, err) < 0 ? NULL : TAKE(entry);
}

void guest_fs_allow_idle(struct guest_fs *fs)
{
    lease_change(&fs->lease, LEASE_IDLE);
}

bool guest_fs_alive(const struct guest_fs *fs)
{
    return fs->lease.sandbox->ops->alive(fs->lease.sandbox);
}
