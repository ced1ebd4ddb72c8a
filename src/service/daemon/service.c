#include "alcove/service/daemon/service.h"

#include <fcntl.h>

#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/gateway/inspect/ca.h"
#include "alcove/sandbox/remote/remote.h"
#include "alcove/sandbox/router/driver_router.h"
#include "alcove/service/admin/master_key.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/daemon/options.h"
#include "alcove/service/daemon/storage.h"
#include "alcove/service/e2b/watcher.h"
#include "alcove/service/execution/run_store.h"
#include "alcove/service/files/link.h"
#include "alcove/service/install/install_job.h"
#include "alcove/service/interactive/terminal.h"
#include "alcove/service/interactive/ticket.h"
#include "alcove/service/lifecycle/make_room.h"
#include "alcove/service/network/egress_log.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/service/snapshots/snapshot.h"
#include "alcove/service/tenancy/key.h"
#include "alcove/service/tenancy/workspace.h"
#include "service/core/task.h"
#include "service/daemon/scheduler.h"
#include "service/lifecycle/expiry.h"
#include "service/lifecycle/lifecycle.h"
#include "service/slots/monitor.h"

/* One transaction, which the settings' row marks as done: a crash leaves all of it or none. */
static int bootstrap(struct db *db, const char *first_key, struct error *err)
{
    AUTO_JSON json_t *key = json_pack("{s:s, s:s}", "role", "system_admin", "name", "admin.key");
    AUTO_TX struct db *tx = db_begin(db, err);
    int first =
        tx ? db_exec(tx, err, "INSERT OR IGNORE INTO settings (id, document) VALUES (1, '{}')")
           : -1;
    char id[ID_SIZE];

    if (first <= 0)
        return first;
    if (db_exec(tx, err, "INSERT INTO workspaces (id, document, created_at) VALUES (?, '{}', ?)",
                WORKSPACE_DEFAULT, clock_wall_ms()) < 0)
        return -1;
    if (!first_key)
        log_warn("there is no administrator's key; `alcove admin-key` makes one");
    else if (key_insert(tx, first_key, key, id, err) < 0 ||
             audit_change(tx, &(struct caller){0}, "key.create", id, key, err) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}

struct service *service_open(json_t *options, int data_dir, const char *first_key,
                             struct error *err)
{
    AUTO(service_close) struct service *service = NEW(struct service);

    *service = (struct service){.options = json_incref(options),
                                .data_dir = data_dir,
                                .archive_dir_lock = -1,
                                .scheme = options_scheme(options),
                                .audit_retention = WORKER_INIT(0),
                                .signers.lock = LOCK_INIT(LOCK_E2B_SIGNERS),
                                .terminals_lock = LOCK_INIT(LOCK_TERMINALS),
                                .tickets_lock = LOCK_INIT(LOCK_TICKETS),
                                .install_jobs_lock = LOCK_INIT(LOCK_INSTALL_JOBS),
                                .watchers_lock = LOCK_INIT(LOCK_WATCHERS),
                                .downloads_lock = LOCK_INIT(LOCK_URL_DOWNLOADS)};
    for (size_t i = 0; i < SERVICE_SCHEDULERS; i++)
        service->schedulers[i] = (struct scheduler){WORKER_INIT(0), service};
    service->system_default = config_from_settings(doc_get(options, "system_default"), err);
    service->db = service->system_default ? db_open(err) : NULL;
    if (!service->db || bootstrap(service->db, first_key, err) < 0 ||
        audit_recover(service->db, err) < 0 ||
        worker_start(&service->audit_retention, "a thread", audit_retention_round, service, err) <
            0)
        return NULL;
    return TAKE(service);
}

int service_unlock(struct service *service, int key_dir, const char *path, struct error *err)
{
    service->vault = vault_open(service->db, key_dir, path, err);
    return service->vault ? 0 : -1;
}

int service_start_gateway(struct service *service, const char *ca_pem, uint16_t api_port,
                          struct error *err)
{
    const json_t *given = doc_get(service->options, "gateway");
    AUTO_JSON json_t *authority = master_key_load_authority(service, err);
    struct gateway_options options = {.ca_pem = json_string_value(authority),
                                      .extra_ca_pem = ca_pem,
                                      .upstream = {api_port, doc_text(given, "proxy"),
                                                   doc_get(given, "proxy_bypass"),
                                                   doc_bool(given, "proxy_resolves")},
                                      .log = egress_log_add};

    if (!authority)
        return -1;
    service->api_port = api_port;
    service->ca_pem = ca_pem;
    options.log_data = service->egress_log = egress_log_start(service->db, err);
    service->gateway = service->egress_log ? gateway_start(&options, err) : NULL;
    return service->gateway ? 0 : -1;
}

int service_read_boot(char boot[SERVICE_BOOT_SIZE], struct error *err)
{
    AUTO_BUF struct buf id = BUF_INIT(2 * (size_t)SERVICE_BOOT_SIZE);

    if (fs_read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &id, err) < 0)
        return -1;
    text_copy(boot, SERVICE_BOOT_SIZE, buf_text(&id));
    return 0;
}

