#include "alcove/sandbox/local/outlet.h"

#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/gateway/authority.h"
#include "alcove/gateway/uplink.h"
#include "alcove/policy/egress_fields.h"
#include "alcove/policy/narrowing.h"

/* The standard template sets these itself. */
static const char *const bundle_variables[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE",
                                               "NODE_EXTRA_CA_CERTS"};

static int send_certificates(struct instance *instance, const char *pem, struct error *err)
{
    static const struct wire_guest_request request = {.op = WIRE_TRUST};
    AUTO_FD int file = fs_sealed("certificates", pem, strlen(pem), err);
    AUTO_FD int channel = file < 0 ? -1 : instance_ask_init(instance, &request, file, err);
    struct wire_reply reply;

    if (channel < 0)
        return -1;
    return instance_receive(channel, &reply, NULL, clock_mono_ms() + INSTANCE_WAIT_MS, err);
}

static void name_bundle(struct instance *instance)
{
    LOCK(&instance->lock);

    for (size_t i = 0; i < COUNT_OF(bundle_variables); i++)
        if (!doc_get(instance->environment, bundle_variables[i]))
            doc_set_text(instance->environment, bundle_variables[i], WIRE_CA_BUNDLE);
}

/* A full disk must not lock its owner out. Without the certificates, TLS only fails. */
static void add_trust(struct instance *instance, bool in_gateway)
{
    const char *pem = authority_additions(gateway_authority(instance->local->gateway), in_gateway);
    struct error err;

    if (!*pem)
        return;
    if (send_certificates(instance, pem, &err) < 0) {
        log_warn("give a sandbox the gateway's certificates: %s", err.detail);
        return;
    }
    name_bundle(instance);
    instance->trusts_gateway = in_gateway;
}

int outlet_connect(struct instance *instance, const struct sandbox_order *order, struct error *err)
{
    struct gateway *gateway = instance->local->gateway;
    struct egress *policy =
        egress_fields_read(doc_get(order->config, "network"), order->network_setting, err);
    struct uplink_sockets sockets;

    if (!policy)
        return -1;
    add_trust(instance, policy->rule_count > 0);
    sockets = (struct uplink_sockets){TAKE_FD(instance->listener), TAKE_FD(instance->resolver)};
    instance->uplink =
        uplink_attach(gateway, sockets, policy, order->conversation, order->network_closed, err);
    return instance->uplink ? 0 : -1;
}

void outlet_release(struct instance *instance)
{
    uplink_detach(TAKE(instance->uplink));
    scope_close(&instance->listener);
    scope_close(&instance->resolver);
}

int outlet_set_closed(struct sandbox *sandbox, bool closed, struct error *err)
{
    (void)err;
    uplink_set_closed(instance_of(sandbox)->uplink, closed);
    return 0;
}

int outlet_narrow(struct sandbox *sandbox, const json_t *rules, struct error *err)
{
    struct narrowing *narrowing = narrowing_read(rules, err);

    if (!narrowing)
        return -1;
    uplink_narrow(instance_of(sandbox)->uplink, narrowing);
    return 0;
}

int outlet_set_secrets(struct sandbox *sandbox, const json_t *credentials, struct mask *mask,
                       struct error *err)
{
    struct instance *instance = instance_of(sandbox);

    if (uplink_set_secrets(instance->uplink, credentials, mask, err) < 0)
        return -1;
    if (json_array_size(credentials) && !instance->trusts_gateway && instance_alive(sandbox))
        add_trust(instance, true);
    return 0;
}

uint64_t outlet_cursor(struct sandbox *sandbox)
{
    return uplink_cursor(instance_of(sandbox)->uplink);
}

void outlet_notices(struct sandbox *sandbox, uint64_t cursor, sandbox_notice_fn *each, void *data)
{
    uplink_read_denials(instance_of(sandbox)->uplink, cursor, each, data);
}
