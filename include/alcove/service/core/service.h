/* The daemon's one context object. Handlers reach it through their request. */
#pragma once

#include <sys/queue.h>

#include "alcove/base/worker.h"
#include "alcove/sandbox/driver.h"
#include "alcove/service/core/metrics.h"
#include "alcove/store/blob/blob.h"
#include "alcove/store/crypto/vault.h"

#define SERVICE_BOOT_SIZE 37

/* Each has a thread, so that slow work of one kind holds up no other. */
enum service_scheduler {
    SERVICE_SANDBOXES,
    SERVICE_TURNS,
    SERVICE_FILES,
    SERVICE_E2B,
    SERVICE_SCHEDULERS
};

struct service {
    struct db *db;
    struct vault *vault;
    json_t *options;               /* options.h, with defaults; never changes */
    struct config *system_default; /* as `options` has it, also while it is off; with no id */
    int data_dir;                  /* DIR/data, which is also the current directory */
    int archive_dir_lock;          /* see archive_dir_lock.h */
    char boot[SERVICE_BOOT_SIZE];  /* tells this boot of the host from others */
    unsigned char link_key[32];
    uint16_t api_port;
    const char *scheme;   /* by which people reach it: "http" or "https" */
    const char *ca_pem;   /* the text of gateway.ca_file, or NULL */
    atomic_bool draining; /* it will stop soon, and takes no new run */
    atomic_bool stopping;
    struct metrics metrics;

    struct driver *driver;
    struct blob_store *blobs;    /* attachments and artifacts */
    struct blob_store *archives; /* of persistent workspaces */
    struct slot_registry *slots;
    struct runs *runs;
    struct e2b_signers {  /* see e2b_signature.h */
        struct lock lock; /* held through a search, so that strangers get one core at most */
        struct e2b_signer *all;
        size_t count;
        int64_t serial;    /* of the last row that was read */
        int64_t reload_at; /* monotonic */
    } signers;
    struct tasks *tasks;
    struct scheduler {
        struct worker worker;
        struct service *service;
    } schedulers[SERVICE_SCHEDULERS];
    _Atomic int64_t scrub_at; /* see wakeup_for_scrub(); or CLOCK_NEVER */
    atomic_bool is_evicting;  /* so that two tasks don't each make room for the same shortage */
    struct worker audit_retention;
    struct gateway *gateway;
    struct egress_log *egress_log;
    /* Each of these lists has its lock. */
    struct lock terminals_lock, tickets_lock, install_jobs_lock, watchers_lock, downloads_lock;
    struct terminal *terminals;
    struct issued_ticket *tickets;
    struct install_job *install_jobs; /* the oldest first */
    struct watcher *watchers;
    LIST_HEAD(, url_download) downloads; /* links being downloaded */
    atomic_uint additions;               /* skills being added */
    /* The copy of a disk that a backup is reading, and the same until it is written. */
    _Atomic int64_t backup_copy_bytes, backup_unwritten_bytes;
};

/* Fails with 503 after service_interrupt(). */
int service_check_serving(const struct service *service, struct error *err);
/* Fails then too, and already in the grace period before it. */
int service_check_admitting(const struct service *service, struct error *err);
