#include "alcove/service/runs/run.h"

#include <sys/eventfd.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/runs/console.h"
#include "service/runs/screen.h"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct runs {
    struct lock lock;
    struct run *first;
};

const char *const run_statuses[] = {
    [RUN_AWAITING_APPROVAL] = "awaiting_approval",
    [RUN_RUNNING] = "running",
    [RUN_SUCCEEDED] = "succeeded",
    [RUN_FAILED] = "failed",
    [RUN_TIMED_OUT] = "timed_out",
    [RUN_OUT_OF_MEMORY] = "out_of_memory",
    [RUN_CANCELLED] = "cancelled",
    [RUN_INTERRUPTED] = "interrupted",
    [RUN_DENIED] = "denied",
    NULL,
};

const char *const run_streams[RUN_STREAMS] = {"stdout", "stderr"};

struct runs *run_new_registry(void)
{
    struct runs *runs = NEW(struct runs);

    runs->lock = (struct lock)LOCK_INIT(LOCK_RUNS);
    return runs;
}

static json_t *first_record(const struct caller *caller, const json_t *body)
{
    return json_pack("{s:n, s:n, s:n, s:n, s:[], s:[], s:[], s:s?, s:s?, s:s*, s:b, s:o}",
                     "exit_code", "signal", "duration_ms", "peak_memory_bytes", "artifacts",
                     "ports", "notices", "turn", *caller->turn ? caller->turn : NULL, "user",
                     *caller->user ? caller->user : NULL, "context", doc_text(body, "context"),
                     "background", doc_bool(body, "background"), "created_at",
                     doc_time(clock_wall_ms()));
}

struct run *run_new(struct service *service, const struct caller *caller, json_t *body)
{
    struct run *run = NEW(struct run);

    *run = (struct run){.service = service,
                        .wake_fd = -1,
                        .refs = 1,
                        .lock = LOCK_INIT(LOCK_RUN),
                        .changed = PTHREAD_COND_INITIALIZER,
                        .status = RUN_RUNNING,
                        .stop_as = RUN_RUNNING,
                        .output = {CAPTURE_INIT, CAPTURE_INIT}};
    if (body) {
        id_new(run->id);
        run->caller = *caller;
        run->body = json_incref(body);
        run->in_background = doc_bool(body, "background");
        run->request = run_request_trace(body);
        run->record = first_record(caller, body);
    }
    return run;
}

struct run *run_ref(struct run *run)
{
    atomic_fetch_add(&run->refs, 1);
    return run;
}

void run_unref(struct run *run)
{
    if (!run || atomic_fetch_sub(&run->refs, 1) > 1)
        return;
    for (size_t i = 0; i < RUN_STREAMS; i++) {
        buf_release(&run->output[i].text);
        screen_free(run->screens[i]);
        json_decref(run->starter.spilled[i]);
    }
    json_decref(run->body);
    json_decref(run->request);
    json_decref(run->record);
    json_decref(run->cell);
    json_decref(run->screen_texts);
    json_decref(run->undecided);
    mask_unref(run->mask);
    console_unref(run->console);
    scope_close(&run->wake_fd);
    free(run);
}

int run_register(struct run *run, struct error *err)
{
    struct runs *runs = run->service->runs;
    unsigned all = 0, in_workspace = 0, in_conversation = 0;
    LOCK(&runs->lock);

    /* Under the lock, so that no run slips in after run_stop_all(). */
    if (service_check_admitting(run->service, err) < 0)
        return -1;
    for (const struct run *other = runs->first; other; other = other->next) {
        all++;
        in_workspace += text_equal(other->caller.workspace, run->caller.workspace);
        in_conversation += run->conversation && other->conversation == run->conversation;
    }
    if (in_conversation >= RUN_MAX_PER_CONVERSATION)
        return error_set(err, ERROR_BUSY, "too_many_runs",
                         "the conversation has %d runs going; wait for one, or cancel it",
                         RUN_MAX_PER_CONVERSATION);
    if (in_workspace >= RUN_MAX_PER_WORKSPACE || all >= RUN_MAX_PER_DAEMON)
        return error_set(err, ERROR_BUSY, "too_many_runs",
                         "%u runs are going in this workspace, which is all there is room for",
                         in_workspace);
    run->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (run->wake_fd < 0)
        return error_errno(err, "make an event descriptor");
    run->next = runs->first;
    runs->first = run;
    return 0;
}

