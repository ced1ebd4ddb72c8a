#include "alcove/base/log.h"
#include "service/slots/idle.h"
#include "service/slots/monitor.h"
#include "service/slots/slot_private.h"
#include <sys/param.h>

void slot_count_use(struct sandbox_slot *slot, int calls, int runs)
{
    LOCK(&slot->service->slots->lock);

    slot->busy += calls;
    slot->foreground += runs;
    slot_note_call(slot);
    monitor_watch(slot);
    if (slot->busy == 0) {
        idle_schedule(slot);
        pthread_cond_broadcast(&slot->service->slots->freed);
    }
}

bool slot_is_busy(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    return slot->busy > 0;
}

int slot_refuse_during_run(struct sandbox_slot *slot, struct error *err)
{
    LOCK(&slot->service->slots->lock);

    if (slot->foreground)
        return error_set(err, ERROR_CONFLICT, "conversation_busy",
                         "a run is going on; wait for it or cancel it first");
    return 0;
}

int64_t slot_last_use(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    return slot->used_at;
}

/* Gives whether it is running, in which case its row gets the time when that ends. */
static bool touch_in_memory(struct service *service, int64_t conversation)
{
    LOCK(&service->slots->lock);
    struct sandbox_slot *slot = slot_look_up(service, conversation);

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
        sandbox_row_touch(service->db, conversation, &err) < 0)
        log_warn("note the use of a sandbox: %s", err.detail);
}

void slot_keep_until(struct sandbox_slot *slot, int64_t time)
{
    LOCK(&slot->service->slots->lock);

    slot->kept_until = time;
    idle_schedule(slot);
}

void slot_note_desktop(struct sandbox_slot *slot)
{
    SLOT_LOCK(slot);
    LOCK(&slot->service->slots->lock);

    slot->desktop_used |= slot->sandbox != NULL;
    idle_schedule(slot);
}

bool slot_was_paused_when_idle(struct sandbox_slot *slot, bool or_soon)
{
    LOCK(&slot->service->slots->lock);

    return slot->paused_when_idle || (or_soon && slot->idle_task);
}

void slot_note_pause(struct sandbox_slot *slot, bool when_idle)
{
    LOCK(&slot->service->slots->lock);

    slot->paused_when_idle = slot->paused && when_idle;
}

bool slot_add_port_connection(struct sandbox_slot *slot, unsigned most)
{
    LOCK(&slot->service->slots->lock);

    return slot->port_connections < most && ++slot->port_connections;
}

void slot_drop_port_connection(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    slot->port_connections--;
}

void slot_set_copy_bytes(struct sandbox_slot *slot, int64_t bytes)
{
    LOCK(&slot->service->slots->lock);

    slot->copying_bytes = (uint64_t)bytes;
}

void slot_add_download_bytes(struct sandbox_slot *slot, int64_t bytes)
{
    LOCK(&slot->service->slots->lock);

    slot->download_bytes += (uint64_t)bytes;
}

int64_t slot_charge_output(struct sandbox_slot *slot, int64_t cost_us)
{
    const int64_t now = clock_mono_ms() * 1000;
    int64_t before = slot->output_paid_at, after;

    do
        after = MAX(before, now) + cost_us;
    while (!atomic_compare_exchange_weak(&slot->output_paid_at, &before, after));
    return after;
}
