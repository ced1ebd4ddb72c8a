/* The code interpreter: /execute and /contexts. */
#include <strings.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/e2b/e2b_context.h"
#include "alcove/service/execution/run_context.h"
#include "alcove/service/execution/run_events.h"
#include "api/e2b/dialect.h"
#include "api/e2b/e2b.h"
#include "api/e2b/launch.h"

#define LANGUAGE_FIELD FIELD("language", STRING, "Python by default.", .max = 64)

static const struct field execute_fields[] = {
    FIELD("code", STRING, "A cell.", .max = RUN_REQUEST_BODY_LIMIT, .flags = FIELD_REQUIRED),
    FIELD("context_id", ID, "Where to run it; or else in its language's own."),
    LANGUAGE_FIELD,
    FIELD("env_vars", MAP, "For this cell.",
          .item = FIELD_ITEM(STRING, .max = RUN_REQUEST_BODY_LIMIT)),
    FIELD_END,
};

static const struct field context_fields[] = {
    LANGUAGE_FIELD,
    FIELD("cwd", STRING, "Its working folder.", .max = 3000),
    FIELD_END,
};

static const struct language *find_language(const char *name, struct error *err)
{
    const char *names[LANGUAGE_COUNT + 1] = {0};
    AUTO_FREE char *choices = NULL;

    if (!name)
        return &languages[LANGUAGE_PYTHON];
    for (const struct language *at = languages; at < languages + LANGUAGE_COUNT; at++) {
        if (strcasecmp(name, at->e2b_name) == 0 || strcasecmp(name, at->e2b_alias) == 0)
            return at;
        names[at->id] = at->e2b_name;
    }
    choices = language_join_names(names);
    return error_null(error_set(err, ERROR_INVALID, DIALECT_NOT_SUPPORTED,
                                "the language \"%s\" is not supported by Alcove; use %s", name,
                                choices));
}

/* Each language with contexts has one of its own name. Those languages come first in the table. */
static json_t *default_context(const struct language *language)
{
    return json_pack("{s:s, s:s, s:s}", "id", language->e2b_name, "language", language->e2b_name,
                     "cwd", DIALECT_HOME);
}

static json_t *find_context(const struct request *request, const char *id, struct error *err)
{
    for (size_t i = 0; language_context_names[i]; i++)
        if (text_equal(id, languages[i].e2b_name))
            return default_context(&languages[i]);
    return e2b_context_find(request->db, request->sandbox->conversation.serial, id, err);
}

struct execution {
    struct run *run;
    struct run_follower *follower;
    /* Once it has ended. A result is parsed only as it is sent, as that can make it far larger. */
    json_t *results, *last_lines;
};

static void free_execution(void *context)
{
    struct execution *execution = context;

    /* A client leaves to interrupt its cell, which would otherwise block the context. */
    if (!execution->last_lines)
        run_stop(execution->run, RUN_CANCELLED);
    run_events_end(execution->follower);
    run_unref(execution->run);
    json_decref(execution->results);
    json_decref(execution->last_lines);
    free(execution);
}

/* E2B shows a string without its quotes. */
static json_t *unquote(json_t *string)
{
    const char *text = json_string_value(string);
    size_t length = json_string_length(string);

    if (length >= 2 && (*text == '\'' || *text == '"') && text[length - 1] == *text)
        return json_stringn(text + 1, length - 2);
    return json_incref(string);
}

static json_t *show_result(const json_t *result)
{
    json_t *shown =
        json_pack("{s:s, s:b}", "type", "result", "is_main_result", doc_bool(result, "main"));

    DOC_EACH_MEMBER (name, form, (json_t *)result) {
        struct error left_out;

        if (text_equal(name, "json") || text_equal(name, "data"))
            json_object_set_new(
                shown, name,
                doc_parse(json_string_value(form), json_string_length(form), &left_out));
        else if (json_is_string(form))
            json_object_set_new(shown, name,
                                text_equal(name, "text") ? unquote(form) : json_incref(form));
    }
    return shown;
}

static json_t *show_error(const json_t *run)
{
    json_t *error = json_copy(doc_get(run, "error"));
    AUTO_FREE char *outcome = NULL;

    if (!error && text_equal(doc_text(run, "status"), "succeeded"))
        return NULL;
    if (!error) {
        outcome = doc_get(run, "exit_code")
                      ? mem_printf("exit status %d", (int)doc_int(run, "exit_code"))
                      : mem_printf("the run's status is %s", doc_text(run, "status"));
        error = json_pack("{s:s, s:o, s:s}", "name",
                          doc_get(run, "exit_code") ? "SystemExit" : "UnexpectedEndOfExecution",
                          "value", launch_add_notices(outcome, run), "traceback", "");
    }
    doc_set_text(error, "type", "error");
    return error;
}

static json_t *show_count(const struct run *run)
{
    AUTO_JSON json_t *contexts = run_context_list(run->service, run->conversation);

    DOC_EACH (context, contexts)
        if (text_equal(doc_text(context, "name"), doc_text(run->body, "context")))
            return json_pack("{s:s, s:O}", "type", "number_of_executions", "execution_count",
                             doc_get(context, "cells"));
    return NULL;
}

static json_t *list_last_lines(const struct run *run, const json_t *shown)
{
    json_t *lines = json_array();

    json_array_append_new(lines, show_error(shown));
    json_array_append_new(lines, show_count(run));
    json_array_append_new(lines, json_pack("{s:s}", "type", "end_of_execution"));
    return lines;
}

