
#include "service/execution/run_checks.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/execution/approval.h"
#include "alcove/service/execution/operation.h"
#include "alcove/service/execution/run_store.h"
#include "alcove/service/execution/turn.h"
#include "alcove/service/tenancy/key.h"
#include "service/core/wakeup.h"
#include "service/execution/run_skill.h"
#include "service/lifecycle/protect.h"
#include "service/lifecycle/secret_inject.h"
#include "service/secrets/secret_set.h"
#include <string.h>

/* One request on its way through the checks. */
struct admission {
    struct service *service;
    const struct run_request *request;
    struct run_job *job;
    bool is_approved; /* and this is the second time */
    struct run_store_key key;
    /* What shows to be needed only in a transaction, and is too slow to be done in one. */
    int (*slow_step)(struct admission *, struct error *);
    json_t *quotable; /* the secrets that `command` and the request are masked for */
    char *masked_for; /* their configuration */
    char *command;
    json_t *card; /* for approval */
    struct run_permission permission;
    struct config *rules; /* in force: a live sandbox keeps what it started with */
    struct run *joined;
};

static void admission_release(struct admission *admission)
{

    json_decref(admission->quotable);
    free(admission->masked_for);
    free(admission->command);
    json_decref(admission->card);
    run_permission_release(&admission->permission);
    config_unref(admission->rules);
}

#define AUTO_ADMISSION __attribute__((cleanup(admission_release)))

static struct audit_command describe(const struct admission *admission, const char *run)
{
    const struct run_request *request = admission->request;
    const struct conversation *conversation = admission->job->conversation;

    return (struct audit_command){.caller = request->caller,
                                  .conversation = request->conversation,
                                  .turn = request->caller->turn,
                                  .run = run,
                                  .agent = conversation ? conversation->agent.id
                                           : request->conversation
                                               ? NULL
                                               : doc_text(request->body, "agent"),
                                  .config = config_id(admission->permission.config),
                                  .interface = request->interface,
                                  .command = admission->command};
}

static int enter_conversation(struct admission *admission, struct db *tx, struct error *err)
{
    const struct run_request *request = admission->request;
    struct run_job *job = admission->job;

    if (!request->conversation)
        return conversation_check_person(request->caller, err);
    job->conversation =
        conversation_enter(tx, request->caller, request->conversation,
                           admission->is_approved ? CONVERSATION_READ : CONVERSATION_USE, err);
    if (job->conversation && !admission->is_approved)
        job->run->conversation = job->conversation->serial;
    return job->conversation ? 0 : -1;
}

static int check_sender(struct admission *admission, struct db *db, struct error *err)
{
    const struct run_job *job = admission->job;

    if (key_confirm(db, &job->run->caller, err) < 0)
        return -1;
    return job->conversation->serial == job->run->conversation ? 0 : conversation_gone(err);
}

static int join_same_key(struct admission *admission, struct db *tx, struct error *err)
{
    return run_store_join(admission->service, tx, &admission->key, &admission->joined, err);
}

static int check_switches(struct admission *admission, struct db *tx, struct error *err)
{
    const json_t *body = admission->request->body;
    const struct lease *trial = admission->request->trial;
    struct run_job *job = admission->job;
    struct run_permission_question question = {.agent.id = doc_text(body, "agent"),
                                               .requested.id = doc_text(body, "config")};

    if (job->conversation)
        question = conversation_question(job->conversation);
    if (trial) {
        question.requested.id = trial->config->id;
        question.any_channel = true;
        job->throwaway = trial->slot;
    }
    if (run_permission_ask(admission->service, tx, admission->request->caller, &question,
                           &admission->permission, err) < 0 ||
        run_permission_enforce(&admission->permission, err) < 0)
        return -1;
    config_unref(job->config);
    job->config = config_ref(trial ? trial->config : admission->permission.config);
    admission->rules = slot_live_config(admission->service, job->run->conversation);
    if (!admission->rules)
        admission->rules = config_ref(job->config);
    return job->conversation
               ? conversation_fix_config(tx, job->conversation, &admission->permission, err)
               : 0;
}

