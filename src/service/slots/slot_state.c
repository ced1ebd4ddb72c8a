#include "alcove/egress/egress_override.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/slots/idle.h"
#include "service/slots/monitor.h"
#include "service/slots/slot_private.h"

struct sandbox *slot_sandbox(const struct sandbox_slot *slot)
{
    return slot->sandbox;
}

struct config *slot_config(const struct sandbox_slot *slot)
{
    return slot->config;
}

bool slot_is_paused(const struct sandbox_slot *slot)
{
    return slot->paused;
}

bool slot_has_died(const struct sandbox_slot *slot)
{
    return slot->sandbox && !slot->sandbox->ops->alive(slot->sandbox);
}

bool slot_used_desktop(const struct sandbox_slot *slot)
{
    return slot->desktop_used;
}

void slot_begin(struct sandbox_slot *slot, const struct sandbox_row *row, int64_t delivered)
{
    slot->delivered = delivered;
    slot->outgrown = false;
    slot->has_notices = row->notices != NULL;
    slot->attachments_changed = slot->conversation != 0;
    slot_set_disk_bytes(slot, (uint64_t)row->disk_bytes);
}

static void set(struct sandbox_slot *slot, struct sandbox *sandbox, struct config *config,
                bool paused)
{
    AUTO(sandbox_unref)
    struct sandbox *old = slot->sandbox == sandbox ? NULL : slot->sandbox;
    AUTO_CONFIG struct config *old_config = slot->config;
    LOCK(&slot->service->slots->lock);

    slot->sandbox = sandbox;
    slot->config = config_ref(config);
    slot->paused = paused;
    slot->paused_when_idle &= paused;
    slot->counted = sandbox != NULL;
    slot->retry_at = 0;
    if (sandbox) {
        idle_schedule(slot);
        monitor_watch(slot);
    } else {
        slot->usage = (struct sandbox_usage){0};
        slot->unwritten_bytes = slot->slack_bytes = 0;
        slot->grew = slot->desktop_used = false;
        slot->measure_at = 0;
        pthread_cond_broadcast(&slot->service->slots->freed);
    }
}

void slot_set(struct sandbox_slot *slot, struct sandbox *sandbox, struct config *config,
              bool paused)
{
    set(slot, sandbox, config, paused);
    if (paused)
        run_notice_pause_all(slot->service, slot->conversation);
}

json_t *slot_skill_set(const struct sandbox_slot *slot)
{
    return slot->skill_set;
}

void slot_set_skill_set(struct sandbox_slot *slot, json_t *skill_set)
{
    AUTO_JSON json_t *old = slot->skill_set;
    LOCK(&slot->service->slots->lock);

    slot->skill_set = json_incref(skill_set);
}

uint64_t slot_disk_bytes(const struct sandbox_slot *slot)
{
    return slot->disk_bytes;
}

void slot_set_disk_bytes(struct sandbox_slot *slot, uint64_t bytes)
{
    LOCK(&slot->service->slots->lock);

    slot->disk_bytes = bytes;
    slot->unwritten_bytes = 0;
}

void slot_set_network_closed(struct sandbox_slot *slot, bool closed)
{
    slot->network_closed = closed;
}

bool slot_is_network_closed(const struct sandbox_slot *slot)
{
    return slot->network_closed;
}

int slot_override_network(struct sandbox_slot *slot, const json_t *rules, struct error *err)
{
    struct sandbox *sandbox = slot->sandbox;

    if (!sandbox || (!slot->has_override && !egress_override_has_effect(rules)))
        return 0;
    if (!sandbox->ops->override_network)
        return error_field(err, "network", "this kind of sandbox takes no network rules");
    slot->has_override = true;
    return sandbox->ops->override_network(sandbox, rules, err);
}

int slot_set_resources(struct sandbox_slot *slot, const struct config *config, struct error *err)
{
    struct sandbox *sandbox = slot->sandbox;
    struct sandbox_usage usage;

    if (!sandbox->ops->set_resources ||
        json_equal(config->resources.doc, slot->config->resources.doc))
        return 0;
    if (sandbox->ops->set_resources(sandbox, config, err) < 0 ||
        sandbox->ops->usage(sandbox, false, &usage, err) < 0)
        return -1;
    slot->outgrown = usage.disk_mb < config->resources.disk_mb;
    return 0;
}

bool slot_should_restart(struct sandbox_slot *slot)
{
    struct sandbox *sandbox = slot->sandbox;
    struct sandbox_activity activity;

    if (!sandbox || !slot->outgrown || !slot->conversation ||
        sandbox->ops->activity(sandbox, &activity, &(struct error){0}) < 0)
        return false;

    LOCK(&slot->service->slots->lock);

    return !activity.has_programs && slot->busy <= 1;
}

int slot_load_row(const struct sandbox_slot *slot, struct sandbox_row *row, struct error *err)
{
    int found = sandbox_row_load(slot->service->db, slot->conversation, row, err);

    return found == 0 ? conversation_gone(err) : found;
}

int slot_add_notices(struct sandbox_slot *slot, const json_t *notices, struct error *err)
{
    AUTO_SANDBOX_ROW struct sandbox_row row = {0};
    AUTO_JSON json_t *all = json_array();

    if (json_array_size(notices) == 0 || !slot->conversation)
        return 0;
    if (slot_load_row(slot, &row, err) < 0)
        return -1;
    json_array_extend(all, row.notices);
    DOC_EACH (notice, notices)
        notice_add(all, doc_text(notice, "code"), "%s", doc_text(notice, "detail"));
    slot->has_notices = true;
    return sandbox_row_set_notices(slot->service->db, slot->conversation, all, err);
}

int slot_add_notice(struct sandbox_slot *slot, const char *code, const char *detail,
                    struct error *err)
{
    AUTO_JSON json_t *notices = json_array();

    notice_add(notices, code, "%s", detail);
    return slot_add_notices(slot, notices, err);
}

json_t *slot_take_notices(struct sandbox_slot *slot)
{
    AUTO_SANDBOX_ROW struct sandbox_row row = {0};
    struct error err; /* they then stay for the run after */

    if (!slot->has_notices || slot_load_row(slot, &row, &err) < 0 ||
        sandbox_row_set_notices(slot->service->db, slot->conversation, NULL, &err) < 0)
        return NULL;
    slot->has_notices = false;
    return json_incref(row.notices);
}

struct config *slot_live_config(struct service *service, int64_t conversation)
{
    LOCK(&service->slots->lock);
    const struct sandbox_slot *slot = slot_look_up(service, conversation);

    return slot ? config_ref(slot->config) : NULL;
}

bool slot_is_conversation_paused(struct service *service, int64_t conversation)
{
    LOCK(&service->slots->lock);
    const struct sandbox_slot *slot = slot_look_up(service, conversation);

    return slot && slot->paused;
}

void slot_list_skill_sets(struct service *service, json_t *serials)
{
    LOCK(&service->slots->lock);

    SLOT_EACH (slot, service->slots)
        if (doc_get(slot->skill_set, "serial"))
            json_array_append(serials, doc_get(slot->skill_set, "serial"));
}

int slot_blame_deletion(const struct sandbox_slot *slot, struct error *err)
{
    if (slot->conversation &&
        db_exists(slot->service->db, &(struct error){0},
                  "SELECT 1 FROM conversations WHERE serial = ?", slot->conversation) == 0)
        return conversation_gone(err);
    return -1;
}