static int next_line(void *context, int64_t deadline_ms, struct reply_stream_message *message,
                     struct error *err)
{
    struct execution *execution = context;
    AUTO_JSON json_t *data = NULL;
    const char *name = NULL;

    if (json_array_size(execution->results)) {
        message->data = show_result(json_array_get(execution->results, 0));
        return json_array_remove(execution->results, 0) == 0;
    }
    if (execution->last_lines) {
        message->data = json_incref(json_array_get(execution->last_lines, 0));
        return json_array_remove(execution->last_lines, 0) == 0;
    }
    run_events_next(execution->follower, deadline_ms, &name, &data);
    if (text_equal(name, "result")) {
        if (e2b_sandbox_check_current(execution->run->service->db, execution->run->conversation,
                                      err) < 0)
            return -1;
        execution->results = json_copy(doc_get(data, "results"));
        execution->last_lines = list_last_lines(execution->run, data);
    } else if (doc_get(data, "text")) {
        message->data = json_pack("{s:s, s:O, s:I}", "type", name, "text", doc_get(data, "text"),
                                  "timestamp", (json_int_t)clock_wall_ms() * 1000000);
    }
    return 1;
}

static void write_line(struct buf *out, struct reply_stream_message message)
{
    AUTO_FREE char *text = dialect_print(message.data);

    buf_puts(out, text);
    buf_puts(out, "\n");
}

static void write_end(struct buf *out, const struct error *err)
{
    AUTO_JSON json_t *line = NULL;

    if (!err)
        return;
    line = json_pack("{s:s, s:s, s:o, s:s}", "type", "error", "name", "SandboxError", "value",
                     doc_string(err->detail), "traceback", "");
    write_line(out, (struct reply_stream_message){.data = line});
}

static const struct reply_stream_format json_lines = {"application/x-ndjson", .polls = true,
                                                      .write = write_line, .end = write_end};

static json_t *make_input(struct request *request, struct error *err)
{
    const json_t *body = request->body;
    const char *id = doc_text(body, "context_id");
    AUTO_JSON json_t *context = id ? find_context(request, id, err) : NULL;
    const struct language *language = NULL;

    if ((id && !context) ||
        !(language = find_language(doc_text(id ? context : body, "language"), err)))
        return NULL;
    if (!context)
        context = default_context(language);
    return json_pack("{s:s, s:O, s:O*, s:O, s:O*, s:i}", "language", language->name, "code",
                     doc_get(body, "code"), "context",
                     language->kernel ? doc_get(context, "id") : NULL, "cwd",
                     doc_get(context, "cwd"), "env", doc_get(body, "env_vars"), "max_stdout_chars",
                     RUN_REQUEST_MAX_CHARS);
}

static int execute(struct request *request, struct error *err)
{
    AUTO_JSON json_t *input = make_input(request, err);
    struct run_request extras = {.followed = true, .notebook = true};
    struct run *run = input ? launch_run(request, input, extras, err) : NULL;
    struct execution *execution;

    if (!run)
        return -1;
    execution = NEW(struct execution);
    *execution = (struct execution){.run = run, .follower = run_events_start(run, NULL)};
    /* The SDK's limit on the cell's time begins with the first line. */
    return dialect_reply_stream(request, (struct reply_stream_params){
                                             &json_lines, execution, next_line, free_execution,
                                             .first = json_pack("{s:s}", "type", "keepalive"),
                                             .keepalive = json_pack("{s:s}", "type", "keepalive")});
}

static int create_context(struct request *request, struct error *err)
{
    const struct language *language = find_language(doc_text(request->body, "language"), err);
    AUTO_FREE char *cwd = NULL;

    if (!language || request_open_target(request, ROUTE_TOKEN_SANDBOX, err) < 0 ||
        !(cwd = launch_find_folder(request, DIALECT_USER, doc_text(request->body, "cwd"), err)))
        return -1;
    return reply_json(request, 200,
                      e2b_context_add(request->db, request->sandbox->conversation.serial,
                                      language->e2b_name, cwd, err));
}

static int list_contexts(struct request *request, struct error *err)
{
    json_t *contexts = e2b_context_list(request->db, request->sandbox->conversation.serial, err);

    for (size_t i = 0; contexts && language_context_names[i]; i++)
        json_array_insert_new(contexts, i, default_context(&languages[i]));
    return reply_json(request, 200, contexts);
}

static int end_context(struct request *request, struct error *err)
{
    const char *id = request_param(request, "context");
    bool removes = text_equal(request->route->method, "DELETE");
    AUTO_JSON json_t *context = find_context(request, id, err);

    if (!context || e2b_context_end(request->service, request->sandbox->conversation.serial, id,
                                    removes, err) < 0)
        return -1;
    return reply_json(request, 200, json_object());
}

const struct route e2b_code_routes[] = {
    {"POST", "/execute", DIALECT_IN_SANDBOX(sandbox), .body = execute_fields,
     .body_limit = RUN_REQUEST_BODY_LIMIT, .handler = execute},
    {"POST", "/contexts", .dialect = &dialect_traffic, .body = context_fields,
     .handler = create_context},
    {"GET", "/contexts", DIALECT_IN_SANDBOX(traffic), .handler = list_contexts},
    {"DELETE", "/contexts/{context}", DIALECT_IN_SANDBOX(traffic), .handler = end_context},
    {"POST", "/contexts/{context}/restart", DIALECT_IN_SANDBOX(traffic), .handler = end_context},
    {0},
};