static int check_turn(struct admission *admission, struct db *db, struct error *err)
{
    return protect_check_turn(db, admission->job->run->turn, err);
}

static int check_tool(struct admission *admission, struct db *db, struct error *err)
{
    (void)db;
    return config_check_tool(admission->permission.config, admission->job->plan.tool, err);
}

static int check_keys(struct admission *admission, struct db *tx, struct error *err)
{
    const struct run_request *request = admission->request;
    const struct run_job *job = admission->job;
    AUTO_JSON json_t *environment = json_object();
    struct secret_inject_params params = {request->caller, job->skill, environment,
                                          request->problem};

    json_object_update(environment, admission->rules->env);
    json_object_update(environment, doc_get(request->body, "env"));
    return secret_inject_check(tx, &params, job->conversation, job->config->id, err);
}

static int load_quotable(struct admission *admission, struct db *db, struct error *err)
{
    const char *config = config_id(admission->permission.config);

    free(TAKE(admission->command));
    free(admission->masked_for);
    json_decref(admission->quotable);
    admission->masked_for = mem_strdup(config);
    admission->quotable = secret_set_load_quotable(db, admission->request->caller,
                                                   admission->job->conversation, config, err);
    return admission->quotable ? 0 : -1;
}

static int mask_request(struct admission *admission, struct error *err)
{
    struct run_job *job = admission->job;
    struct run *run = job->run;
    AUTO_FREE char *command = run_request_command(run->body);
    struct mask *mask = secret_set_mask_quotable(admission->service, &run->caller,
                                                 job->conversation, admission->quotable);

    (void)err;
    admission->command = mask_text(mask, command);
    run->request = mask_doc(mask, run->request);
    run_set_mask(run, mask);
    if (mask && job->risks.count)
        approval_classify(run, &job->plan, &job->risks);
    return 0;
}

/* A command may quote a secret. */
static int check_masked(struct admission *admission, struct db *tx, struct error *err)
{
    if (admission->command &&
        text_equal(admission->masked_for, config_id(admission->permission.config)))
        return 0;
    if (load_quotable(admission, tx, err) < 0)
        return -1;
    if (!json_array_size(admission->quotable))
        return mask_request(admission, err);
    admission->slow_step = mask_request;
    return 0;
}

static int check_limits(struct admission *admission, struct db *tx, struct error *err)
{
    const struct run_request *request = admission->request;
    struct run *run = admission->job->run;

    if (request->operation)
        return turn_charge(tx, run, TURN_UNCOUNTED, err);
    if (run_request_timeout(request->body, admission->rules, !request->conversation,
                            &admission->job->timeout_ms, err) < 0)
        return -1;
    if (!request->conversation || request->own_shell)
        return 0;
    return turn_charge(tx, run, admission->rules->max_runs_per_turn, err);
}

static int read_script(struct admission *admission, struct error *err)
{
    struct run_job *job = admission->job;

    if (run_skill_read_script(job, err) < 0)
        return -1;
    approval_classify(job->run, &job->plan, &job->risks);
    return 0;
}

static int check_skill(struct admission *admission, struct db *tx, struct error *err)
{
    if (admission->is_approved)
        return run_skill_confirm(admission->job, err);
    if (admission->request->trial || admission->request->operation)
        return 0;
    if (run_skill_admit(admission->job, tx, err) < 0)
        return -1;
    if (run_skill_lacks_script(admission->job))
        admission->slow_step = read_script;
    return 0;
}

/* What no decision could allow. It follows the charge, which may open a protected turn again. */
static int check_command(struct admission *admission, struct db *tx, struct error *err)
{
    struct run_job *job = admission->job;

    if (job->own_shell)
        return approval_check_shell(admission->rules, &job->run->caller, job->conversation, err);
    if (job->plan.operation && job->plan.operation->check(job, tx, err) < 0)
        return -1;
    return approval_screen(tx, job->run->conversation, &job->risks, err);
}

static int make_card(struct admission *admission, struct error *err)
{
    struct run_job *job = admission->job;

    admission->card = approval_make_card(job->run, &job->plan, &job->risks);
    return admission->card ? 0 : error_internal(err, "describe the run for its approval");
}

