#include "alcove/tool/tool.h"

#include "alcove/base/text.h"
#include "alcove/service/catalog/skill_available.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/execution/run_admit.h"
#include "alcove/service/execution/run_show.h"
#include "alcove/service/storage/sandbox_row.h"
#include "tool/arguments.h"
#include "tool/result_text.h"

#define TEXT_MAX (8U << 20)

static const struct tool *const tables[] = {code_tools, file_tools, link_tools, skill_tools,
                                            calculate_tools};

static int load_conversation(struct toolbox *toolbox, struct error *err)
{
    struct db *db = toolbox->service->db;
    int found = toolbox->conversation
                    ? conversation_load(db, toolbox->caller->workspace, toolbox->conversation,
                                        &toolbox->found, err)
                    : 0;

    if (found == 0 && toolbox->conversation)
        return conversation_check_not_deleted(db, toolbox->caller, toolbox->conversation, err);
    if (found <= 0)
        return found;
    if (conversation_check_access(toolbox->caller, toolbox->found, CONVERSATION_USE, err) < 0)
        return -1;
    found = conversation_is_protected(db, toolbox->found->serial, err);
    toolbox->protected = found != 0;
    return found;
}

/* Skills are read while code is off, and the calculator is for where no configuration is chosen. */
static int load_chosen(struct toolbox *toolbox, struct run_permission_question question,
                       struct error *err)
{
    AUTO_RUN_PERMISSION struct run_permission permit = {.config =
                                                            config_ref(toolbox->permit.config)};

    question.ignore_switches = true;
    if (!permit.config && run_permission_ask(toolbox->service, toolbox->service->db,
                                             toolbox->caller, &question, &permit, err) < 0)
        return -1;
    toolbox->chosen = config_ref(permit.config ? permit.config : toolbox->service->system_default);
    return 0;
}

/* Where the template is not all that counts, any language may be there. */
static int load_languages(struct toolbox *toolbox, struct error *err)
{
    struct driver *driver = toolbox->service->driver;
    const struct config *config = toolbox->config;
    AUTO_SANDBOX_ROW struct sandbox_row row = {0};
    AUTO_JSON json_t *set = NULL;

    toolbox->languages = config && !doc_get(config->env, "PATH")
                             ? driver->ops->languages(driver, config, NULL)
                             : SANDBOX_ALL_LANGUAGES;
    if (toolbox->languages == SANDBOX_ALL_LANGUAGES)
        return 0;
    if (!(set = skill_set_load_base(toolbox->service->db, toolbox->view.serial, err)) ||
        (toolbox->found &&
         sandbox_row_load(toolbox->service->db, toolbox->found->serial, &row, err) < 0))
        return -1;
    if (*skill_set_packages(set, config).layer)
        toolbox->languages = SANDBOX_ALL_LANGUAGES;
    else if (row.disk) /* it keeps its image when the template is replaced */
        toolbox->languages = driver->ops->languages(driver, config, row.image);
    return 0;
}

int tool_open(struct toolbox *toolbox, struct error *err)
{
    struct run_permission_question question = {0};

    if (load_conversation(toolbox, err) < 0)
        return -1;
    if (toolbox->found)
        question = conversation_question(toolbox->found);
    if (run_permission_ask(toolbox->service, toolbox->service->db, toolbox->caller, &question,
                           &toolbox->permit, err) < 0 ||
        load_chosen(toolbox, question, err) < 0)
        return -1;
    if (toolbox->permit.config && toolbox->found)
        toolbox->config = slot_live_config(toolbox->service, toolbox->found->serial);
    if (!toolbox->config)
        toolbox->config = config_ref(toolbox->permit.config);
    if (skill_available_view(toolbox->service, toolbox->caller, toolbox->found, NULL,
                             &toolbox->view, err) < 0 ||
        load_languages(toolbox, err) < 0)
        return -1;
    toolbox->skills = skill_available_list(toolbox->service->db, &toolbox->view, NULL, NULL, err);
    return toolbox->skills ? 0 : -1;
}

void tool_close(struct toolbox *toolbox)
{
    conversation_free(TAKE(toolbox->found));
    conversation_free(TAKE(toolbox->entered));
    config_unref(TAKE(toolbox->config));
    config_unref(TAKE(toolbox->chosen));
    json_decref(TAKE(toolbox->skills));
    run_permission_release(&toolbox->permit);
}

const struct language *tool_language(const struct tool *tool)
{
    for (size_t i = 0; i < LANGUAGE_COUNT; i++)
        if (text_equal(languages[i].tool, tool->name))
            return &languages[i];
    return NULL;
}

/* Every template has /bin/sh, which stands in for bash. */
static int check_served(const struct toolbox *toolbox, const struct tool *tool, struct error *err)
{
    const struct language *language = tool_language(tool);

    if (!language || !toolbox->config || language->id == LANGUAGE_BASH ||
        toolbox->languages & 1U << language->id)
        return 0;
    return error_set(err, ERROR_CONFLICT, "language_missing",
                     "%s is not offered, since the template \"%s\" has no %s; use another tool",
                     tool->name, toolbox->config->template, language->interpreter);
}

