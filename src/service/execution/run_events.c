#include "alcove/service/execution/run_events.h"

#include <sys/eventfd.h>

#include "alcove/base/mem.h"
#include "alcove/service/execution/run_show.h"
#include "alcove/service/lifecycle/lease.h"

/* Texts of up to CAPTURE_CHUNK each: more than can be on its way when a program ends. */
#define MOST_SPILLED 128

struct run_follower {
    struct run *run;
    json_t *limits;
    struct lease lease;
    bool is_starter, started, finished;
    size_t turn; /* the stream to look at first, so that neither starves the other */
    uint64_t positions[RUN_STREAMS];
};

struct run_follower *run_events_join(struct run *run, const json_t *limits)
{
    struct run_follower *follower = NEW(struct run_follower);

    follower->run = run_ref(run);
    follower->limits = json_incref((json_t *)limits);
    lease_watch_run(run, &follower->lease);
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

void run_events_add_output(struct run *run, size_t stream, const char *bytes, size_t length)
{
    LOCK(&run->lock);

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

int run_events_next(struct run_follower *follower, int64_t deadline_ms, const char **name,
                    json_t **data)
{
    if (follower->finished)
        return 0;
    if (!follower->started) {
        follower->started = true;
        *name = "run";
        *data = run_show_start(follower->run);
    } else if (!await_output(follower, deadline_ms, name, data)) {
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
    free(follower);
}
