/* Those on another host come last, since stopping one can take long. */
#include "service/slots/slot_choice.h"
#include "service/slots/monitor.h"
#include "service/slots/slot_private.h"
static bool is_older(const struct sandbox_slot *one, const struct sandbox_slot *other)
{
    if (one->sandbox->is_distant != other->sandbox->is_distant)
        return other->sandbox->is_distant;
    return one->used_at != other->used_at ? one->used_at < other->used_at : one < other;
}

static bool can_give(const struct sandbox_slot *slot, enum slot_choice_want want)
{
    if (want == SLOT_CHOICE_BYTES)
        return slot->slack_bytes >= MONITOR_NOTABLE_SLACK;
    return want == SLOT_CHOICE_PLACE ? slot->counted : !slot->sandbox->is_distant;
}

struct sandbox_slot *slot_choice_lock_longest_idle(struct service *service, const char *workspace,
                                                   enum slot_choice_want want)
{
    const struct sandbox_slot *passed_over = NULL;
    LOCK(&service->slots->lock);

    for (;;) {
        struct sandbox_slot *oldest = NULL;

        SLOT_EACH (slot, service->slots)
            if (slot->sandbox && !slot->busy && slot_is_in(slot, workspace) &&
                can_give(slot, want) && (!passed_over || is_older(passed_over, slot)) &&
                (!oldest || is_older(slot, oldest)))
                oldest = slot;
        if (!oldest)
            return NULL;
        if (slot_try_lock(oldest)) {
            oldest->refs++;
            return oldest;
        }
        passed_over = oldest;
    }
}

struct sandbox_slot *slot_choice_ref_largest(struct service *service, const char *workspace,
                                             int64_t limit)
{
    struct sandbox_slot *largest = NULL;
    LOCK(&service->slots->lock);

    SLOT_EACH (slot, service->slots) {
        if (!slot->busy || !slot_is_in(slot, workspace))
            continue;
        limit -= slot_memory_bytes(slot);
        if (!largest || slot_memory_bytes(slot) > slot_memory_bytes(largest))
            largest = slot;
    }
    if (limit >= 0 || !largest)
        return NULL;
    largest->refs++;
    return largest;
}

bool slot_choice_lock_if_idle(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    return !slot->busy && slot_try_lock(slot);
}
