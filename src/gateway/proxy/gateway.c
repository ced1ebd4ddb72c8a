#include "alcove/gateway/proxy/gateway.h"

#include <curl/curl.h>
#include <sys/resource.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/gateway/inspect/ca.h"
#include "gateway/proxy/gateway_state.h"
#include "gateway/proxy/relay.h"

#define MAX_CONNECTIONS 16384

/* At two descriptors each, connections may take a quarter of the process's. */
static size_t count_affordable_connections(void)
{
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur / 8 < MAX_CONNECTIONS ? files.rlim_cur / 8 : MAX_CONNECTIONS;
}

struct gateway *gateway_start(const struct gateway_options *options, struct error *err)
{
    struct gateway *gateway = NEW(struct gateway);

    curl_global_init(CURL_GLOBAL_DEFAULT);
    gateway->log = options->log;
    gateway->log_data = options->log_data;
    gateway->max_connections = count_affordable_connections();
    if (!(gateway->upstream = upstream_new(&options->upstream, err)) ||
        !(gateway->ca = ca_open(options->ca_pem, options->extra_ca_pem, err)) ||
        !(gateway->buffer = relay_buffer_new(err)) || !(gateway->reactor = reactor_new(err))) {
        gateway_stop(gateway);
        return NULL;
    }
    gateway->resolver = resolver_new(gateway->reactor);
    return gateway;
}

void gateway_stop(struct gateway *gateway)
{
    if (!gateway)
        return;
    resolver_free(gateway->resolver);
    reactor_free(gateway->reactor);
    relay_buffer_free(gateway->buffer);
    ca_free(gateway->ca);
    upstream_free(gateway->upstream);
    curl_global_cleanup();
    free(gateway);
}

void gateway_log(const struct gateway *gateway, const struct mask *mask,
                 struct gateway_record record)
{
    AUTO_FREE char *host = mask_text(mask, record.host), *detail = NULL;
    struct error failure;

    record.host = host;
    if (record.failure) {
        failure = *record.failure;
        detail = mask_text(mask, failure.detail);
        TEXT_COPY(failure.detail, detail);
        record.failure = &failure;
    }
    if (gateway->log)
        gateway->log(gateway->log_data, &record);
}

const struct ca *gateway_ca(const struct gateway *gateway)
{
    return gateway->ca;
}
