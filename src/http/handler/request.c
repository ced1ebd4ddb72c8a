#include "alcove/http/handler/request.h"

#include <ctype.h>
#include <poll.h>
#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/e2b/e2b_sandbox.h"
#include "alcove/service/tenancy/key.h"
#include "http/handler/exchange.h"

#define CONFIRM_BYTES (1U << 20)

static int open_conversation(struct request *request, enum conversation_access access,
                             struct error *err)
{
    conversation_free(request->conversation);
    request->conversation = conversation_open(request->service, &request->caller,
                                              request_param(request, "conversation"), access, err);
    return request->conversation ? 0 : -1;
}

int request_open_target(struct request *request, enum route_target target, struct error *err)
{
    const char *id = request_param(request, "sandbox");
    struct service *service = request->service;

    e2b_sandbox_free(TAKE(request->sandbox));
    switch (target) {
    case ROUTE_READ_CONVERSATION:
        return open_conversation(request, CONVERSATION_READ, err);
    case ROUTE_USE_CONVERSATION:
        return open_conversation(request, CONVERSATION_USE, err);
    case ROUTE_MANAGE_CONVERSATION:
        return open_conversation(request, CONVERSATION_MANAGE, err);
    case ROUTE_OWN_SANDBOX:
        request->sandbox = e2b_sandbox_find(request->db, &request->caller, id, err);
        return request->sandbox ? 0 : -1;
    default:
        request->sandbox = e2b_sandbox_load(request->db, id, err);
        return request->sandbox ? e2b_sandbox_use(service, &request->caller, request->sandbox, err)
                                : -1;
    }
}

int request_handle(struct request *request, struct error *err)
{
    if (request->route->target && request_open_target(request, request->route->target, err) < 0)
        return -1;
    return request->route->handler(request, err);
}

void request_release(struct request *request)
{
    conversation_free(request->conversation);
    e2b_sandbox_free(request->sandbox);
    json_decref(request->params);
    json_decref(request->query);
    json_decref(request->body);
    json_decref(request->input);
}

const char *request_param(const struct request *request, const char *name)
{
    return doc_text(request->params, name);
}

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->exchange->connection, MHD_HEADER_KIND, name);
}

char *request_copy_header(const struct request *request, const char *name)
{
    const char *value = request_header(request, name);
    size_t length = value ? strlen(value) : 0;

    while (length > 0 && (value[length - 1] == ' ' || value[length - 1] == '\t'))
        length--;
    return value ? mem_strndup(value, length) : NULL;
}

struct header_family {
    const char *prefix;
    json_t *found;
};

static enum MHD_Result gather_header(void *context, enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
    const struct header_family *family = context;
    size_t length = strlen(family->prefix);
    AUTO_FREE char *rest = NULL;

    (void)kind;
    if (strncasecmp(name, family->prefix, length) != 0)
        return MHD_YES;
    rest = text_mend(name + length, strlen(name + length));
    for (char *at = rest; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    doc_set_text(family->found, rest, value ? value : "");
    return MHD_YES;
}

json_t *request_headers_after(const struct request *request, const char *prefix)
{
    struct header_family family = {prefix, json_object()};

    MHD_get_connection_values(request->exchange->connection, MHD_HEADER_KIND, gather_header,
                              &family);
    return family.found;
}

int request_id_header(const struct request *request, const char *name, char id[FIELD_ID_SIZE],
                      struct error *err)
{
    AUTO_FREE char *value = request_copy_header(request, name);
    AUTO_FREE char *decoded = value ? route_decode(name, value, strlen(value), err) : NULL;

    if (!value)
        return 0;
    if (!decoded || field_check_id(name, decoded, strlen(decoded), err) < 0)
        return -1;
    text_copy(id, FIELD_ID_SIZE, decoded);
    return 0;
}

bool request_accepts(const struct request *request, const char *media_type)
{
    size_t length = strlen(media_type);

    for (const char *at = request_header(request, "Accept"); at; at = strchr(at, ',')) {
        at += strspn(at, ", \t");
        if (strcspn(at, ",; \t") == length && strncasecmp(at, media_type, length) == 0)
            return true;
    }
    return false;
}

int64_t request_length(const struct request *request)
{
    const char *length = request_header(request, "Content-Length");

    if (request_header(request, "Transfer-Encoding"))
        return -1;
    return length ? strtoll(length, NULL, 10) : 0;
}

int request_confirm_key(const struct request *request, struct error *err)
{
    return request->route->open ? 0 : key_confirm(request->db, &request->caller, err);
}

int request_confirm_reader(const struct request *request, const char *conversation,
                           struct error *err)
{
    AUTO_CONVERSATION struct conversation *found =
        conversation_enter(request->db, &request->caller, conversation, CONVERSATION_READ, err);

    return found ? 0 : -1;
}

int request_confirm_download(const struct request *request, uint64_t position, size_t size,
                             struct error *err)
{
    const char *conversation = request_param(request, "conversation");

    if (position / CONFIRM_BYTES == (position + size) / CONFIRM_BYTES)
        return 0;
    if (request->route->confirm)
        return request->route->confirm(request, err);
    if (request_confirm_key(request, err) < 0)
        return -1;
    if (!conversation || request_confirm_reader(request, conversation, err) == 0)
        return 0;
    /* Whoever deletes a conversation may still be fetching the last of its files. */
    return err->kind == ERROR_GONE ? 0 : -1;
}

int request_socket(const struct request *request)
{
    return MHD_get_connection_info(request->exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
        ->connect_fd;
}

bool request_abandoned(const struct request *request)
{
    return poll(&(struct pollfd){.fd = request_socket(request), .events = POLLRDHUP}, 1, 0) > 0;
}

void request_receive(struct request *request, struct request_sink sink)
{
    request->exchange->sink = sink;
}

void *request_received(const struct request *request)
{
    return request->exchange->sink.context;
}
