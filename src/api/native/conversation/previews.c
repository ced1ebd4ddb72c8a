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
    AUTO_CONVERSATION struct conversation *row =
        conversations_open(request, CONVERSATION_READ, err);

    if (!row)
        return -1;
    return reply_list(request, preview_address_list(request->service, row->serial, err));
}

const struct route previews_routes[] = {
    {"GET", NATIVE_C "/ports", "listPorts", "List what listens in the sandbox, with its previews",
     .roles = ROLE_ANY, .reply = list_fields, .handler = list_ports},
    {0},
};
