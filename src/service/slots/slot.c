#include "alcove/service/slots/slot.h"
#include "service/slots/slot_private.h"

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

struct slot_registry *slot_new_registry(const struct slot_actions *actions)
{
    struct slot_registry *all = NEW(struct slot_registry);

    all->lock = (struct lock)LOCK_INIT(LOCK_SLOTS);
    pthread_cond_init(&all->freed, NULL);
    all->actions = actions;
    all->monitor = WORKER_INIT(CLOCK_NEVER);
    return all;
}

static struct sandbox_slot **bucket_of(struct service *service, int64_t conversation)
{
    return &service->slots->buckets[(uint64_t)conversation % SLOT_BUCKETS];
}

struct sandbox_slot *slot_look_up(struct service *service, int64_t conversation)
{
    struct sandbox_slot *slot = conversation ? *bucket_of(service, conversation) : NULL;

    while (slot && slot->conversation != conversation)
        slot = slot->next;
    return slot;
}

struct sandbox_slot *slot_ref(struct service *service, const char *workspace, int64_t conversation)
{
    LOCK(&service->slots->lock);
    struct sandbox_slot *slot = slot_look_up(service, conversation);

    if (!slot) {
        slot = NEW(struct sandbox_slot);
        *slot = (struct sandbox_slot){.service = service,
                                      .conversation = conversation,
                                      .copy_lock = LOCK_INIT(LOCK_DISK_COPY),
                                      .edit_lock = LOCK_INIT(LOCK_TOOL_EDIT),
                                      .lock = LOCK_INIT(LOCK_SLOT),
                                      .next = *bucket_of(service, conversation)};
        slot_note_call(slot);
        TEXT_COPY(slot->workspace, workspace);
        *bucket_of(service, conversation) = slot;
    }
    slot->refs++;
    return slot;
}

struct sandbox_slot *slot_ref_of(struct service *service, const struct conversation *conversation)
{
    return slot_ref(service, conversation->workspace, conversation->serial);
}

struct sandbox_slot *slot_ref_again(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    slot->refs++;
    return slot;
}

struct sandbox_slot *slot_find(struct service *service, int64_t conversation)
{
    LOCK(&service->slots->lock);
    struct sandbox_slot *slot = slot_look_up(service, conversation);

    if (slot)
        slot->refs++;
    return slot;
}

void slot_unref(struct sandbox_slot *slot)
{
    if (!slot)
        return;

    LOCK(&slot->service->slots->lock);
    struct sandbox_slot **link = bucket_of(slot->service, slot->conversation);

    if (--slot->refs > 0 || slot->sandbox)
        return;
    while (*link != slot)
        link = &(*link)->next;
    *link = slot->next;
    json_decref(slot->skill_set);
    free(slot->history);
    free(slot);
}

struct service *slot_service(const struct sandbox_slot *slot)
{
    return slot->service;
}

struct db *slot_db(const struct sandbox_slot *slot)
{
    return slot->service->db;
}

const char *slot_workspace(const struct sandbox_slot *slot)
{
    return slot->workspace;
}

int64_t slot_conversation(const struct sandbox_slot *slot)
{
    return slot->conversation;
}

struct sandbox_slot *slot_lock(struct sandbox_slot *slot)
{
    slot->waiting++;
    lock_take(&slot->lock);
    slot->waiting--;
    return slot;
}

bool slot_try_lock(struct sandbox_slot *slot)
{
    return lock_try(&slot->lock);
}

void slot_unlock(struct sandbox_slot *slot)
{
    lock_release(&slot->lock);
}

const atomic_uint *slot_waiters(const struct sandbox_slot *slot)
{
    return &slot->waiting;
}

struct lock *slot_copy_lock(struct sandbox_slot *slot)
{
    return &slot->copy_lock;
}

struct lock *slot_edit_lock(struct sandbox_slot *slot)
{
    return &slot->edit_lock;
}

struct sandbox *slot_ref_sandbox(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    return slot->sandbox ? sandbox_ref(slot->sandbox) : NULL;
}

static bool is_live_on(const struct sandbox_slot *slot, const char *config)
{
    return slot->sandbox && (!*config || text_equal(slot->config->id, config));
}

struct sandbox_slot **slot_ref_all(struct service *service, const char *workspace,
                                   const char *config)
{
    struct sandbox_slot **all;
    size_t count = 0;
    LOCK(&service->slots->lock);

    SLOT_EACH (slot, service->slots)
        count++;
    all = mem_zero(count + 1, sizeof(struct sandbox_slot *));
    count = 0;
    SLOT_EACH (slot, service->slots) {
        if (slot_is_in(slot, workspace) && (!config || is_live_on(slot, config))) {
            slot->refs++;
            all[count++] = slot;
        }
    }
    return all;
}

void slot_unref_all(struct sandbox_slot **all)
{
    for (struct sandbox_slot **at = all; *at; at++)
        slot_unref(*at);
    free(all);
}

void slot_note_call(struct sandbox_slot *slot)
{
    slot->used_at = slot->called_at = clock_wall_ms();
    slot->load = (struct slot_load){0};
}
