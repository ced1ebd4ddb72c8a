#include "api/e2b/dialect.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/base64.h"
#include "alcove/service/e2b/e2b_signature.h"
#include "alcove/service/e2b/e2b_token.h"
#include "api/e2b/connect.h"

#define NOT_IMPLEMENTED 501
#define SIGNATURE_PREFIX "v1_"
#define USER_MAX 32

static json_t *control_problem(const struct request *request, const struct error *err, int *status)
{
    (void)request;
    if (text_equal(err->code, DIALECT_NOT_SUPPORTED))
        *status = NOT_IMPLEMENTED;
    if (err->kind == ERROR_GONE)
        *status = ERROR_NOT_FOUND;
    return json_pack("{s:i, s:s, s:s}", "code", *status, "message", err->detail, "error_code",
                     err->code);
}

static bool is_of_dead_sandbox(const struct error *err)
{
    return text_equal(err->code, E2B_SANDBOX_NOT_FOUND) ||
           text_equal(err->code, "conversation_deleted");
}

/* The SDKs know a dead sandbox by these words. */
static const char *message_of(const struct error *err)
{
    return text_equal(err->code, "conversation_deleted") ? "The sandbox was not found"
                                                         : err->detail;
}

static json_t *sandbox_problem(const struct request *request, const struct error *err, int *status)
{
    json_t *problem = control_problem(request, err, status);

    if (is_of_dead_sandbox(err))
        *status = ERROR_UPSTREAM;
    doc_set_int(problem, "code", *status);
    doc_set_text(problem, "message", message_of(err));
    return problem;
}

static const char *connect_code(const struct error *err)
{
    if (is_of_dead_sandbox(err) || text_equal(err->code, SANDBOX_GONE))
        return "unavailable";
    if (text_equal(err->code, "already_exists") || text_equal(err->code, CONNECT_DEADLINE))
        return err->code;
    switch (err->kind) {
    case ERROR_INVALID:
    case ERROR_TOO_LARGE:
        return text_equal(err->code, DIALECT_NOT_SUPPORTED) ? "unimplemented" : "invalid_argument";
    case ERROR_UNAUTHENTICATED:
        return "unauthenticated";
    case ERROR_FORBIDDEN:
        return "permission_denied";
    case ERROR_NOT_FOUND:
        return "not_found";
    case ERROR_BUSY:
        return "resource_exhausted";
    case ERROR_UNAVAILABLE:
        return "unavailable";
    case ERROR_INTERNAL:
        return "internal";
    default:
        return "failed_precondition";
    }
}

json_t *dialect_connect_error(const struct error *err)
{
    return json_pack("{s:s, s:o}", "code", connect_code(err), "message",
                     doc_string(message_of(err)));
}

static json_t *connect_problem(const struct request *request, const struct error *err, int *status)
{
    return is_of_dead_sandbox(err) ? sandbox_problem(request, err, status)
                                   : dialect_connect_error(err);
}

static int admit_by(struct request *request, enum e2b_token_kind kind, const char *header,
                    struct error *err)
{
    AUTO_FREE char *token = request_copy_header(request, header);
    char id[FIELD_ID_SIZE] = "";

    if (request_id_header(request, "E2b-Sandbox-Id", id, err) < 0)
        return -1;
    if (!*id)
        return error_set(err, ERROR_UNAUTHENTICATED, "token_required",
                         "send the headers E2b-Sandbox-Id and %s", header);
    doc_set_text(request->params, "sandbox", id);
    return e2b_token_check(request->service, id, kind, token, &request->caller, err);
}

static int admit_by_access(struct request *request, struct error *err)
{
    return admit_by(request, E2B_TOKEN_ACCESS, "X-Access-Token", err);
}

