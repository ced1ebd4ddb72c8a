/*
 * A slot is a conversation's place in memory: it exists while the conversation has a live sandbox,
 * or while a call is using it. A one-shot has one of its own, with the conversation 0.
 *
 * Its lock is held through every change of its sandbox's state. Only this folder looks inside.
 */
#pragma once

#include "alcove/sandbox/driver.h"
#include "alcove/service/core/service.h"
#include "alcove/service/storage/sandbox_row.h"
#include "alcove/service/tenancy/conversation.h"

struct sandbox_slot;

/* What the layers above do when idle.c and monitor.c find it due. */
struct slot_actions {
    /* With the slot's lock held. */
    int (*pause)(struct sandbox_slot *, struct error *);
    int (*stop)(struct sandbox_slot *, struct error *);
    int (*expire)(struct sandbox_slot *, struct error *);
    /* Without it, in a task. */
    void (*free_disk_space)(struct sandbox_slot *);
    void (*free_memory)(struct sandbox_slot *);
    void (*copy_ahead)(struct sandbox_slot *);
};

/* slot.c: references and locks. */

struct slot_registry *slot_new_registry(const struct slot_actions *actions);
struct sandbox_slot *slot_ref(struct service *service, const char *workspace, int64_t conversation);
struct sandbox_slot *slot_ref_of(struct service *service, const struct conversation *conversation);
struct sandbox_slot *slot_ref_again(struct sandbox_slot *slot);
/* A reference, or NULL unless it is in memory. */
struct sandbox_slot *slot_find(struct service *service, int64_t conversation);
void slot_unref(struct sandbox_slot *slot);
DEFINE_AUTO(struct sandbox_slot *, slot_unref);
#define AUTO_SLOT AUTO(slot_unref)

/*
 * With a `config`, those whose sandbox is live on the configuration of that id; with "", on any.
 * A NULL workspace or `config` stands for all. The array ends with NULL.
 */
struct sandbox_slot **slot_ref_all(struct service *service, const char *workspace,
                                   const char *config);
void slot_unref_all(struct sandbox_slot **all);
DEFINE_AUTO(struct sandbox_slot **, slot_unref_all);

/* These never change. */
struct service *slot_service(const struct sandbox_slot *slot);
struct db *slot_db(const struct sandbox_slot *slot);
const char *slot_workspace(const struct sandbox_slot *slot);
int64_t slot_conversation(const struct sandbox_slot *slot);

/* Gives the slot. Work that can be done later sees the wait in slot_waiters(), and gives way. */
struct sandbox_slot *slot_lock(struct sandbox_slot *slot);
bool slot_try_lock(struct sandbox_slot *slot);
void slot_unlock(struct sandbox_slot *slot);
DEFINE_AUTO(struct sandbox_slot *, slot_unlock);
#define SLOT_LOCK(slot) \
    AUTO(slot_unlock) __attribute__((unused)) struct sandbox_slot *slot_locked = slot_lock(slot)
const atomic_uint *slot_waiters(const struct sandbox_slot *slot);
/* Held while its files are copied; see disk_copy.h. */
struct lock *slot_copy_lock(struct sandbox_slot *slot);
/* Held while a tool reads a file and writes it back. */
struct lock *slot_edit_lock(struct sandbox_slot *slot);

/* slot_state.c: its sandbox. These need the slot's lock held. */

/* Both are NULL unless it is live. */
struct sandbox *slot_sandbox(const struct sandbox_slot *slot);
struct config *slot_config(const struct sandbox_slot *slot);
bool slot_is_paused(const struct sandbox_slot *slot);
bool slot_has_died(const struct sandbox_slot *slot);
bool slot_used_desktop(const struct sandbox_slot *slot);
/* Before a new sandbox is set. `delivered` is the version of the attachments that it has. */
void slot_begin(struct sandbox_slot *slot, const struct sandbox_row *row, int64_t delivered);
/* Takes over the sandbox, and releases the old. */
void slot_set(struct sandbox_slot *slot, struct sandbox *sandbox, struct config *config,
              bool paused);
