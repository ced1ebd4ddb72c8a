#include "service/lifecycle/workdir_archive.h"

#include <openssl/evp.h>
#include <poll.h>

#include "alcove/base/buf.h"
#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/store/s3/s3.h"
#include "service/daemon/scheduler.h"

#define CHUNK_BYTES (256U << 10)
#define LONGEST_MS (30 * 60 * 1000)
#define GLANCE_MS 20
#define GAVE_WAY "gave_way"
#define COMPLAINT_MAX 512
#define MOST_UPLOADS 32
#define SHARE_STEP_BYTES (16U << 20)
/* The archive of any tree takes less than this many times its disk's size. */
#define HEADERS_PER_BYTE 2

DEFINE_AUTO(EVP_MD_CTX *, EVP_MD_CTX_free);

/* One run of the sandbox's archive program. Its output is only ever counted, stored or hashed. */
struct flow {
    struct sandbox *sandbox;
    const char *folder; /* NULL for /workspace */
    struct blob *from, *to;
    struct service *sharing; /* set if `to` is on the state volume */
    /* Set where the disk is on another host, so that nothing has held it to its share. */
    const struct sandbox_slot *charged;
    int64_t replaced_bytes;
    const struct sandbox_slot *gives_way; /* to calls that wait for this one's lock */
    EVP_MD_CTX *digest;
    uint64_t room;

    struct sandbox_process process;
    bool open[2];
    struct buf complaint;
    size_t pending_at, pending_end;
    char pending[CHUNK_BYTES], chunk[CHUNK_BYTES];
};

bool workdir_archive_is_on(const json_t *config)
{
    return doc_bool(config, "persistent_workspace.enabled");
}

bool workdir_archive_frees_when_idle(const json_t *config)
{
    return workdir_archive_is_on(config) &&
           text_equal(doc_text(config, "persistent_workspace.on_idle"), "destroy");
}

int64_t workdir_archive_idle_ms(const json_t *config, bool desktop_used)
{
    return doc_duration_ms(config, desktop_used ? "persistent_workspace.desktop_idle_s"
                                                : "persistent_workspace.idle_s");
}

static int feed(struct flow *flow, struct error *err)
{
    ssize_t moved;

    if (flow->pending_at == flow->pending_end) {
        moved = flow->from ? flow->from->ops->read(flow->from, flow->pending, CHUNK_BYTES, err) : 0;
        if (moved <= 0) {
            scope_close(&flow->process.input);
            return (int)moved;
        }
        flow->pending_at = 0;
        flow->pending_end = (size_t)moved;
    }
    moved = write(flow->process.input, flow->pending + flow->pending_at,
                  flow->pending_end - flow->pending_at);
    if (moved > 0)
        flow->pending_at += (size_t)moved;
    else if (errno != EAGAIN)
        scope_close(&flow->process.input); /* its exit status will say why */
    return 0;
}

static int check_share(const struct flow *flow, struct error *err)
{
    if (!flow->charged)
        return 0;
    return capacity_check_share(flow->charged->service, flow->charged->workspace,
                                (int64_t)flow->to->size - flow->replaced_bytes, err);
}

static int take_output(struct flow *flow, size_t stream, struct error *err)
{
    ssize_t got = read(flow->process.output[stream], flow->chunk, CHUNK_BYTES);
    size_t length = got > 0 ? (size_t)got : 0;

    flow->open[stream] = got > 0 || (got < 0 && errno == EAGAIN);
    if (stream == 1) {
        buf_append(&flow->complaint, flow->chunk, length);
        return 0;
    }
    if (length > flow->room)
        return error_internal(err, "the archive is larger than the disk allows");
    flow->room -= length;
    if (flow->sharing && capacity_keep_reserve(flow->sharing, (int64_t)length, err) < 0)
        return -1;
    if (flow->digest && !EVP_DigestUpdate(flow->digest, flow->chunk, length))
        return error_internal(err, "OpenSSL could not hash");
    if (!flow->to)
        return 0;
    if (flow->to->ops->write(flow->to, flow->chunk, length, err) < 0)
        return -1;
    return flow->to->size % SHARE_STEP_BYTES < length ? check_share(flow, err) : 0;
}

