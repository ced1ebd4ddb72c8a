
#include "alcove/service/lifecycle/make_room.h"
#include "alcove/service/slots/capacity.h"
#include "service/lifecycle/reclaim.h"
#include "service/slots/slot_choice.h"

#define STARTING_DISK_BYTES (1 << 20) /* what a sandbox must find free to start */

/* `arriving` of the bytes go to the object store. `copied` is as for reclaim_bytes(). */
static int make(struct service *service, const char *workspace, int64_t bytes, int64_t arriving,
                const char *copied, struct error *err)
{
    for (;;) {
        struct capacity_shortage shortage;
        int freed,
            is_short = capacity_find_shortage(service, workspace, bytes, arriving, &shortage, err);

        if (is_short <= 0)
            return is_short;
        freed = reclaim_bytes(service, shortage.workspace, shortage.bytes, copied, err);
        if (freed == 0)
            *err = shortage.refusal;
        if (freed <= 0)
            return -1;
    }
}

int make_room(struct service *service, const char *workspace, int64_t bytes, struct error *err)
{
    return make(service, workspace, bytes, 0, NULL, err);
}

int make_room_for_copy(struct service *service, const char *workspace, const char *disk,
                       struct error *err)
{
    return make(service, workspace, 0, 0, disk, err);
}

int make_room_for_blob(struct service *service, const char *workspace, int64_t bytes,
                       struct error *err)
{
    return make(service, workspace, bytes, service->blobs->is_remote ? bytes : 0, NULL, err);
}

int make_room_on_volume(struct service *service, struct error *err)
{
    if (capacity_keep_reserve(service, 0, err) == 0)
        return 0;
    return make_room(service, NULL, 0, err) < 0 ? -1 : capacity_keep_reserve(service, 0, err);
}

int make_room_for_run(struct sandbox_slot *slot, struct error *err)
{
    if (!capacity_was_over_limit(slot) ||
        make_room(slot_service(slot), slot_workspace(slot), 0, err) == 0)
        return 0;
    return capacity_check_over_limit(slot, err);
}

static int find_disk_room(const struct sandbox_slot *slot, const struct sandbox_row *row,
                          struct error *err)
{
    int64_t bytes = STARTING_DISK_BYTES + row->archive_bytes;

    if (row->disk || make_room(slot_service(slot), slot_workspace(slot), bytes, err) == 0)
        return 0;
    return row->archive ? capacity_keep_reserve(slot_service(slot), bytes, err) : -1;
}

int make_room_for_sandbox(struct sandbox_slot *slot, const struct sandbox_row *row,
                          int64_t asked_at, struct error *err)
{
    struct service *service = slot_service(slot);
    int64_t deadline = asked_at + doc_duration_ms(service->options, "capacity.queue_s");
    struct capacity_scope scopes[CAPACITY_SCOPES];

    while (find_disk_room(slot, row, err) < 0)
        if (!capacity_await_room(service, deadline) || service_check_serving(service, err) < 0)
            return -1;
    if (capacity_measure(service, slot_workspace(slot), scopes, err) < 0)
        return -1;
    for (const struct capacity_scope *full; (full = capacity_admit(slot, scopes, err));) {
        enum slot_choice_want want =
            full->sandboxes.used >= full->sandboxes.limit ? SLOT_CHOICE_PLACE : SLOT_CHOICE_MEMORY;
        struct error failure;

        if (reclaim_sandbox(service, full->workspace, want, &failure) <= 0 &&
            !capacity_await_room(service, deadline))
            return -1;
        if (service_check_serving(service, err) < 0)
            return -1;
    }
    return 0;
}
