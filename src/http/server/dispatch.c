#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/http/handler/session_cookie.h"
#include "alcove/service/tenancy/key.h"
#include "alcove/service/tenancy/workspace.h"
#include "http/preview/browser_call.h"
#include "http/preview/proxy.h"
#include "http/server/steps.h"

/* The caller frees it. */
static char *find_key(const struct request *request)
{
    const struct route_dialect *dialect = request->route->dialect;
    AUTO_FREE char *credentials = request_copy_header(request, "Authorization");
    const size_t scheme = strlen("Bearer ");

    if (dialect && dialect->key_header && request_header(request, dialect->key_header))
        return request_copy_header(request, dialect->key_header);
    if (!credentials || strncasecmp(credentials, "Bearer ", scheme) != 0)
        return NULL;
    return mem_strdup(credentials + scheme + strspn(credentials + scheme, " "));
}

static int authenticate(struct request *request, struct error *err)
{
    AUTO_FREE char *key = find_key(request);
    AUTO_FREE char *channel = request_copy_header(request, "Alcove-Channel");
    char user[FIELD_ID_SIZE] = "";
    int signed_in = session_cookie_authenticate(request, key, err);

    if (signed_in < 0)
        return -1;
    if (!key && !signed_in)
        return error_set(err, ERROR_UNAUTHENTICATED, "key_required",
                         "send a key in the header `Authorization: Bearer KEY`");
    if ((!signed_in && key_authenticate(request->db, key, &request->caller, err) < 0) ||
        request_id_header(request, "Alcove-User", user, err) < 0 ||
        request_id_header(request, "Alcove-Owner", request->caller.owner, err) < 0 ||
        request_id_header(request, "Alcove-Turn", request->caller.turn, err) < 0)
        return -1;
    return caller_act_as(&request->caller, *user ? user : NULL, channel, err);
}

static int authorise(struct request *request, struct error *err)
{
    const char *workspace = request_param(request, "workspace");
    struct caller *caller = &request->caller;
    char named[FIELD_ID_SIZE];

    if (request->route->dialect) {
        TEXT_COPY(named, caller->spans_all ? "default" : caller->workspace);
        if (request_id_header(request, "Alcove-Workspace", named, err) < 0)
            return -1;
        workspace = named;
    }
    if (workspace && caller_enter(caller, workspace, err) < 0)
        return -1;
    if (!(caller->role & (request->route->roles | ROLE_SYSTEM_ADMIN)))
        return error_set(err, ERROR_FORBIDDEN, "forbidden",
                         "a key with the role %s may not do this; ask a %s administrator",
                         caller_role_name(caller->role),
                         request->route->roles & ROLE_WORKSPACE_ADMIN ? "workspace" : "system");
    /* A key that is tied to a workspace goes when the workspace does. */
    if (workspace && caller->spans_all && !request->route->any_workspace)
        return workspace_require(request->db, workspace, err);
    return 0;
}

struct query_reader {
    const struct field *table;
    json_t *given;
    struct error *err;
    bool failed;
};

static int read_argument(struct query_reader *reader, const char *raw_name, const char *raw_value)
{
    AUTO_FREE char *name = route_decode("query", raw_name, strlen(raw_name), reader->err);
    AUTO_FREE char *value =
        name ? route_decode(name, raw_value, strlen(raw_value), reader->err) : NULL;
    struct field field = {.type = FIELD_TYPE_STRING};

    if (!value)
        return -1;
    if (!*name && !*value)
        return 0;
    if (json_object_get(reader->given, name))
        return error_field(reader->err, name, "%s is given twice", name);
    field_find(reader->table, name, &field);
    return json_object_set_new(reader->given, name, field_from_text(&field, value));
}

static enum MHD_Result visit_argument(void *context, enum MHD_ValueKind kind, const char *name,
                                      const char *value)
{
    struct query_reader *reader = context;

    (void)kind;
    reader->failed = read_argument(reader, name, value ? value : "") < 0;
    return reader->failed ? MHD_NO : MHD_YES;
}

static int read_query(struct request *request, struct error *err)
{
    const struct route *route = request->route;
    const struct field table[] = {FIELD_INCLUDE(route->query),
                                  FIELD_INCLUDE(route->paged ? page_fields : NULL), FIELD_END};
    AUTO_JSON json_t *given = json_object();
    struct query_reader reader = {.table = table, .given = given, .err = err};

    MHD_get_connection_values(request->exchange->connection, MHD_GET_ARGUMENT_KIND, visit_argument,
                              &reader);
    if (reader.failed)
        return -1;
    request->query = field_complete(table, FIELD_PUT, given, err);
    if (!request->query)
        return -1;
    return route->paged ? page_read(request->query, &request->page, err) : 0;
}

