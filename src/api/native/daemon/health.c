/* For load balancers and supervisors. */
#include "alcove/service/daemon/service.h"
#include "api/native/native.h"

static const struct field health_fields[] = {
    FIELD("status", ENUM, "Always `ok`.", .choices = FIELD_CHOICES("ok")),
    FIELD_END,
};

static int get_health(struct request *request, struct error *err)
{
    if (service_check_health(request->service, err) < 0)
        return -1;
    return reply_json(request, 200, json_pack("{s:s}", "status", "ok"));
}

static int get_readiness(struct request *request, struct error *err)
{
    if (service_check_ready(request->service, err) < 0)
        return -1;
    return reply_json(request, 200, json_pack("{s:s}", "status", "ok"));
}

const struct route health_routes[] = {
    {"GET", "/healthz", "getHealth", "Whether the daemon answers and can read its database",
     .open = true, .reply = health_fields, .handler = get_health},
    {"GET", "/readyz", "getReadiness", "Whether the daemon can take a run", .open = true,
     .reply = health_fields, .handler = get_readiness},
    {0},
};
