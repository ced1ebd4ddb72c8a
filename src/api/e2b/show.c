#include "api/e2b/show.h"

#include <math.h>

#include "alcove/base/text.h"
#include "alcove/service/e2b/e2b_token.h"
#include "alcove/service/network/preview_address.h"

/* The SDKs choose their features by this version of envd, E2B's daemon in a sandbox. */
#define ENVD_VERSION "0.6.4"
#define CLIENT_ID "alcove"

static json_t *show_identity(const struct e2b_sandbox *sandbox)
{
    return json_pack("{s:s, s:s, s:s, s:s, s:s}", "sandboxID", sandbox->conversation.id,
                     "templateID", sandbox->template, "alias", sandbox->template, "clientID",
                     CLIENT_ID, "envdVersion", ENVD_VERSION);
}

static json_int_t whole(double amount)
{
    return (json_int_t)ceil(amount);
}

static json_t *show_summary(const struct e2b_sandbox *sandbox)
{
    json_t *shown = show_identity(sandbox);

    json_object_update_new(
        shown,
        json_pack("{s:s, s:s, s:s, s:I, s:I, s:I, s:O, s:[]}", "startedAt",
                  sandbox->conversation.created_at, "endAt", sandbox->ends_at, "state",
                  sandbox->paused ? "paused" : "running", "cpuCount", whole(sandbox->cpu_cores),
                  "memoryMB", whole(sandbox->memory_mb), "diskSizeMB", whole(sandbox->disk_mb),
                  "metadata", sandbox->metadata, "volumeMounts"));
    return shown;
}

json_t *show_listed(json_t *row, struct error *err)
{
    struct e2b_sandbox e2b;

    return e2b_sandbox_bind(row, &e2b, err) < 0 ? NULL : show_summary(&e2b);
}

static json_t *show_domain(const struct request *request)
{
    AUTO_FREE char *authority = preview_address_authority(request->service);

    return json_string(authority);
}

json_t *show_detail(const struct request *request, const struct e2b_sandbox *sandbox)
{
    bool ends = text_equal(sandbox->on_timeout, "end");
    json_t *shown = show_summary(sandbox);

    json_object_update_new(shown,
                           json_pack("{s:o, s:b, s:{s:O*, s:O*, s:b}, s:{s:s, s:b}}", "domain",
                                     show_domain(request), "allowInternetAccess",
                                     !doc_bool(sandbox->network, "closed"), "network", "allowOut",
                                     doc_get(sandbox->network, "allow"), "denyOut",
                                     doc_get(sandbox->network, "deny"), "allowPublicTraffic",
                                     sandbox->public, "lifecycle", "onTimeout",
                                     ends ? "kill" : "pause", "autoResume", sandbox->auto_resume));
    return shown;
}

json_t *show_access(struct request *request, const struct e2b_sandbox *sandbox, struct error *err)
{
    char token_id[ID_SIZE], access[E2B_TOKEN_SIZE], traffic[E2B_TOKEN_SIZE];
    json_t *shown;

    if (!sandbox || e2b_token_issue(request->service, &request->caller, sandbox, token_id, err) < 0)
        return NULL;
    e2b_token_format(request->service, token_id, E2B_TOKEN_ACCESS, access);
    e2b_token_format(request->service, token_id, E2B_TOKEN_TRAFFIC, traffic);
    shown = show_identity(sandbox);
    json_object_update_new(shown,
                           json_pack("{s:o, s:s, s:s}", "domain", show_domain(request),
                                     "envdAccessToken", access, "trafficAccessToken", traffic));
    return shown;
}

json_t *show_sample(const struct e2b_sandbox *sandbox, const struct usage_history_sample *sample)
{
    const struct sandbox_usage *usage = &sample->usage;
    double cores = fmax(sandbox->cpu_cores, 0.001);

    return json_pack(
        "{s:o, s:I, s:I, s:f, s:I, s:I, s:I, s:I, s:I}", "timestamp", doc_time(sample->time),
        "timestampUnix", (json_int_t)sample->time / 1000, "cpuCount", whole(sandbox->cpu_cores),
        "cpuUsedPct", fmin(round(sample->cores_in_use / cores * 10000) / 100, 100), "memUsed",
        (json_int_t)(usage->memory_bytes - usage->cached_bytes), "memCache",
        (json_int_t)usage->cached_bytes, "memTotal", whole(sandbox->memory_mb) << 20, "diskUsed",
        (json_int_t)usage->disk_used_bytes, "diskTotal", whole(sandbox->disk_mb) << 20);
}

/* Not everyone may see a configuration's limits, and none is built, so the rest is left out. */
json_t *show_template(const char *id, const char *description)
{
    return json_pack("{s:s, s:[s], s:[s], s:s, s:b, s:s, s:s}", "templateID", id, "names", id,
                     "aliases", id, "description", description, "public", false, "buildStatus",
                     "ready", "envdVersion", ENVD_VERSION);
}
