#include "alcove/service/tenancy/key.h"
#include "api/native/resources.h"

static const struct field list_query[] = {
    FIELD("workspace", ID, "Only the keys that are tied to this workspace."),
    FIELD_END,
};

static int create_key(struct request *request, struct error *err)
{
    AUTO_JSON json_t *wanted = field_apply(key_fields, FIELD_PUT, NULL, request->input, err);

    if (!wanted)
        return -1;
    return reply_json(request, 201, key_create(request->db, &request->caller, wanted, err));
}

const struct route keys_routes[] = {
    {"GET", "/v1/keys", "listKeys", "List the keys, without their secrets", .query = list_query,
     RESOURCES_LIST(key_resource, key_fields)},
    {"POST", "/v1/keys", "createKey", "Make a key", .body = key_fields, .statuses = {201},
     .reply = key_created_fields, .handler = create_key},
    {"GET", "/v1/keys/{key}", "getKey", "Describe a key", RESOURCES_GET(key_resource, key_fields)},
    {"DELETE", "/v1/keys/{key}", "revokeKey", "Revoke a key", RESOURCES_DELETE(key_resource)},
    {0},
};
