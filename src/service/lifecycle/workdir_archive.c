#include "service/lifecycle/workdir_archive.h"

#include <poll.h>

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/slots/capacity.h"
#include "service/core/wakeup.h"

#define CHUNK_BYTES (256U << 10)
#define LONGEST_MS (30 * 60 * 1000)
#define POLL_MS 20
#define KILL_WAIT_MS 1000
#define GAVE_WAY "gave_way"
#define ERRORS_MAX 512
#define MAX_UPLOADS 32
#define SHARE_STEP_BYTES (16U << 20)
/* The archive of any tree takes less than this many times its disk's size. */
#define HEADERS_PER_BYTE 2

/* One run of the sandbox's archive program. Its output is only ever counted, stored or hashed. */
struct transfer {
    struct sandbox *sandbox;
    const char *folder; /* NULL for /workspace */
    struct blob *from, *to;
    struct service *sharing; /* set if `to` is on the state volume */
    /* Set where the disk is on another host, so that nothing has held it to its share. */
    const struct sandbox_slot *charged;
    int64_t replaced_bytes;
    const struct sandbox_slot *gives_way; /* to calls that wait for this one's lock */
    struct sha256 *hash;
    uint64_t room;

    struct sandbox_process process;
    bool open[2];
    struct buf errors;
    size_t pending_at, pending_end;
    char pending[CHUNK_BYTES], chunk[CHUNK_BYTES];
};

static int feed(struct transfer *transfer, struct error *err)
{
    struct blob *from = transfer->from;
    ssize_t moved;

    if (transfer->pending_at == transfer->pending_end) {
        moved = from ? from->ops->read(from, transfer->pending, CHUNK_BYTES, err) : 0;
        if (moved <= 0) {
            scope_close(&transfer->process.input);
            return (int)moved;
        }
        transfer->pending_at = 0;
        transfer->pending_end = (size_t)moved;
    }
    moved = write(transfer->process.input, transfer->pending + transfer->pending_at,
                  transfer->pending_end - transfer->pending_at);
    if (moved > 0)
        transfer->pending_at += (size_t)moved;
    else if (errno != EAGAIN)
        scope_close(&transfer->process.input); /* its exit status will say why */
    return 0;
}

static int check_share(const struct transfer *transfer, struct error *err)
{
    if (!transfer->charged)
        return 0;
    return capacity_check_share(slot_service(transfer->charged), slot_workspace(transfer->charged),
                                (int64_t)transfer->to->size - transfer->replaced_bytes, err);
}

static int take_output(struct transfer *transfer, size_t stream, struct error *err)
{
    ssize_t got = read(transfer->process.output[stream], transfer->chunk, CHUNK_BYTES);
    size_t length = got > 0 ? (size_t)got : 0;

    transfer->open[stream] = got > 0 || (got < 0 && errno == EAGAIN);
    if (stream == 1) {
        buf_append(&transfer->errors, transfer->chunk, length);
        return 0;
    }
    if (length > transfer->room)
        return error_internal(err, "the archive is larger than the disk allows");
    transfer->room -= length;
    if (transfer->sharing && capacity_keep_reserve(transfer->sharing, (int64_t)length, err) < 0)
        return -1;
    if (transfer->hash)
        sha256_add(transfer->hash, transfer->chunk, length);
    if (!transfer->to)
        return 0;
    if (transfer->to->ops->write(transfer->to, transfer->chunk, length, err) < 0)
        return -1;
    return transfer->to->size % SHARE_STEP_BYTES < length ? check_share(transfer, err) : 0;
}

