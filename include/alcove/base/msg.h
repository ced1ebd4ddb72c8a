/* Messages with descriptors, over SOCK_SEQPACKET pairs. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "alcove/base/error.h"

#define MSG_MAX_FDS 12

struct msg_fds {
    size_t count;
    int fd[MSG_MAX_FDS];
};

#define AUTO_FDS __attribute__((cleanup(msg_close_fds)))
/* MSG_FDS(a, b): descriptors to send, which stay the caller's. */
#define MSG_FDS(...) (&(struct msg_fds){sizeof((int[]){__VA_ARGS__}) / sizeof(int), {__VA_ARGS__}})

int msg_pair(int *one, int *other, struct error *err);

/*
 * Deadlines are monotonic, or CLOCK_NEVER. On failure err->errnum is ETIMEDOUT past the deadline,
 * and EPIPE when the other end is gone. `fds` may be NULL; descriptors that arrive then are an
 * error, as is a message of any other size than `size`.
 */
int msg_send(int socket, const void *bytes, size_t size, const struct msg_fds *fds,
             int64_t deadline_ms, struct error *err);
int msg_receive(int socket, void *bytes, size_t size, struct msg_fds *fds, int64_t deadline_ms,
                struct error *err);

void msg_close_fds(struct msg_fds *fds);
