#include "alcove/service/slots/slot.h"

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/daemon/scheduler.h"
#include "service/lifecycle/lifecycle.h"
#include "service/slots/monitor.h"

struct slot_registry *slot_new_registry(void)
{
    struct slot_registry *all = NEW(struct slot_registry);

    pthread_mutex_init(&all->lock, NULL);
    pthread_cond_init(&all->freed, NULL);
    return all;
}

static struct sandbox_slot **bucket_of(struct service *service, int64_t conversation)
{
    return &service->slots->buckets[(uint64_t)conversation % SLOT_BUCKETS];
}

static struct sandbox_slot *look_up(struct service *service, int64_t conversation)
{
    struct sandbox_slot *slot = conversation ? *bucket_of(service, conversation) : NULL;

    while (slot && slot->conversation != conversation)
        slot = slot->next;
    return slot;
}

struct sandbox_slot *slot_ref(struct service *service, const char *workspace, int64_t conversation)
{
    LOCK(&service->slots->lock);
    struct sandbox_slot *slot = look_up(service, conversation);

    if (!slot) {
        slot = NEW(struct sandbox_slot);
        *slot = (struct sandbox_slot){.service = service,
                                      .conversation = conversation,
                                      .copy_lock = PTHREAD_MUTEX_INITIALIZER,
                                      .editing = PTHREAD_MUTEX_INITIALIZER,
                                      .lock = PTHREAD_MUTEX_INITIALIZER,
                                      .next = *bucket_of(service, conversation)};
        slot_note_call(slot);
        TEXT_COPY(slot->workspace, workspace);
        *bucket_of(service, conversation) = slot;
    }
    slot->holders++;
    return slot;
}

struct sandbox_slot *slot_ref_again(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    slot->holders++;
    return slot;
}

struct sandbox_slot *slot_find(struct service *service, int64_t conversation)
{
    LOCK(&service->slots->lock);
    struct sandbox_slot *slot = look_up(service, conversation);

    if (slot)
        slot->holders++;
    return slot;
}

void slot_unref(struct sandbox_slot *slot)
{
    if (!slot)
        return;

    LOCK(&slot->service->slots->lock);
    struct sandbox_slot **link = bucket_of(slot->service, slot->conversation);

    if (--slot->holders > 0 || slot->sandbox)
        return;
    while (*link != slot)
        link = &(*link)->next;
    *link = slot->next;
    json_decref(slot->image);
    free(slot->meter);
    free(slot);
}

pthread_mutex_t *slot_lock(struct sandbox_slot *slot)
{
    slot->waiting++;
    pthread_mutex_lock(&slot->lock);
    slot->waiting--;
    return &slot->lock;
}

struct sandbox *slot_ref_sandbox(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    return slot->sandbox ? sandbox_ref(slot->sandbox) : NULL;
}

struct sandbox_slot **slot_ref_all(struct service *service)
{
    struct sandbox_slot **held;
    size_t count = 0;
    LOCK(&service->slots->lock);

    SLOT_EACH (slot, service->slots)
        count++;
    held = mem_zero(count + 1, sizeof(struct sandbox_slot *));
    SLOT_EACH (slot, service->slots) {
        slot->holders++;
        held[--count] = slot;
    }
    return held;
}

void slot_unref_all(struct sandbox_slot **all)
{
    for (struct sandbox_slot **at = all; *at; at++)
        slot_unref(*at);
    free(all);
}

json_t *slot_live_config(struct service *service, int64_t conversation)
{
    LOCK(&service->slots->lock);
    const struct sandbox_slot *slot = look_up(service, conversation);

    return slot ? json_incref(slot->config) : NULL;
}

/* Gives whether it is running, in which case its row gets the time when that ends. */
static bool touch_in_memory(struct service *service, int64_t conversation)
{
    LOCK(&service->slots->lock);
    struct sandbox_slot *slot = look_up(service, conversation);

    if (slot) {
        slot_note_call(slot);
        idle_schedule(slot); /* its programs are measured before the old deadline */
    }
    return slot && slot->sandbox && !slot->paused;
}

