#include "root/backup/daemon_socket.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "alcove/base/clock.h"
#include "alcove/base/msg.h"
#include "alcove/base/scope.h"
#include "alcove/base/text.h"
#include "alcove/wire.h"

#define SOCKET_NAME "backup.sock"
#define BACKLOG 16
#define COPY_WAIT_MS ((int64_t)60 * 60 * 1000)

/* By descriptor, since the state directory's path may be too long for an address. */
static struct sockaddr_un address_in(int state_dir)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET_NAME,
             state_dir);
    return address;
}

int daemon_socket_listen(int state_dir, struct error *err)
{
    AUTO_FD int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = address_in(state_dir);

    unlinkat(state_dir, SOCKET_NAME, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        fchmodat(state_dir, SOCKET_NAME, 0600, 0) < 0 || listen(listener, BACKLOG) < 0)
        return error_errno(err, "make " SOCKET_NAME " in the state directory");
    return TAKE_FD(listener);
}

int daemon_socket_ask(int state_dir, const char *disk, char copy[ID_SIZE], int *channel,
                      struct error *err)
{
    const int64_t deadline = clock_mono_ms() + COPY_WAIT_MS;
    struct sockaddr_un address = address_in(state_dir);
    char request[ID_SIZE] = "";
    struct wire_backup_reply reply;

    TEXT_COPY(request, disk);
    *channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (*channel < 0 || connect(*channel, (struct sockaddr *)&address, sizeof(address)) < 0)
        return errno == ENOENT || errno == ECONNREFUSED ? 0 : error_errno(err, "reach the daemon");
    if (msg_send(*channel, request, sizeof(request), NULL, deadline, err) < 0 ||
        msg_receive(*channel, &reply, sizeof(reply), NULL, deadline, err) < 0)
        return err->errnum == EPIPE ? 0 : error_wrap(err, "ask the daemon");
    /* The daemon is trusted less than root is. */
    if (reply.result < 0) {
        *err = reply.error;
        error_sanitize(err);
        err->errnum = 0;
        return -1;
    }
    if (reply.result > 0 && !id_valid(reply.copy))
        return error_internal(err, "the daemon named a copy by something that is no id");
    memcpy(copy, reply.copy, ID_SIZE);
    return reply.result > 0;
}
