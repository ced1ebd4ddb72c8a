/* JSON-RPC, and what each revision asks of a request. */

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/base/version.h"
#include "alcove/http/handler/origin.h"
#include "api/mcp/mcp.h"

#define META "io.modelcontextprotocol/"
#define STATELESS "2026-07-28"
#define UNSTATED "2025-03-26" /* it had no header for the revision */

/* Newest first. All but the first have a handshake. */
static const char *const revisions[] = {STATELESS, "2025-11-25", "2025-06-18", UNSTATED};

static const struct {
    const char *code;
    int number;
} error_numbers[] = {
    {"invalid_json", -32700},    {"invalid_request", -32600},      {"method_not_found", -32601},
    {"invalid_field", -32602},   {"tool_not_found", -32602},       {"artifact_not_found", -32602},
    {"header_mismatch", -32020}, {"unsupported_revision", -32022}, {"internal_error", -32603},
};

static bool is_stateless(const struct mcp_call *call)
{
    return text_equal(call->revision, STATELESS);
}

static json_t *list_revisions(void)
{
    json_t *list = json_array();

    for (size_t i = 0; i < COUNT_OF(revisions); i++)
        json_array_append_new(list, json_string(revisions[i]));
    return list;
}

static const char *find_revision(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(revisions); i++)
        if (text_equal(name, revisions[i]))
            return revisions[i];
    return NULL;
}

static json_t *server_info(void)
{
    return json_pack("{s:s, s:s}", "name", "alcove", "version", ALCOVE_VERSION);
}

json_t *mcp_rpc_result(const struct mcp_call *call, json_t *result)
{
    if (is_stateless(call))
        json_object_update_new(result, json_pack("{s:s, s:{s:o}}", "resultType", "complete",
                                                 "_meta", META "serverInfo", server_info()));
    return json_pack("{s:s, s:O, s:o}", "jsonrpc", "2.0", "id", call->id, "result", result);
}

json_t *mcp_rpc_error(const json_t *id, const struct error *err)
{
    int number = -32000;

    for (size_t i = 0; i < COUNT_OF(error_numbers); i++)
        if (text_equal(err->code, error_numbers[i].code))
            number = error_numbers[i].number;
    return json_pack("{s:s, s:O?, s:{s:i, s:o, s:{s:s}}}", "jsonrpc", "2.0", "id", id, "error",
                     "code", number, "message", doc_string(err->detail), "data", "code", err->code);
}

void mcp_call_free(struct mcp_call *call)
{
    if (!call)
        return;
    tool_result_release(&call->result);
    tool_close(&call->toolbox);
    free(call->api_url);
    free(call);
}

