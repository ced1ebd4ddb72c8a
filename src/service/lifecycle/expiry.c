#include "service/lifecycle/expiry.h"

#include <math.h>

#include "alcove/base/text.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/lifecycle/output_delivery.h"
#include "service/core/wakeup.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/slot_start.h"
#include "service/lifecycle/workdir_archive.h"

#define HOUR_MS 3600000

/* A conversation's row in `sandboxes`, and its configuration as that is now. */
struct resting {
    struct sandbox_row row;
    struct config *config, *started_with;
    const json_t *evicted; /* whose it is, if it goes for room */
};

static void resting_release(struct resting *resting)
{
    sandbox_row_release(&resting->row);
    config_unref(resting->config);
    config_unref(resting->started_with);
}

#define AUTO_RESTING __attribute__((cleanup(resting_release)))

struct sandbox_row_expiry expiry_of(const struct config *config, bool desktop_used, int64_t used_at,
                                    int64_t rested_at)
{
    int64_t idle_at = used_at + config_idle_ms(config, desktop_used);
    double hours = config->delete_paused_after_h;

    if (config_frees_when_idle(config))
        return (struct sandbox_row_expiry){.free_at = idle_at};
    return (struct sandbox_row_expiry){
        .free_at = hours > 0 ? rested_at + (int64_t)ceil(hours * HOUR_MS) : 0,
        .save_at = config->persistence.enabled ? idle_at : 0};
}

static bool has_come(int64_t at)
{
    return at && at <= clock_wall_ms();
}

/* Gives 0 unless it has a disk, and with `only_due` unless something is due. */
static int load(const struct sandbox_slot *slot, bool only_due, struct resting *resting,
                struct error *err)
{
    if (sandbox_row_load(slot_db(slot), slot_conversation(slot), &resting->row, err) < 0)
        return -1;
    if (!resting->row.disk || (only_due && !has_come(resting->row.due_at)))
        return 0;
    if (!(resting->started_with = config_from_settings(resting->row.settings, err)))
        return -1;
    return lifecycle_last_config(slot_service(slot), slot_conversation(slot), &resting->config,
                                 err);
}

/* Whether that was promised when the sandbox started, or has been since. */
static bool is_persistent(const struct resting *resting)
{
    return resting->started_with->persistence.enabled || resting->config->persistence.enabled;
}

/*
 * In a sandbox of its own, so that no program of the conversation writes meanwhile. Gives 0 if it
 * gave way to a call.
 */
static int save(struct sandbox_slot *slot, const struct resting *resting, struct error *err)
{
    struct sandbox *sandbox;
    int result;

    if (lifecycle_stop(slot, err) < 0)
        return -1;
    result = slot_start_offline(slot, resting->config, &resting->row, &sandbox, err);
    /* A disk that can't be mended has nothing to save, and the last save stays. */
    if (result <= 0)
        return result < 0 && !text_equal(err->code, "disk_damaged") ? -1 : 1;
    result = workdir_archive_save(slot, sandbox, err);
    sandbox_discard(sandbox, true);
    return result;
}

static int forget_disk(struct sandbox_slot *slot, const struct resting *resting, struct error *err)
{
    AUTO_JSON json_t *facts = json_pack("{s:I}", "size", (json_int_t)resting->row.disk_bytes);
    AUTO_TX struct db *tx = db_begin(slot_db(slot), err);

    if (!tx ||
        (resting->evicted &&
         audit_eviction(tx, "sandbox.evict", resting->evicted, facts, err) < 0) ||
        sandbox_row_drop_disk(tx, slot_conversation(slot), is_persistent(resting), err) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}

static int free_disk(struct sandbox_slot *slot, const struct resting *resting, struct error *err)
{
    int saved = 1;

    if (output_delivery_before_loss(slot, err) < 0)
        return -1;
    if (is_persistent(resting) &&
        (saved = workdir_archive_check_saved(slot, resting->row.archive, err)) > 0)
        saved = save(slot, resting, err);
    if (saved <= 0)
        return saved;
    /* A call has come meanwhile, and is better off with the disk than with the archive. */
    if (slot_is_busy(slot))
        return 0;
    if (forget_disk(slot, resting, err) < 0)
        return -1;
    lifecycle_end(slot, false);
    wakeup_all(slot_service(slot), 0); /* the disk is garbage now */
    return 0;
}

int expiry_evict(struct sandbox_slot *slot, const json_t *owner, struct error *err)
{
    AUTO_RESTING struct resting resting = {.evicted = owner};
    int found = load(slot, false, &resting, err);

    return found <= 0 ? found : free_disk(slot, &resting, err);
}

/* Deleting can't be undone, so a later use and a configuration that has changed both count. */
static int free_if_still_due(struct sandbox_slot *slot, const struct resting *resting,
                             struct error *err)
{
    struct sandbox_row_expiry now = expiry_of(resting->config, slot_used_desktop(slot),
                                              resting->row.used_at, resting->row.rested_at);

    if (has_come(now.free_at))
        return free_disk(slot, resting, err);
    return sandbox_row_set_expiry(slot_db(slot), slot_conversation(slot), now, err);
}

int expiry_apply(struct sandbox_slot *slot, struct error *err)
{
    AUTO_RESTING struct resting resting = {0};
    int due = load(slot, true, &resting, err);

    if (due <= 0)
        return due;
    if (has_come(resting.row.expires_at))
        return free_if_still_due(slot, &resting, err);
    due = save(slot, &resting, err);
    if (due <= 0)
        return due;
    return sandbox_row_clear_save(slot_db(slot), slot_conversation(slot), err);
}
