#include "alcove/service/admin/master_key.h"
#include "api/native/native.h"

static int describe(struct request *request, struct error *err)
{
    return reply_json(request, 200, vault_describe(request->db, err));
}

static int rotate(struct request *request, struct error *err)
{
    return master_key_rotate(request->service, &request->caller, err) < 0 ? -1
                                                                          : describe(request, err);
}

const struct route master_key_routes[] = {
    {"GET", "/v1/master-key", "getMasterKey", "Say which master key is in use",
     .reply = master_key_fields, .handler = describe},
    {"POST", "/v1/master-key/rotate", "rotateMasterKey",
     "Encrypt every secret with a new master key, and destroy the old one",
     .reply = master_key_fields, .handler = rotate},
    {0},
};