static int move_bytes(struct transfer *transfer, struct error *err)
{
    int64_t deadline = clock_mono_ms() + LONGEST_MS;

    for (;;) {
        bool reading = transfer->open[0] || transfer->open[1];
        struct pollfd watched[] = {
            {transfer->open[0] ? transfer->process.output[0] : -1, POLLIN, 0},
            {transfer->open[1] ? transfer->process.output[1] : -1, POLLIN, 0},
            {transfer->process.input, POLLOUT, 0},
            {reading ? -1 : transfer->process.ended, POLLIN, 0}};

        poll(watched, COUNT_OF(watched), POLL_MS);
        if (transfer->gives_way &&
            (*slot_waiters(transfer->gives_way) || slot_service(transfer->gives_way)->stopping))
            return error_set(err, ERROR_UNAVAILABLE, GAVE_WAY, "a call is waiting");
        if (clock_mono_ms() > deadline)
            return error_internal(err, "it took too long");
        if (watched[3].revents)
            return 0;
        if ((watched[0].revents && take_output(transfer, 0, err) < 0) ||
            (watched[1].revents && take_output(transfer, 1, err) < 0) ||
            (watched[2].revents && feed(transfer, err) < 0))
            return -1;
    }
}

static int run(struct transfer *transfer, enum sandbox_helper mode, struct error *err)
{
    struct sandbox *sandbox = transfer->sandbox;
    struct sandbox_program program = {.helper = mode,
                                      .cwd = transfer->folder ? transfer->folder : "/workspace"};
    struct sandbox_exit exit;
    int result;

    if (sandbox->ops->spawn(sandbox, &program, &transfer->process, err) < 0)
        return -1;
    transfer->open[0] = transfer->open[1] = true;
    transfer->errors = BUF_INIT(ERRORS_MAX);
    if ((result = move_bytes(transfer, err)) == 0) {
        result = sandbox->ops->wait(sandbox, &transfer->process, &exit, err);
    } else {
        /* A pause may follow, and with cgroup v1 a frozen process can't die. */
        sandbox->ops->kill(sandbox, &transfer->process);
        poll(&(struct pollfd){transfer->process.ended, POLLIN, 0}, 1, KILL_WAIT_MS);
    }
    if (result == 0 && exit.code != 0)
        result = error_internal(err, "the archive program failed (status %d, signal %d): %s",
                                exit.code, exit.signal, buf_text(&transfer->errors));
    /* A link that breaks ends the output too, even after the program has ended well. */
    if (result == 0 && !sandbox->ops->alive(sandbox))
        result = sandbox_gone(err);
    sandbox->ops->forget(sandbox, &transfer->process);
    buf_release(&transfer->errors);
    return result;
}

static struct transfer *new_transfer(struct sandbox *sandbox, uint64_t room)
{
    struct transfer *transfer = NEW(struct transfer);

    transfer->sandbox = sandbox;
    transfer->room = room;
    return transfer;
}

static int take_fingerprint(struct sandbox *sandbox, const struct sandbox_slot *gives_way,
                            char fingerprint[SHA256_HEX_SIZE], struct error *err)
{
    AUTO_FREE struct transfer *transfer = new_transfer(sandbox, UINT64_MAX);
    struct sha256 hash = sha256_begin();

    transfer->hash = &hash;
    transfer->gives_way = gives_way;

    /* Only after a flush does a write through a mapping change the file's time again. */
    if (run(transfer, SANDBOX_DESCRIBE, err) < 0 || sandbox->ops->flush(sandbox, err) < 0)
        return -1;
    sha256_end_hex(&hash, fingerprint);
    return 0;
}

static int record(struct sandbox_slot *slot, struct blob **archive, const char *fingerprint,
                  struct error *err)
{
    AUTO_TX struct db *tx = db_begin(slot_db(slot), err);
    int changed = !tx ? -1
                      : sandbox_row_set_archive(tx, slot_conversation(slot), (*archive)->id,
                                                (*archive)->size, fingerprint, err);

    if (changed <= 0)
        return changed;
    blob_keep(TAKE(*archive));
    return db_commit(tx, DB_DURABLE, err);
}

static int pack(struct transfer *transfer, struct error *err)
{
    if (run(transfer, SANDBOX_PACK, err) < 0 || check_share(transfer, err) < 0)
        return -1;
    return transfer->to->ops->finish(transfer->to, err);
}

