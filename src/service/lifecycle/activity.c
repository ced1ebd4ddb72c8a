#include "alcove/service/lifecycle/activity.h"

#include <math.h>
#include <sys/param.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/lifecycle/capacity.h"
#include "service/lifecycle/lifecycle.h"

/* Of one core, or of the sandbox's limit if that is less. A server that only polls stays below. */
#define BUSY_SHARE 0.01
/* Over less time, a program that waits for a core could be taken for one that sleeps. */
#define SHORTEST_PERIOD_MS 1000

/* The latest time for which computing counts as use. */
static int64_t last_counted(const struct computer *computer, int64_t rest_ms)
{
    return computer->called_at + doc_duration_ms(computer->config, "busy_ttl_s") - rest_ms;
}

/* The first period is the second half of the idle time, which leaves a server's start out. */
int64_t activity_due_at(const struct computer *computer, int64_t rest_ms)
{
    if (computer->paused || computer->load.is_idle ||
        computer->used_at >= last_counted(computer, rest_ms))
        return 0;
    if (!computer->load.since)
        return computer->used_at + rest_ms / 2;
    return MAX(computer->used_at + rest_ms, computer->load.since + SHORTEST_PERIOD_MS);
}

static bool has_computed(const json_t *config, const struct computer_load *before, uint64_t cpu_us,
                         int64_t now)
{
    double cores = fmin(doc_number(config, "resources.cpu_cores"), 1);
    double period_us = (double)(now - before->since) * 1000;

    return (double)cpu_us - (double)before->cpu_us >= period_us * cores * BUSY_SHARE;
}

bool activity_is_computing(struct service *service, int64_t conversation, const json_t *config)
{
    AUTO(computer_release) struct computer *computer = computer_find(service, conversation);
    AUTO(sandbox_release)
    struct sandbox *sandbox = computer ? computer_hold_sandbox(computer) : NULL;
    struct computer_load before = {.since = clock_wall_ms()};
    struct sandbox_activity seen;
    struct error gone; /* and then it computes nothing */

    if (!sandbox || sandbox->ops->activity(sandbox, &seen, &gone) < 0)
        return false;
    before.cpu_us = seen.cpu_us;
    clock_sleep_ms(SHORTEST_PERIOD_MS);
    return sandbox->ops->activity(sandbox, &seen, &gone) == 0 &&
           has_computed(config, &before, seen.cpu_us, clock_wall_ms());
}

static void judge(struct computer *computer, const struct sandbox_activity *seen, int64_t asked_at,
                  int64_t rest_ms)
{
    LOCK(&computer->service->computers->lock);
    int64_t now = clock_wall_ms();
    bool is_first = !computer->load.since;
    bool is_idle =
        !seen->has_programs ||
        (!is_first && !has_computed(computer->config, &computer->load, seen->cpu_us, now));

    if (computer->busy || computer->called_at >= asked_at) /* it was used meanwhile */
        return;
    if (!is_idle && !is_first)
        computer->used_at = MIN(now, last_counted(computer, rest_ms));
    computer->load = (struct computer_load){now, seen->cpu_us, is_idle};
}

void activity_measure(struct computer *computer, int64_t rest_ms)
{
    struct sandbox *sandbox = computer->sandbox;
    struct sandbox_activity seen = {0};
    int64_t asked_at = clock_wall_ms();
    struct error gone; /* and then it computes nothing */

    sandbox->ops->activity(sandbox, &seen, &gone);
    judge(computer, &seen, asked_at, rest_ms);
}

/* The janitor may have decided on a pause just before the lease was taken. */
static bool may_need_waking(struct computer *computer)
{
    LOCK(&computer->service->computers->lock);

    return computer->paused_when_idle || computer->tended;
}

/* After a failure the run is still shown, as paused. */
static void wake(struct computer *computer)
{
    COMPUTER_LOCK(computer);
    struct error err;

    if (computer->paused_when_idle && (capacity_check_volume(computer->service, &err) < 0 ||
                                       lifecycle_resume(computer, &err) < 0))
        log_warn("wake the sandbox of a run that is watched: %s", err.detail);
}

void activity_watch(struct run *run, struct lease *lease)
{
    *lease = (struct lease){0};
    if (!doc_bool(run->body, "background") || run_await(run, RUN_RUNNING, 0) > RUN_RUNNING)
        return;
    lease->computer = computer_hold(run->service, run->caller.workspace, run->conversation);
    lease_change(lease, LEASE_FILES);
    if (may_need_waking(lease->computer))
        wake(lease->computer);
}

int activity_tell_ended(struct computer *computer, struct error *err)
{
    AUTO_JSON json_t *notices = json_array();

    notice_add(notices, "programs_ended",
               "The sandbox was stopped, and the programs that were running in it have ended. "
               "Start again those that are still needed.");
    return lifecycle_tell(computer, notices, err);
}

void activity_before_stop(struct computer *computer)
{
    struct sandbox *sandbox = computer->sandbox;
    struct sandbox_activity seen;
    struct error err;

    if ((sandbox->ops->activity(sandbox, &seen, &err) < 0 || seen.has_programs) &&
        activity_tell_ended(computer, &err) < 0)
        log_warn("leave a notice: %s", err.detail);
}
