#include "root/command/sd_notify.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "alcove/base/scope.h"

#define PINGS_PER_PERIOD 4

static int64_t read_watchdog_ms(void)
{
    const char *period_us = getenv("WATCHDOG_USEC"), *watched = getenv("WATCHDOG_PID");
    int64_t period_ms = period_us ? strtoll(period_us, NULL, 10) / 1000 : 0;

    if (period_ms <= 0 || (watched && strtol(watched, NULL, 10) != getpid()))
        return 0;
    return period_ms / PINGS_PER_PERIOD + 1;
}

int sd_notify_connect(int *notify_socket, int64_t *watchdog_ms, struct error *err)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const struct timeval timeout = {.tv_sec = 5};
    size_t length = path ? strlen(path) : 0;
    AUTO_FD int fd = -1;

    if (!length)
        return 0;
    if (length >= sizeof(address.sun_path))
        return error_internal(err, "NOTIFY_SOCKET is too long for a socket's name");
    memcpy(address.sun_path, path, length);
    if (*path == '@')
        address.sun_path[0] = '\0';
    fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
        connect(fd, (struct sockaddr *)&address,
                (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0)
        return error_errno(err, "reach the service manager at NOTIFY_SOCKET, %s", path);
    *notify_socket = TAKE_FD(fd);
    *watchdog_ms = read_watchdog_ms();
    return 0;
}
