#include "service/lifecycle/expiry.h"

#include <math.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/lifecycle/output_delivery.h"
#include "service/daemon/scheduler.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/slot_start.h"
#include "service/lifecycle/workdir_archive.h"

#define HOUR_MS 3600000
#define SHORTEST_RETRY_MS 1000

/* A conversation's row in `sandboxes`, and its configuration as that is now. */
struct resting {
    json_t *row, *config;
    const json_t *evicted; /* whose it is, if it goes for room */
};

static void resting_release(struct resting *resting)
{
    json_decref(resting->row);
    json_decref(resting->config);
}

#define AUTO_RESTING __attribute__((cleanup(resting_release)))

struct expiry expiry_of(const json_t *config, bool desktop_used, int64_t used_at, int64_t rested_at)
{
    int64_t idle_at = used_at + workdir_archive_idle_ms(config, desktop_used);
    double hours = doc_number(config, "delete_paused_after_h");

    if (workdir_archive_frees_when_idle(config))
        return (struct expiry){.free_at = idle_at};
    return (struct expiry){.free_at = hours > 0 ? rested_at + (int64_t)ceil(hours * HOUR_MS) : 0,
                           .save_at = workdir_archive_is_on(config) ? idle_at : 0};
}

/* Gives 0 unless it has a disk, and with `only_due` unless something is due. */
static int load(const struct sandbox_slot *slot, bool only_due, struct resting *resting,
                struct error *err)
{
    int found = db_row(slot->service->db, &resting->row, err,
                       "SELECT * FROM sandboxes WHERE conversation = ? AND disk IS NOT NULL"
                       " AND (NOT ? OR due_at <= ?)",
                       slot->conversation, only_due, clock_wall_ms());

    if (found <= 0)
        return found;
    return lifecycle_last_config(slot->service, slot->conversation, &resting->config, err);
}

/* Whether that was promised when the sandbox started, or has been since. */
static bool is_persistent(const struct resting *resting)
{
    return workdir_archive_is_on(doc_get(resting->row, "settings")) ||
           workdir_archive_is_on(resting->config);
}

/*
 * In a sandbox of its own, so that no program of the conversation writes meanwhile. Gives 0 if it
 * gave way to a call.
 */
static int save(struct sandbox_slot *slot, const struct resting *resting, struct error *err)
{
    AUTO(sandbox_unref) struct sandbox *sandbox = NULL;
    struct error closing;
    int result;

    if (lifecycle_stop(slot, err) < 0)
        return -1;
    result = slot_start_offline(slot, resting->config, resting->row, &sandbox, err);
    /* A disk that can't be mended has nothing to save, and the last save stays. */
    if (result <= 0)
        return result < 0 && !text_equal(err->code, "disk_damaged") ? -1 : 1;
    result = workdir_archive_save(slot, sandbox, err);
    if (sandbox->ops->close(sandbox, true, &closing) < 0)
        log_warn("end a sandbox: %s", closing.detail);
    return result;
}

/* What the next run was to be told about the files goes with them. */
static int forget_disk(struct sandbox_slot *slot, const struct resting *resting, struct error *err)
{
    AUTO_JSON json_t *facts = json_pack("{s:O}", "size", doc_get(resting->row, "disk_bytes"));
    AUTO_TX struct db *tx = db_begin(slot->service->db, err);

    if (!tx ||
        (resting->evicted &&
         audit_eviction(tx, "sandbox.evict", resting->evicted, facts, err) < 0) ||
        db_exec(tx, err,
                "UPDATE sandboxes SET state = 'none', disk = NULL, disk_bytes = 0,"
                " expires_at = NULL, save_at = NULL, archive = iif(?1, archive, NULL),"
                " archive_bytes = iif(?1, archive_bytes, 0), notices = iif(?1, notices,"
                " (SELECT json_group_array(json(value)) FROM json_each(notices)"
                " WHERE value ->> 'code' = 'artifact_skipped')),"
                " archived_at = iif(?1, archived_at, NULL) WHERE conversation = ?2",
                is_persistent(resting), slot->conversation) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}

static int free_disk(struct sandbox_slot *slot, const struct resting *resting, struct error *err)
{
    int saved = 1;

    if (output_delivery_before_loss(slot, err) < 0)
        return -1;
    if (is_persistent(resting) &&
        (saved = workdir_archive_check_saved(slot, resting->row, err)) > 0)
        saved = save(slot, resting, err);
    if (saved <= 0)
        return saved;
    /* A call has come meanwhile, and is better off with the disk than with the archive. */
    if (slot_is_busy(slot))
        return 0;
    if (forget_disk(slot, resting, err) < 0)
        return -1;
    lifecycle_end(slot, false);
    wakeup_all(slot->service, 0); /* the disk is garbage now */
    return 0;
}

int expiry_evict(struct sandbox_slot *slot, const json_t *whose, struct error *err)
{
    AUTO_RESTING struct resting resting = {.evicted = whose};
    int found = load(slot, false, &resting, err);

    return found <= 0 ? found : free_disk(slot, &resting, err);
}

static bool has_come(int64_t at)
{
    return at && at <= clock_wall_ms();
}

/* Deleting can't be undone, so a later use and a configuration that has changed both count. */
static int free_unless_reprieved(struct sandbox_slot *slot, const struct resting *resting,
                                 struct error *err)
{
    struct expiry now =
        expiry_of(resting->config, slot->desktop_used, doc_time_ms(resting->row, "used_at"),
                  doc_time_ms(resting->row, "rested_at"));

    if (has_come(now.free_at))
        return free_disk(slot, resting, err);
    return db_exec(slot->service->db, err,
                   "UPDATE sandboxes SET expires_at = nullif(?, 0),"
                   " save_at = iif(state = 'stopped', nullif(?, 0), NULL) WHERE conversation = ?",
                   now.free_at, now.save_at, slot->conversation);
}

int expiry_apply(struct sandbox_slot *slot, struct error *err)
{
    AUTO_RESTING struct resting resting = {0};
    int due = load(slot, true, &resting, err);

    if (due <= 0)
        return due;
    if (doc_get(resting.row, "expires_at") && has_come(doc_time_ms(resting.row, "expires_at")))
        return free_unless_reprieved(slot, &resting, err);
    due = save(slot, &resting, err);
    if (due <= 0)
        return due;
    return db_exec(slot->service->db, err,
                   "UPDATE sandboxes SET save_at = NULL WHERE conversation = ?",
                   slot->conversation);
}

int expiry_put_off(const struct sandbox_slot *slot, struct error *err)
{
#define LATER "?1 + min(max((?1 - used_at) / 4, ?2), ?3)"
    return db_exec(slot->service->db, err,
                   "UPDATE sandboxes SET expires_at = iif(expires_at <= ?1, " LATER ", expires_at),"
                   " save_at = iif(save_at <= ?1, " LATER ", save_at) WHERE conversation = ?4",
                   clock_wall_ms(), SHORTEST_RETRY_MS, HOUR_MS, slot->conversation);
#undef LATER
}
