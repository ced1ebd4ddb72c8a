#include "alcove/base/msg.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "alcove/base/clock.h"
#include "alcove/base/scope.h"

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(MSG_MAX_FDS * sizeof(int))];
};

int msg_pair(int *one, int *other, struct error *err)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "make a socket pair");
    *one = pair[0];
    *other = pair[1];
    return 0;
}

/* After a failed call: waits until it is worth repeating, or leaves the reason in errno. */
static bool retry(int socket, short events, int64_t deadline_ms)
{
    struct pollfd wanted = {.fd = socket, .events = events};
    int ready;

    if (errno == ECONNRESET)
        errno = EPIPE;
    if (errno != EAGAIN)
        return errno == EINTR;
    ready = poll(&wanted, 1, clock_timeout(deadline_ms));
    if (ready == 0)
        errno = ETIMEDOUT;
    return ready > 0 || errno == EINTR;
}

int msg_send(int socket, const void *bytes, size_t size, const struct msg_fds *fds,
             int64_t deadline_ms, struct error *err)
{
    struct iovec body = {.iov_base = (void *)bytes, .iov_len = size};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    union control control = {0};

    if (fds && fds->count) {
        size_t length = fds->count * sizeof(int);

        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(length);
        memcpy(control.space + CMSG_LEN(0), fds->fd, length);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(length);
    }
    while (sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        if (!retry(socket, POLLOUT, deadline_ms))
            return error_errno(err, "send a message");
    return 0;
}

static void take_fds(struct msghdr *message, struct msg_fds *fds)
{
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        size_t count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);

        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        /* They all fit: the control buffer has room for MSG_MAX_FDS and no more. */
        memcpy(fds->fd + fds->count, CMSG_DATA(part), count * sizeof(int));
        fds->count += count;
    }
}

int msg_receive(int socket, void *bytes, size_t size, struct msg_fds *fds, int64_t deadline_ms,
                struct error *err)
{
    union control control;
    struct iovec body = {.iov_base = bytes, .iov_len = size};
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    AUTO_FDS struct msg_fds arrived = {0};
    ssize_t got;

    while ((got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT)) < 0)
        if (!retry(socket, POLLIN, deadline_ms))
            return error_errno(err, "receive a message");
    take_fds(&message, &arrived);
    if ((size_t)got != size || message.msg_flags & (MSG_TRUNC | MSG_CTRUNC) ||
        (arrived.count && !fds)) {
        errno = got ? EBADMSG : EPIPE;
        return error_errno(err, "receive a message");
    }
    if (fds) {
        *fds = arrived;
        arrived.count = 0;
    }
    return 0;
}

void msg_close_fds(struct msg_fds *fds)
{
    while (fds->count)
        scope_close(&fds->fd[--fds->count]);
}
