/* The insides of a slot and of their registry. */
#pragma once

#include <stdatomic.h>

#include "alcove/base/text.h"
#include "alcove/service/slots/slot.h"

#define SLOT_BUCKETS 1024

/* What idle.c has found since the last call. */
struct slot_load {
    int64_t since; /* when `cpu_us` was measured, or 0 */
    uint64_t cpu_us;
    bool is_idle;
};

struct sandbox_slot {
    struct service *service;
    int64_t conversation;
    char workspace[FIELD_ID_SIZE];
    struct lock edit_lock; /* while a tool reads a file and writes it back; before all others */

    /* Held while its files are copied; see disk_copy.h. */
    struct lock copy_lock;

    /* Held through every change of state. It is waited for only by slot_lock(). */
    struct lock lock;
    atomic_uint waiting; /* the calls that wait for it */
    int64_t delivered;   /* the version of the attachments that the sandbox has */

    bool over_limit;   /* when the sandbox started, far more was stored than is allowed */
    bool has_override; /* a sandbox of it has been given rules of its own */
    bool outgrown;     /* its disk could not grow while it was mounted */
    bool has_notices;  /* its row holds some for the next run */

    /* Changed with both locks held, so either is enough to read them. */
    struct sandbox *sandbox; /* NULL unless it is live */
    struct config *config;   /* that sandbox's; see reconfigure.h */
    json_t *skill_set;       /* as in skill_set.h; set before that sandbox starts */
    bool paused;
    bool paused_when_idle; /* and not on request, so watching a run wakes it */
    bool desktop_used;     /* in that sandbox */
    uint64_t disk_bytes;   /* as its row has them */

    /* Under the registry's lock. */
    struct sandbox_slot *next;
    unsigned refs;
    unsigned busy;             /* calls that keep it from being idle */
    unsigned foreground;       /* those of them that are runs */
    unsigned port_connections; /* see port_connection.h */
    int64_t used_at;
    int64_t called_at; /* the same, but for programs that compute */
    struct slot_load load;
    int64_t retry_at;   /* after a change of state that failed */
    int64_t kept_until; /* an E2B sandbox is not put to rest for being idle before this */
    struct usage_history *history; /* of an E2B sandbox, or NULL */
    atomic_uint *idle_task;        /* while a task of idle.c is at it, the count that it is in */
    bool has_due_task;             /* a task of due_work.c is at it */
    bool counted;                  /* against the capacity: it is live, or being started */
    int64_t copied_ahead_for;      /* the `used_at` for which a copy was made ahead */
    uint64_t copying_bytes;        /* of a snapshot or fork that is being made of it */
    uint64_t download_bytes;       /* of the copies that searched_copy.h keeps of its files */

    /* The monitor's, under the registry's lock too. */
    bool watched;
    bool lacks_disk, lacks_memory; /* a task is dealing with that shortage, found here */
    bool grew;                     /* its disk has, since the limits were last checked */
    int64_t measure_at;            /* monotonic */
    struct sandbox_usage usage;    /* when last measured */
    uint64_t unwritten_bytes;      /* what its disk will take on the host beyond what it does */
    uint64_t slack_bytes;          /* what its disk takes on the host beyond its files */

    struct {
        atomic_uint changes, saved;
        atomic_bool is_saving;
    } durable;                      /* see durable.h */
    _Atomic int64_t output_paid_at; /* see slot_charge_output(); monotonic, in microseconds */
    atomic_bool attachments_changed;
    atomic_bool network_closed; /* changed under its own lock; it closes previews too */
};

struct slot_registry {
    struct lock lock;
    pthread_cond_t freed; /* a sandbox has become idle, or has gone */
    struct sandbox_slot *buckets[SLOT_BUCKETS];

    const struct slot_actions *actions;
    struct worker monitor;
    atomic_uint idle_tasks[2]; /* idle.c's, by whether the sandbox is on another host */
    atomic_uint due_tasks;     /* due_work.c's */
};

/* With the registry's lock held. */
#define SLOT_EACH(slot, all)                                 \
    for (size_t bucket = 0; bucket < SLOT_BUCKETS; bucket++) \
        for (struct sandbox_slot *slot = (all)->buckets[bucket]; slot; slot = slot->next)

/* The rest need the registry's lock held. */

/* NULL unless it is in memory. */
struct sandbox_slot *slot_look_up(struct service *service, int64_t conversation);
/* A call is using it now. */
void slot_note_call(struct sandbox_slot *slot);

/* Each is in the NULL workspace. */
static inline bool slot_is_in(const struct sandbox_slot *slot, const char *workspace)
{
    return !workspace || text_equal(slot->workspace, workspace);
}

/* What it uses, less what the kernel can drop. */
static inline int64_t slot_memory_bytes(const struct sandbox_slot *slot)
{
    return (int64_t)(slot->usage.memory_bytes - slot->usage.cached_bytes);
}