static bool is_offered(const struct toolbox *toolbox, const struct tool *tool)
{
    unsigned met = (toolbox->config ? TOOL_CODE : 0) |
                   (toolbox->conversation ? TOOL_CONVERSATION : 0) |
                   (json_array_size(toolbox->skills) ? TOOL_SKILLS : 0) |
                   (toolbox->protected ? 0 : TOOL_UNPROTECTED) |
                   (text_equal(toolbox->permit.code, "no_sandbox") ? TOOL_NO_SANDBOX : 0);

    return (tool->needs & ~met) == 0 && check_served(toolbox, tool, &(struct error){0}) == 0 &&
           config_check_tool(toolbox->chosen, tool->name, &(struct error){0}) == 0;
}

bool tool_is_offered(const struct toolbox *toolbox, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct tool *tool = tables[i]; tool->name; tool++)
            if (text_equal(tool->name, name))
                return is_offered(toolbox, tool);
    return false;
}

/* Only the part of JSON Schema that every maker of models accepts. */
static json_t *schema_of(const struct field *field)
{
    static const char *const types[] = {
        [FIELD_TYPE_STRING] = "string", [FIELD_TYPE_ID] = "string",  [FIELD_TYPE_BOOL] = "boolean",
        [FIELD_TYPE_INT] = "integer",   [FIELD_TYPE_LIST] = "array", [FIELD_TYPE_NUMBER] = "number",
        [FIELD_TYPE_ANY] = "object"};

    return json_pack("{s:s, s:s*, s:o*}", "type", types[field->type], "description", field->help,
                     "items", field->item ? schema_of(field->item) : NULL);
}

static json_t *describe(const struct tool *tool)
{
    json_t *properties = json_object(), *required = json_array();

    FIELD_EACH (at, tool->fields) {
        json_object_set_new(properties, at.field.name, schema_of(&at.field));
        if (at.field.flags & FIELD_REQUIRED)
            json_array_append_new(required, json_string(at.field.name));
    }
    return json_pack("{s:s, s:s, s:{s:s, s:o, s:o}, s:b}", "name", tool->name, "description",
                     tool->description, "schema", "type", "object", "properties", properties,
                     "required", required, "read_only", tool->read_only);
}

json_t *tool_list(const struct toolbox *toolbox)
{
    json_t *list = json_array();

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct tool *tool = tables[i]; tool->name; tool++)
            if (is_offered(toolbox, tool))
                json_array_append_new(list, describe(tool));
    return list;
}

/* One that is not on offer is found too: its refusal says why, and run_admit()'s is audited. */
static const struct tool *find(const struct toolbox *toolbox, const char *name, struct error *err)
{
    AUTO_BUF struct buf offered = BUF_INIT(500);

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct tool *tool = tables[i]; tool->name; tool++) {
            if (text_equal(tool->name, name) &&
                (toolbox->conversation || !(tool->needs & TOOL_CONVERSATION)))
                return tool;
            if (is_offered(toolbox, tool))
                buf_printf(&offered, "%s%s", offered.length ? ", " : "", tool->name);
        }
    return error_null(error_set(err, ERROR_NOT_FOUND, "tool_not_found",
                                "there is no tool \"%.100s\"; there are: %s", name,
                                offered.length ? offered.data : "none"));
}

static bool is_for_the_model(const struct error *err)
{
    static const enum error_kind others[] = {ERROR_UNAUTHENTICATED, ERROR_GONE,
                                             ERROR_UNPROCESSABLE,   ERROR_BUSY,
                                             ERROR_INTERNAL,        ERROR_UNAVAILABLE};

    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (err->kind == others[i])
            return false;
    return true;
}

/* The arguments stay out of the audit, since nothing has masked them. */
static int check_available(const struct toolbox *toolbox, struct error *err)
{
    struct audit_command command = {.caller = toolbox->caller,
                                    .conversation = toolbox->conversation,
                                    .turn = toolbox->caller->turn,
                                    .agent = toolbox->found ? toolbox->found->agent.id : NULL,
                                    .config = toolbox->chosen->id,
                                    .interface = toolbox->interface,
                                    .command = toolbox->called->name};
    struct error unrecorded;

    if (config_check_tool(toolbox->chosen, toolbox->called->name, err) == 0 &&
        check_served(toolbox, toolbox->called, err) == 0)
        return 0;
    if (audit_refuse(toolbox->service->db, &command, err->code, &unrecorded) < 0)
        *err = unrecorded;
    return -1;
}

static void set_problem(struct tool_result *result, const char *code, const char *detail)
{
    if (!result->problem)
        result->problem = json_object();
    result->is_error = true;
    doc_set_text(result->problem, "code", code);
    doc_set_text(result->problem, "detail", detail);
    buf_consume(&result->text, result->text.length);
    buf_printf(&result->text, "Error: %s", detail);
}

