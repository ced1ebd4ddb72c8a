#include "alcove/base/text.h"
#include "alcove/http/handler/origin.h"
#include "alcove/service/outputs/artifact.h"
#include "alcove/tool/tool.h"
#include "api/native/conversation/conversations.h"

static const struct field format_fields[] = {
    FIELD("format", ENUM, "Whose shape the definitions have; `openai` is Chat Completions'.",
          .choices = FIELD_CHOICES("openai", "openai_responses", "anthropic"),
          .fallback = "\"openai\""),
    FIELD_END,
};

static const struct field list_fields[] = {
    FIELD("items", LIST, "The definitions, to pass to the model.", .item = FIELD_ITEM(ANY)),
    FIELD("next_cursor", STRING, "Always null.", .flags = FIELD_NULLABLE),
    FIELD("prompt", STRING, "Facts about the sandbox, to add to the system prompt."),
    FIELD_END_AS("Tools"),
};

static const struct field image_fields[] = {
    FIELD("media_type", STRING, "PNG, JPEG, GIF or WebP."),
    FIELD("data", STRING, "Its bytes, in base64."),
    FIELD_END_AS("Image"),
};

static const struct field result_fields[] = {
    FIELD("text", STRING, "For the model."),
    FIELD("is_error", BOOL, "Whether the call was refused, made no sense, or its code failed."),
    FIELD("run", OBJECT, "If it ran code, or pulled or published a link.", .fields = runs_fields,
          .flags = FIELD_NULLABLE),
    FIELD("artifacts", LIST, "For the user.",
          .item = FIELD_ITEM(OBJECT, .fields = artifact_fields)),
    FIELD("images", LIST, "For the model to look at.",
          .item = FIELD_ITEM(OBJECT, .fields = image_fields)),
    FIELD("error", ANY, "Of a refusal: its `code` and `detail`, and what else a problem has.",
          .flags = FIELD_NULLABLE),
    FIELD_END_AS("ToolResult"),
};

static struct toolbox toolbox_of(struct request *request)
{
    return (struct toolbox){.service = request->service,
                            .caller = &request->caller,
                            .conversation = request_param(request, "conversation"),
                            .interface = "tool",
                            .idempotency_key = request_header(request, "Idempotency-Key")};
}

static json_t *define(const json_t *tool, const char *format)
{
    bool anthropic = text_equal(format, "anthropic");
    json_t *plain = json_pack("{s:O, s:O, s:O}", "name", doc_get(tool, "name"), "description",
                              doc_get(tool, "description"),
                              anthropic ? "input_schema" : "parameters", doc_get(tool, "schema"));

    if (text_equal(format, "openai"))
        return json_pack("{s:s, s:o}", "type", "function", "function", plain);
    if (!anthropic)
        json_object_update_new(plain, json_pack("{s:s, s:b}", "type", "function", "strict", false));
    return plain;
}

static int list_tools(struct request *request, struct error *err)
{
    AUTO_TOOLBOX struct toolbox toolbox = toolbox_of(request);
    AUTO_FREE char *prompt = tool_open(&toolbox, err) < 0 ? NULL : prompt_write(&toolbox, err);
    AUTO_JSON json_t *tools = prompt ? tool_list(&toolbox) : NULL;

    if (!tools)
        return -1;
    DOC_EACH_AT (i, tool, tools)
        json_array_set_new(tools, i, define(tool, doc_text(request->query, "format")));
    return reply_json(
        request, 200,
        json_pack("{s:O, s:n, s:o}", "items", tools, "next_cursor", "prompt", doc_string(prompt)));
}

static int call_tool(struct request *request, struct error *err)
{
    AUTO_FREE char *api_url = origin_of_api(request);
    AUTO_TOOLBOX struct toolbox toolbox = toolbox_of(request);
    AUTO_TOOL_RESULT struct tool_result result = {0};
    int64_t wait_ms = doc_duration_ms(request->query, "wait_s");
    bool waits;

    toolbox.api_url = api_url;
    if (runs_check_key(toolbox.idempotency_key, err) < 0 || tool_open(&toolbox, err) < 0 ||
        tool_call(&toolbox, request_param(request, "tool"), request->input, &result, err) < 0)
        return -1;
    if (result.run && wait_ms) {
        runs_await_reply(request, result.run, wait_ms);
        if (runs_confirm_reader(request, err) < 0)
            return -1;
    }
    tool_conclude(&result);
    waits = text_equal(doc_text(result.shown_run, "status"), run_statuses[RUN_AWAITING_APPROVAL]);
    return reply_json(request, waits ? 202 : 200,
                      json_pack("{s:o, s:b, s:O?, s:O, s:O, s:O?}", "text",
                                doc_string(buf_text(&result.text)), "is_error", result.is_error,
                                "run", result.shown_run, "artifacts", result.artifacts, "images",
                                result.images, "error", result.problem));
}

const struct route tools_routes[] = {
    {"GET", NATIVE_C "/tools", "listTools", "The tools for a model, and text for its prompt",
     .roles = ROLE_ANY, .query = format_fields, .reply = list_fields, .handler = list_tools},
    {"POST", NATIVE_C "/tools/{tool}", "callTool", "Call a tool with the model's arguments",
     .roles = ROLE_ANY, .statuses = {200, 202}, .query = runs_wait_fields, .any_body = true,
     .body_limit = RUN_REQUEST_BODY_LIMIT, .headers = runs_key_headers, .reply = result_fields,
     .handler = call_tool},
    {0},
};
