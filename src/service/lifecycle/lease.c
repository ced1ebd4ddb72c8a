#include "alcove/service/lifecycle/lease.h"

#include "alcove/base/log.h"
#include "alcove/service/lifecycle/make_room.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/reconfigure.h"
#include "service/lifecycle/secret_inject.h"

void lease_change(struct lease *lease, enum lease_kind kind)
{
    if (kind != lease->kind)
        slot_count_use(lease->slot, (kind != LEASE_IDLE) - (lease->kind != LEASE_IDLE),
                       (kind == LEASE_RUN) - (lease->kind == LEASE_RUN));
    lease->kind = kind;
}

/* The configuration may have changed since the caller read it, also if the wake fails halfway. */
static int wake_slot(struct sandbox_slot *slot, struct config *config, int64_t asked_at,
                     struct error *err)
{
    int result = lifecycle_wake(slot, config, asked_at, err);

    return slot_config(slot) == config && reconfigure_reconcile(slot, err) < 0 ? -1 : result;
}

static int wake(struct lease *lease, struct config *config, struct error *err)
{
    struct sandbox_slot *slot = lease->slot;
    int64_t asked_at = clock_mono_ms();
    SLOT_LOCK(slot);

    if (make_room_on_volume(slot_service(slot), err) < 0 ||
        wake_slot(slot, config, asked_at, err) < 0 ||
        (lease->kind == LEASE_FILES && slot_conversation(slot) &&
         secret_inject_reconcile(slot, err) < 0) ||
        (lease->kind == LEASE_RUN && make_room_for_run(slot, err) < 0))
        return -1;
    lease->sandbox = sandbox_ref(slot_sandbox(slot));
    lease->config = config_ref(slot_config(slot));
    return 0;
}

int lease_again(struct sandbox_slot *slot, struct config *config, enum lease_kind kind,
                struct lease *lease, struct error *err)
{
    *lease = (struct lease){.slot = slot_ref_again(slot)};
    /* Busy first, so that the scheduler leaves it alone from the moment that it is awake. */
    lease_change(lease, kind);
    if (wake(lease, config, err) == 0)
        return 0;
    lease_release(lease);
    return -1;
}

int lease_take(struct service *service, const char *workspace, int64_t conversation,
               struct config *config, enum lease_kind kind, struct lease *lease, struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_ref(service, workspace, conversation);

    return lease_again(slot, config, kind, lease, err);
}

/* No code runs, so the channel doesn't matter. */
static struct config *choose_config(struct service *service, const struct caller *caller,
                                    const char *id, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(service->db, err);
    AUTO_CONVERSATION struct conversation *row =
        tx ? conversation_enter(tx, caller, id, CONVERSATION_READ, err) : NULL;
    AUTO_RUN_PERMISSION struct run_permission permission = {0};

    if (!row ||
        conversation_check_permission(service, tx, caller, row, true, &permission, err) < 0 ||
        conversation_fix_config(tx, row, &permission, err) < 0 || db_commit(tx, DB_FAST, err) < 0)
        return NULL;
    return TAKE(permission.config);
}

int lease_files(struct service *service, const struct caller *caller,
                const struct conversation *conversation, struct lease *lease, struct error *err)
{
    int64_t serial = conversation->serial;
    AUTO_CONFIG struct config *config = NULL;

    /* Not the live sandbox's, which may be outdated and may stop before the lease is taken. */
    if (lifecycle_last_config(service, serial, &config, err) < 0)
        return -1;
    if (!config && !(config = choose_config(service, caller, conversation->id, err)))
        return -1;
    return lease_take(service, conversation->workspace, serial, config, LEASE_FILES, lease, err);
}

void lease_release(struct lease *lease)
{
    struct sandbox_slot *slot = lease->slot;

    if (!slot)
        return;
    lease_change(lease, LEASE_IDLE);
    sandbox_unref(lease->sandbox);
    config_unref(lease->config);
    slot_unref(slot);
    *lease = (struct lease){0};
}

/* After a failure the run is still shown, as paused. */
static void resume_if_idle(struct sandbox_slot *slot)
{
    SLOT_LOCK(slot);
    struct error err;

    if (slot_was_paused_when_idle(slot, false) &&
        (make_room_on_volume(slot_service(slot), &err) < 0 || lifecycle_resume(slot, &err) < 0))
        log_warn("wake the sandbox of a run that is watched: %s", err.detail);
}

void lease_watch_run(struct run *run, struct lease *lease)
{
    *lease = (struct lease){0};
    if (!run->in_background || run_await(run, RUN_RUNNING, 0) > RUN_RUNNING)
        return;
    lease->slot = slot_ref(run->service, run->caller.workspace, run->conversation);
    lease_change(lease, LEASE_FILES);
    /* The scheduler may have decided on a pause just before the lease was taken. */
    if (slot_was_paused_when_idle(lease->slot, true))
        resume_if_idle(lease->slot);
}
