#include "alcove/service/execution/approval.h"

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/execution/operation.h"
#include "alcove/service/runs/console.h"

#define SHOWN_INPUT_BYTES (1U << 20)
#define START_WAIT_MS 120000

/* clang-format off */
const struct field approval_fields[] = {
    FIELD("command", STRING, "All of the code or command.", .max = 1 << 27),
    FIELD("reasons", LIST, "Why it is held, in words for the person.", .item = FIELD_ITEM(STRING)),
    FIELD("expires_at", TIME, "When it is denied, if nobody has answered."),
    FIELD("decision", ENUM, "Null while it waits, and if it was cancelled.",
          .choices = FIELD_CHOICES("approve", "deny"), .flags = FIELD_NULLABLE),
    FIELD("decided_by", STRING, "The user; null if the time ran out.", .flags = FIELD_NULLABLE),
    FIELD("language", STRING, "That of the code; null for a shell line or argv.",
          .flags = FIELD_NULLABLE),
    FIELD("skill", STRING, "The skill whose programs it gets, and whose secrets if the run names it.",
          .flags = FIELD_OPTIONAL),
    FIELD("tool", STRING, "`pull_link` or `publish_file`, where it is their call and not code.",
          .flags = FIELD_OPTIONAL),
    FIELD("args", LIST, "The code's arguments.", .max = 4096,
          .item = FIELD_ITEM(STRING, .max = 1 << 17)),
    FIELD("cwd", STRING, "Its working folder."),
    FIELD("env", MAP, "While it waits: its own variables.", .item = FIELD_ITEM(STRING, .max = 32768),
          .flags = FIELD_OPTIONAL),
    FIELD("stdin", STRING, "While it waits: its input, up to 1 MiB.", .max = 4 << 20,
          .flags = FIELD_OPTIONAL | FIELD_ALLOW_NUL),
    FIELD_END_AS("Approval"),
};
/* clang-format on */

const struct field approval_decision_fields[] = {
    FIELD("decision", ENUM, "The user's answer.", .choices = FIELD_CHOICES("approve", "deny"),
          .flags = FIELD_REQUIRED),
    FIELD_END_AS("Decision"),
};

/* Points into the array, and ends with NULL. */
static const char **strings_of(const json_t *array)
{
    const char **strings = mem_zero(json_array_size(array) + 1, sizeof(*strings));

    for (size_t i = 0; i < json_array_size(array); i++)
        strings[i] = json_string_value(json_array_get(array, i));
    return strings;
}

/* What is typed later can be neither judged nor shown, so it counts as a risk. */
static void note_open_input(struct risk_report *report)
{
    report->kinds |= RISK_UNKNOWN;
    report->more |= report->count == RISK_MOST_REASONS;
    if (report->count < RISK_MOST_REASONS)
        report->reasons[report->count++] = (struct risk_reason){
            RISK_UNKNOWN, "Its input stays open, and what it is sent later is not checked."};
}

static void classify_operation(const struct run *run, const struct operation *operation,
                               struct risk_report *report)
{
    AUTO_FREE char *plain = operation->describe(doc_get(run->body, "arguments"));
    AUTO_FREE char *masked = mask_text(run->mask, plain);

    *report = (struct risk_report){RISK_NETWORK, .count = 1, .reasons = {{.kinds = RISK_NETWORK}}};
    TEXT_COPY(report->reasons[0].text, masked);
}

#define RISK_READER(id, name, reader, ...) RISK_FORM_##reader,

void approval_classify(const struct run *run, const struct run_plan *plan,
                       struct risk_report *report)
{
    const json_t *body = run->body;
    static const enum risk_form forms[] = {LANGUAGES(RISK_READER)};
    const struct language *language = plan->program.language;
    AUTO_JSON json_t *assignments = json_array();
    AUTO_FREE const char **argv = strings_of(doc_get(body, "argv"));
    const char *script[] = {plan->script, NULL};
    AUTO_FREE const char **args = strings_of(doc_get(body, "args")), **env = NULL;

    if (plan->operation) {
        classify_operation(run, plan->operation, report);
        return;
    }
    /* Not the configuration's variables: a reason may quote a value, and those are private. */
    DOC_EACH_MEMBER (name, value, doc_get(body, "env"))
        json_array_append_new(assignments, json_sprintf("%s=%s", name, json_string_value(value)));
    env = strings_of(assignments);
    risk_classify(&(struct risk_run){.form = language ? forms[language->id] : RISK_FORM_ARGV,
                                     .code = plan->code,
                                     .argv = plan->script ? script : argv,
                                     .args = args,
                                     .env = env,
                                     .input = plan->input,
                                     .cwd = plan->cwd,
                                     .mask = run->mask},
                  report);
    if (console_takes_input(run->console))
        note_open_input(report);
}

/* With no owner, any back end. */
static bool speaks_for_owner(const struct caller *caller, const struct conversation *conversation)
{
    const char *owner = conversation->user;

    return owner ? text_equal(owner, caller->user) : !conversation_is_personal(caller);
}

int approval_check_shell(const struct config *config, const struct caller *caller,
                         const struct conversation *conversation, struct error *err)
{
    if (text_equal(config->approval, "never") || speaks_for_owner(caller, conversation))
        return 0;
    return error_set(err, ERROR_FORBIDDEN, "not_owner",
                     "commands need approval here, so only the conversation's user can do this; "
                     "name them in Alcove-User");
}

int approval_screen(struct db *db, int64_t conversation, const struct risk_report *report,
                    struct error *err)
{
    bool may_leave = conversation && report->kinds & RISK_NETWORK;
    int protected = may_leave ? conversation_is_protected(db, conversation, err) : 0;