void run_unregister(struct run *run)
{
    struct runs *runs = run->service->runs;
    struct run **link = &runs->first;
    LOCK(&runs->lock);

    while (*link && *link != run)
        link = &(*link)->next;
    if (*link)
        *link = run->next;
}

struct run *run_find(struct service *service, const char *id)
{
    LOCK(&service->runs->lock);

    for (struct run *run = service->runs->first; run; run = run->next)
        if (text_equal(run->id, id))
            return run_ref(run);
    return NULL;
}

bool run_any_in_turn(struct service *service, int64_t turn)
{
    LOCK(&service->runs->lock);

    for (const struct run *run = service->runs->first; run; run = run->next)
        if (run->turn == turn && !run->in_background)
            return true;
    return false;
}

bool run_any_awaited(struct service *service, int64_t conversation)
{
    LOCK(&service->runs->lock);

    for (struct run *run = service->runs->first; run; run = run->next)
        if (run->conversation == conversation &&
            (!run->in_background ||
             run_await(run, RUN_AWAITING_APPROVAL, 0) == RUN_AWAITING_APPROVAL))
            return true;
    return false;
}

struct run_count run_count(struct service *service)
{
    struct run_count count = {0};
    LOCK(&service->runs->lock);

    for (struct run *run = service->runs->first; run; run = run->next) {
        if (run_await(run, RUN_AWAITING_APPROVAL, 0) == RUN_AWAITING_APPROVAL)
            count.awaiting_approval++;
        else if (run->console || run->in_background)
            count.background++;
        else
            count.foreground++;
    }
    return count;
}

size_t run_ref_interactive(struct service *service, int64_t conversation,
                           struct run *runs[RUN_MAX_PER_CONVERSATION])
{
    LOCK(&service->runs->lock);
    size_t count = 0;

    for (struct run *run = service->runs->first; run; run = run->next)
        if (run->conversation == conversation && run->console && run->serial &&
            count < RUN_MAX_PER_CONVERSATION)
            runs[count++] = run_ref(run);
    return count;
}

json_t *run_list_skill_sets(struct service *service)
{
    json_t *serials = json_array();
    LOCK(&service->runs->lock);

    for (const struct run *run = service->runs->first; run; run = run->next)
        json_array_append_new(serials, json_integer(run->skill_set));
    return serials;
}

void run_stop(struct run *run, enum run_status as)
{
    LOCK(&run->lock);

    if (run->status > RUN_RUNNING || run->stop_as != RUN_RUNNING)
        return;
    run->stop_as = as;
    eventfd_write(run->wake_fd, 1);
    pthread_cond_broadcast(&run->changed);
}

void run_stop_all(struct service *service, int64_t conversation, enum run_status as)
{
    LOCK(&service->runs->lock);

    for (struct run *run = service->runs->first; run; run = run->next)
        if (conversation < 0 || run->conversation == conversation)
            run_stop(run, as);
}

void run_stop_users(struct service *service, const char *workspace, const char *user)
{
    LOCK(&service->runs->lock);

    for (struct run *run = service->runs->first; run; run = run->next)
        if (text_equal(run->caller.workspace, workspace) && text_equal(run->caller.user, user))
            run_stop(run, RUN_CANCELLED);
}

static json_t *ids_in(struct service *service, const char *workspace)
{
    json_t *ids = json_array();
    LOCK(&service->runs->lock);

    for (const struct run *run = service->runs->first; run; run = run->next)
        if (text_equal(run->caller.workspace, workspace))
            json_array_append_new(ids, json_pack("[s, I]", run->id, run->conversation));
    return ids;
}