static int add_remote_driver(struct service *service, struct error *err)
{
    struct remote_options options = {service->db, service->vault, service->data_dir,
                                     ca_roots(gateway_ca(service->gateway)),
                                     doc_get(service->options, "gateway")};
    struct driver *remote = remote_start(&options, err);

    if (!remote)
        return -1;
    service->driver =
        driver_router_start(service->driver, remote, doc_get(service->options, "config_types"));
    return 0;
}

static const struct slot_actions slot_actions = {
    .pause = lifecycle_pause,
    .stop = lifecycle_stop,
    .expire = expiry_apply,
    .free_disk_space = make_room_after_writes,
    .free_memory = make_room_in_memory,
    .copy_ahead = snapshot_copy_ahead,
};

int service_start(struct service *service, struct driver *driver, int workspace_dir,
                  struct error *err)
{
    service->driver = driver;
    service->tasks = task_new_set();
    if (storage_open(service, workspace_dir, err) < 0 || add_remote_driver(service, err) < 0)
        return -1;
    service->slots = slot_new_registry(&slot_actions);
    service->runs = run_new_registry();
    if (fsync(service->data_dir) < 0)
        return error_errno(err, "save the data directory");
    if (service_read_boot(service->boot, err) < 0 || link_load_key(service, err) < 0 ||
        run_store_recover(service->db, err) < 0 || install_job_recover(service->db, err) < 0 ||
        lifecycle_recover(service, err) < 0)
        return -1;
    return monitor_start(service, err) < 0 ? -1 : scheduler_start(service, err);
}

int service_check_health(const struct service *service, struct error *err)
{
    return db_exists(service->db, err, "SELECT 1 FROM settings") < 0 ? -1 : 0;
}

static int not_ready(const char *why, struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "not_ready", "%s; `alcove doctor` says more", why);
}

int service_check_ready(struct service *service, struct error *err)
{
    if (service_check_admitting(service, err) < 0 || service_check_health(service, err) < 0)
        return -1;
    if (capacity_keep_reserve(service, 0, err) < 0)
        return not_ready("the state volume is full", err);
    if (doc_bool(service->options, "system_default.enabled") &&
        service->driver->ops->check_available(service->driver, service->system_default, err) < 0)
        return not_ready("the system default's template or node can't be used", err);
    return 0;
}

void service_interrupt(struct service *service)
{
    service->stopping = true;
    if (service->runs)
        run_stop_all(service, -1, RUN_INTERRUPTED);
}

static void release_store(struct blob_store *store)
{
    if (store)
        store->ops->release(store);
}

void service_close(struct service *service)
{
    if (!service)
        return;
    service_interrupt(service);
    monitor_stop(service);
    scheduler_stop(service);
    watcher_free_all(service);
    task_free_set(service->tasks);
    if (service->driver)
        service->driver->ops->shut_down(service->driver);
    gateway_stop(service->gateway);
    egress_log_stop(service->egress_log);
    release_store(service->blobs);
    release_store(service->archives);
    scope_close(&service->archive_dir_lock);

    free(service->slots);
    free(service->runs);
    ticket_free_all(service);
    free(service->signers.all);
    worker_stop(&service->audit_retention);
    vault_close(service->vault);
    db_close(service->db);
    config_unref(service->system_default);
    json_decref(service->options);
    free(service);
}
