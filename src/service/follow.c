#include "alcove/service/follow.h"

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"

struct follower {
    struct run *run;
    json_t *limits;
    bool greeted, finished;
    size_t turn; /* the stream to look at first, so that neither starves the other */
    uint64_t positions[RUN_STREAMS];
};

struct follower *follow_start(struct run *run, const json_t *limits)
{
    struct follower *follower = NEW(struct follower);
    LOCK(&run->lock);

    follower->run = run_hold(run);
    follower->limits = json_incref((json_t *)limits);
    if (run->follower == run_expected_follower)
        run->follower = follower->positions;
    return follower;
}

/* With the run's lock held. */
static bool take_output(struct follower *follower, const char **name, json_t **data)
{
    for (size_t tried = 0; tried < RUN_STREAMS; tried++) {
        size_t stream = follower->turn++ % RUN_STREAMS;
        json_t *text = capture_follow(&follower->run->output[stream], &follower->positions[stream]);

        if (text) {
            *name = run_streams[stream];
            *data = json_pack("{s:o}", "text", text);
            pthread_cond_broadcast(&follower->run->changed);
            return true;
        }
    }
    return false;
}

/* False when the run has ended and all its output was given. */
static bool await_output(struct follower *follower, int64_t deadline_ms, const char **name,
                         json_t **data)
{
    struct run *run = follower->run;
    LOCK(&run->lock);

    while (!take_output(follower, name, data)) {
        if (run->status > RUN_RUNNING)
            return false;
        if (!clock_wait(&run->changed, &run->lock, deadline_ms))
            break;
    }
    return true;
}

int follow_next(struct follower *follower, int64_t deadline_ms, const char **name, json_t **data)
{
    if (follower->finished)
        return 0;
    if (!follower->greeted) {
        follower->greeted = true;
        *name = "run";
        *data = run_show_start(follower->run);
    } else if (!await_output(follower, deadline_ms, name, data)) {
        follower->finished = true;
        *name = "result";
        *data = run_show(follower->run, follower->limits, false);
    }
    return 1;
}

void follow_end(struct follower *follower)
{
    struct run *run = follower->run;

    pthread_mutex_lock(&run->lock);
    if (run->follower == follower->positions)
        run->follower = NULL;
    pthread_cond_broadcast(&run->changed);
    pthread_mutex_unlock(&run->lock);
    run_release(run);
    json_decref(follower->limits);
    free(follower);
}
