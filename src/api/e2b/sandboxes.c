/* The control plane: making, finding and ending sandboxes. */
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_fields.h"
#include "alcove/service/tenancy/config.h"
#include "alcove/service/tenancy/conversation.h"
#include "api/e2b/dialect.h"
#include "api/e2b/show.h"

#define METADATA_MAX_BYTES (64 << 10)
#define MOST_FORKS 20

static int check_metadata(json_t **value, struct error *err)
{
    if (json_dumpb(*value, NULL, 0, JSON_COMPACT) > METADATA_MAX_BYTES)
        return error_field(err, "", "must have at most %d bytes in all", METADATA_MAX_BYTES);
    return 0;
}

static int check_denied(json_t **value, struct error *err)
{
    AUTO(egress_entry_release) struct egress_entry *entry = &(struct egress_entry){0};

    if (egress_entry_parse(json_string_value(*value), entry, err) < 0)
        return -1;
    if (entry->name)
        return error_field(err, "",
                           "must be an address or a range; to keep names out, deny "
                           "0.0.0.0/0 and allow the others");
    return egress_fields_entry.check(value, err);
}

#define UNSUPPORTED(name) FIELD(name, ANY, "Refused.", .check = dialect_check_unsupported)
#define TIMEOUT_FIELD(...) \
    FIELD("timeout", INT, "In seconds from now.", .max = E2B_SANDBOX_MAX_TIMEOUT_S, __VA_ARGS__)
#define USUAL_TIMEOUT_FIELD TIMEOUT_FIELD(.min = 1, .fallback = "300")
#define MEMORY_FIELD(name) FIELD(name, BOOL, "Whether processes are kept.", .fallback = "true")
#define INTERNET_FIELD \
    FIELD("allow_internet_access", BOOL, "False denies everything.", .fallback = "true")

static const struct field egress_fields[] = {
    FIELD("allowOut", LIST, "Exceptions to what is denied.", .item = &egress_fields_entry),
    FIELD("denyOut", LIST, "Addresses and ranges.",
          .item = FIELD_ITEM(STRING, .check = check_denied)),
    UNSUPPORTED("rules"),
    UNSUPPORTED("egressProxy"),
    UNSUPPORTED("dnsServers"),
    FIELD_END,
};

static const struct field network_fields[] = {
    FIELD_INCLUDE(egress_fields),
    FIELD("allowPublicTraffic", BOOL, "Its ports need no token.", .fallback = "true"),
    UNSUPPORTED("maskRequestHost"),
    UNSUPPORTED("httpsPorts"),
    FIELD_END,
};

static const struct field auto_resume_fields[] = {
    FIELD("enabled", BOOL, "Whether any call wakes it."),
    FIELD_END,
};

static const struct field create_fields[] = {
    FIELD("templateID", ID, "A configuration or a snapshot.", .fallback = "\"base\""),
    USUAL_TIMEOUT_FIELD,
    FIELD("metadata", MAP, "Any labels.", .item = FIELD_ITEM(STRING, .max = METADATA_MAX_BYTES),
          .check = check_metadata, .fallback = "{}"),
    FIELD("envVars", MAP, "For each of its runs.", .max = 200,
          .item = FIELD_ITEM(STRING, .max = 32768), .check = config_check_env, .fallback = "{}"),
    FIELD("secure", BOOL, "A token is always needed."),
    INTERNET_FIELD,
    FIELD("network", OBJECT, "Rules of its own.", .fields = network_fields),
    FIELD("autoPause", BOOL, "At its timeout it pauses."),
    MEMORY_FIELD("autoPauseMemory"),
    FIELD("autoResume", OBJECT, "After a pause.", .fields = auto_resume_fields),
    UNSUPPORTED("mcp"),
    UNSUPPORTED("iam"),
    UNSUPPORTED("volumeMounts"),
    FIELD_END,
};

static const struct field connect_fields[] = {
    USUAL_TIMEOUT_FIELD,
    MEMORY_FIELD("memory"),
    FIELD_END,
};

static const struct field timeout_fields[] = {TIMEOUT_FIELD(.flags = FIELD_REQUIRED), FIELD_END};
static const struct field pause_fields[] = {MEMORY_FIELD("memory"), FIELD_END};
static const struct field update_fields[] = {FIELD_INCLUDE(egress_fields), INTERNET_FIELD,
                                             FIELD_END};

static const struct field fork_fields[] = {
    USUAL_TIMEOUT_FIELD,
    FIELD("count", INT, "How many.", .min = 1, .max = MOST_FORKS, .fallback = "1"),
    FIELD_END,
};

