#include "sandbox/local/local_egress.h"

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_fields.h"
#include "alcove/egress/egress_override.h"
#include "alcove/gateway/inspect/ca.h"
#include "alcove/gateway/proxy/sandbox_egress.h"

/* The standard template sets these itself. */
static const char *const bundle_variables[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE",
                                               "NODE_EXTRA_CA_CERTS"};

/* Gives the channel on which init answers. */
static int send_certificates(struct local_sandbox *instance, enum wire_guest_op op,
                             struct error *err)
{
    int file = ca_trust_file(gateway_ca(instance->local->gateway));

    return local_sandbox_ask_init(instance, &(struct wire_guest_request){.op = op}, file, err);
}

static void name_bundle(struct local_sandbox *instance)
{
    LOCK(&instance->lock);

    for (size_t i = 0; i < COUNT_OF(bundle_variables); i++)
        if (!doc_get(instance->environment, bundle_variables[i]))
            doc_set_text(instance->environment, bundle_variables[i], WIRE_CA_BUNDLE);
}

/* A full disk must not lock its owner out. Without the certificates, TLS only fails. */
static void trust_fully(struct local_sandbox *instance)
{
    AUTO_FD int channel = -1;
    struct wire_reply reply;
    struct error err;

    if (instance->trusts_fully || !local_sandbox_alive(&instance->sandbox))
        return;
    channel = send_certificates(instance, WIRE_TRUST_FULLY, &err);
    if (channel < 0 || local_sandbox_receive(channel, &reply, NULL,
                                             clock_mono_ms() + LOCAL_SANDBOX_WAIT_MS, &err) < 0)
        log_warn("give a sandbox the gateway's certificates: %s", err.detail);
    else
        instance->trusts_fully = true;
}

/* Init takes its requests in order, so nothing needs to wait for its answer to WIRE_TRUST. */
void local_egress_add_trust(struct local_sandbox *instance)
{
    if (atomic_exchange(&instance->trusts_gateway, true))
        return;
    name_bundle(instance);
    if (ca_has_extra(gateway_ca(instance->local->gateway)))
        trust_fully(instance);
    else
        scope_close(&(int){send_certificates(instance, WIRE_TRUST, &(struct error){0})});
}

int local_egress_connect(struct local_sandbox *instance, const struct sandbox_params *params,
                         struct error *err)
{
    struct gateway *gateway = instance->local->gateway;
    struct egress *policy =
        egress_fields_read(params->config->network, params->network_setting, err);
    struct sandbox_egress_sockets sockets;

    if (!policy)
        return -1;
    if (!params->files_only) {
        local_egress_add_trust(instance);
        if (policy->rule_count)
            trust_fully(instance);
    }
    TEXT_COPY(instance->network_setting, params->network_setting);
    sockets =
        (struct sandbox_egress_sockets){TAKE_FD(instance->listener), TAKE_FD(instance->resolver)};
    instance->egress = sandbox_egress_attach(gateway, sockets, policy, params->conversation,
                                             params->network_closed, err);
    return instance->egress ? 0 : -1;
}

void local_egress_release(struct local_sandbox *instance)
{
    sandbox_egress_detach(TAKE(instance->egress));
    scope_close(&instance->listener);
    scope_close(&instance->resolver);
}

int local_egress_set_closed(struct sandbox *sandbox, bool closed, struct error *err)
{
    (void)err;
    sandbox_egress_set_closed(local_sandbox_of(sandbox)->egress, closed);
    return 0;
}

int local_egress_set_network(struct sandbox *sandbox, const json_t *network, struct error *err)
{
    struct local_sandbox *instance = local_sandbox_of(sandbox);
    struct egress *policy = egress_fields_read(network, instance->network_setting, err);

    if (!policy)
        return -1;
    sandbox_egress_set_policy(instance->egress, policy);
    if (json_array_size(doc_get(network, "http_rules")))
        trust_fully(instance);
    return 0;
}

int local_egress_override(struct sandbox *sandbox, const json_t *rules, struct error *err)
{
    struct egress_override *override = egress_override_read(rules, err);

    if (!override)
        return -1;
    sandbox_egress_set_override(local_sandbox_of(sandbox)->egress, override);
    return 0;
}

int local_egress_set_secrets(struct sandbox *sandbox, const json_t *credentials, struct mask *mask,
                             struct error *err)
{
    struct local_sandbox *instance = local_sandbox_of(sandbox);

    if (sandbox_egress_set_secrets(instance->egress, credentials, mask, err) < 0)
        return -1;
    if (json_array_size(credentials))
        trust_fully(instance);
    return 0;
}

uint64_t local_egress_cursor(struct sandbox *sandbox)
{
    return sandbox_egress_cursor(local_sandbox_of(sandbox)->egress);
}

void local_egress_notices(struct sandbox *sandbox, uint64_t cursor, sandbox_notice_fn *each,
                          void *data)
{
    sandbox_egress_read_denials(local_sandbox_of(sandbox)->egress, cursor, each, data);
}