int tool_call(struct toolbox *toolbox, const char *name, json_t *arguments,
              struct tool_result *result, struct error *err)
{
    const struct tool *tool = find(toolbox, name, err);
    AUTO_JSON json_t *valid = NULL;

    *result = (struct tool_result){.text = BUF_INIT(TEXT_MAX),
                                   .problem = json_object(),
                                   .artifacts = json_array(),
                                   .images = json_array(),
                                   .ignored = json_array()};
    if (!tool)
        return -1;
    toolbox->called = tool;
    if (check_available(toolbox, err) == 0 &&
        (valid = arguments_take(tool, arguments, result->ignored, err)) &&
        tool->call(toolbox, valid, result, err) == 0) {
        json_decref(TAKE(result->problem));
        return 0;
    }
    if (!is_for_the_model(err))
        return -1;
    set_problem(result, err->code, err->detail);
    return 0;
}

/* The notice that says why an operation failed, or NULL. */
static const json_t *failure_of(const struct tool_result *result)
{
    const json_t *notices = doc_get(result->shown_run, "notices");

    if (!doc_get(result->run->request, "tool") ||
        !text_equal(doc_text(result->shown_run, "status"), run_statuses[RUN_FAILED]))
        return NULL;
    return json_array_get(notices, json_array_size(notices) - 1);
}

static void tell_run(struct tool_result *result)
{
    struct run *run = result->run;
    AUTO_JSON json_t *defaults = field_show(run_request_fields, NULL, FIELD_VIEW_INTERNAL);
    const json_t *failure;

    result->shown_run = run_show(run, run->body ? run->body : defaults, false);
    result->is_error = result_text_of_run(run, result->shown_run, &result->text);
    json_array_extend(result->artifacts, doc_get(result->shown_run, "artifacts"));
    if ((failure = failure_of(result)))
        set_problem(result, doc_text(failure, "code"), doc_text(failure, "detail"));
}

void tool_conclude(struct tool_result *result)
{
    if (result->run)
        tell_run(result);
    arguments_tell_ignored(result->ignored, &result->text);
}

void tool_result_release(struct tool_result *result)
{
    buf_release(&result->text);
    run_unref(result->run);
    json_decref(result->problem);
    json_decref(result->shown_run);
    json_decref(result->artifacts);
    json_decref(result->images);
    json_decref(result->ignored);
    *result = (struct tool_result){0};
}

int tool_enter(struct toolbox *toolbox, struct error *err)
{
    if (run_permission_enforce(&toolbox->permit, err) < 0)
        return -1;
    toolbox->entered = conversation_open(toolbox->service, toolbox->caller, toolbox->conversation,
                                         CONVERSATION_USE, err);
    return toolbox->entered ? 0 : -1;
}

static int admit(struct toolbox *toolbox, json_t *body, const struct operation *operation,
                 struct tool_result *result, struct error *err)
{
    struct run_request request = {.caller = toolbox->caller,
                                  .conversation = toolbox->conversation,
                                  .interface = toolbox->interface,
                                  .idempotency_key = toolbox->idempotency_key,
                                  .body = body,
                                  .detached = toolbox->detached,
                                  .problem = result->problem,
                                  .tool = toolbox->called->name,
                                  .operation = operation,
                                  .api_url = toolbox->api_url};

    result->run = run_admit(toolbox->service, &request, err);
    return result->run ? 0 : -1;
}

int tool_run(struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
             struct error *err)
{
    const struct field *table =
        toolbox->conversation ? run_request_fields : run_request_one_shot_fields;
    AUTO_JSON json_t *request = json_deep_copy(arguments), *body = NULL;

    /* The shell's tool takes a `command`, which needs no `language`. */
    if (doc_get(request, "code"))
        doc_set_text(request, "language", tool_language(toolbox->called)->name);
    /* A model that asks for more time than there is gets all there is. */
    if (toolbox->config && doc_number(request, "timeout_s") > toolbox->config->timeout_s)
        json_object_set(request, "timeout_s", doc_get(toolbox->config->doc, "timeout_s"));
    body = field_complete(table, FIELD_PUT, request, err);
    return body ? admit(toolbox, body, NULL, result, err) : -1;
}

int tool_operate(struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
                 struct error *err)
{
    AUTO_JSON json_t *body = json_pack(
        "{s:s, s:O, s:i, s:i}", "tool", toolbox->called->name, "arguments", arguments,
        "max_stdout_chars", RUN_REQUEST_MAX_CHARS, "max_stderr_chars", RUN_REQUEST_MAX_CHARS);

    /* run_admit() would take a new conversation back after a refusal, which its log is to have. */
    if (toolbox->permit.config && !toolbox->found && tool_enter(toolbox, err) < 0)
        return -1;
    return admit(toolbox, body, &toolbox->called->operation, result, err);
}