static int ask_for_approval(struct admission *admission, struct db *tx, struct error *err)
{
    struct run_job *job = admission->job;

    (void)tx;
    if (job->own_shell || admission->request->trial ||
        !approval_is_needed(admission->rules, &job->risks))
        return 0;
    if (!job->conversation)
        return approval_refuse_unasked(&job->risks, err);
    if (admission->card)
        approval_ask(job->run, admission->rules, admission->card);
    else
        admission->slow_step = make_card;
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

/* clang-format off */
static const struct check {
    int (*run)(struct admission *, struct db *, struct error *);
    enum { BOTH_TIMES, AT_FIRST, AFTER_APPROVAL } when;
} checks[] = {
    {enter_conversation, BOTH_TIMES},
    {check_sender,       AFTER_APPROVAL}, /* at first, the request has just been authenticated */
    {join_same_key,      AT_FIRST},
    {check_switches,     BOTH_TIMES},
    {check_turn,         AFTER_APPROVAL}, /* at first, the charge opens it */
    {check_tool,         BOTH_TIMES},
    {check_masked,       AT_FIRST},
    {check_limits,       AT_FIRST},       /* which charges the turn */
    {check_skill,        BOTH_TIMES},
    {check_keys,         AT_FIRST},       /* and again where the values are handed out */
    {check_command,      BOTH_TIMES},
    {ask_for_approval,   AT_FIRST},
    {record,             AT_FIRST},
};
/* clang-format on */

static int run_all(struct admission *admission, struct db *db, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(checks) && !admission->slow_step && !admission->joined; i++)
        if (checks[i].when != (admission->is_approved ? AT_FIRST : AFTER_APPROVAL) &&
            checks[i].run(admission, db, err) < 0)
            return -1;
    return 0;
}

/* One transaction, so that a refusal leaves nothing behind and nothing changes in between. */
static int try_to_admit(struct admission *admission, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(admission->service->db, err);

    if (!tx || run_all(admission, tx, err) < 0)
        return -1;
    return admission->slow_step || admission->joined ? 0 : db_commit(tx, DB_FAST, err);
}

static int admit(struct admission *admission, struct error *err)
{
    struct run_job *job = admission->job;

    while (try_to_admit(admission, err) >= 0) {
        if (!admission->slow_step)
            return 0;
        json_decref(TAKE(admission->card));
        if (TAKE(admission->slow_step)(admission, err) < 0)
            break;
        conversation_free(TAKE(job->conversation));
        config_unref(TAKE(job->config));
        config_unref(TAKE(admission->rules));
        run_permission_release(&admission->permission);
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
        mask_request(admission, &err);
    detail = run_mask(admission->job->run, doc_string(refusal->detail));
    TEXT_COPY(refusal->detail, json_string_value(detail));
    command = describe(admission, NULL);
    tx = db_begin(admission->service->db, &err);
    if (!tx || audit_refuse(tx, &command, refusal->code, &err) < 0 ||
        db_commit(tx, DB_FAST, &err) < 0)
        log_error("audit a refused command: %s", err.detail);
}

int run_checks_admit(struct run_job *job, const struct run_request *request, struct run **joined,
                     struct error *err)
{
    AUTO_ADMISSION struct admission admission = {
        .service = job->run->service, .request = request, .job = job};

    run_store_make_key(request, &admission.key);
    if (admit(&admission, err) < 0) {
        record_refusal(&admission, err);
        return -1;
    }
    *joined = admission.joined;
    return 0;
}

int run_checks_repeat(struct run_job *job, struct error *err)
{
    const struct run *run = job->run;
    AUTO_CONVERSATION struct conversation *before = TAKE(job->conversation);
    struct run_request request = {
        .caller = &run->caller, .conversation = before->id, .body = run->body};
    AUTO_ADMISSION struct admission admission = {
        .service = run->service, .request = &request, .job = job, .is_approved = true};

    if (run_all(&admission, run->service->db, err) >= 0)
        return 0;
    /* Its end is recorded in the conversation that it was sent to. */
    conversation_free(job->conversation);
    job->conversation = TAKE(before);
    return -1;
}
