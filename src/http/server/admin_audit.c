/* Auditing what administrators do with other people's files, by whichever route. */
#include <limits.h>
#include <string.h>

#include "alcove/base/text.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/tenancy/conversation.h"
#include "http/server/steps.h"

#define CONVERSATION "/v1/workspaces/{workspace}/conversations/{conversation}"

/*
 * By the start of a route's pattern; the first match wins. Runs, terminals, desktops, forks, new
 * links, a conversation's deletion and E2B's file calls have records of their own, whoever calls.
 */
static const struct rule {
    const char *method, *start, *action;
    bool only_reads;
} rules[] = {
    {"GET", CONVERSATION "/files/", "file.read", true},
    {"PUT", CONVERSATION "/files/", "file.write", false},
    {"DELETE", CONVERSATION "/files/", "file.delete", false},
    {"GET", CONVERSATION "/attachments/", "attachment.read", true},
    {"GET", CONVERSATION "/attachments", "attachment.list", true},
    {"PUT", CONVERSATION "/attachments/", "attachment.write", false},
    {"POST", CONVERSATION "/attachments", "attachment.write", false},
    {"DELETE", CONVERSATION "/attachments/", "attachment.delete", false},
    {"GET", CONVERSATION "/artifacts/", "artifact.read", true},
    {"GET", CONVERSATION "/artifacts", "artifact.list", true},
    {"DELETE", CONVERSATION "/artifacts/", "artifact.delete", false},
    {"GET", CONVERSATION "/runs/", "run.read", true},
    {"POST", CONVERSATION "/runs/", "run.read", true}, /* a cancel and a decision give the output */
    {"GET", CONVERSATION "/runs", "run.list", true},
    {"POST", CONVERSATION "/snapshots/", "snapshot.restore", false},
    {"DELETE", CONVERSATION "/snapshots/", "snapshot.delete", false},
    {"GET", CONVERSATION "/connections", "connection.list", true},
    /* These give URLs and tokens that open files with no key. */
    {"GET", CONVERSATION "/links", "link.list", true},
    {"GET", CONVERSATION "/ports", "port.list", true},
    {"POST", "/sandboxes/{sandbox}/connect", "sandbox.connect", true},
    {"POST", "/v2/sandboxes/{sandbox}/connect", "sandbox.connect", true},
    /* What a tool changes has a record of its own. */
    {"POST", CONVERSATION "/tools/", "tool.call", true},
    {0},
};

/* By the method in the message. */
static const struct rule mcp_rules[] = {
    {"tools/call", "", "tool.call", true},
    {"resources/read", "", "artifact.read", true},
    {"resources/list", "", "artifact.list", true},
    {0},
};

struct call {
    struct audit_file file;
    char conversation[FIELD_ID_SIZE];
    const char *path; /* that a tool is given */
};

static bool match(const struct rule *rule, const char *method, const char *pattern,
                  struct call *call)
{
    while (rule->action && !(text_equal(rule->method, method) && text_starts(pattern, rule->start)))
        rule++;
    call->file.action = rule->action;
    call->file.only_reads = rule->only_reads;
    return rule->action != NULL;
}

/* What is longer names nothing. */
static const char *short_text(const json_t *doc, const char *path)
{
    const char *text = doc_unchecked_text(doc, path);

    return text && strlen(text) <= PATH_MAX ? text : NULL;
}

/* Without the header, its conversation is the key's own. With a bad one, the handler refuses. */
static bool describe_mcp(const struct request *request, struct call *call)
{
    const json_t *params = doc_get(request->input, "params");
    const char *uri = short_text(params, "uri");

    request_id_header(request, "Alcove-Conversation", call->conversation, &(struct error){0});
    call->file.interface = "mcp";
    call->file.target = uri ? text_last_part(uri) : short_text(params, "name");
    call->path = short_text(params, "arguments.path");
    return *call->conversation &&
           match(mcp_rules, doc_unchecked_text(request->input, "method"), "", call);
}

static bool describe(const struct request *request, struct call *call)
{
    const struct route *route = request->route;

    if (text_equal(route->pattern, "/mcp"))
        return describe_mcp(request, call);
    if (!match(rules, route->method, route->pattern, call))
        return false;
    call->file.interface = route->dialect ? "e2b" : request_param(request, "tool") ? "tool" : "api";
    call->path = request_param(request, "tool") ? short_text(request->input, "path") : NULL;
    DOC_EACH_MEMBER (name, value, request->params) {
        if (text_equal(name, "conversation") || text_equal(name, "sandbox"))
            TEXT_COPY(call->conversation, json_string_value(value));
        else if (!text_equal(name, "workspace"))
            call->file.target = json_string_value(value);
    }
    return true;
}

static int handle_with_record(struct request *request, const struct call *call, struct error *err)
{
    AUTO_JSON json_t *facts = call->path ? json_pack("{s:s}", "path", call->path) : NULL;
    struct db *db = request->db;
    struct audit_file file = call->file;
    int64_t record = 0;

    file.caller = &request->caller;
    file.conversation = call->conversation;
    file.facts = facts;
    file.record = &record;
    if (!file.only_reads && audit_file(db, &file, err) < 0)
        return -1;
    if (request_handle(request, err) < 0) {
        audit_fail(db, record, err->code);
        return -1;
    }
    return file.only_reads ? audit_file(db, &file, err) : 0;
}

int admin_audit_handle(struct request *request, struct error *err)
{
    const struct caller *caller = &request->caller;
    AUTO_CONVERSATION struct conversation *conversation = NULL;
    struct call call = {0};

    if (caller->role & (ROLE_SYSTEM_ADMIN | ROLE_WORKSPACE_ADMIN) && describe(request, &call) &&
        conversation_load(request->db, caller->workspace, call.conversation, &conversation, err) <
            0)
        return -1;
    if (conversation && conversation_is_others(caller, conversation))
        return handle_with_record(request, &call, err);
    return request_handle(request, err);
}
