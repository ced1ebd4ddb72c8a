#include "alcove/service/execution/run_context.h"

#include "alcove/base/text.h"
#include "alcove/sandbox/context.h"

/* A kernel cuts its texts this much later than asked, so that its cut splits no secret in sight. */
#define MASK_MARGIN_CHARS 131072

#define TEXT .max = KERNEL_PROCESS_REPORT_MAX, .flags = FIELD_OPTIONAL | FIELD_ALLOW_NUL
#define WHOLE_TEXT .max = KERNEL_PROCESS_REPORT_MAX, .flags = FIELD_REQUIRED | FIELD_ALLOW_NUL

static const struct field result_fields[] = {
    FIELD("main", BOOL, "Whether it is the cell's value.", .flags = FIELD_REQUIRED),
    FIELD("text", STRING, "As plain text, cut like standard output.", WHOLE_TEXT),
    FIELD("html", STRING, "As HTML. It comes from the sandbox: never put it in your page.", TEXT),
    FIELD("markdown", STRING, "As Markdown.", TEXT),
    FIELD("latex", STRING, "As LaTeX.", TEXT),
    FIELD("svg", STRING, "As SVG, to be treated like `html`.", TEXT),
    FIELD("png", STRING, "As a PNG, in base64.", TEXT),
    FIELD("jpeg", STRING, "As a JPEG, in base64.", TEXT),
    FIELD("json", STRING, "As the text of a JSON document.", TEXT),
    FIELD("data", STRING, "For E2B's SDKs: a table's columns, likewise.", TEXT),
    FIELD_END_AS("CellResult"),
};

static const struct field error_fields[] = {
    FIELD("name", STRING, "The exception's type.", WHOLE_TEXT),
    FIELD("value", STRING, "Its message.", WHOLE_TEXT),
    FIELD("traceback", STRING, "As on standard error.", WHOLE_TEXT),
    FIELD_END_AS("CellError"),
};

const struct field run_context_fields[] = {
    FIELD("value", STRING, "In a context: the last expression's value as text, if it has one.",
          TEXT),
    FIELD("results", LIST, "In a context: that value and what was displayed, in order.", .max = 100,
          .item = FIELD_ITEM(OBJECT, .fields = result_fields), .flags = FIELD_OPTIONAL),
    FIELD("error", OBJECT, "In a context: what the cell raised.", .fields = error_fields,
          .flags = FIELD_OPTIONAL),
    FIELD_END,
};

static const struct field report_fields[] = {
    FIELD_INCLUDE(run_context_fields),
    FIELD("exit_code", INT, "As of a process.", .max = 255, .flags = FIELD_REQUIRED),
    FIELD("peak_memory_bytes", INT, "Of the kernel, since it started.", .flags = FIELD_REQUIRED),
    FIELD_END,
};

const struct field run_context_list_fields[] = {
    FIELD("name", ID, "As its runs name it."),
    FIELD("language", ENUM, "That of its first run.", .choices = language_context_names),
    FIELD("busy", BOOL, "Whether a cell runs or waits."),
    FIELD("cells", INT, "How many it has run since it was last empty."),
    FIELD("created_at", TIME, "When it was made or restarted."),
    FIELD_END_AS("Context"),
};

int run_context_start(struct run_job *job, const struct sandbox_program *program, struct error *err)
{
    const json_t *body = job->run->body;
    AUTO(mask_unref) struct mask *mask = sandbox_mask(job->lease.sandbox);
    struct context_params params = {.name = doc_text(body, "context"),
                                    .environment = job->lease.config->env,
                                    .program = program,
                                    .input = job->plan.input,
                                    .input_length = job->plan.input_length,
                                    .most_chars = doc_int(body, "max_stdout_chars"),
                                    .notebook = job->notebook,
                                    .needs_own_tag = job->lease.config->end_processes_with_turn};

    params.most_chars += mask ? MASK_MARGIN_CHARS : 0;
    job->cell = context_submit(job->lease.sandbox, &params, &job->process, err);
    return job->cell ? 0 : -1;
}

/* Only a model that has used the name before could count on its variables. */
static void notice_fresh_start(struct run *run)
{
    const char *name = doc_text(run->body, "context");
    struct error unknown;

    if (db_exists(run->service->db, &unknown,
                  "SELECT 1 FROM runs WHERE conversation = ? AND serial < ? AND status != 'denied'"
                  " AND record ->> 'context' = ? LIMIT 1",
                  run->conversation, run->serial, name) != 0)
        run_notice(run, "context_empty",
                   "The context \"%s\" started afresh, without the variables of earlier runs.",
                   name);
}

