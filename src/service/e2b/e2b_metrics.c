#include "alcove/service/e2b/e2b_metrics.h"

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"

#define FRESH_MS 1000

/* Under the registry's lock. */
struct meter {
    size_t taken;
    struct meter_sample samples[METER_SAMPLES];
};

static const struct meter_sample *latest(const struct meter *meter)
{
    return meter && meter->taken ? &meter->samples[(meter->taken - 1) % METER_SAMPLES] : NULL;
}

/* Gives the sandbox if it is due, and the time when it next will be. */
static struct sandbox *hold_if_due(struct computer *computer, int64_t age_ms, int64_t *due_at)
{
    LOCK(&computer->service->computers->lock);
    const struct meter_sample *last = latest(computer->meter);
    int64_t now = clock_wall_ms();
    bool due = !last || last->time + age_ms <= now;

    *due_at = CLOCK_NEVER;
    if (!computer->sandbox || computer->paused || computer->kept_until <= now)
        return NULL;
    *due_at = (due ? now : last->time) + age_ms;
    return due ? sandbox_hold(computer->sandbox) : NULL;
}

static void add(struct computer *computer, struct meter_sample sample)
{
    LOCK(&computer->service->computers->lock);
    const struct meter_sample *last = latest(computer->meter);

    if (last && sample.time <= last->time)
        return;
    if (last && sample.usage.cpu_us > last->usage.cpu_us)
        sample.cores_in_use = (double)(sample.usage.cpu_us - last->usage.cpu_us) / 1000 /
                              (double)(sample.time - last->time);
    if (!computer->meter)
        computer->meter = NEW(struct meter);
    computer->meter->samples[computer->meter->taken++ % METER_SAMPLES] = sample;
}

static int64_t measure(struct computer *computer, int64_t age_ms)
{
    int64_t due_at;
    AUTO(sandbox_release) struct sandbox *sandbox = hold_if_due(computer, age_ms, &due_at);
    struct meter_sample sample = {.time = clock_wall_ms()};
    struct error gone;

    if (sandbox && sandbox->ops->usage(sandbox, true, &sample.usage, &gone) == 0)
        add(computer, sample);
    return due_at;
}

int meter_round(struct service *service, int64_t *due_at, struct error *err)
{
    AUTO(computer_release_all) struct computer **all = computer_hold_all(service);

    (void)err;
    for (struct computer **at = all; *at; at++) {
        int64_t next = measure(*at, METER_INTERVAL_MS);

        *due_at = next < *due_at ? next : *due_at;
    }
    return 0;
}

struct meter_sample *meter_read(struct service *service, int64_t conversation, size_t *count)
{
    AUTO(computer_release) struct computer *computer = computer_find(service, conversation);
    struct meter_sample *samples = mem_zero(METER_SAMPLES, sizeof(*samples));

    *count = 0;
    if (!computer)
        return samples;
    measure(computer, FRESH_MS);

    LOCK(&service->computers->lock);
    size_t taken = computer->meter ? computer->meter->taken : 0;

    for (size_t i = taken > METER_SAMPLES ? taken - METER_SAMPLES : 0; i < taken; i++)
        samples[(*count)++] = computer->meter->samples[i % METER_SAMPLES];
    return samples;
}