static const struct field list_fields[] = {
    FIELD("metadata", STRING, "A query of its own.", .max = METADATA_MAX_BYTES),
    FIELD("state", LIST, "Any of these.",
          .item = FIELD_ITEM(ENUM, .choices = FIELD_CHOICES("running", "paused"))),
    FIELD("startedAfter", TIME, "Or at this time."),
    FIELD("template", ID, "As it was named, or its configuration."),
    FIELD("order", ENUM, "By their start.", .choices = FIELD_CHOICES("asc", "desc")),
    FIELD_INCLUDE(dialect_page_fields),
    FIELD_END,
};

static const struct field metrics_fields[] = {
    FIELD("start", INT, "In seconds since the epoch."),
    FIELD("end", INT, "The same."),
    FIELD_END,
};

static int64_t timeout_ms(const struct request *request)
{
    return doc_duration_ms(request->body, "timeout");
}

static json_t *read_override(const json_t *body, const json_t *lists)
{
    return json_pack("{s:b, s:O*, s:O*}", "closed", !doc_bool(body, "allow_internet_access"),
                     "allow", doc_get(lists, "allowOut"), "deny", doc_get(lists, "denyOut"));
}

static const char *read_on_timeout(const json_t *body)
{
    if (!doc_bool(body, "autoPause"))
        return "end";
    return doc_bool(body, "autoPauseMemory") ? "pause" : "stop";
}

static int create(struct request *request, struct error *err)
{
    const json_t *body = request->body;
    const char *template = doc_text(body, "templateID");
    AUTO_JSON json_t *override = read_override(body, doc_get(body, "network"));
    struct e2b_create_params params = {
        .template = template,
        .by_default = text_equal(template, "base") || text_equal(template, "code-interpreter-v1"),
        .timeout_ms = timeout_ms(request),
        .on_timeout = read_on_timeout(body),
        .auto_resume = doc_bool(body, "autoResume.enabled"),
        .public = doc_bool(body, "network.allowPublicTraffic"),
        .metadata = doc_get(body, "metadata"),
        .env = doc_get(body, "envVars"),
        .override = override,
        .idempotency_key = request_header(request, "Idempotency-Key"),
        .request = body};
    AUTO_E2B_SANDBOX struct e2b_sandbox *sandbox =
        e2b_create_sandbox(request->service, &request->caller, &params, err);

    return reply_json(request, 201, show_access(request, sandbox, err));
}

/* Or the first user's first file call would be a non-owner's. */
static int set_owner(struct request *request, const struct e2b_sandbox *sandbox, struct error *err)
{
    AUTO_CONVERSATION struct conversation *claimed = NULL;

    if (sandbox->conversation.user || !*request->caller.user)
        return 0;
    claimed = conversation_open(request->service, &request->caller, sandbox->conversation.id,
                                CONVERSATION_USE, err);
    return claimed ? 0 : -1;
}

static int connect_to(struct request *request, struct error *err)
{
    const struct e2b_sandbox *sandbox = request->sandbox;

    if (set_owner(request, sandbox, err) < 0 ||
        e2b_sandbox_resume(request->service, &request->caller, sandbox, timeout_ms(request),
                           doc_bool(request->body, "memory"), err) < 0)
        return -1;
    return reply_json(request, sandbox->paused ? 201 : 200, show_access(request, sandbox, err));
}

static int get(struct request *request, struct error *err)
{
    (void)err;
    return reply_json(request, 200, show_detail(request, request->sandbox));
}

static int kill_one(struct request *request, struct error *err)
{
    return e2b_sandbox_end(request->service, &request->caller, request->sandbox, err);
}

static int set_timeout(struct request *request, struct error *err)
{
    return e2b_sandbox_set_timeout(request->service, request->sandbox, timeout_ms(request), err);
}

static int pause_one(struct request *request, struct error *err)
{
    return e2b_sandbox_pause(request->service, &request->caller, request->sandbox,
                             doc_bool(request->body, "memory"), err);
}

static int update_network(struct request *request, struct error *err)
{
    AUTO_JSON json_t *override = read_override(request->body, request->body);

    return e2b_sandbox_set_override(request->service, &request->caller, request->sandbox, override,
                                    err);
}

/* The SDKs encode each name and value once more than a query needs. */
static char *decode_twice(char *text, struct error *err)
{
    AUTO_FREE char *once = NULL;

    for (char *plus = text; (plus = strchr(plus, '+'));)
        *plus = ' ';
    once = route_decode("metadata", text, strlen(text), err);
    return once ? route_decode("metadata", once, strlen(once), err) : NULL;
}

