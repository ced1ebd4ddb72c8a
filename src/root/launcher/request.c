#include "root/launcher/request.h"

#include <sys/socket.h>

/* What each operation must be given. */
static const struct needs {
    bool limits, image, disk, target;
} operations[WIRE_LAUNCHER_OPS] = {
    [WIRE_LAUNCH] = {.limits = true, .image = true, .disk = true},
    [WIRE_WARM] = {.limits = true, .image = true},
    [WIRE_COPY_DISK] = {.image = true, .disk = true, .target = true},
    [WIRE_SNAPSHOT] = {.image = true, .disk = true, .target = true},
    [WIRE_DELETE_DISK] = {.disk = true},
    [WIRE_DELETE_LAYER] = {.target = true},
    [WIRE_OPEN_TLS] = {0},
    [WIRE_FIND_LANGUAGES] = {.image = true},
};

bool request_limits_valid(const struct wire_limits *limits)
{
    return limits->cpu_milli >= 10 && limits->cpu_milli <= 1024 * 1000 && limits->memory_mb >= 8 &&
           limits->memory_mb <= 1U << 24 && limits->processes >= 1 &&
           limits->processes <= 1U << 22 && limits->disk_mb >= 8 && limits->disk_mb <= 1U << 23;
}

/* One that is not needed must be empty or sound all the same, whatever comes to use it. */
static bool is_id(const char id[ID_SIZE], bool needed)
{
    return id_valid(id) || (!needed && !*id);
}

int request_check(const struct wire_launcher_request *request, struct error *err)
{
    const struct needs *needs;

    if (request->op >= WIRE_LAUNCHER_OPS)
        return error_internal(err, "the launcher has no request %u", request->op);
    needs = &operations[request->op];
    if (needs->limits && !request_limits_valid(&request->limits))
        return error_internal(err, "the launcher was given limits out of range");
    if (!is_id(request->image, needs->image) || !is_id(request->packages, false) ||
        !is_id(request->disk, needs->disk) || !is_id(request->target, needs->target))
        return error_internal(err, "the launcher was given a malformed id");
    if (needs->disk && needs->image &&
        (wire_is_series(request->disk) || wire_is_series(request->target)))
        return error_internal(err, "the launcher was given a series in place of a disk");
    return 0;
}

bool request_starts_image(const struct wire_launcher_request *request)
{
    return operations[request->op].limits;
}

bool request_is_channel(int fd)
{
    struct sockaddr peer = {0};
    int type = 0;
    socklen_t peer_size = sizeof(peer), type_size = sizeof(type);

    return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_size) == 0 && type == SOCK_SEQPACKET &&
           getpeername(fd, &peer, &peer_size) == 0 && peer.sa_family == AF_UNIX &&
           peer_size == sizeof(peer.sa_family);
}
