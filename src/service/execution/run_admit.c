#include "alcove/service/execution/run_admit.h"

#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/execution/approval.h"
#include "alcove/service/execution/operation.h"
#include "alcove/service/execution/run_job.h"
#include "alcove/service/execution/run_store.h"
#include "alcove/service/execution/turn.h"
#include "alcove/service/lifecycle/secret_inject.h"
#include "alcove/service/runs/console.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/core/task.h"
#include "service/core/wakeup.h"
#include "service/execution/approval_wait.h"
#include "service/execution/run_skill.h"
#include "service/secrets/secret_set.h"

/* What shows to be needed only in a transaction, and is too slow to be done in one. */
enum chore {
    NO_CHORE,
    MASK_REQUEST,
    READ_SCRIPT,
    MAKE_CARD
};

/* One order on its way through the gate. */
struct admission {
    struct service *service;
    const struct run_request *order;
    struct run_job *job;
    struct run_store_key key;
    enum chore chore;
    json_t *quotable; /* the secrets that `command` and the request are masked for */
    char *masked_for; /* their configuration */
    char *command;
    json_t *card; /* for approval */
    struct run_permission permit;
    json_t *rules; /* the configuration in force: a live sandbox keeps what it started with */
    struct run *joined;
    bool held; /* for approval */
};

static void admission_release(struct admission *admission)
{
    run_job_free(admission->job);
    json_decref(admission->quotable);
    free(admission->masked_for);
    free(admission->command);
    json_decref(admission->card);
    run_permission_release(&admission->permit);
    json_decref(admission->rules);
}

static struct audit_command describe(const struct admission *admission, const char *run)
{
    const struct run_request *order = admission->order;
    const json_t *named = order->conversation ? admission->job->conversation : order->body;

    return (struct audit_command){.caller = order->caller,
                                  .conversation = order->conversation,
                                  .turn = order->caller->turn,
                                  .run = run,
                                  .agent = doc_text(named, "agent"),
                                  .config = doc_text(admission->permit.config, "id"),
                                  .interface = order->interface,
                                  .command = admission->command};
}

static int enter_conversation(struct admission *admission, struct db *tx, struct error *err)
{
    const struct run_request *order = admission->order;
    struct run_job *job = admission->job;

    if (!order->conversation)
        return conversation_check_person(order->caller, err);
    job->conversation =
        conversation_enter(tx, order->caller, order->conversation, CONVERSATION_USE, err);
    job->run->conversation = doc_int(job->conversation, "serial");
    return job->conversation ? 0 : -1;
}

static int check_switches(struct admission *admission, struct db *tx, struct error *err)
{
    const json_t *body = admission->order->body;
    const struct lease *trial = admission->order->trial;
    struct run_job *job = admission->job;
    struct run_permission_question question = {.agent.id = doc_text(body, "agent"),
                                               .requested.id = doc_text(body, "config")};

    if (job->conversation)
        question = conversation_question(job->conversation);
    if (trial) {
        question.requested.id = doc_text(trial->config, "id");
        question.any_channel = true;
        job->throwaway = trial->slot;
    }
    if (run_permission_ask(admission->service, tx, admission->order->caller, &question,
                           &admission->permit, err) < 0 ||
        run_permission_enforce(&admission->permit, err) < 0)
        return -1;
    job->config = json_incref(trial ? trial->config : admission->permit.config);
    admission->rules = slot_live_config(admission->service, job->run->conversation);
    if (!admission->rules)
        admission->rules = json_incref(job->config);
    return job->conversation
               ? conversation_fix_config(tx, job->conversation, &admission->permit, err)
               : 0;
}

static int check_keys(struct admission *admission, struct db *tx, struct error *err)
{
    const struct run_request *order = admission->order;
    const struct run_job *job = admission->job;
    AUTO_JSON json_t *environment = json_object();

    json_object_update(environment, doc_get(admission->rules, "env"));
    json_object_update(environment, doc_get(order->body, "env"));
    return secret_inject_check(
        tx, &(struct secret_inject_params){order->caller, job->skill, environment, order->problem},
        job->conversation, doc_text(job->config, "id"), err);
}

static int load_quotable(struct admission *admission, struct db *db, struct error *err)
{
    const char *config = doc_text(admission->permit.config, "id");

    free(TAKE(admission->command));
    free(admission->masked_for);
    json_decref(admission->quotable);
    admission->masked_for = mem_strdup(config);
    admission->quotable = secret_set_load_quotable(db, admission->order->caller,
                                                   admission->job->conversation, config, err);
    return admission->quotable ? 0 : -1;
}

static void mask_request(struct admission *admission)
{
    struct run_job *job = admission->job;
    struct run *run = job->run;
    AUTO_FREE char *command = run_request_command(run->body);
    struct mask *mask = secret_set_mask_quotable(admission->service, &run->caller,
                                                 job->conversation, admission->quotable);

    admission->command = mask_text(mask, command);
    run->request = mask_doc(mask, run->request);
    run_set_mask(run, mask);
    if (mask && job->risks.count)
        approval_classify(run, &job->plan, &job->risks);
}

