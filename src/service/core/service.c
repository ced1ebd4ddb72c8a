
#include "alcove/service/core/service.h"

static int refuse(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "stopping", "the daemon is stopping; try again");
}

int service_check_serving(const struct service *service, struct error *err)
{
    return service->stopping ? refuse(err) : 0;
}

int service_check_admitting(const struct service *service, struct error *err)
{
    return service->stopping || service->draining ? refuse(err) : 0;
}