/* As a kernel does it. */
static json_t *shorten(json_t *string, size_t most)
{
    AUTO_JSON json_t *whole = string;
    AUTO_BUF struct buf cut = BUF_INIT(2 * (size_t)KERNEL_PROCESS_REPORT_MAX);
    const char *text = json_string_value(whole);
    size_t length = json_string_length(whole), tail = text_tail(text, length, most / 2);

    if (text_count(text, length) <= most)
        return TAKE(whole);
    buf_append(&cut, text, text_head(text, length, most / 2));
    buf_puts(&cut, "…");
    buf_append(&cut, text + length - tail, tail);
    return doc_stringn(buf_text(&cut), cut.length);
}

/* Of a result or an error. A picture's base64 is left alone: a short value would spoil it. */
static void mask_texts(struct run *run, json_t *texts, bool all_short)
{
    size_t most = (size_t)doc_int(run->body, "max_stdout_chars");

    DOC_EACH_MEMBER (name, text, texts) {
        json_t *masked;

        if (!json_is_string(text) || text_equal(name, "png") || text_equal(name, "jpeg"))
            continue;
        masked = run_mask(run, json_incref(text));
        json_object_set_new(texts, name,
                            all_short || text_equal(name, "text") ? shorten(masked, most) : masked);
    }
}

static int take_report(struct run *run, const struct buf *text, struct sandbox_exit *exit,
                       struct error *err)
{
    AUTO_JSON json_t *parsed = doc_parse(buf_text(text), text->length, err);
    AUTO_JSON json_t *report =
        parsed ? field_apply(report_fields, FIELD_PUT, NULL, parsed, err) : NULL;

    if (!report)
        return error_wrap(err, "the context's answer makes no sense");
    exit->code = exit->killed ? -1 : (int)doc_int(report, "exit_code");
    exit->peak_memory_bytes = (uint64_t)doc_int(report, "peak_memory_bytes");
    json_object_del(report, "value");
    mask_texts(run, doc_get(report, "error"), true);
    DOC_EACH (result, doc_get(report, "results")) {
        mask_texts(run, result, false);
        if (doc_bool(result, "main"))
            json_object_set(report, "value", doc_get(result, "text"));
    }
    run_keep_cell(run, field_show(run_context_fields, report, FIELD_VIEW_PUBLIC));
    return 0;
}

int run_context_wait(struct run_job *job, struct sandbox_exit *exit, struct error *err)
{
    const struct kernel_process_outcome *outcome = context_await(job->cell);

    if (outcome->failed) {
        *err = outcome->error;
        return -1;
    }
    *exit = outcome->exit;
    if (outcome->fresh)
        notice_fresh_start(job->run);
    if (outcome->follows_dropped_output)
        run_notice(job->run, "output_dropped",
                   "A thread, timer or program of this context printed after the last cell had "
                   "ended, and that output was dropped. To keep it, wait for such work within its "
                   "cell, or have it write to a file.");
    if (outcome->lost)
        run_notice(job->run, "context_lost",
                   "The context's process %s, and its variables are gone.",
                   exit->killed ? "had to be killed" : "ended");
    if (outcome->lost || (exit->killed && !outcome->report.length))
        return 0;
    return take_report(job->run, &outcome->report, exit, err);
}

json_t *run_context_list(struct service *service, int64_t conversation)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_find(service, conversation);
    AUTO(sandbox_unref) struct sandbox *sandbox = slot ? slot_ref_sandbox(slot) : NULL;

    return sandbox ? context_list(sandbox) : json_array();
}

int run_context_end(struct service *service, int64_t conversation, const char *name, bool restart,
                    struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_find(service, conversation);
    AUTO_CONFIG struct config *config = slot_live_config(service, conversation);
    AUTO_LEASE struct lease lease = {0};

    /* It is woken, since what is frozen can't be killed everywhere. */
    if (slot && config && lease_again(slot, config, LEASE_FILES, &lease, err) < 0)
        return -1;
    if (lease.sandbox && context_end(lease.sandbox, name, restart))
        return 0;
    return error_set(err, ERROR_NOT_FOUND, "context_not_found",
                     "the conversation has no context \"%s\"; they end when their sandbox stops",
                     name);
}
