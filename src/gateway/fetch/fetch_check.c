#include "alcove/gateway/fetch/fetch_check.h"

#include "alcove/base/clock.h"
#include "gateway/proxy/gateway_state.h"

int fetch_check_request(const struct egress *policy, const struct url *url, bool is_post,
                        struct egress_added *added, struct error *err)
{
    AUTO_FREE char *path = url_part(url, CURLUPART_PATH, 0);
    struct egress_request request = {.host = &url->host,
                                     .port = url->port,
                                     .encrypted = url->encrypted,
                                     .method = is_post ? "POST" : "GET",
                                     .path = path ? path : "/",
                                     .has_body = is_post};

    if (egress_check_host(policy, &url->host, url->port, err) < 0)
        return -1;
    return egress_http_check(policy, &request, added, err);
}

int fetch_check_url(struct gateway *gateway, const struct fetch_params *params, struct error *err)
{
    AUTO(url_release) struct url *url = &(struct url){0};
    struct egress_added unused;

    if (!url_parse(params->url, url))
        return error_field(err, "url", "url must be a whole http or https URL");
    if (fetch_check_request(params->policy, url, false, &unused, err) == 0 &&
        (!params->second_policy ||
         fetch_check_request(params->second_policy, url, false, &unused, err) == 0))
        return 0;
    gateway_log(gateway, params->mask,
                (struct gateway_record){.owner = params->owner,
                                        .host = url->host.text,
                                        .port = url->port,
                                        .address = "",
                                        .started_ms = clock_wall_ms(),
                                        .failure = err});
    return -1;
}