static int pump(struct flow *flow, struct error *err)
{
    int64_t deadline = clock_mono_ms() + LONGEST_MS;

    for (;;) {
        bool reading = flow->open[0] || flow->open[1];
        struct pollfd watched[] = {{flow->open[0] ? flow->process.output[0] : -1, POLLIN, 0},
                                   {flow->open[1] ? flow->process.output[1] : -1, POLLIN, 0},
                                   {flow->process.input, POLLOUT, 0},
                                   {reading ? -1 : flow->process.ended, POLLIN, 0}};

        poll(watched, COUNT_OF(watched), GLANCE_MS);
        if (flow->gives_way && (flow->gives_way->waiting || flow->gives_way->service->stopping))
            return error_set(err, ERROR_UNAVAILABLE, GAVE_WAY, "a call is waiting");
        if (clock_mono_ms() > deadline)
            return error_internal(err, "it took too long");
        if (watched[3].revents)
            return 0;
        if ((watched[0].revents && take_output(flow, 0, err) < 0) ||
            (watched[1].revents && take_output(flow, 1, err) < 0) ||
            (watched[2].revents && feed(flow, err) < 0))
            return -1;
    }
}

static int run(struct flow *flow, enum sandbox_helper mode, struct error *err)
{
    struct sandbox *sandbox = flow->sandbox;
    struct sandbox_program program = {.helper = mode,
                                      .cwd = flow->folder ? flow->folder : "/workspace"};
    struct sandbox_exit exit;
    int result;

    if (sandbox->ops->spawn(sandbox, &program, &flow->process, err) < 0)
        return -1;
    flow->open[0] = flow->open[1] = true;
    flow->complaint = BUF_INIT(COMPLAINT_MAX);
    result = pump(flow, err) < 0 ? -1 : sandbox->ops->wait(sandbox, &flow->process, &exit, err);
    if (result == 0 && exit.code != 0)
        result = error_internal(err, "the archive program failed (status %d, signal %d): %s",
                                exit.code, exit.signal, buf_text(&flow->complaint));
    /* A link that breaks ends the output too, even after the program has ended well. */
    if (result == 0 && !sandbox->ops->alive(sandbox))
        result = sandbox_gone(err);
    sandbox->ops->forget(sandbox, &flow->process);
    buf_release(&flow->complaint);
    return result;
}

static struct flow *new_flow(struct sandbox *sandbox, uint64_t room)
{
    struct flow *flow = NEW(struct flow);

    flow->sandbox = sandbox;
    flow->room = room;
    return flow;
}

static int take_fingerprint(struct sandbox *sandbox, const struct sandbox_slot *gives_way,
                            char fingerprint[WORKDIR_ARCHIVE_FINGERPRINT_SIZE], struct error *err)
{
    AUTO(EVP_MD_CTX_free) EVP_MD_CTX *digest = EVP_MD_CTX_new();
    AUTO_FREE struct flow *flow = new_flow(sandbox, UINT64_MAX);
    unsigned char hash[WORKDIR_ARCHIVE_FINGERPRINT_SIZE / 2];

    flow->digest = digest;
    flow->gives_way = gives_way;
    if (!digest || !EVP_DigestInit_ex(digest, EVP_sha256(), NULL))
        return error_internal(err, "OpenSSL could not hash");
    /* Only after a flush does a write through a mapping change the file's time again. */
    if (run(flow, SANDBOX_DESCRIBE, err) < 0 || sandbox->ops->flush(sandbox, err) < 0)
        return -1;
    if (!EVP_DigestFinal_ex(digest, hash, NULL))
        return error_internal(err, "OpenSSL could not hash");
    id_hex(hash, sizeof(hash), fingerprint);
    return 0;
}

static int record(struct sandbox_slot *slot, struct blob **archive, const char *fingerprint,
                  struct error *err)
{
    AUTO_TX struct db *tx = db_begin(slot->service->db, err);
    int changed =
        !tx ? -1
            : db_exec(tx, err,
                      "UPDATE sandboxes SET archive = ?, archive_bytes = ?, archived_at = ?,"
                      " archive_fingerprint = ?, archive_delivered = delivered"
                      " WHERE conversation = ?",
                      (*archive)->id, (int64_t)(*archive)->size, clock_wall_ms(), fingerprint,
                      slot->conversation);

    if (changed <= 0)
        return changed;
    blob_keep(TAKE(*archive));
    return db_commit(tx, DB_DURABLE, err);
}

static int pack(struct flow *flow, struct error *err)
{
    if (run(flow, SANDBOX_PACK, err) < 0 || check_share(flow, err) < 0)
        return -1;
    return flow->to->ops->finish(flow->to, err);
}

