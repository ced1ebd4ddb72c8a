#include "alcove/service/lifecycle/lease.h"

#include "alcove/base/clock.h"
#include "alcove/service/lifecycle/capacity.h"
#include "alcove/service/lifecycle/secret_inject.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/daemon/scheduler.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/monitor.h"
#include "service/lifecycle/reconfigure.h"

void lease_change(struct lease *lease, enum lease_kind kind)
{
    struct computer *computer = lease->computer;
    LOCK(&computer->service->computers->lock);

    if (kind == lease->kind)
        return;
    computer->busy += (kind != LEASE_IDLE) - (lease->kind != LEASE_IDLE);
    computer->foreground += (kind == LEASE_RUN) - (lease->kind == LEASE_RUN);
    computer_note_call(computer);
    lease->kind = kind;
    monitor_watch(computer);
    if (computer->busy == 0) {
        janitor_expect_idle(computer);
        pthread_cond_broadcast(&computer->service->computers->freed);
    }
}

/* The configuration may have changed since the caller read it, also if the wake fails halfway. */
static int wake_computer(struct computer *computer, json_t *config, struct error *err)
{
    int result = lifecycle_wake(computer, config, err);

    return computer->config == config && reconfigure_follow(computer, err) < 0 ? -1 : result;
}

static int wake(struct lease *lease, json_t *config, struct error *err)
{
    struct computer *computer = lease->computer;
    int64_t asked_at = clock_mono_ms();
    COMPUTER_LOCK(computer);

    computer->asked_at = asked_at;
    if (capacity_check_volume(computer->service, err) < 0 ||
        wake_computer(computer, config, err) < 0 ||
        (lease->kind == LEASE_FILES && computer->conversation && grant_follow(computer, err) < 0) ||
        (lease->kind == LEASE_RUN && capacity_allow_run(computer, err) < 0))
        return -1;
    lease->sandbox = sandbox_hold(computer->sandbox);
    lease->config = json_incref(computer->config);
    return 0;
}

int lease_again(struct computer *computer, json_t *config, enum lease_kind kind,
                struct lease *lease, struct error *err)
{
    *lease = (struct lease){.computer = computer_hold_again(computer)};
    /* Busy first, so that the janitor leaves it alone from the moment that it is awake. */
    lease_change(lease, kind);
    if (wake(lease, config, err) == 0)
        return 0;
    lease_release(lease);
    return -1;
}

int lease_take(struct service *service, const char *workspace, int64_t conversation, json_t *config,
               enum lease_kind kind, struct lease *lease, struct error *err)
{
    AUTO(computer_release)
    struct computer *computer = computer_hold(service, workspace, conversation);

    return lease_again(computer, config, kind, lease, err);
}

/* No code runs, so the channel doesn't matter. */
static json_t *choose_config(struct service *service, const struct caller *caller, const char *id,
                             struct error *err)
{
    AUTO_TX struct db *tx = db_begin(service->db, err);
    AUTO_JSON json_t *row = tx ? conversation_enter(tx, caller, id, CONVERSATION_READ, err) : NULL;
    struct permit_question question = conversation_question(row);
    AUTO_PERMIT struct permit permit = {0};

    question.any_channel = true;
    if (!row || permit_ask(service, tx, caller, &question, &permit, err) < 0 ||
        permit_enforce(&permit, err) < 0 || conversation_fix_config(tx, row, &permit, err) < 0 ||
        db_commit(tx, DB_FAST, err) < 0)
        return NULL;
    return TAKE(permit.config);
}

int lease_files(struct service *service, const struct caller *caller, const json_t *conversation,
                struct lease *lease, struct error *err)
{
    int64_t serial = doc_int(conversation, "serial");
    AUTO_JSON json_t *config = NULL;

    /* Not the live sandbox's, which may be outdated and may stop before the lease is taken. */
    if (lifecycle_last_config(service, serial, &config, err) < 0)
        return -1;
    if (!config && !(config = choose_config(service, caller, doc_text(conversation, "id"), err)))
        return -1;
    return lease_take(service, doc_text(conversation, "workspace"), serial, config, LEASE_FILES,
                      lease, err);
}

void lease_release(struct lease *lease)
{
    struct computer *computer = lease->computer;

    if (!computer)
        return;
    lease_change(lease, LEASE_IDLE);
    sandbox_release(lease->sandbox);
    json_decref(lease->config);
    computer_release(computer);
    *lease = (struct lease){0};
}