/* A command may quote a secret. */
static int check_masked(struct admission *admission, struct db *tx, struct error *err)
{
    if (admission->command &&
        text_equal(admission->masked_for, doc_text(admission->permit.config, "id")))
        return 0;
    if (load_quotable(admission, tx, err) < 0)
        return -1;
    if (json_array_size(admission->quotable))
        admission->chore = MASK_REQUEST;
    else
        mask_request(admission);
    return 0;
}

static int check_limits(struct admission *admission, struct db *tx, struct error *err)
{
    const struct run_request *order = admission->order;
    struct run *run = admission->job->run;

    if (order->operation)
        return turn_enter(admission->service, tx, run->conversation, order->caller->turn,
                          &run->turn, err);
    if (run_request_timeout(order->body, admission->rules, !order->conversation,
                            &admission->job->timeout_ms, err) < 0)
        return -1;
    if (!order->conversation || order->own_shell)
        return 0;
    return turn_charge(admission->service, tx, run->conversation, order->caller->turn,
                       doc_int(admission->rules, "max_runs_per_turn"), &run->turn, err);
}

static int check_skill(struct admission *admission, struct db *tx, struct error *err)
{
    if (admission->order->trial || admission->order->operation)
        return 0;
    if (run_skill_admit(admission->job, tx, err) < 0)
        return -1;
    if (run_skill_lacks_script(admission->job))
        admission->chore = READ_SCRIPT;
    return 0;
}

/*
 * Refuses what no decision could allow, and makes the run wait if it needs one. It comes
 * after the charge, which may have opened a protected turn again.
 */
static int check_command(struct admission *admission, struct db *tx, struct error *err)
{
    struct run_job *job = admission->job;

    if (job->own_shell)
        return approval_check_shell(admission->rules, &job->run->caller, job->conversation, err);
    if (job->plan.operation && job->plan.operation->check(job, tx, err) < 0)
        return -1;
    if (approval_screen(tx, job->run->conversation, &job->risks, err) < 0)
        return -1;
    if (admission->order->trial || !approval_is_needed(admission->rules, &job->risks))
        return 0;
    if (!job->conversation)
        return approval_refuse_unasked(&job->risks, err);
    if (!admission->card) {
        admission->chore = MAKE_CARD;
        return 0;
    }
    approval_ask(job->run, admission->rules, admission->card);
    admission->held = true;
    return 0;
}

/* The audit has the command before it can start. */
static int record(struct admission *admission, struct db *tx, struct error *err)
{
    struct run *run = admission->job->run;
    struct audit_command command = describe(admission, run->id);
    const char *text = admission->command;

    run_note(run, "summary", doc_stringn(text, text_head(text, strlen(text), AUDIT_COMMAND_CHARS)));
    if (audit_start(tx, &command, &run->audit, err) < 0 ||
        (!admission->job->own_shell && run_store_insert(tx, run, &admission->key, err) < 0))
        return -1;
    if (!run->conversation && run->serial)
        wakeup_all(admission->service, clock_wall_ms() + INT64_C(3600000) * RUN_STORE_KEY_HOURS);
    return run_register(run, err);
}

/* One transaction, so that a refusal leaves nothing behind and nothing changes in between. */
static int try_to_admit(struct admission *admission, struct error *err)
{
    static int (*const steps[])(struct admission *, struct db *, struct error *) = {
        check_switches, check_masked, check_limits, check_skill, check_keys, check_command, record};
    AUTO_TX struct db *tx = db_begin(admission->service->db, err);
    int joined;

    if (!tx || enter_conversation(admission, tx, err) < 0)
        return -1;
    joined = run_store_join(admission->service, tx, &admission->key, &admission->joined, err);
    if (joined != 0)
        return joined;
    for (size_t i = 0; i < COUNT_OF(steps) && !admission->chore; i++)
        if (steps[i](admission, tx, err) < 0)
            return -1;
    return admission->chore ? 0 : db_commit(tx, DB_FAST, err);
}

static int do_chore(struct admission *admission, struct error *err)
{
    struct run_job *job = admission->job;

    json_decref(TAKE(admission->card));
    if (admission->chore == MASK_REQUEST) {
        mask_request(admission);
    } else if (admission->chore == MAKE_CARD) {
        admission->card = approval_make_card(job->run, &job->plan, &job->risks);
        if (!admission->card)
            return error_internal(err, "describe the run for its approval");
    } else {
        if (run_skill_read_script(job, err) < 0)
            return -1;
        approval_classify(job->run, &job->plan, &job->risks);
    }
    return 0;
}

static int admit(struct admission *admission, struct error *err)
{
    struct run_job *job = admission->job;

    while (try_to_admit(admission, err) >= 0) {
        if (!admission->chore)
            return 0;
        if (do_chore(admission, err) < 0)
            break;
        admission->chore = NO_CHORE;
        json_decref(TAKE(job->conversation));
        json_decref(TAKE(job->config));
        json_decref(TAKE(admission->rules));
        run_permission_release(&admission->permit);
        job->run->turn = 0;
    }
    return -1;
}

