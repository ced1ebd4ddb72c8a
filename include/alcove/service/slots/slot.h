/*
 * A slot is a conversation's place in memory: it exists while the conversation has a live
 * sandbox, or while a call is using it. A one-shot has one of its own, with the conversation 0.
 *
 * Locks are taken in this order: a slot's `copy_lock`, its own, the database's writer, the
 * registry's. Only the first two are held across anything slow.
 */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"

#define SLOT_BUCKETS 1024

/* What activity.c has found since the last call. */
struct slot_load {
    int64_t since; /* when `cpu_us` was measured, or 0 */
    uint64_t cpu_us;
    bool is_idle;
};

struct sandbox_slot {
    struct service *service;
    int64_t conversation;
    char workspace[FIELD_ID_SIZE];
    pthread_mutex_t editing; /* while a tool reads a file and writes it back; before all others */

    /* Held while its files are copied; see disk_copy.h. */
    pthread_mutex_t copy_lock;

    /* Held through every change of state. It is waited for only by SLOT_LOCK(). */
    pthread_mutex_t lock;
    atomic_uint waiting; /* the calls that wait for it */
    int64_t delivered;   /* the version of the attachments that the sandbox has */
    int64_t asked_at;    /* when the call that holds the lock began to wait for it; monotonic */
    bool overdrawn;      /* when the sandbox started, far more was stored than is allowed */
    bool narrowed;       /* a sandbox of it has been given rules of its own */
    bool outgrown;       /* its disk could not grow while it was mounted */
    bool has_notices;    /* its row holds some for the next run */

    /* Changed with both locks held, so either is enough to read them. */
    struct sandbox *sandbox; /* NULL unless it is live */
    json_t *config;          /* that sandbox's; see reconfigure.h */
    json_t *image;           /* as in skill_set.h; set before that sandbox starts */
    bool paused;
    bool paused_when_idle; /* and not on request, so watching a run wakes it */
    bool desktop_used;     /* in that sandbox */
    uint64_t disk_bytes;   /* as its row has them */

    /* Under the registry's lock. */
    struct sandbox_slot *next;
    unsigned holders;
    unsigned busy;       /* calls that keep it from being idle */
    unsigned foreground; /* those of them that are runs */
    unsigned visits;     /* see port_connection.h */
    int64_t used_at;
    int64_t called_at; /* the same, but for programs that compute */
    struct slot_load load;
    int64_t retry_at;            /* after a change of state that failed */
    int64_t kept_until;          /* a rental is not put to rest for being idle before this */
    struct usage_history *meter; /* of a rental, or NULL */
    atomic_uint *tended;         /* while the scheduler is at it, the count that its task is in */
    bool set_aside;              /* a task is doing a lane's work on it */
    bool counted;                /* against the capacity: it is live, or being started */
    int64_t copied_ahead_for;    /* the `used_at` that snapshot_copy_ahead() has dealt with */
    uint64_t copying_bytes;      /* of a snapshot or fork that is being made of it */
    uint64_t download_bytes;     /* of the copies that searched_copy.h keeps of its files */

    /* The monitor's, under the registry's lock too. */
    bool watched;
    bool relieving;             /* a task is dealing with a shortage that was found here */
    bool grew;                  /* its disk has, since the limits were last checked */
    int64_t measure_at;         /* monotonic */
    struct sandbox_usage usage; /* when last measured */
    uint64_t unwritten_bytes;   /* what its disk will take on the host beyond what it does */
    uint64_t slack_bytes;       /* what its disk takes on the host beyond its files */

    struct {
        atomic_uint changes, saved;
        atomic_bool is_saving;
    } durable;                      /* see durable.h */
    _Atomic int64_t output_paid_at; /* see run_io.c; monotonic, in microseconds */
    atomic_bool attachments_changed;
    atomic_bool network_closed; /* changed under its own lock; it closes previews too */
};

struct slot_registry {
    pthread_mutex_t lock;
    pthread_cond_t freed; /* a sandbox has become idle, or has gone */
    struct sandbox_slot *buckets[SLOT_BUCKETS];
};

/* With the registry's lock held. */
#define SLOT_EACH(slot, all)                                 \
    for (size_t bucket = 0; bucket < SLOT_BUCKETS; bucket++) \
        for (struct sandbox_slot *slot = (all)->buckets[bucket]; slot; slot = slot->next)

struct slot_registry *slot_new_registry(void);

struct sandbox_slot *slot_ref(struct service *service, const char *workspace, int64_t conversation);
struct sandbox_slot *slot_ref_again(struct sandbox_slot *slot);
/* NULL unless it is in memory. */
struct sandbox_slot *slot_find(struct service *service, int64_t conversation);
void slot_unref(struct sandbox_slot *slot);
DEFINE_AUTO(struct sandbox_slot *, slot_unref);

/* Like LOCK() on its lock, but work that can be done later sees the wait, and gives way. */
#define SLOT_LOCK(slot) \
    __attribute__((cleanup(scope_unlock), unused)) pthread_mutex_t *slot_locked = slot_lock(slot)
pthread_mutex_t *slot_lock(struct sandbox_slot *slot);

/* Its live sandbox, held, or NULL. */
struct sandbox *slot_ref_sandbox(struct sandbox_slot *slot);

/* Every slot in memory, held. The array ends with NULL. */
struct sandbox_slot **slot_ref_all(struct service *service);
void slot_unref_all(struct sandbox_slot **all);
DEFINE_AUTO(struct sandbox_slot **, slot_unref_all);

/* The configuration of the conversation's live sandbox, or NULL. The caller releases it. */
json_t *slot_live_config(struct service *service, int64_t conversation);
/* Restarts the idle time of a conversation's sandbox, in whatever state, and does not wake it. */
void slot_touch(struct service *service, int64_t conversation);
/* With the registry's lock held: a call is using it now. */
void slot_note_call(struct sandbox_slot *slot);
/* With the slot's lock held: notes why it is paused, if it is. */
void slot_note_pause(struct sandbox_slot *slot, bool when_idle);
/* From now until its sandbox ends, `desktop_idle_s` stands for `idle_s`. */
void slot_note_desktop(struct sandbox_slot *slot);
int64_t slot_last_use(struct sandbox_slot *slot);
bool slot_is_paused(struct service *service, int64_t conversation);
bool slot_is_busy(struct sandbox_slot *slot);
/* With the registry's lock held: whether it is in this workspace. Each is in NULL. */
bool slot_is_in(const struct sandbox_slot *slot, const char *workspace);
/* With the registry's lock held: what it uses, less what the kernel can drop. */
int64_t slot_memory_bytes(const struct sandbox_slot *slot);
/* Fails with 409 while a foreground run goes on. */
int slot_refuse_during_run(struct sandbox_slot *slot, struct error *err);
/*
 * After a failure. A deletion takes the disk away without the slot's lock, and is then the real
 * cause. Gives -1.
 */
int slot_blame_deletion(const struct sandbox_slot *slot, struct error *err);
/* For lifecycle.c, with the slot's lock held. Takes over the sandbox, and releases the old. */
void slot_set(struct sandbox_slot *slot, struct sandbox *sandbox, json_t *config, bool paused);

/* After conversations of the workspace were deleted: cancels their runs. */
int slot_drop_deleted(struct service *service, const char *workspace, struct error *err);
/* Then, for each of them: ends its sandbox. */
void slot_end_deleted(struct service *service, int64_t conversation);