static json_t *read_metadata(const char *query, struct error *err)
{
    AUTO_JSON json_t *wanted = json_object();
    AUTO_FREE char *copy = mem_strdup(query);

    for (char *rest = copy, *pair; (pair = strsep(&rest, "&")) && *pair;) {
        AUTO_FREE char *name = decode_twice(strsep(&pair, "="), err);
        AUTO_FREE char *value = name && pair ? decode_twice(pair, err) : NULL;

        if (name && !pair)
            error_fill_field(err, "metadata", "metadata must be NAME=VALUE, joined by \"&\"");
        if (!value)
            return NULL;
        doc_set_text(wanted, name, value);
    }
    return TAKE(wanted);
}

/* Without /v2 the list has only those that run. */
static int list(struct request *request, struct error *err)
{
    const json_t *query = request->query, *states = doc_get(query, "state");
    AUTO_JSON json_t *metadata = read_metadata(doc_text(query, "metadata"), err);
    bool any = !json_array_size(states);
    struct e2b_sandbox_filter filter = {.running = any || doc_contains(states, "running"),
                                        .paused = any ? text_starts(request->route->pattern, "/v2")
                                                      : doc_contains(states, "paused"),
                                        .metadata = metadata,
                                        .template = doc_text(query, "template"),
                                        .started_after = doc_time_ms(query, "startedAfter"),
                                        .oldest_first = text_equal(doc_text(query, "order"), "asc"),
                                        .after = doc_int(query, "nextToken"),
                                        .most = (int)doc_int(query, "limit") + 1};

    if (!metadata)
        return -1;
    return dialect_reply_page(
        request, e2b_sandbox_list(request->db, &request->caller, &filter, err), show_listed, err);
}

static int get_metrics(struct request *request, struct error *err)
{
    int64_t start = doc_int(request->query, "start"), end = doc_int(request->query, "end");
    json_t *shown = json_array();
    size_t count;
    AUTO_FREE struct usage_history_sample *samples =
        usage_history_read(request->service, request->sandbox->conversation.serial, &count);

    (void)err;
    for (size_t i = 0; i < count; i++)
        if (samples[i].time / 1000 >= start && (!end || samples[i].time / 1000 <= end))
            json_array_append_new(shown, show_sample(request->sandbox, &samples[i]));
    return reply_json(request, 200, shown);
}

static json_t *fork_once(struct request *request)
{
    struct error err;
    AUTO_E2B_SANDBOX struct e2b_sandbox *sandbox = e2b_create_fork(
        request->service, &request->caller, request->sandbox, timeout_ms(request), &err);
    json_t *shown = show_access(request, sandbox, &err);

    if (shown)
        return json_pack("{s:o}", "sandbox", shown);
    return json_pack("{s:{s:i, s:o}}", "error", "code", (int)err.kind, "message",
                     doc_string(err.detail));
}

static int fork_some(struct request *request, struct error *err)
{
    json_t *outcomes = json_array();

    (void)err;
    for (int64_t i = 0; i < doc_int(request->body, "count"); i++)
        json_array_append_new(outcomes, fork_once(request));
    return reply_json(request, 201, outcomes);
}

#define ONE "/sandboxes/{sandbox}"

const struct route e2b_sandbox_routes[] = {
    {"POST", "/sandboxes", DIALECT_CONTROL, .body = create_fields, .handler = create},
    {"POST", "/v2/sandboxes", DIALECT_CONTROL, .body = create_fields, .handler = create},
    {"GET", "/sandboxes", DIALECT_CONTROL, .query = list_fields, .handler = list},
    {"GET", "/v2/sandboxes", DIALECT_CONTROL, .query = list_fields, .handler = list},
    {"POST", ONE "/connect", DIALECT_OWNER, .body = connect_fields, .handler = connect_to},
    {"POST", "/v2" ONE "/connect", DIALECT_OWNER, .body = connect_fields, .handler = connect_to},
    {"GET", ONE, DIALECT_OWNER, .handler = get},
    {"DELETE", ONE, DIALECT_OWNER, .statuses = {204}, .handler = kill_one},
    {"POST", ONE "/timeout", DIALECT_OWNER, .body = timeout_fields, .statuses = {204},
     .handler = set_timeout},
    {"POST", ONE "/pause", DIALECT_OWNER, .body = pause_fields, .statuses = {204},
     .handler = pause_one},
    {"PUT", ONE "/network", DIALECT_OWNER, .body = update_fields, .statuses = {204},
     .handler = update_network},
    {"GET", ONE "/metrics", DIALECT_OWNER, .query = metrics_fields, .handler = get_metrics},
    {"POST", ONE "/fork", DIALECT_OWNER, .body = fork_fields, .handler = fork_some},
    {0},
};