    if (protected < 0)
        return -1;
    if (report->kinds & RISK_ERASE)
        return error_set(err, ERROR_FORBIDDEN, "command_refused",
                         "no setting permits a command that erases the whole sandbox (%s); name "
                         "what should be deleted",
                         risk_reason_for(report, RISK_ERASE));
    if (protected)
        return error_set(err, ERROR_FORBIDDEN, "command_refused",
                         "the network is closed, since documents that may not leave were read "
                         "(%s); work with what the sandbox has",
                         risk_reason_for(report, RISK_NETWORK));
    return 0;
}

bool approval_is_needed(const struct config *config, const struct risk_report *report)
{
    return text_equal(config->approval, "always") ||
           (text_equal(config->approval, "risky") && report->kinds);
}

int approval_refuse_unasked(const struct risk_report *report, struct error *err)
{
    return error_set(err, ERROR_FORBIDDEN, "approval_required",
                     "the command needs approval (%s), and a one-shot has nobody to ask; run it in "
                     "a conversation",
                     report->count ? report->reasons[0].text : "every command does here");
}

static json_t *list_reasons(const struct run_plan *plan, const struct risk_report *report)
{
    json_t *reasons = json_array();

    for (size_t i = 0; i < report->count; i++)
        json_array_append_new(reasons, doc_string(report->reasons[i].text));
    if (report->more)
        json_array_append_new(reasons, json_string("There are more reasons than these."));
    if (report->count == 0)
        json_array_append_new(reasons, json_string("Every command needs approval here."));
    if (plan->input_length > SHOWN_INPUT_BYTES)
        json_array_append_new(reasons, json_string("Only the first MiB of its input is shown."));
    return reasons;
}

json_t *approval_make_card(struct run *run, const struct run_plan *plan,
                           const struct risk_report *report)
{
    AUTO_FREE char *command = run_request_command(run->body);
    json_t *args = doc_get(run->body, "argv") ? NULL : doc_get(run->body, "args");
    size_t shown = plan->input_length < SHOWN_INPUT_BYTES ? plan->input_length : SHOWN_INPUT_BYTES;

    return run_mask(run,
                    json_pack("{s:{s:s, s:o, s:o, s:s, s:s*}, s:{s:O*, s:o*}}", "kept", "command",
                              command, "reasons", list_reasons(plan, report), "args",
                              args ? json_incref(args) : json_array(), "cwd", plan->cwd, "skill",
                              plan->skill_name, "undecided", "env", doc_get(run->body, "env"),
                              "stdin", plan->input ? doc_stringn(plan->input, shown) : NULL));
}

void approval_ask(struct run *run, const struct config *config, const json_t *card)
{
    int64_t wait_ms = config->approval_timeout_ms;
    json_t *approval = json_copy(doc_get(card, "kept"));

    run->status = RUN_AWAITING_APPROVAL;
    run->decision_due = clock_mono_ms() + wait_ms;
    run->undecided = json_incref(doc_get(card, "undecided"));
    json_object_update_new(approval,
                           json_pack("{s:o, s:n, s:n, s:s?, s:s*}", "expires_at",
                                     doc_time(clock_wall_ms() + wait_ms), "decision", "decided_by",
                                     "language", doc_text(run->body, "language"), "tool",
                                     doc_text(run->body, "tool")));
    run_note(run, "approval", approval);
}

/* With the run's lock held. */
static void settle(struct run *run, const char *decision, const char *user)
{
    json_t *approval = json_copy(doc_get(run->record, "approval"));

    doc_set_text(approval, "decision", decision);
    doc_set_text(approval, "decided_by", user);
    json_object_set_new(run->record, "approval", approval);
    json_decref(TAKE(run->undecided));
    run->decision_due = 0;
    pthread_cond_broadcast(&run->changed);
}

enum run_status approval_await(struct run *run)
{
    LOCK(&run->lock);

    while (run->decision_due && run->stop_as == RUN_RUNNING &&
           lock_wait(&run->changed, &run->lock, run->decision_due))
        continue;
    if (run->decision_due)
        settle(run, run->stop_as == RUN_RUNNING ? "deny" : NULL, NULL);
    if (run->stop_as != RUN_RUNNING)
        return run->stop_as;
    return text_equal(doc_text(run->record, "approval.decision"), "approve") ? RUN_RUNNING
                                                                             : RUN_DENIED;
}

static int take_decision(struct run *run, const char *decision, const char *by, struct error *err)
{
    LOCK(&run->lock);

    if (!doc_get(run->record, "approval"))
        return error_set(err, ERROR_CONFLICT, "no_approval_needed",
                         "the run waits for no approval");
    if (!run->decision_due || run->stop_as != RUN_RUNNING || clock_mono_ms() >= run->decision_due)
        return error_set(err, ERROR_CONFLICT, "already_decided",
                         "the run no longer waits: it was decided, cancelled, or its time ran out");
    settle(run, decision, by);
    return 0;
}

int approval_decide(struct run *run, const struct caller *caller,
                    const struct conversation *conversation, bool approve, struct error *err)
{
    AUTO_FREE char *by =
        *caller->user ? mem_strdup(caller->user) : mem_printf("key:%s", caller->key);

    /*
     * Its owner decides; in a shared one also the person whose run it is. A run that was read back
     * no longer knows whose it was, and has been decided anyway.
     */
    if (run->body && !speaks_for_owner(caller, conversation) &&
        !(*caller->user && text_equal(run->caller.user, caller->user)))
        return error_set(err, ERROR_FORBIDDEN, "not_owner",
                         "only the conversation's user decides; name them in Alcove-User");
    if (take_decision(run, approve ? "approve" : "deny", by, err) < 0)
        return -1;
    run_await(run, RUN_AWAITING_APPROVAL, clock_mono_ms() + START_WAIT_MS);
    return 0;
}