static int upload(struct service *service, struct transfer *transfer, struct error *err)
{
    int result;

    if (++service->archives->saves > MAX_UPLOADS) {
        result = error_set(err, ERROR_UNAVAILABLE, S3_UNAVAILABLE,
                           "%d others are on their way to the object store", MAX_UPLOADS);
    } else {
        wakeup_one(service, SERVICE_SANDBOXES, 0); /* it may start another task now */
        result = pack(transfer, err);
    }
    service->archives->saves--;
    return result;
}

static int save(struct sandbox_slot *slot, struct sandbox *sandbox, struct error *err)
{
    struct service *service = slot_service(slot);
    struct blob_store *store = service->archives;
    AUTO(blob_close) struct blob *archive = NULL;
    AUTO_FREE struct transfer *transfer = NULL;
    char fingerprint[SHA256_HEX_SIZE];
    struct sandbox_usage usage;

    int unchanged;

    /* Taken first, so that what changes during the copy shows as a change the next time. */
    if (take_fingerprint(sandbox, slot, fingerprint, err) < 0)
        return -1;
    unchanged =
        sandbox_row_confirm_archive(slot_db(slot), slot_conversation(slot), fingerprint, err);
    if (unchanged != 0)
        return unchanged;
    if (sandbox->ops->usage(sandbox, false, &usage, err) < 0)
        return -1;
    transfer =
        new_transfer(sandbox, (usage.disk_used_bytes + usage.disk_free_bytes) * HEADERS_PER_BYTE);
    if (!store->is_remote && !doc_text(service->options, "workspace_dir"))
        transfer->sharing = service;
    transfer->gives_way = slot;
    transfer->charged = sandbox->is_distant ? slot : NULL;
    if (transfer->charged && db_int(slot_db(slot), &transfer->replaced_bytes, err,
                                    "SELECT archive_bytes FROM sandboxes WHERE conversation = ?",
                                    slot_conversation(slot)) < 0)
        return -1;
    transfer->to = archive = store->ops->create(store, err);
    if (!archive || (store->is_remote ? upload(service, transfer, err) : pack(transfer, err)) < 0 ||
        record(slot, &archive, fingerprint, err) < 0)
        return -1;
    wakeup_all(service, 0); /* the last archive is garbage now */
    return 0;
}

int workdir_archive_save(struct sandbox_slot *slot, struct sandbox *sandbox, struct error *err)
{
    if (save(slot, sandbox, err) >= 0)
        return 1;
    return text_equal(err->code, GAVE_WAY) ? 0 : error_wrap(err, "save the persistent workspace");
}

int workdir_archive_check_saved(struct sandbox_slot *slot, const char *id, struct error *err)
{
    struct blob_store *store = slot_service(slot)->archives;

    AUTO(blob_close) struct blob *archive = id ? store->ops->open(store, id, err) : NULL;
    int whole = archive ? blob_check(archive, slot_waiters(slot), err) : id ? -1 : 1;

    if (whole >= 0)
        return whole;
    log_warn("a persistent workspace is to be saved anew: %s", err->detail);
    return sandbox_row_distrust_archive(slot_db(slot), slot_conversation(slot), err) < 0 ? -1 : 1;
}

int workdir_archive_restore(struct service *service, struct sandbox *sandbox, const char *id,
                            char fingerprint[SHA256_HEX_SIZE], struct error *err)
{
    struct blob_store *store = service->archives;
    AUTO(blob_close) struct blob *from = store->ops->open(store, id, err);
    AUTO_FREE struct transfer *transfer = new_transfer(sandbox, 0);

    transfer->from = from;
    if (from && run(transfer, SANDBOX_UNPACK, err) == 0 &&
        take_fingerprint(sandbox, NULL, fingerprint, err) == 0)
        return 0;
    return error_set(
        err, ERROR_UNAVAILABLE, "workspace_unavailable",
        "the persistent workspace could not be restored, and stays as it was saved: %s",
        err->detail);
}

int workdir_archive_unpack(struct sandbox *sandbox, struct blob *archive, const char *folder,
                           struct error *err)
{
    AUTO_FREE struct transfer *transfer = new_transfer(sandbox, 0);

    transfer->folder = folder;
    transfer->from = archive;
    return run(transfer, SANDBOX_UNPACK, err);
}
