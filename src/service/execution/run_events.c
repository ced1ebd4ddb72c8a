#include "alcove/service/execution/run_events.h"

#include <sys/eventfd.h>
#include <sys/param.h>

#include "alcove/base/mem.h"
#include "alcove/service/execution/run_show.h"
#include "alcove/service/lifecycle/lease.h"
#include "alcove/service/network/preview_address.h"
#include "service/runs/screen.h"

/* Texts of up to CAPTURE_CHUNK each: more than can be on its way when a program ends. */
#define MOST_SPILLED 128
/* The ports are listed ever less often, from the first of these to the second. */
#define PORTS_FASTEST_MS 100
#define PORTS_SLOWEST_MS 1000

struct run_follower {
    struct run *run;
    json_t *limits;
    struct lease lease;
    bool is_starter, started, finished;
    size_t turn; /* the stream to look at first, so that neither starves the other */
    uint64_t positions[RUN_STREAMS];
    json_t *ports;              /* as last given; NULL if it gets none */
    int64_t joined_at, list_at; /* monotonic */
};

struct run_follower *run_events_join(struct run *run, const json_t *limits)
{
    struct run_follower *follower = NEW(struct run_follower);

    follower->run = run_ref(run);
    follower->limits = json_incref((json_t *)limits);
    follower->list_at = CLOCK_NEVER;
    lease_watch_run(run, &follower->lease);
    return follower;
}

struct run_follower *run_events_with_ports(struct run_follower *follower)
{
    follower->ports = json_array();
    follower->joined_at = clock_mono_ms();
    if (follower->run->conversation)
        follower->list_at = follower->joined_at + PORTS_FASTEST_MS;
    return follower;
}

/* A request that is sent again finds the place taken. */
struct run_follower *run_events_start(struct run *run, const json_t *limits)
{
    struct run_follower *follower = run_events_join(run, limits);
    LOCK(&run->lock);

    follower->is_starter = run->starter.is_reading && !run->starter.is_taken;
    run->starter.is_taken = true;
    return follower;
}

/* Those with no lock of their own are called with the run's held. */

static bool would_lose(const struct run *run, size_t stream)
{
    return run->starter.is_reading &&
           capture_would_outrun(&run->output[stream], run->starter.positions[stream]);
}

bool run_events_is_behind(struct run *run, size_t stream)
{
    LOCK(&run->lock);
    bool is_behind = would_lose(run, stream) ||
                     (run->starter.is_reading && json_array_size(run->starter.spilled[stream]));

    run->starter.is_awaited |= is_behind;
    return is_behind;
}

/* The last output of a program that has ended, or is being killed, can't be made to wait. */
static void spill(struct run *run, size_t stream)
{
    json_t **spilled = &run->starter.spilled[stream];

    while (would_lose(run, stream) && json_array_size(*spilled) < MOST_SPILLED) {
        if (!*spilled)
            *spilled = json_array();
        json_array_append_new(
            *spilled, capture_follow(&run->output[stream], &run->starter.positions[stream]));
    }
}

void run_events_add_output(struct run *run, size_t stream, const char *bytes, size_t length,
                           struct mask *mask)
{
    LOCK(&run->lock);

    if (run->is_for_model && !run->screens[stream] && screen_is_needed(bytes, length))
        run->screens[stream] = screen_new(&run->output[stream], mask);
    if (run->screens[stream])
        screen_add(run->screens[stream], bytes, length, mask);
    spill(run, stream);
    capture_add(&run->output[stream], bytes, length);
    pthread_cond_broadcast(&run->changed);
}

static void wake_io_loop(struct run *run)
{
    if (run->starter.is_awaited)
        eventfd_write(run->wake_fd, 1);
    run->starter.is_awaited = false;
}

static json_t *take_starters_text(struct run *run, size_t stream)
{
    json_t *text = json_incref(json_array_get(run->starter.spilled[stream], 0));

    if (text)
        json_array_remove(run->starter.spilled[stream], 0);
    else
        text = capture_follow(&run->output[stream], &run->starter.positions[stream]);
    if (text)
        wake_io_loop(run);
    return text;
}

static bool take_output(struct run_follower *follower, const char **name, json_t **data)
{
    struct run *run = follower->run;

    for (size_t tried = 0; tried < RUN_STREAMS; tried++) {
        size_t stream = follower->turn++ % RUN_STREAMS;
        json_t *text = follower->is_starter
                           ? take_starters_text(run, stream)
                           : capture_follow(&run->output[stream], &follower->positions[stream]);

        if (text) {
            *name = run_streams[stream];
            *data = json_pack("{s:o}", "text", text);
            return true;
        }
    }
    return false;
}

/* False when the run has ended and all its output was given. */
static bool await_output(struct run_follower *follower, int64_t deadline_ms, const char **name,
                         json_t **data)
{
    struct run *run = follower->run;
    LOCK(&run->lock);

    while (!take_output(follower, name, data)) {
        if (run->status > RUN_RUNNING)
            return false;
        if (!lock_wait(&run->changed, &run->lock, deadline_ms))
            break;
    }
    return true;
}

static bool take_ports(struct run_follower *follower, const char **name, json_t **data)
{
    struct run *run = follower->run;
    AUTO_JSON json_t *ports = NULL;
    int64_t now = clock_mono_ms();

    if (now < follower->list_at)
        return false;
    follower->list_at =
        now + MIN(PORTS_FASTEST_MS + (now - follower->joined_at) / 10, PORTS_SLOWEST_MS);
    if (run->has_process)
        ports = preview_address_list(run->service, run->conversation, &(struct error){0});
    if (!ports || json_equal(ports, follower->ports))
        return false;
    json_decref(follower->ports);
    follower->ports = json_incref(ports);
    *name = "ports";
    *data = json_pack("{s:O}", "ports", ports);
    return true;
}

static bool await_event(struct run_follower *follower, int64_t deadline_ms, const char **name,
                        json_t **data)
{
    *data = NULL;
    while (!take_ports(follower, name, data)) {
        if (!await_output(follower, MIN(deadline_ms, follower->list_at), name, data))
            return false;
        if (*data || clock_mono_ms() >= deadline_ms)
            break;
    }
    return true;
}

int run_events_next(struct run_follower *follower, int64_t deadline_ms, const char **name,
                    json_t **data)
{
    if (follower->finished)
        return 0;
    if (!follower->started) {
        follower->started = true;
        *name = "run";
        *data = run_show_start(follower->run);
    } else if (!await_event(follower, deadline_ms, name, data)) {
        follower->finished = true;
        lease_release(&follower->lease);
        *name = "result";
        *data = run_show(follower->run, follower->limits, false);
    }
    return 1;
}

void run_events_end(struct run_follower *follower)
{
    struct run *run = follower->run;

    lock_take(&run->lock);
    if (follower->is_starter) {
        run->starter.is_reading = false;
        wake_io_loop(run);
    }
    lock_release(&run->lock);
    lease_release(&follower->lease);
    run_unref(run);
    json_decref(follower->limits);
    json_decref(follower->ports);
    free(follower);
}