static void record_refusal(struct admission *admission, struct error *refusal)
{
    AUTO_JSON json_t *detail = NULL;
    AUTO_TX struct db *tx = NULL;
    struct audit_command command;
    struct error err;

    /* If the secrets can't be read, nothing of the command is recorded. */
    if (!admission->command && load_quotable(admission, admission->service->db, &err) < 0)
        admission->command = mem_strdup("");
    if (!admission->command)
        mask_request(admission);
    detail = run_mask(admission->job->run, doc_string(refusal->detail));
    TEXT_COPY(refusal->detail, json_string_value(detail));
    command = describe(admission, NULL);
    tx = db_begin(admission->service->db, &err);
    if (!tx || audit_refuse(tx, &command, refusal->code, &err) < 0 ||
        db_commit(tx, DB_FAST, &err) < 0)
        log_error("audit a refused command: %s", err.detail);
}

/* Nothing ran, so the same request, with the same key, can be sent again at no cost to the turn. */
static void withdraw(const struct run_job *job, const struct error *cause)
{
    struct run *run = job->run;
    struct error err;
    AUTO_TX struct db *tx = db_begin(run->service->db, &err);

    if (!tx || audit_explain(tx, run->audit, cause->code, &err) < 0 ||
        audit_finish(tx, run->audit, &(struct audit_result){.outcome = "refused"}, &err) < 0 ||
        (!job->plan.operation && turn_refund(tx, run->turn, &err) < 0) ||
        run_store_delete(tx, run, &err) < 0 || db_commit(tx, DB_FAST, &err) < 0)
        log_error("withdraw the run %s: %s", run->id, err.detail);
    /* For a second caller who has joined it meanwhile. */
    run_notice(run, cause->code, "The run did not start: %s", cause->detail);
    run_end(run, RUN_FAILED);
}

static void supervise_apart(void *job)
{
    run_job_finish(job);
    run_job_free(job);
}

static bool returns_early(const struct run_request *order)
{
    return order->followed || order->detached || order->console ||
           doc_bool(order->body, "background");
}

/* Where the daemon itself could not serve it, the same request and key can be sent again. */
static int operate(struct run_job *job, struct error *err)
{
    struct error kept;

    if (operation_run(job, err) == 0 ||
        (err->kind != ERROR_BUSY && err->kind != ERROR_UNAVAILABLE && err->kind != ERROR_INTERNAL))
        return 0;
    if (run_store_delete(job->run->service->db, job->run, &kept) < 0)
        log_error("withdraw the run %s: %s", job->run->id, kept.detail);
    return -1;
}

static int launch(struct admission *admission, struct error *err)
{
    const struct run_request *order = admission->order;
    struct run_job *job = admission->job;
    struct error no_thread;

    if (order->operation && !admission->held)
        return operate(job, err);
    if ((admission->held ? approval_wait_start(job, err) : run_job_start(job, err)) < 0) {
        withdraw(job, err);
        return -1;
    }
    if (admission->held) {
        admission->job = NULL;
        return 0;
    }
    if (returns_early(order)) {
        if (task_start(admission->service->tasks, supervise_apart, job, &no_thread) == 0) {
            admission->job = NULL;
            return 0;
        }
        run_stop(job->run, RUN_INTERRUPTED);
    }
    run_job_finish(job);
    return 0;
}

struct run *run_admit(struct service *service, const struct run_request *order, struct error *err)
{
    AUTO(run_unref) struct run *run = run_new(service, order->caller, order->body);
    __attribute__((cleanup(admission_release))) struct admission admission = {
        .service = service, .order = order, .job = NEW(struct run_job)};

    admission.job->run = run_ref(run);
    admission.job->sandbox_user = mem_strdup(order->sandbox_user);
    admission.job->own_shell = order->own_shell;
    admission.job->notebook = order->notebook;
    run->console = console_ref(order->console);
    run->starter.is_reading = order->followed;
    if (run_request_plan(order->body, &admission.job->plan, err) < 0)
        return NULL;
    admission.job->plan.tool = order->tool;
    admission.job->plan.operation = order->operation;
    admission.job->plan.api_url = order->operation ? mem_strdup(order->api_url) : NULL;
    if (order->trial_skill)
        run_skill_set_folder(&admission.job->plan, order->trial_skill);
    approval_classify(run, &admission.job->plan, &admission.job->risks);
    run_store_make_key(order, &admission.key);
    if (admit(&admission, err) < 0) {
        record_refusal(&admission, err);
        return NULL;
    }
    if (!admission.joined)
        return launch(&admission, err) < 0 ? NULL : TAKE(run);
    if (!returns_early(order) &&
        run_await(admission.joined, RUN_AWAITING_APPROVAL, 0) == RUN_RUNNING)
        run_await(admission.joined, RUN_RUNNING, CLOCK_NEVER);
    return admission.joined;
}
