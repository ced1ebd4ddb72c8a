#include "alcove/base/text.h"
#include "alcove/service/core/media_type.h"
#include "alcove/service/files/link.h"
#include "api/native/conversation/conversations.h"

static int publish(struct request *request, struct error *err)
{
    return reply_json(request, 201,
                      link_publish(request->service, &request->caller, request->conversation,
                                   request->body, false, err));
}

static int list_links(struct request *request, struct error *err)
{
    return reply_page(
        request, link_list(request->service, request->conversation->serial, &request->page, err));
}

static int revoke_link(struct request *request, struct error *err)
{
    return link_revoke(request->service, &request->caller, request->conversation,
                       request_param(request, "link"), err);
}

static int download(struct request *request, struct error *err)
{
    AUTO_JSON json_t *link = NULL;
    struct blob *blob = link_open(request->service, request_param(request, "token"), &link, err);
    const char *path = doc_text(link, "path");

    if (!blob)
        return -1;
    return conversations_reply_blob(request, blob, text_last_part(path), media_type_of(path), err);
}

static int confirm(const struct request *request, struct error *err)
{
    return link_confirm(request->service, request_param(request, "token"), err);
}

const struct route links_routes[] = {
    {"POST", NATIVE_C "/links", "publishLink", "Publish a copy of a file under a link that expires",
     NATIVE_C_READ, .statuses = {201}, .body = link_request_fields, .reply = link_fields,
     .handler = publish},
    {"GET", NATIVE_C "/links", "listLinks", "List the links that still work", NATIVE_C_READ,
     .reply = link_fields, .paged = true, .handler = list_links},
    {"DELETE", NATIVE_C "/links/{link}", "revokeLink", "Revoke a link", NATIVE_C_READ,
     .statuses = {204}, .handler = revoke_link},
    {"GET", "/v1/links/{token}", "getLink", "Download a published file", .open = true,
     .by_token = true, CONVERSATIONS_BLOB, .handler = download, .confirm = confirm},
    {0},
};
