/* One local sandbox, as the serving process holds it: a channel to its keeper, and one to init. */
#pragma once

#include <sys/queue.h>

#include "alcove/base/msg.h"
#include "alcove/sandbox/local/local.h"
#include "alcove/wire.h"
#include "sandbox/local/local_languages.h"

/* How long a keeper or an init may take before the sandbox counts as dead. */
#define LOCAL_SANDBOX_WAIT_MS 120000

struct local {
    struct driver driver;
    const struct launcher *launcher;
    struct gateway *gateway;
    char id_prefix[ID_SIZE];
    int archive_program, fs_helper_program; /* sealed */
    struct pool *pool;
    struct interpreters *interpreters;
    struct local_languages languages;
};

/* Sandboxes of one spec are interchangeable until they are used. */
struct spec {
    char template[64];
    char image[ID_SIZE];
    char packages[ID_SIZE];
    struct wire_limits limits;
};

struct local_sandbox {
    struct sandbox sandbox;
    struct local *local;
    struct spec spec;
    bool can_be_warm;
    bool single_run;
    struct local_sandbox *next; /* in the pool */
    bool finished;              /* the pool has given it its spares, or is not going to */
    int control;
    int init;               /* a pidfd */
    int listener, resolver; /* until the gateway takes them */
    struct sandbox_egress *egress;
    char network_setting[32]; /* as in sandbox_params */
    atomic_bool trusts_gateway, trusts_fully;
    atomic_bool dead;
    atomic_bool paused;
    atomic_int spares[2]; /* the channels of a plain and a warm one, or -1 */

    struct lock keeper_lock; /* it takes one request at a time */
    int keeper;
    bool keeper_stopped;
    atomic_bool stop_failed;
    atomic_uint flushing;

    struct lock diagnostics_lock;
    int diagnostics; /* a netlink socket of its network, or -1 until one is needed */

    struct lock lock;    /* for the rest, and never held while waiting */
    json_t *environment; /* the image's, and what follows from the limits and the gateway */
    LIST_HEAD(, transfer) transfers;

    pthread_rwlock_t disk_lock;
};

static inline struct local *local_of(struct driver *driver)
{
    return (struct local *)driver;
}

static inline struct local_sandbox *local_sandbox_of(struct sandbox *sandbox)
{
    return (struct local_sandbox *)sandbox;
}

/* Sends a request to the launcher, and gives the channel on which it answers. */
int local_sandbox_ask_launcher(const struct local *local,
                               const struct wire_launcher_request *request, struct error *err);
/* The same, and waits until that is done. */
int local_sandbox_call_launcher(const struct local *local,
                                const struct wire_launcher_request *request,
                                struct wire_reply *reply, struct error *err);
/* Either set of descriptors may be NULL. */
int local_sandbox_call_keeper(struct local_sandbox *instance,
                              const struct wire_keeper_request *request,
                              const struct msg_fds *given, struct wire_reply *reply,
                              struct msg_fds *returned, struct error *err);
/* Receives a reply from any channel. WIRE_FAILED becomes the error. */
int local_sandbox_receive(int channel, struct wire_reply *reply, struct msg_fds *fds,
                          int64_t deadline_ms, struct error *err);
/* Sends a request to init, with `extra` unless that is -1, and gives its channel. */
int local_sandbox_ask_init(struct local_sandbox *instance, const struct wire_guest_request *request,
                           int extra, struct error *err);
/* The same, and waits for the reply. `returned` may be NULL. */
int local_sandbox_call_init(struct local_sandbox *instance,
                            const struct wire_guest_request *request, int extra,
                            struct wire_reply *reply, struct msg_fds *returned, struct error *err);
/* Turns the failure of a channel into SANDBOX_GONE, and leaves others as they are. Gives -1. */
int local_sandbox_failed(struct local_sandbox *instance, struct error *err);

/* `disk` is NULL for a new one. */
struct local_sandbox *local_sandbox_launch(struct local *local, const struct spec *spec,
                                           const char *disk, struct error *err);

struct wire_limits local_sandbox_limits_of(const struct config *config);
/* Its disk is not going to be kept. */
void local_sandbox_make_expendable(struct local_sandbox *instance);
/* Flushes, if `frozen` with its programs stopped, and gives the disk's stamp (wire.h). */
int local_sandbox_flush_and_stamp(struct local_sandbox *instance, bool frozen, int64_t *stamp,
                                  struct error *err);

/* Operations of driver_ops. */
int local_sandbox_close(struct sandbox *sandbox, bool keep_disk, struct error *err);
void local_sandbox_free(struct sandbox *sandbox);
bool local_sandbox_alive(struct sandbox *sandbox);
int local_sandbox_pause(struct sandbox *sandbox, struct error *err);
int local_sandbox_resume(struct sandbox *sandbox, struct error *err);
int local_sandbox_sync(struct sandbox *sandbox, struct error *err);
int local_sandbox_sync_names(struct sandbox *sandbox, struct error *err);
int local_sandbox_flush(struct sandbox *sandbox, struct error *err);
int local_sandbox_set_resources(struct sandbox *sandbox, const struct config *config,
                                struct error *err);
bool local_sandbox_is_flushing(struct sandbox *sandbox);
int local_sandbox_usage(struct sandbox *sandbox, bool thorough, struct sandbox_usage *usage,
                        struct error *err);
int local_sandbox_activity(struct sandbox *sandbox, struct sandbox_activity *activity,
                           struct error *err);
json_t *local_ports_list(struct sandbox *sandbox, struct error *err);
int local_ports_connect(struct sandbox *sandbox, uint16_t port, struct error *err);

/* It is shared by file access, and exclusive for a still copy and for closing. Gives `instance`. */
struct local_sandbox *local_sandbox_lock_disk(struct local_sandbox *instance, bool exclusive);
void local_sandbox_unlock_disk(struct local_sandbox *instance);
DEFINE_AUTO(struct local_sandbox *, local_sandbox_unlock_disk);
