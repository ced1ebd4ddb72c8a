#include "alcove/service/network/preview_address.h"
#include "api/native/conversation/conversations.h"

static const struct field list_fields[] = {
    FIELD("items", LIST, "The lowest 64; none while the conversation is protected or code is off.",
          .item = FIELD_ITEM(OBJECT, .fields = preview_address_fields)),
    FIELD("next_cursor", STRING, "Always null.", .flags = FIELD_NULLABLE),
    FIELD_END,
};

static int list_ports(struct request *request, struct error *err)
{
    return reply_list(request,
                      preview_address_list(request->service, request->conversation->serial, err));
}

const struct route previews_routes[] = {
    {"GET", NATIVE_C "/ports", "listPorts", "List what listens in the sandbox, with its previews",
     NATIVE_C_READ, .reply = list_fields, .handler = list_ports},
    {0},
};
