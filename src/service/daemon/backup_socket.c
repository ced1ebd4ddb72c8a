#include "alcove/service/daemon/backup_socket.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/msg.h"
#include "alcove/base/text.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/service/slots/slot.h"
#include "alcove/wire.h"
#include "service/slots/monitor.h"
#include "service/snapshots/disk_copy.h"

#define REQUEST_WAIT_MS 10000
#define RETRY_MS 100

struct backup_socket {
    struct service *service;
    int listener;
    pthread_t thread;
};

/* It counts against no workspace's share, and nothing is deleted to make room for it. */
static int claim_room(struct sandbox_slot *slot, const char *disk, struct error *err)
{
    struct service *service = slot_service(slot);
    struct capacity_scope scopes[CAPACITY_SCOPES];
    uint64_t bytes;
    SLOT_LOCK(slot);

    monitor_trim(slot);
    bytes = service->driver->ops->disk_bytes(service->driver, disk);
    if (slot_sandbox(slot) && slot_disk_bytes(slot) > bytes)
        bytes = slot_disk_bytes(slot);
    service->backup_unwritten_bytes = service->backup_copy_bytes = (int64_t)bytes;
    if (capacity_measure(service, NULL, scopes, err) < 0)
        return -1;
    if (scopes[CAPACITY_HOST].volume_room >= 0)
        return 0;
    return error_set(err, ERROR_UNAVAILABLE, "no_capacity",
                     "the state volume has no room for a copy of a disk that is in use, beside "
                     "capacity.reserve_mb; free some, or stop its conversation");
}

static int make_copy(struct service *service, const char *disk, char copy[ID_SIZE],
                     struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = NULL;
    AUTO_JSON json_t *row = NULL;
    int found = db_row(service->db, &row, err,
                       "SELECT conversation, workspace FROM sandboxes"
                       " JOIN conversations ON serial = conversation WHERE disk = ?",
                       disk);

    if (found <= 0)
        return found;
    slot = slot_ref(service, doc_text(row, "workspace"), doc_int(row, "conversation"));
    LOCK(slot_copy_lock(slot));
    AUTO_DISK_COPY struct disk_copy state = {.slot = slot, .kind = DISK_COPY_BACKUP};

    if (claim_room(slot, disk, err) < 0 || disk_copy_prepare(&state, err) < 0)
        return -1;

    SLOT_LOCK(slot);

    /* It is asked for again, and a sandbox that has just died is then stopped. */
    if (disk_copy_finish(&state, err) < 0)
        return text_equal(err->code, SANDBOX_GONE) || text_equal(err->code, "sandbox_busy") ? 0
                                                                                            : -1;
    if (!text_equal(doc_text(state.doc, "source"), disk))
        return 0;
    memcpy(copy, state.params.id, ID_SIZE);
    *state.params.id = '\0';
    return 1;
}

/* A copy that a crash leaves behind is named by no row, and is swept up at the next start. */
static void serve_request(const struct backup_socket *server, int channel)
{
    struct service *service = server->service;
    struct pollfd hang_ups[] = {{.fd = channel}, {.fd = server->listener}};
    struct wire_backup_reply reply = {0};
    char disk[ID_SIZE];
    struct error err;

    if (msg_receive(channel, disk, ID_SIZE, NULL, clock_mono_ms() + REQUEST_WAIT_MS, &err) < 0 ||
        !id_valid(disk))
        return;
    reply.result = service->stopping ? 0 : make_copy(service, disk, reply.copy, &reply.error);
    service->backup_unwritten_bytes = 0;
    if (msg_send(channel, &reply, sizeof(reply), NULL, 0, &err) == 0 && reply.result > 0)
        TEMP_FAILURE_RETRY(poll(hang_ups, COUNT_OF(hang_ups), -1));
    if (reply.result > 0 &&
        service->driver->ops->delete_disk(service->driver, reply.copy, &err) < 0)
        log_warn("delete a backup's copy of a disk: %s", err.detail);
    service->backup_copy_bytes = 0;
}

/* One at a time, which bounds the space that copies take. */
static void *serve(void *argument)
{
    const struct backup_socket *server = argument;

    for (;;) {
        AUTO_FD int channel = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);

        if (channel >= 0)
            serve_request(server, channel);
        else if (errno == EINVAL) /* it was shut down */
            return NULL;
        else
            clock_sleep_ms(RETRY_MS);
    }
}

struct backup_socket *backup_socket_start(struct service *service, int listener, struct error *err)
{
    AUTO_FREE struct backup_socket *server = NEW(struct backup_socket);

    *server = (struct backup_socket){.service = service, .listener = listener};
    errno = pthread_create(&server->thread, NULL, serve, server);
    if (!errno)
        return TAKE(server);
    error_fill_errno(err, "start the thread that serves backups");
    close(listener);
    return NULL;
}

void backup_socket_stop(struct backup_socket *server)
{
    if (!server)
        return;
    shutdown(server->listener, SHUT_RDWR);
    pthread_join(server->thread, NULL);
    close(server->listener);
    free(server);
}