unsigned workdir_archive_count_uploads(const struct service *service)
{
    return service->workspaces->saves;
}

static int upload(struct service *service, struct flow *flow, struct error *err)
{
    int result;

    if (++service->workspaces->saves > MOST_UPLOADS) {
        result = error_set(err, ERROR_UNAVAILABLE, S3_UNAVAILABLE,
                           "%d others are on their way to the object store", MOST_UPLOADS);
    } else {
        scheduler_expect_disks(service); /* it may start another task now */
        result = pack(flow, err);
    }
    service->workspaces->saves--;
    return result;
}

static int save(struct sandbox_slot *slot, struct sandbox *sandbox, struct error *err)
{
    struct blob_store *store = slot->service->workspaces;
    AUTO(blob_close) struct blob *archive = NULL;
    AUTO_FREE struct flow *flow = NULL;
    char fingerprint[WORKDIR_ARCHIVE_FINGERPRINT_SIZE];
    struct sandbox_usage usage;
    int64_t one;
    int unchanged;

    /* Taken first, so that what changes during the copy shows as a change the next time. */
    if (take_fingerprint(sandbox, slot, fingerprint, err) < 0)
        return -1;
    unchanged = db_int(slot->service->db, &one, err,
                       "UPDATE sandboxes SET archive_delivered = delivered"
                       " WHERE conversation = ? AND archive_fingerprint = ? RETURNING 1",
                       slot->conversation, fingerprint);
    if (unchanged != 0)
        return unchanged;
    if (sandbox->ops->usage(sandbox, false, &usage, err) < 0)
        return -1;
    flow = new_flow(sandbox, (usage.disk_used_bytes + usage.disk_free_bytes) * HEADERS_PER_BYTE);
    if (!store->is_remote && !doc_text(slot->service->options, "workspace_dir"))
        flow->sharing = slot->service;
    flow->gives_way = slot;
    flow->charged = sandbox->is_distant ? slot : NULL;
    if (flow->charged && db_int(slot->service->db, &flow->replaced_bytes, err,
                                "SELECT archive_bytes FROM sandboxes WHERE conversation = ?",
                                slot->conversation) < 0)
        return -1;
    flow->to = archive = store->ops->create(store, err);
    if (!archive || (store->is_remote ? upload(slot->service, flow, err) : pack(flow, err)) < 0 ||
        record(slot, &archive, fingerprint, err) < 0)
        return -1;
    wakeup_all(slot->service, 0); /* the last archive is garbage now */
    return 0;
}

int workdir_archive_save(struct sandbox_slot *slot, struct sandbox *sandbox, struct error *err)
{
    if (save(slot, sandbox, err) >= 0)
        return 1;
    return text_equal(err->code, GAVE_WAY) ? 0 : error_wrap(err, "save the persistent workspace");
}

int workdir_archive_check_saved(struct sandbox_slot *slot, const json_t *row, struct error *err)
{
    struct blob_store *store = slot->service->workspaces;
    const char *id = doc_text(row, "archive");
    AUTO(blob_close) struct blob *archive = id ? store->ops->open(store, id, err) : NULL;
    int whole = archive ? blob_check(archive, &slot->waiting, err) : id ? -1 : 1;

    if (whole >= 0)
        return whole;
    log_warn("a persistent workspace is to be saved anew: %s", err->detail);
    if (db_exec(slot->service->db, err,
                "UPDATE sandboxes SET archive_fingerprint = NULL WHERE conversation = ?",
                slot->conversation) < 0)
        return -1;
    return 1;
}

int workdir_archive_restore(struct service *service, struct sandbox *sandbox, const json_t *row,
                            char fingerprint[WORKDIR_ARCHIVE_FINGERPRINT_SIZE], struct error *err)
{
    struct blob_store *store = service->workspaces;
    AUTO(blob_close) struct blob *from = store->ops->open(store, doc_text(row, "archive"), err);
    AUTO_FREE struct flow *flow = new_flow(sandbox, 0);

    flow->from = from;
    if (from && run(flow, SANDBOX_UNPACK, err) == 0 &&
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
    AUTO_FREE struct flow *flow = new_flow(sandbox, 0);

    flow->folder = folder;
    flow->from = archive;
    return run(flow, SANDBOX_UNPACK, err);
}