static json_t *id_of(const json_t *message)
{
    json_t *id = json_object_get(message, "id");

    return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

static json_t *problem(const struct request *request, const struct error *err, int *status)
{
    json_t *refusal = mcp_rpc_error(id_of(request->input), err);

    *status = (int)err->kind;
    if (text_equal(err->code, "unsupported_revision"))
        json_object_update_new(
            doc_get(refusal, "error.data"),
            json_pack("{s:o, s:o}", "supported", list_revisions(), "requested",
                      doc_string(request_header(request, "MCP-Protocol-Version"))));
    return refusal;
}

static json_t *describe_server(struct mcp_call *call, struct error *err)
{
    AUTO_FREE char *prompt =
        mcp_conversation_open(call, err) < 0 ? NULL : prompt_write(&call->toolbox, err);

    return prompt ? json_pack("{s:{s:{}, s:{}}, s:o}", "capabilities", "tools", "resources",
                              "instructions", doc_string(prompt))
                  : NULL;
}

static json_t *initialize(struct mcp_call *call, struct error *err)
{
    const char *agreed = find_revision(doc_unchecked_text(call->params, "protocolVersion"));
    json_t *result = describe_server(call, err);

    if (!agreed || text_equal(agreed, STATELESS))
        agreed = revisions[1];
    json_object_update_new(
        result, json_pack("{s:s, s:o}", "protocolVersion", agreed, "serverInfo", server_info()));
    return result;
}

static json_t *discover(struct mcp_call *call, struct error *err)
{
    json_t *result = describe_server(call, err);

    json_object_set_new(result, "supportedVersions", list_revisions());
    return result;
}

static json_t *ping(struct mcp_call *call, struct error *err)
{
    (void)call, (void)err;
    return json_object();
}

static json_t *list_no_templates(struct mcp_call *call, struct error *err)
{
    (void)call, (void)err;
    return json_pack("{s:[]}", "resourceTemplates");
}

static const struct field envelope_fields[] = {
    FIELD("jsonrpc", ENUM, "", .choices = FIELD_CHOICES("2.0"), .flags = FIELD_REQUIRED),
    FIELD("method", STRING, "", .flags = FIELD_REQUIRED),
    FIELD("params", MAP, "", .item = FIELD_ITEM(ANY)),
    FIELD_END,
};

static const struct field initialize_fields[] = {FIELD("protocolVersion", STRING, ""), FIELD_END};
static const struct field list_fields[] = {FIELD("cursor", STRING, ""), FIELD_END};

static const struct field call_fields[] = {
    FIELD("name", STRING, "", .flags = FIELD_REQUIRED),
    FIELD("arguments", ANY, ""),
    FIELD_END,
};

static const struct field read_fields[] = {
    FIELD("uri", STRING, "", .max = 16384, .flags = FIELD_REQUIRED),
    FIELD_END,
};

/* The protocol lets an object have other members too. */
static int check_known(const struct field *table, const json_t *object, struct error *err)
{
    AUTO_JSON json_t *known = json_object(), *valid = NULL;

    FIELD_EACH (at, table)
        json_object_set(known, at.field.name, json_object_get(object, at.field.name));
    valid = field_apply(table, FIELD_PUT, NULL, known, err);
    return valid ? 0 : -1;
}

static const struct method {
    const char *name;
    json_t *(*serve)(struct mcp_call *call, struct error *err);
    enum {
        ALWAYS,
        WITH_HANDSHAKE,
        WITHOUT_HANDSHAKE
    } when;
    bool cacheable;    /* its result must say how */
    const char *named; /* the parameter that the header Mcp-Name repeats */
    const struct field *fields;
} methods[] = {
    {"initialize", initialize, .when = WITH_HANDSHAKE, .fields = initialize_fields},
    {"ping", ping, .when = WITH_HANDSHAKE},
    {"server/discover", discover, WITHOUT_HANDSHAKE, .cacheable = true},
    {"tools/list", mcp_tools_list, .cacheable = true},
    {"tools/call", mcp_tools_call, .named = "name", .fields = call_fields},
    {"resources/list", mcp_resources_list, .cacheable = true, .fields = list_fields},
    {"resources/templates/list", list_no_templates, .cacheable = true},
    {"resources/read", mcp_resources_read, .cacheable = true, .named = "uri",
     .fields = read_fields},
};

static const struct method *find_method(const struct mcp_call *call, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (text_equal(methods[i].name, name) &&
            methods[i].when != (is_stateless(call) ? WITH_HANDSHAKE : WITHOUT_HANDSHAKE))
            return &methods[i];
    return NULL;
}

/* A proxy may have gone by the header, so it must say what the body does. */
static int check_header(const struct mcp_call *call, const char *name, const char *expected,
                        struct error *err)
{
    AUTO_FREE char *given = request_copy_header(call->request, name);

    if (given && text_equal(given, expected))
        return 0;
    return error_set(err, ERROR_INVALID, "header_mismatch",
                     "the header %s must repeat what the body says", name);
}

static int check_envelope(const struct mcp_call *call, const char *name, struct error *err)
{
    const json_t *meta = doc_get(call->params, "_meta");
    const char *stated = json_string_value(json_object_get(meta, META "protocolVersion"));
    const struct method *method = find_method(call, name);

    if (stated && check_header(call, "MCP-Protocol-Version", stated, err) < 0)
        return -1;
    if (!is_stateless(call))
        return 0;
    if (!stated || !json_is_object(json_object_get(meta, META "clientCapabilities")))
        return error_field(err, "_meta",
                           "params._meta must have " META "protocolVersion and " META
                           "clientCapabilities");
    if (check_header(call, "Mcp-Method", name, err) < 0)
        return -1;
    return method && method->named
               ? check_header(call, "Mcp-Name", doc_unchecked_text(call->params, method->named),
                              err)
               : 0;
}

static int read_message(struct mcp_call *call, const json_t *message, struct error *err)
{
    AUTO_FREE char *revision = request_copy_header(call->request, "MCP-Protocol-Version");

    call->id = id_of(message);
    call->params = doc_get(message, "params");
    if (!json_is_object(message))
        return error_set(err, ERROR_INVALID, "invalid_request",
                         "send one JSON-RPC 2.0 request or notification; batches are not taken");
    if (check_known(envelope_fields, message, err) < 0)
        return error_set(err, ERROR_INVALID, "invalid_request", "%s", err->detail);
    if (!call->id && json_object_get(message, "id"))
        return error_set(err, ERROR_INVALID, "invalid_request",
                         "id must be a string or a whole number");
    call->revision = find_revision(revision ? revision : UNSTATED);
    if (!call->revision)
        return error_set(err, ERROR_INVALID, "unsupported_revision",
                         "this revision of MCP is not spoken here; the newest is " STATELESS);
    return call->id ? check_envelope(call, doc_unchecked_text(message, "method"), err) : 0;
}

static json_t *serve(struct mcp_call *call, const struct method *method, struct error *err)
{
    json_t *result =
        check_known(method->fields, call->params, err) < 0 ? NULL : method->serve(call, err);

    /* What there is depends on the caller, and on switches that act at once. */
    if (method->cacheable && is_stateless(call))
        json_object_update_new(result,
                               json_pack("{s:i, s:s}", "ttlMs", 0, "cacheScope", "private"));
    return result;
}

/*
 * A method's failure is a reply of 200, since to older clients a 404 says that a session is lost.
 */
static int post_message(struct request *request, struct error *err)
{
    AUTO(mcp_call_free) struct mcp_call *call = NEW(struct mcp_call);
    const char *name = doc_unchecked_text(request->input, "method");
    const struct method *method;
    json_t *result;

    call->request = request;
    if (origin_check(request, err) < 0 || read_message(call, request->input, err) < 0)
        return -1;
    if (!call->id)
        return reply_status(request, 202);
    method = find_method(call, name);
    if (!method) {
        error_fill(err, ERROR_NOT_FOUND, "method_not_found", "there is no method %.100s", name);
        return is_stateless(call) ? -1 : reply_json(request, 200, mcp_rpc_error(call->id, err));
    }
    result = serve(call, method, err);
    if (json_is_null(result))
        return mcp_tools_stream(TAKE(call));
    if (!result && (err->kind == ERROR_BUSY || err->kind >= ERROR_INTERNAL))
        return -1;
    return reply_json(request, 200,
                      result ? mcp_rpc_result(call, result) : mcp_rpc_error(call->id, err));
}

static const struct route_dialect dialect = {.problem = problem};

const struct route mcp_routes[] = {
    {"POST", "/mcp", "mcp", "Call a method of MCP", .roles = ROLE_ANY, .any_body = true,
     .body_limit = RUN_REQUEST_BODY_LIMIT, .handler = post_message, .dialect = &dialect},
    {0},
};
