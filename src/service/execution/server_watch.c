#include "service/execution/server_watch.h"

#include <sys/param.h>

#include "alcove/service/network/preview_address.h"

#define START_MOST_MS 10000
#define START_MOST_CPU_MS 4000
#define START_SLOWEST_LOOK_MS 25
/*
 * A program that loads its modules keeps growing. One that does not for this long, and for half of
 * what its loading took, is computing.
 */
#define STEADY_CPU_MS 250
/* More than a shell or `sleep` takes, and less than an interpreter. */
#define INTERPRETER_KB 5000
/* How long an interpreter may wait for something while it loads, as for a name's address. */
#define INTERPRETER_REST_MS 100
#define PAUSE_MOST_MS 2500

#define IDLE_LOOK_MS 250
#define QUIET_MS 1000
/* A program that sleeps may be counting; one that serves sleeps only in an endless loop. */
#define SLEEPER_QUIET_MS 3000
/* Above it the kernel chose the port, as it does for a test's own server. */
#define FIRST_EPHEMERAL_PORT 32768
#define EPHEMERAL_QUIET_MS 10000
#define DOUBTFUL_QUIET_MS 30000
#define RUNNING_LOOKS 3
/* What a server spends on housekeeping, such as watching its files. */
#define IDLE_CPU_MS 150
#define IDLE_CPU_SHARE 5

/* A sandbox that fails here has gone, or is paused; its run finds that out by itself. */
static bool look(const struct run_job *job, struct observation *seen)
{
    struct sandbox *sandbox = job->lease.sandbox;

    return sandbox->ops->observe(sandbox, &job->process, seen, &(struct error){0}) == 0 &&
           seen->processes;
}

static bool is_growing(struct server_watch_start *watch, const struct observation *seen)
{
    /* A new interpreter may follow a larger one, as a server follows its build. */
    if (seen->largest_kb >= INTERPRETER_KB &&
        (seen->memory_kb > watch->most_memory_kb || seen->newest_pid != watch->newest_pid)) {
        watch->most_memory_kb = seen->memory_kb;
        watch->newest_pid = seen->newest_pid;
        watch->grown_cpu_ms = seen->cpu_ms;
    }
    return (int64_t)seen->cpu_ms - watch->grown_cpu_ms <
           STEADY_CPU_MS + ((int64_t)watch->grown_cpu_ms - watch->first_cpu_ms) / 2;
}

/* It takes two looks, since one may fall between a process's end and its parent's waking. */
static bool has_come_to_rest(struct server_watch_start *watch, const struct observation *seen,
                             int64_t now)
{
    uint32_t timer_ms = MAX(seen->sleep_ms, seen->poll_ms);

    watch->resting_looks = seen->running ? 0 : watch->resting_looks + 1;
    if (watch->resting_looks < 2) {
        watch->resting_since = now;
        return false;
    }
    if (seen->port || seen->largest_kb < INTERPRETER_KB)
        return true;
    if (watch->awaits_pause && !watch->paused_until && timer_ms && timer_ms <= PAUSE_MOST_MS)
        watch->paused_until = now + timer_ms;
    return now >= MAX(watch->resting_since, watch->paused_until) + INTERPRETER_REST_MS;
}

bool server_watch_is_starting(struct server_watch_start *watch, const struct run_job *job)
{
    struct observation seen;
    int64_t now;

    if (!look(job, &seen))
        return false;
    now = clock_mono_ms();
    if (!watch->began_at) {
        watch->began_at = now;
        watch->first_cpu_ms = seen.cpu_ms;
    }
    if (!is_growing(watch, &seen) || has_come_to_rest(watch, &seen, now))
        return false;
    watch->look_at = now;
    if (watch->resting_looks != 1)
        watch->look_at += MIN(1 + (now - watch->began_at) / 4, START_SLOWEST_LOOK_MS);
    return now - watch->began_at < START_MOST_MS &&
           (int64_t)seen.cpu_ms - watch->first_cpu_ms < START_MOST_CPU_MS;
}

/* What it does for somebody who has a preview open is no work of its own. */
static bool has_worked(struct server_watch_idle *watch, const struct observation *seen,
                       bool has_printed, bool was_visited, int64_t now)
{
    watch->running_looks = seen->running ? watch->running_looks + 1 : 0;
    return watch->running_looks >= RUNNING_LOOKS || seen->newest_pid != watch->last.newest_pid ||
           (int64_t)seen->cpu_ms - watch->quiet_cpu_ms >
               IDLE_CPU_MS + (now - watch->quiet_since) / IDLE_CPU_SHARE ||
           (!was_visited && (has_printed || seen->accepted > watch->last.accepted));
}

/* Long enough for each timer to have gone off with nothing following. */
static int64_t quiet_needed_ms(const struct server_watch_idle *watch)
{
    const struct observation *seen = &watch->last;
    int64_t needed = QUIET_MS + (int64_t)watch->poll_ms;

    if (watch->sleep_ms)
        needed = MAX(needed, SLEEPER_QUIET_MS + 2 * (int64_t)watch->sleep_ms);
    if (seen->port >= FIRST_EPHEMERAL_PORT)
        needed = MAX(needed, EPHEMERAL_QUIET_MS);
    return seen->dialled || seen->unknown_waits ? MAX(needed, DOUBTFUL_QUIET_MS) : needed;
}

static bool has_preview(const struct run *run, uint32_t port)
{
    AUTO_JSON json_t *previews =
        preview_address_list(run->service, run->conversation, &(struct error){0});

    DOC_EACH (preview, previews)
        if (doc_int(preview, "port") == port)
            return true;
    return false;
}

/* Far cheaper than a look at the processes. */
static bool does_anything_listen(struct sandbox *sandbox)
{
    AUTO_JSON json_t *ports = sandbox->ops->ports(sandbox, &(struct error){0});

    return json_array_size(ports) > 0;
}

bool server_watch_is_serving(struct server_watch_idle *watch, const struct run_job *job,
                             uint64_t output_bytes, bool is_last)
{
    struct sandbox *sandbox = job->lease.sandbox;
    struct observation seen = {0};
    bool listens = does_anything_listen(sandbox) && look(job, &seen) && seen.port && seen.first_pid;
    unsigned visits = sandbox->visits;
    int64_t now = clock_mono_ms();

    if (!listens || !watch->quiet_since ||
        has_worked(watch, &seen, output_bytes != watch->output_bytes, visits != watch->visits,
                   now)) {
        watch->quiet_since = listens ? now : 0;
        watch->quiet_cpu_ms = seen.cpu_ms;
        watch->sleep_ms = watch->poll_ms = 0;
    }
    watch->look_at = now + IDLE_LOOK_MS;
    watch->last = seen;
    watch->output_bytes = output_bytes;
    watch->visits = visits;
    watch->sleep_ms = MAX(watch->sleep_ms, seen.sleep_ms);
    watch->poll_ms = MAX(watch->poll_ms, seen.poll_ms);
    return listens && (is_last || !seen.running) &&
           now - watch->quiet_since >= (is_last ? QUIET_MS : quiet_needed_ms(watch)) &&
           has_preview(job->run, seen.port);
}