int run_stop_deleted(struct service *service, const char *workspace, struct error *err)
{
    AUTO_JSON json_t *going = ids_in(service, workspace);
    /* As the writer, which sees the conversation of a run that is just being admitted. */
    AUTO_TX struct db *tx = db_begin(service->db, err);
    AUTO_JSON json_t *orphans =
        tx ? db_rows(tx, err,
                     "SELECT value ->> 0 AS id FROM json_each(?1) WHERE iif(value ->> 1,"
                     " NOT EXISTS (SELECT 1 FROM conversations WHERE serial = value ->> 1),"
                     " NOT EXISTS (SELECT 1 FROM workspaces WHERE workspaces.id = ?2))",
                     going, workspace)
           : NULL;

    DOC_EACH (orphan, orphans) {
        AUTO(run_unref) struct run *run = run_find(service, doc_text(orphan, "id"));

        if (run)
            run_stop(run, RUN_CANCELLED);
    }
    return orphans ? 0 : -1;
}

enum run_status run_await(struct run *run, enum run_status status, int64_t deadline_ms)
{
    LOCK(&run->lock);

    while (run->status <= status && lock_wait(&run->changed, &run->lock, deadline_ms))
        continue;
    return run->status;
}

void run_settle(struct run *run)
{
    LOCK(&run->lock);

    run->is_settled = true;
    pthread_cond_broadcast(&run->changed);
}

bool run_await_reply(struct run *run, int64_t deadline_ms)
{
    LOCK(&run->lock);

    while (run->status <= RUN_RUNNING && !run->is_settled)
        if (!lock_wait(&run->changed, &run->lock, deadline_ms))
            return false;
    return true;
}

void run_note(struct run *run, const char *name, json_t *value)
{
    LOCK(&run->lock);

    json_object_set_new(run->record, name, value);
}

void run_set_mask(struct run *run, struct mask *mask)
{
    LOCK(&run->lock);

    mask_unref(run->mask);
    run->mask = mask;
}

static struct mask *ref_mask(struct run *run)
{
    LOCK(&run->lock);

    return mask_ref(run->mask);
}

json_t *run_mask(struct run *run, json_t *doc)
{
    AUTO(mask_unref) struct mask *mask = ref_mask(run);

    return mask_doc(mask, doc);
}

void run_keep_cell(struct run *run, json_t *cell)
{
    LOCK(&run->lock);

    run->cell = cell;
}

void run_notice(struct run *run, const char *code, const char *format, ...)
{
    AUTO_FREE char *mended = NULL, *detail = NULL;
    char plain[NOTICE_DETAIL_SIZE];
    va_list arguments;
    json_t *notices;
    LOCK(&run->lock);

    va_start(arguments, format);
    vsnprintf(plain, sizeof(plain), format, arguments);
    va_end(arguments);
    mended = text_mend(plain, strlen(plain));
    detail = mask_text(run->mask, mended);
    /* A copy, since a reply that is being written may share the array. */
    notices = json_copy(doc_get(run->record, "notices"));
    notice_add(notices, code, "%s", detail);
    json_object_set_new(run->record, "notices", notices);
}

void run_notice_all(struct service *service, int64_t conversation, const char *code,
                    const char *detail)
{
    LOCK(&service->runs->lock);

    for (struct run *run = service->runs->first; run && conversation; run = run->next)
        if (run->conversation == conversation)
            run_notice(run, code, "%s", detail);
}

void run_notice_pause(struct run *run)
{
    if (run->has_process)
        run_notice(run, "run_paused",
                   "The sandbox was paused, on request or for being idle (ttl_s, busy_ttl_s). "
                   "That freezes this run until the sandbox is used again.");
}

void run_notice_pause_all(struct service *service, int64_t conversation)
{
    LOCK(&service->runs->lock);

    for (struct run *run = service->runs->first; run; run = run->next)
        if (run->conversation == conversation)
            run_notice_pause(run);
}

void run_set_status(struct run *run, enum run_status status)
{
    LOCK(&run->lock);

    run->status = status;
    pthread_cond_broadcast(&run->changed);
}

void run_end(struct run *run, enum run_status status)
{
    run->service->metrics.runs[status]++;
    run_unregister(run);
    run_set_status(run, status);
    if (run->console)
        console_end(run->console);
}
