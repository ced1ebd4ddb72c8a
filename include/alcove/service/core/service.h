/* The daemon's one context object. Handlers reach it through their request. */
#pragma once

#include <sys/queue.h>

#include "alcove/sandbox/driver.h"
#include "alcove/service/core/metrics.h"
#include "alcove/store/blob/blob.h"
#include "alcove/store/crypto/vault.h"

#define SERVICE_BOOT_SIZE 37

struct service {
    struct db *db;
    struct vault *vault;
    json_t *options;              /* options.h, with defaults; never changes */
    int data_dir;                 /* DIR/data, which is also the current directory */
    int stake;                    /* see archive_dir_lock.h */
    char boot[SERVICE_BOOT_SIZE]; /* tells this boot of the host from others */
    unsigned char link_key[32];
    uint16_t api_port;
    const char *ca_pem;   /* the text of gateway.ca_file, or NULL */
    atomic_bool draining; /* it will stop soon, and takes no new run */
    atomic_bool stopping;
    struct metrics metrics;

    struct driver *driver;
    struct blob_store *blobs;      /* attachments and artifacts */
    struct blob_store *workspaces; /* archives of persistent workspaces */
    struct slot_registry *slots;
    struct runs *runs;
    struct terminals *terminals;
    struct tickets *tickets;
    struct install_jobs *attempts;
    struct watchers *watchers;
    struct e2b_signers *signers;
    struct tasks *tasks;
    struct scheduler *scheduler;
    struct monitor *monitor;
    struct audit_retention *retention;
    struct gateway *gateway;
    struct egress_log *traffic;
    pthread_mutex_t pulls_lock;
    LIST_HEAD(, url_download) pulls; /* links being downloaded */
    atomic_uint additions;   /* skills being added */
    /* The copy of a disk that a backup has borrowed, and the same until it is written. */
    _Atomic int64_t lent_bytes, lending_bytes;
};

/*
 * Opens the database in the current directory. The first start makes the workspace `default`, and
 * makes `first_key`, if it is given, a system administrator's key. `data_dir` stays the caller's.
 */
struct service *service_open(json_t *options, int data_dir, const char *first_key,
                             struct error *err);
/* Opens the vault with the master key in `key_dir`, which stays the caller's. */
int service_unlock(struct service *service, int key_dir, const char *path, struct error *err);
/* `ca_pem` is the text of gateway.ca_file, or NULL. No sandbox can reach `api_port` on the host. */
int service_start_gateway(struct service *service, const char *ca_pem, uint16_t api_port,
                          struct error *err);
/* Takes over the local driver and the folder of workspaces, and mends what a crash left. */
int service_start(struct service *service, struct driver *driver, int workspace_dir,
                  struct error *err);
/* Refuses new work and ends the runs, so that nothing keeps a request waiting. */
void service_interrupt(struct service *service);
/* Stops every sandbox, keeping its disk. */
void service_close(struct service *service);
DEFINE_AUTO(struct service *, service_close);

/* Fails with 503 after service_interrupt(). */
int service_check_serving(const struct service *service, struct error *err);
/* Fails then too, and already in the grace period before it. */
int service_check_admitting(const struct service *service, struct error *err);
/* Fails unless the database can be read. */
int service_check_health(const struct service *service, struct error *err);
/* Fails with 503 unless a run on the system default could be taken. Strangers may read the error.
 */
int service_check_ready(struct service *service, struct error *err);

int service_read_boot(char boot[SERVICE_BOOT_SIZE], struct error *err);
