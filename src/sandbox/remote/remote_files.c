/* A remote sandbox's files. */
#include "sandbox/remote/remote_sandbox.h"

#include <sys/stat.h>

#include "alcove/base/mem.h"
#include "sandbox/wire_codec.h"

struct transfer {
    struct sandbox_file file;
    uint32_t id;
    bool is_open; /* at the agent */
    struct buf piece;
    size_t taken;
};

static int ask(struct sandbox *sandbox, struct agent_link_call *call, enum wire_guest_op op,
               const char *path, struct error *err)
{
    call->request.op = NODE_AGENT_FILE;
    call->request.number = op;
    call->body = path;
    call->length = strlen(path);
    if (call->length >= WIRE_PATH_SIZE)
        return error_field(err, "path", "the path must have less than %d bytes", WIRE_PATH_SIZE);
    return agent_link_ask(remote_sandbox_of(sandbox)->link, call, err);
}

static void take_piece(struct transfer *transfer, struct agent_link_call *call)
{
    buf_release(&transfer->piece);
    transfer->piece = call->answer;
    call->answer = (struct buf){0};
    transfer->taken = 0;
    transfer->is_open = transfer->piece.length == NODE_AGENT_CHUNK;
}

static struct transfer *adopt(struct sandbox *sandbox, struct agent_link_call *call)
{
    struct transfer *transfer = NEW(struct transfer);

    *transfer = (struct transfer){.file.sandbox = sandbox_ref(sandbox), .id = call->id};
    take_piece(transfer, call);
    return transfer;
}

void remote_files_close(struct sandbox_file *file)
{
    struct transfer *transfer = (struct transfer *)file;

    if (transfer->is_open)
        agent_link_tell(
            remote_sandbox_of(file->sandbox)->link,
            (struct node_agent_request){.op = NODE_AGENT_CLOSE, .target = transfer->id});
    buf_release(&transfer->piece);
    sandbox_unref(file->sandbox);
    free(transfer);
}

int remote_files_open(struct sandbox *sandbox, const char *path, struct sandbox_entry *entry,
                      struct sandbox_file **file, struct error *err)
{
    AUTO_CALL struct agent_link_call call = AGENT_LINK_CALL();

    if (ask(sandbox, &call, WIRE_FILE_OPEN, path, err) < 0)
        return -1;
    *entry = wire_codec_entry(&call.reply.file);
    if (S_ISREG(entry->mode))
        *file = &adopt(sandbox, &call)->file;
    return 0;
}

ssize_t remote_files_read(struct sandbox_file *file, void *bytes, size_t size, struct error *err)
{
    struct transfer *transfer = (struct transfer *)file;
    AUTO_CALL struct agent_link_call call =
        AGENT_LINK_CALL(.request = {.op = NODE_AGENT_READ, .target = transfer->id});

    if (transfer->taken == transfer->piece.length && transfer->is_open) {
        if (agent_link_ask(remote_sandbox_of(file->sandbox)->link, &call, err) < 0)
            return -1;
        take_piece(transfer, &call);
    }
    if (size > transfer->piece.length - transfer->taken)
        size = transfer->piece.length - transfer->taken;
    memcpy(bytes, buf_text(&transfer->piece) + transfer->taken, size);
    transfer->taken += size;
    return (ssize_t)size;
}

struct sandbox_file *remote_files_create(struct sandbox *sandbox, struct error *err)
{
    AUTO_CALL struct agent_link_call call = AGENT_LINK_CALL();
    struct transfer *transfer;

    if (ask(sandbox, &call, WIRE_FILE_CREATE, "", err) < 0)
        return NULL;
    transfer = adopt(sandbox, &call);
    buf_consume(&transfer->piece, transfer->piece.length);
    transfer->is_open = true;
    return &transfer->file;
}