void slot_touch(struct service *service, int64_t conversation)
{
    struct error err;

    if (!touch_in_memory(service, conversation) &&
        db_exec(service->db, &err, "UPDATE sandboxes SET used_at = ? WHERE conversation = ?",
                clock_wall_ms(), conversation) < 0)
        log_warn("note the use of a sandbox: %s", err.detail);
}

void slot_note_call(struct sandbox_slot *slot)
{
    slot->used_at = slot->called_at = clock_wall_ms();
    slot->load = (struct slot_load){0};
}

void slot_note_pause(struct sandbox_slot *slot, bool when_idle)
{
    LOCK(&slot->service->slots->lock);

    slot->paused_when_idle = slot->paused && when_idle;
}

void slot_note_desktop(struct sandbox_slot *slot)
{
    slot_lock(slot);
    pthread_mutex_lock(&slot->service->slots->lock);
    slot->desktop_used |= slot->sandbox != NULL;
    idle_schedule(slot);
    pthread_mutex_unlock(&slot->service->slots->lock);
    pthread_mutex_unlock(&slot->lock);
}

bool slot_is_paused(struct service *service, int64_t conversation)
{
    LOCK(&service->slots->lock);
    const struct sandbox_slot *slot = look_up(service, conversation);

    return slot && slot->paused;
}

bool slot_is_busy(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    return slot->busy > 0;
}

bool slot_is_in(const struct sandbox_slot *slot, const char *workspace)
{
    return !workspace || text_equal(slot->workspace, workspace);
}

int64_t slot_memory_bytes(const struct sandbox_slot *slot)
{
    return (int64_t)(slot->usage.memory_bytes - slot->usage.cached_bytes);
}

int64_t slot_last_use(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    return slot->used_at;
}

int slot_refuse_during_run(struct sandbox_slot *slot, struct error *err)
{
    LOCK(&slot->service->slots->lock);

    if (slot->foreground)
        return error_set(err, ERROR_CONFLICT, "conversation_busy",
                         "a run is going on; wait for it or cancel it first");
    return 0;
}

static void set(struct sandbox_slot *slot, struct sandbox *sandbox, json_t *config, bool paused)
{
    AUTO(sandbox_unref)
    struct sandbox *old = slot->sandbox == sandbox ? NULL : slot->sandbox;
    AUTO_JSON json_t *old_config = slot->config;
    LOCK(&slot->service->slots->lock);

    slot->sandbox = sandbox;
    slot->config = json_incref(config);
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

void slot_set(struct sandbox_slot *slot, struct sandbox *sandbox, json_t *config, bool paused)
{
    set(slot, sandbox, config, paused);
    if (paused)
        run_notice_pause_all(slot->service, slot->conversation);
}

static int find_conversation(const struct sandbox_slot *slot, struct error *err)
{
    return db_int(slot->service->db, &(int64_t){0}, err,
                  "SELECT 1 FROM conversations WHERE serial = ?", slot->conversation);
}

int slot_blame_deletion(const struct sandbox_slot *slot, struct error *err)
{
    if (slot->conversation && find_conversation(slot, &(struct error){0}) == 0)
        return conversation_gone(err);
    return -1;
}

void slot_end_deleted(struct service *service, int64_t conversation)
{
    AUTO(slot_unref) struct sandbox_slot *slot = slot_find(service, conversation);

    if (!slot)
        return;
    run_stop_all(service, conversation, RUN_CANCELLED);

    SLOT_LOCK(slot);

    lifecycle_end(slot, false);
}

int slot_drop_deleted(struct service *service, const char *workspace, struct error *err)
{
    wakeup_for_scrub(service);
    return run_stop_deleted(service, workspace, err);
}
