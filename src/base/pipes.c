#include "alcove/base/pipes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "alcove/base/clock.h"

#define CLOSE_WAIT_MS 20

/* It is open to all users, or the program could not open its end again as /dev/stdout. */
int pipes_add(bool to_program, int *ours, struct msg_fds *theirs, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    *ours = ends[to_program];
    theirs->fd[theirs->count++] = ends[!to_program];
    if (fchmod(*ours, 0666) < 0 || fcntl(*ours, F_SETFL, O_NONBLOCK) < 0)
        return error_errno(err, "set a pipe up");
    return 0;
}

void pipes_await_close(const int ends[2])
{
    int64_t deadline = clock_mono_ms() + CLOSE_WAIT_MS;

    /* With no events asked for, only a hang-up shows. */
    for (int i = 0; i < 2; i++)
        if (ends[i] >= 0)
            poll(&(struct pollfd){.fd = ends[i]}, 1, clock_timeout(deadline));
}