static int send_piece(struct transfer *transfer, struct error *err)
{
    AUTO_CALL struct agent_link_call call =
        AGENT_LINK_CALL(.request = {.op = NODE_AGENT_WRITE, .target = transfer->id},
                        .body = transfer->piece.data, .length = transfer->piece.length);

    if (call.length &&
        agent_link_ask(remote_sandbox_of(transfer->file.sandbox)->link, &call, err) < 0)
        return -1;
    buf_consume(&transfer->piece, transfer->piece.length);
    return 0;
}

int remote_files_write(struct sandbox_file *file, const void *bytes, size_t length,
                       struct error *err)
{
    struct transfer *transfer = (struct transfer *)file;

    for (size_t at = 0, part; at < length; at += part) {
        part = NODE_AGENT_CHUNK - transfer->piece.length;
        part = part < length - at ? part : length - at;
        buf_append(&transfer->piece, (const char *)bytes + at, part);
        if (transfer->piece.length == NODE_AGENT_CHUNK && send_piece(transfer, err) < 0)
            return -1;
    }
    return 0;
}

int remote_files_commit(struct sandbox_file *file, const char *path, struct error *err)
{
    struct transfer *transfer = (struct transfer *)file;
    AUTO_CALL struct agent_link_call call = AGENT_LINK_CALL(.request.target = transfer->id);

    return send_piece(transfer, err) < 0 ? -1
                                         : ask(file->sandbox, &call, WIRE_FILE_COMMIT, path, err);
}

int remote_files_remove(struct sandbox *sandbox, const char *path, bool recursive,
                        struct error *err)
{
    AUTO_CALL struct agent_link_call call = AGENT_LINK_CALL(.request.recursive = recursive);

    return ask(sandbox, &call, WIRE_FILE_REMOVE, path, err);
}

static int read_listing(struct sandbox *sandbox, struct agent_link_call *call,
                        struct sandbox_listing *listing, struct error *err)
{
    AUTO_BUF struct buf bytes = BUF_INIT(WIRE_CODEC_LISTING_MAX);
    AUTO(sandbox_file_close) struct sandbox_file *file = &adopt(sandbox, call)->file;
    char chunk[16384];
    ssize_t got;

    while ((got = remote_files_read(file, chunk, sizeof(chunk), err)) > 0)
        if (buf_append(&bytes, chunk, (size_t)got) < 0)
            return error_internal(err, "the sandbox's listing is too long");
    if (got < 0)
        return -1;
    return wire_codec_listing(&bytes, call->request.most, call->reply.truncated != 0, listing, err);
}

int remote_files_list(struct sandbox *sandbox, const char *path, enum sandbox_listing_kind kind,
                      size_t most, struct sandbox_listing *listing, struct error *err)
{
    AUTO_CALL struct agent_link_call call =
        AGENT_LINK_CALL(.request = {.recursive = kind, .most = (uint32_t)most});

    if (ask(sandbox, &call, WIRE_FILE_LIST, path, err) < 0)
        return -1;
    return read_listing(sandbox, &call, listing, err);
}

/* The agent takes requests in order, so a run's start need not wait for its arrangement. */
int remote_files_arrange(struct sandbox *sandbox, const struct sandbox_arrangement *arrangement,
                         struct sandbox_listing *listing, struct error *err)
{
    struct wire_guest_request request = wire_codec_arrangement(arrangement);
    const struct buf *text = arrangement->text;
    AUTO_CALL struct agent_link_call call =
        AGENT_LINK_CALL(.request = {.op = NODE_AGENT_ARRANGE,
                                    .number = request.op,
                                    .recursive = request.recursive,
                                    .most = request.most,
                                    .process.tag = request.tag},
                        .body = text ? text->data : NULL, .length = text ? text->length : 0,
                        .unanswered = arrangement->step == SANDBOX_BEFORE_RUN);

    if (agent_link_ask(remote_sandbox_of(sandbox)->link, &call, err) < 0)
        return -1;
    return listing ? read_listing(sandbox, &call, listing, err) : 0;
}