static int admit_by_either(struct request *request, struct error *err)
{
    if (request_header(request, "X-Access-Token"))
        return admit_by_access(request, err);
    return admit_by(request, E2B_TOKEN_TRAFFIC, "E2B-Traffic-Access-Token", err);
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static bool read_digest(const char *text, struct e2b_signature *signature)
{
    AUTO_BUF struct buf digest = BUF_INIT(sizeof(signature->digest));

    if (!text_starts(text, SIGNATURE_PREFIX) ||
        !base64_decode(text + strlen(SIGNATURE_PREFIX), &digest) ||
        digest.length != sizeof(signature->digest))
        return false;
    memcpy(signature->digest, digest.data, digest.length);
    return true;
}

static int admit_by_signature(struct request *request, struct error *err)
{
    const json_t *query = request->query;
    const char *text = doc_text(query, "signature"), *user = doc_text(query, "username");
    bool expires = doc_get(query, "signature_expiration") != NULL;
    int64_t expiry = doc_int(query, "signature_expiration");
    AUTO_FREE char *before = NULL, *after = NULL;
    struct e2b_signature signature;
    char id[ID_SIZE];

    if (!text)
        return admit_by_access(request, err);
    /* A ":" in the user would let the signed text be read in two ways. */
    if (!read_digest(text, &signature) || (user && strchr(user, ':')))
        return error_set(err, ERROR_UNAUTHENTICATED, "invalid_token", "the signature is malformed");
    if (expires && expiry < clock_wall_ms() / 1000)
        return error_set(err, ERROR_UNAUTHENTICATED, "invalid_token",
                         "the signature is already expired");
    before =
        mem_printf("%s:%s:%s:", or_empty(doc_text(query, "path")),
                   text_equal(request->route->method, "GET") ? "read" : "write", or_empty(user));
    after = expires ? mem_printf(":%" PRId64, expiry) : NULL;
    signature.before = before;
    signature.after = or_empty(after);
    if (e2b_signature_find(request->service, &signature, id, &request->caller, err) < 0)
        return -1;
    doc_set_text(request->params, "sandbox", id);
    return 0;
}

const struct route_dialect dialect_control = {.key_header = "X-API-Key",
                                              .problem = control_problem};
const struct route_dialect dialect_sandbox = {.problem = sandbox_problem, .admit = admit_by_access};
const struct route_dialect dialect_connect = {.problem = connect_problem, .admit = admit_by_access};
const struct route_dialect dialect_signed = {.problem = sandbox_problem,
                                             .admit = admit_by_signature};
const struct route_dialect dialect_traffic = {.problem = sandbox_problem, .admit = admit_by_either};

struct guest_fs_call dialect_fs_call(struct request *request, const char *action, const char *user,
                                     const char *path)
{
    return (struct guest_fs_call){
        request->service, &request->caller, &request->sandbox->conversation,
        .action = action, .user = user,     .path = path};
}

static int confirm(const struct request *request, struct error *err)
{
    AUTO_E2B_SANDBOX struct e2b_sandbox *sandbox =
        e2b_sandbox_load(request->db, request_param(request, "sandbox"), err);

    if (!sandbox || request_confirm_key(request, err) < 0)
        return -1;
    return service_check_serving(request->service, err);
}

int dialect_reply_stream(struct request *request, struct reply_stream_params params)
{
    params.confirm = confirm;
    reply_disposition(request, NULL);
    return reply_stream_start(request, params);
}

char *dialect_print(const json_t *message)
{
    return json_dumps(message, JSON_COMPACT | JSON_ENSURE_ASCII);
}

const char *dialect_user(const struct request *request, struct error *err)
{
    const char *header = request_header(request, "Authorization");
    AUTO_BUF struct buf name = BUF_INIT(4 * USER_MAX);
    const size_t scheme = strlen("Basic ");
    size_t length;

    if (!header || strncasecmp(header, "Basic ", scheme) != 0)
        return DIALECT_USER;
    if (connect_decode(header + scheme, &name, err) < 0 ||
        (length = strcspn(buf_text(&name), ":")) == 0 || length > USER_MAX ||
        !text_printable(name.data, length))
        return error_null(error_set(err, ERROR_UNAUTHENTICATED, "unknown_user",
                                    "a user's name has 1 to %d bytes of printable text", USER_MAX));
    json_object_set_new(request->params, "user", doc_stringn(name.data, length));
    return request_param(request, "user");
}

int dialect_check_unsupported(json_t **value, struct error *err)
{
    if ((json_is_object(*value) && !json_object_size(*value)) ||
        (json_is_array(*value) && !json_array_size(*value)))
        return 0;
    return error_field(err, "", "is not supported by Alcove; see docs/e2b.md");
}

const struct field dialect_page_fields[] = {
    FIELD("limit", INT, "The most to give.", .min = 1, .max = 1000, .fallback = "100"),
    FIELD("nextToken", INT, "X-Next-Token of the page before."),
    FIELD_END,
};

int dialect_reply_page(struct request *request, json_t *rows,
                       json_t *(*show)(json_t *row, struct error *), struct error *err)
{
    size_t limit = (size_t)doc_int(request->query, "limit");
    AUTO_JSON json_t *all = rows, *shown = json_array();

    if (!all)
        return -1;
    for (size_t i = 0; i < limit && i < json_array_size(all); i++)
        if (json_array_append_new(shown, show(json_array_get(all, i), err)) < 0)
            return -1;
    if (json_array_size(all) > limit) {
        AUTO_FREE char *token =
            mem_printf("%" PRId64, doc_int(json_array_get(all, limit - 1), "serial"));

        reply_header(request, "X-Next-Token", token);
    }
    return reply_json(request, 200, TAKE(shown));
}