/* As in skill_set.h; set before the sandbox starts. */
json_t *slot_skill_set(const struct sandbox_slot *slot);
void slot_set_skill_set(struct sandbox_slot *slot, json_t *skill_set);
/* As its row has them. */
uint64_t slot_disk_bytes(const struct sandbox_slot *slot);
void slot_set_disk_bytes(struct sandbox_slot *slot, uint64_t bytes);
void slot_set_network_closed(struct sandbox_slot *slot, bool closed);
/* Gives a live sandbox rules of its own, as in egress_override.h. */
int slot_override_network(struct sandbox_slot *slot, const json_t *rules, struct error *err);
/* Gives a live sandbox the resources of this configuration. */
int slot_set_resources(struct sandbox_slot *slot, const struct config *config, struct error *err);
/* Whether its disk can grow only by a new start, which would now end nothing. */
bool slot_should_restart(struct sandbox_slot *slot);
/* Fails if the conversation has gone. */
int slot_load_row(const struct sandbox_slot *slot, struct sandbox_row *row, struct error *err);
/* Adds to what the next run will be told. */
int slot_add_notices(struct sandbox_slot *slot, const json_t *notices, struct error *err);
int slot_add_notice(struct sandbox_slot *slot, const char *code, const char *detail,
                    struct error *err);
/* Gives what the next run must be told, once: an array, or NULL for nothing. */
json_t *slot_take_notices(struct sandbox_slot *slot);

/* The rest need no lock. */

/* Its live sandbox, or NULL. */
struct sandbox *slot_ref_sandbox(struct sandbox_slot *slot);
/* Previews are closed with it. */
bool slot_is_network_closed(const struct sandbox_slot *slot);
/* The configuration of the conversation's live sandbox, or NULL. The caller releases it. */
struct config *slot_live_config(struct service *service, int64_t conversation);
bool slot_is_conversation_paused(struct service *service, int64_t conversation);
/* Appends the serial of each skill set that a slot uses. */
void slot_list_skill_sets(struct service *service, json_t *serials);
/*
 * After a failure. A deletion takes the disk away without the slot's lock, and is then the real
 * cause. Gives -1.
 */
int slot_blame_deletion(const struct sandbox_slot *slot, struct error *err);

/* slot_use.c: what calls do with it. */

/* Changes the number of calls that keep it from being idle, and of the runs among them. */
void slot_count_use(struct sandbox_slot *slot, int calls, int runs);
bool slot_is_busy(struct sandbox_slot *slot);
/* Fails with 409 while a foreground run goes on. */
int slot_refuse_during_run(struct sandbox_slot *slot, struct error *err);
int64_t slot_last_use(struct sandbox_slot *slot);
/* Restarts the idle time of a conversation's sandbox, in whatever state, and does not wake it. */
void slot_touch(struct service *service, int64_t conversation);
/* It is not put to rest for being idle before this time since the epoch. */
void slot_keep_until(struct sandbox_slot *slot, int64_t time);
/* From now until its sandbox ends, `desktop_idle_s` stands for `idle_s`. */
void slot_note_desktop(struct sandbox_slot *slot);
/* With the slot's lock held: notes why it is paused, if it is. */
void slot_note_pause(struct sandbox_slot *slot, bool when_idle);
/* Whether it was paused for being idle, or with `or_soon` may be about to be. */
bool slot_was_paused_when_idle(struct sandbox_slot *slot, bool or_soon);
/* False if it has the most already. */
bool slot_add_port_connection(struct sandbox_slot *slot, unsigned most);
void slot_drop_port_connection(struct sandbox_slot *slot);
/* What counts against the capacity for a copy of its disk, and for copies of its files. */
void slot_set_copy_bytes(struct sandbox_slot *slot, int64_t bytes);
void slot_add_download_bytes(struct sandbox_slot *slot, int64_t bytes);
/* Adds to the time that its runs' output has cost. Gives when that is paid off; monotonic. */
int64_t slot_charge_output(struct sandbox_slot *slot, int64_t cost_us);