/* Their meaning is the handler's to check. */
static int check_headers(const struct request *request, struct error *err)
{
    FIELD_EACH (at, request->route->headers) {
        const char *name = at.field.name, *value = request_header(request, name);
        size_t length = value ? strlen(value) : 0;

        if ((double)length > field_max(&at.field) || !text_valid(value, length))
            return error_field(err, name, "%s must be UTF-8 of at most %.0f bytes", name,
                               field_max(&at.field));
    }
    return 0;
}

static int refuse_size(const struct exchange *exchange, struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE, "too_large", "the body must have at most %zu bytes",
                     exchange->body.limit);
}

static int expect_body(struct exchange *exchange, struct error *err)
{
    struct request *request = &exchange->request;
    const char *coding = request_header(request, "Content-Encoding");
    size_t limit = request->route->body_limit;

    if (check_headers(request, err) < 0)
        return -1;
    if (coding && !request->route->any_coding && strcasecmp(coding, "identity") != 0)
        return error_field(err, "Content-Encoding", "send the body without a Content-Encoding");
    if (request->route->begin)
        return request->route->begin(request, err);
    if (limit == 0)
        limit = request->route->open ? ROUTE_OPEN_BODY_LIMIT : ROUTE_DEFAULT_BODY_LIMIT;
    exchange->body = BUF_INIT(limit);
    exchange->body.secret = true;
    return request_length(request) > (int64_t)exchange->body.limit ? refuse_size(exchange, err) : 0;
}

int dispatch_begin(struct exchange *exchange, const struct route *const *tables, const char *method,
                   const char *path, struct error *err)
{
    struct request *request = &exchange->request;
    struct preview_name preview;

    if (head_check(exchange, err) < 0 || browser_call_check(request, err) < 0)
        return -1;
    if (proxy_is_preview(request, &preview))
        return proxy_open(request, &preview, err);
    request->params = json_object();
    request->route = route_find(tables, method, path, request->params, exchange->allow, err);
    if (!request->route)
        return -1;
    if (request->route->dialect && request->route->dialect->admit)
        return read_query(request, err) < 0 || request->route->dialect->admit(request, err) < 0
                   ? -1
                   : expect_body(exchange, err);
    if (!request->route->open && (authenticate(request, err) < 0 || authorise(request, err) < 0))
        return -1;
    return read_query(request, err) < 0 ? -1 : expect_body(exchange, err);
}

int dispatch_receive(struct exchange *exchange, const char *bytes, size_t length, struct error *err)
{
    if (exchange->sink.write)
        return exchange->sink.write(exchange->sink.context, bytes, length, err);
    return buf_append(&exchange->body, bytes, length) < 0 ? refuse_size(exchange, err) : 0;
}

static int read_body(struct exchange *exchange, struct error *err)
{
    struct request *request = &exchange->request;
    bool patch = text_equal(request->route->method, "PATCH") || request->route->is_draft;
    struct buf *body = &exchange->body;

    request->input = body->length ? doc_parse(body->data, body->length, err) : json_object();
    buf_release(body);
    if (!request->input)
        return -1;
    /* What is valid for a resource depends on what it holds, so resource_edit() decides that. */
    if ((request->route->resource && request->route->body) || request->route->any_body)
        return 0;
    request->body =
        field_complete(request->route->body, patch ? FIELD_DRAFT : FIELD_PUT, request->input, err);
    return request->body ? 0 : -1;
}

int dispatch_finish(struct exchange *exchange, struct error *err)
{
    struct request *request = &exchange->request;

    /* A client can delay its body for as long as it likes, and so outlast its key. */
    if (request_length(request) != 0 && request_confirm_key(request, err) < 0)
        return -1;
    if (read_body(exchange, err) < 0 || admin_audit_handle(request, err) < 0)
        return -1;
    if (request->route->statuses[0] == MHD_HTTP_NO_CONTENT)
        exchange->status = MHD_HTTP_NO_CONTENT;
    return exchange->status ? 0 : error_internal(err, "the handler gave no reply");
}
