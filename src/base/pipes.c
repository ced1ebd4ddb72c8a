#include "alcove/base/pipes.h"

#include <poll.h>

#include "alcove/base/clock.h"

#define CLOSE_WAIT_MS 20

void pipes_await_close(const int ends[2])
{
    int64_t deadline = clock_mono_ms() + CLOSE_WAIT_MS;

    /* With no events asked for, only a hang-up shows. */
    for (int i = 0; i < 2; i++)
        if (ends[i] >= 0)
            poll(&(struct pollfd){.fd = ends[i]}, 1, clock_timeout(deadline));
}
