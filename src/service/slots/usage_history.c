#include "alcove/service/slots/usage_history.h"
#include "service/slots/slot_private.h"

#include "alcove/base/mem.h"

#define FRESH_MS 1000

/* Under the registry's lock. */
struct usage_history {
    size_t taken;
    struct usage_history_sample samples[USAGE_HISTORY_SAMPLES];
};

static const struct usage_history_sample *latest(const struct usage_history *history)
{
    return history && history->taken
               ? &history->samples[(history->taken - 1) % USAGE_HISTORY_SAMPLES]
               : NULL;
}

/* Gives the sandbox if it is due, and the time when it next will be. */
static struct sandbox *ref_if_due(struct sandbox_slot *slot, int64_t age_ms, int64_t *due_at)
{
    LOCK(&slot->service->slots->lock);
    const struct usage_history_sample *last = latest(slot->history);
    int64_t now = clock_wall_ms();
    bool due = !last || last->time + age_ms <= now;

    *due_at = CLOCK_NEVER;
    if (!slot->sandbox || slot->paused || slot->kept_until <= now)
        return NULL;
    *due_at = (due ? now : last->time) + age_ms;
    return due ? sandbox_ref(slot->sandbox) : NULL;
}

static void add(struct sandbox_slot *slot, struct usage_history_sample sample)
{
    LOCK(&slot->service->slots->lock);
    const struct usage_history_sample *last = latest(slot->history);

    if (last && sample.time <= last->time)
        return;
    if (last && sample.usage.cpu_us > last->usage.cpu_us)
        sample.cores_in_use = (double)(sample.usage.cpu_us - last->usage.cpu_us) / 1000 /
                              (double)(sample.time - last->time);
    if (!slot->history)
        slot->history = NEW(struct usage_history);
    slot->history->samples[slot->history->taken++ % USAGE_HISTORY_SAMPLES] = sample;
}

static int64_t measure(struct sandbox_slot *slot, int64_t age_ms)
{
    int64_t due_at;
    AUTO(sandbox_unref) struct sandbox *sandbox = ref_if_due(slot, age_ms, &due_at);
    struct usage_history_sample sample = {.time = clock_wall_ms()};
    struct error gone;

    if (sandbox && sandbox->ops->usage(sandbox, true, &sample.usage, &gone) == 0)
        add(slot, sample);
    return due_at;
}

int usage_history_round(struct service *service, int64_t *due_at, struct error *err)
{
    AUTO(slot_unref_all) struct sandbox_slot **all = slot_ref_all(service, NULL, "");

    (void)err;
    for (struct sandbox_slot **at = all; *at; at++) {
        int64_t next = measure(*at, USAGE_HISTORY_INTERVAL_MS);

        *due_at = next < *due_at ? next : *due_at;
    }
    return 0;
}

struct usage_history_sample *usage_history_read(struct service *service, int64_t conversation,
                                                size_t *count)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_find(service, conversation);
    struct usage_history_sample *samples = mem_zero(USAGE_HISTORY_SAMPLES, sizeof(*samples));

    *count = 0;
    if (!slot)
        return samples;
    measure(slot, FRESH_MS);

    LOCK(&service->slots->lock);
    size_t taken = slot->history ? slot->history->taken : 0;

    for (size_t i = taken > USAGE_HISTORY_SAMPLES ? taken - USAGE_HISTORY_SAMPLES : 0; i < taken;
         i++)
        samples[(*count)++] = slot->history->samples[i % USAGE_HISTORY_SAMPLES];
    return samples;
}
