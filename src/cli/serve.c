/*
 * `alcove serve`. The state directory:
 *
 *     lock         held for as long as the daemon lives
 *     admin.key    root's: the first administrator's key, which may be deleted
 *     backup.sock  root's: where `alcove backup` asks for disks that are in use
 *     disks/       root's: the sandboxes' disks
 *     layers/      root's: installed skills and their system packages
 *     data/        the serving user's: the database and the blobs
 *     keys/        the serving user's: the master key, unless master_key_dir puts it elsewhere
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "alcove/api/routes.h"
#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/sandbox/local/local.h"
#include "alcove/service/daemon/backup_socket.h"
#include "alcove/service/daemon/folders.h"
#include "alcove/service/daemon/options.h"
#include "alcove/service/daemon/privdrop.h"
#include "alcove/service/tenancy/key.h"
#include "alcove/store/crypto/keyring.h"
#include "cli/cli.h"
#include "cli/flags.h"
#include "cli/lockdown.h"
#include "cli/vigil.h"

#define KEY_FILE "admin.key"
#define CA_FILE_MAX (4U << 20)

static const char usage[] =
    "Usage: alcove serve [--config FILE] [--state-dir DIR] [--listen ADDR:PORT]\n\n"
    "Runs the daemon until SIGTERM or SIGINT. It must be started as root. With TLS, SIGHUP\n"
    "reloads the certificate.\n\n"
    "  --config FILE       the configuration file; the other flags override it. Without it\n"
    "                      and --state-dir, /etc/alcove/alcove.conf if that is there\n"
    "  --state-dir DIR     where everything is kept (/var/lib/alcove)\n"
    "  --listen ADDR:PORT  the API's address (127.0.0.1:8640); port 0 picks a free one\n";

struct daemon {
    json_t *options;
    int state_dir, lock, data_dir, workspace_dir, key_dir, listener, backup_listener, signals;
    struct launcher launcher;
    struct manager manager;
    struct porter porter;
    struct tls_identity *identity; /* the first certificate, until the server has it */
    char address[SERVER_ADDRESS_SIZE];
    char first_key[KEY_SIZE]; /* empty if the file was deleted */
    char *ca_pem;             /* NULL without gateway.ca_file */
    char *key_path;
    struct service *service;
    struct backup_socket *loans;
    struct server *server;
};

static int prepare_process(struct daemon *daemon, struct error *err)
{
    struct rlimit files;

    log_use_json(text_equal(doc_text(daemon->options, "log.format"), "json"));
    if (geteuid() != 0)
        return error_set(err, ERROR_FORBIDDEN, "not_root",
                         "it must be started as root, to build sandboxes; the process that serves "
                         "the API then gives root up");
    signal(SIGPIPE, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0)
        return error_errno(err, "raise the limit on open files");
    return 0;
}

static int lock_state(struct daemon *daemon, struct error *err)
{
    const char *path = doc_text(daemon->options, "state_dir");

    /* All of them first, so that a refusal changes nothing. */
    if (folders_check(daemon->options, err) < 0)
        return -1;
    daemon->state_dir = folders_open_state(path, true, err);
    if (daemon->state_dir < 0)
        return -1;
    daemon->lock =
        openat(daemon->state_dir, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (daemon->lock >= 0 && flock(daemon->lock, LOCK_EX | LOCK_NB) == 0)
        return 0;
    if (errno == EWOULDBLOCK)
        return error_set(
            err, ERROR_CONFLICT, "state_in_use",
            "another daemon is using %s; stop it, or give this one its own --state-dir", path);
    return error_errno(err, "lock %s", path);
}

static int make_data_dir(struct daemon *daemon, struct error *err)
{
    daemon->data_dir =
        folders_open(daemon->options, FOLDERS_DATA, daemon->state_dir, FOLDERS_SERVE, err);
    return daemon->data_dir < 0 ? -1 : 0;
}

static int make_workspace_dir(struct daemon *daemon, struct error *err)
{
    daemon->workspace_dir =
        folders_open(daemon->options, FOLDERS_WORKSPACES, daemon->data_dir, FOLDERS_SERVE, err);
    return daemon->workspace_dir < 0 ? -1 : 0;
}

/* Root may have put it back from a backup. Another file's hard link is not given away. */
static int adopt_key_file(int dir, struct error *err)
{
    AUTO_FD int file = openat(dir, KEYRING_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat facts;

    if (file < 0)
        return errno == ENOENT ? 0 : error_errno(err, "open " KEYRING_FILE);
    if (fstat(file, &facts) < 0 || !S_ISREG(facts.st_mode) ||
        (facts.st_nlink > 1 && facts.st_uid != PRIVDROP_ID))
        return error_set(err, ERROR_CONFLICT, "master_key_wrong",
                         KEYRING_FILE " must be a plain file with no other name");
    if (fchown(file, PRIVDROP_ID, PRIVDROP_ID) < 0 || fchmod(file, 0600) < 0)
        return error_errno(err, "give " KEYRING_FILE " to the user id %d", PRIVDROP_ID);
    return 0;
}

/* The serving user gets the folder, for rotations. */
static int make_key_dir(struct daemon *daemon, struct error *err)
{
    AUTO_FD int parent = -1;
    int dir = daemon->key_dir =
        folders_open(daemon->options, FOLDERS_KEYS, daemon->state_dir, FOLDERS_SERVE, err);

    daemon->key_path = folders_path(daemon->options, FOLDERS_KEYS);
    if (dir < 0)
        return -1;
    /* No secret is sealed with a key that a power cut could take away with its folder. */
    if ((parent = fs_open_dir(dir, "..", err)) < 0 || fsync(parent) < 0)
        return error_errno(err, "save %s", daemon->key_path);
    return adopt_key_file(dir, err);
}

/* Before the process holds any secret, since every sandbox begins as a copy of the launcher. */
static int start_launcher(struct daemon *daemon, struct error *err)
{
    const char *path = doc_text(daemon->options, "template_dir");
    int templates = folders_open_templates(daemon->options, true, err);

    if (templates < 0)
        return -1;
    close(templates); /* the launcher opens it by a path that nobody else can change now */
    if (launcher_start(daemon->state_dir, path, &daemon->launcher, err) < 0)
        return error_wrap(err, "cannot build sandboxes (`alcove doctor` says more)");
    return 0;
}

static int bind_address(struct daemon *daemon, struct error *err)
{
    daemon->listener = server_listen(doc_text(daemon->options, "listen"), daemon->address, err);
    return daemon->listener < 0 ? -1 : 0;
}

static int listen_for_backups(struct daemon *daemon, struct error *err)
{
    daemon->backup_listener = backup_socket_listen(daemon->state_dir, err);
    return daemon->backup_listener < 0 ? -1 : 0;
}

/*
 * The file is durable before the database exists, and is read again at each start. So a crash
 * before the database has learnt the key leaves it for the next start to finish.
 */
static int prepare_first_key(struct daemon *daemon, struct error *err)
{
    AUTO_BUF struct buf line = {.limit = 2 * KEY_SIZE, .secret = true};

    if (faccessat(daemon->data_dir, DB_FILE, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT) {
        key_generate(daemon->first_key);
        buf_printf(&line, "%s\n", daemon->first_key);
        if (fs_replace(daemon->state_dir, KEY_FILE, 0600, line.data, line.length, err) < 0)
            return -1;
        log_info("the system administrator's key is in %s/" KEY_FILE,
                 doc_text(daemon->options, "state_dir"));
    } else if (fs_read_file(daemon->state_dir, KEY_FILE, &line, &(struct error){0}) == 0 &&
               line.length == KEY_SIZE) {
        memcpy(daemon->first_key, line.data, KEY_SIZE - 1);
    }
    return 0;
}

/* As root, since the serving user may not be able to read it. */
static int read_ca_file(struct daemon *daemon, struct error *err)
{
    const char *path = doc_text(daemon->options, "gateway.ca_file");
    AUTO_FD int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    AUTO_BUF struct buf text = BUF_INIT(CA_FILE_MAX);

    if (!path)
        return 0;
    if (file < 0)
        return error_errno(err, "open gateway.ca_file, %s", path);
    if (buf_read_fd(&text, file, err) < 0)
        return error_wrap(err, "gateway.ca_file, %s", path);
    daemon->ca_pem = buf_take(&text);
    return 0;
}

/* Before any thread, so that they all inherit the mask. */
static int catch_signals(struct daemon *daemon, struct error *err)
{
    sigset_t caught;

    sigemptyset(&caught);
    sigaddset(&caught, SIGTERM);
    sigaddset(&caught, SIGINT);
    /* Otherwise it means that the terminal has closed. */
    if (options_use_tls(daemon->options) || daemon->manager.socket >= 0)
        sigaddset(&caught, SIGHUP);
    sigprocmask(SIG_BLOCK, &caught, NULL);
    daemon->signals = signalfd(-1, &caught, SFD_CLOEXEC);
    return daemon->signals < 0 ? error_errno(err, "catch signals") : 0;
}

static int find_manager(struct daemon *daemon, struct error *err)
{
    return manager_connect(&daemon->manager, err);
}

static int start_porter(struct daemon *daemon, struct error *err)
{
    return porter_start(&daemon->porter, daemon->options, err);
}

static int give_up_root(struct daemon *daemon, struct error *err)
{
    scope_close(&daemon->state_dir);
    return privdrop_enter(daemon->data_dir, err) < 0 ? -1 : lockdown_enter(err);
}

/* A clock that is wrong after a boot must not keep the daemon from starting. */
static int read_certificate(struct daemon *daemon, struct error *err)
{
    struct error doubt;

    if (!options_use_tls(daemon->options))
        return 0;
    daemon->identity = porter_fetch(&daemon->porter, err);
    if (!daemon->identity)
        return -1;
    if (tls_check_dates(daemon->identity, &doubt) < 0)
        log_warn("%s, so clients will refuse it", doubt.detail);
    return 0;
}

static int open_service(struct daemon *daemon, struct error *err)
{
    daemon->service = service_open(daemon->options, daemon->data_dir,
                                   *daemon->first_key ? daemon->first_key : NULL, err);
    explicit_bzero(daemon->first_key, sizeof(daemon->first_key));
    if (!daemon->service)
        return -1;
    return service_unlock(daemon->service, daemon->key_dir, daemon->key_path, err);
}

static int start_gateway(struct daemon *daemon, struct error *err)
{
    uint16_t port = (uint16_t)strtoul(strrchr(daemon->address, ':') + 1, NULL, 10);

    return service_start_gateway(daemon->service, daemon->ca_pem, port, err);
}

static int start_sandboxes(struct daemon *daemon, struct error *err)
{
    const json_t *usual = doc_get(daemon->options, "system_default");
    struct driver *driver = local_start(&daemon->launcher, daemon->service->gateway,
                                        (unsigned)doc_int(daemon->options, "pool_size"),
                                        doc_bool(usual, "enabled") ? usual : NULL, err);

    return driver ? service_start(daemon->service, driver, TAKE_FD(daemon->workspace_dir), err)
                  : -1;
}

static int serve_backups(struct daemon *daemon, struct error *err)
{
    daemon->loans = backup_socket_start(daemon->service, TAKE_FD(daemon->backup_listener), err);
    return daemon->loans ? 0 : -1;
}

static int start_server(struct daemon *daemon, struct error *err)
{
    AUTO(tls_release) struct tls_identity *identity = TAKE(daemon->identity);

    daemon->server =
        server_start(daemon->service, api_routes, TAKE_FD(daemon->listener), identity, err);
    if (!daemon->server)
        return -1;
    log_info("listening on %s://%s", identity ? "https" : "http", daemon->address);
    return 0;
}

static int await_stop(struct daemon *daemon, struct error *err)
{
    return vigil_keep(&(struct vigil){daemon->service, daemon->server, &daemon->manager,
                                      &daemon->porter, daemon->signals, daemon->launcher.socket},
                      err);
}

static int (*const steps[])(struct daemon *, struct error *) = {
    /* As root, with one thread and no database. */
    prepare_process,
    lock_state,
    start_launcher,
    make_data_dir,
    make_workspace_dir,
    make_key_dir,
    bind_address,
    find_manager,
    catch_signals,
    start_porter,
    listen_for_backups,
    prepare_first_key,
    read_ca_file,
    give_up_root,
    /* Unprivileged, and under the filter. */
    read_certificate,
    open_service,
    start_gateway,
    start_sandboxes,
    serve_backups,
    start_server,
    await_stop,
};

static void release(struct daemon *daemon)
{
    if (daemon->service)
        service_interrupt(daemon->service);
    server_stop(daemon->server);
    backup_socket_stop(daemon->loans);
    service_close(daemon->service);
    launcher_stop(&daemon->launcher);
    porter_stop(&daemon->porter);
    tls_release(daemon->identity);
    scope_close(&daemon->workspace_dir);
    scope_close(&daemon->key_dir);
    free(daemon->key_path);
    free(daemon->ca_pem);
    json_decref(daemon->options);
    scope_close(&daemon->manager.socket);
    scope_close(&daemon->signals);
    scope_close(&daemon->listener);
    scope_close(&daemon->backup_listener);
    scope_close(&daemon->data_dir);
    scope_close(&daemon->state_dir);
    scope_close(&daemon->lock);
}

int cli_serve(int argc, char **argv, struct error *err)
{
    __attribute__((cleanup(release))) struct daemon daemon = {.state_dir = -1,
                                                              .lock = -1,
                                                              .data_dir = -1,
                                                              .workspace_dir = -1,
                                                              .key_dir = -1,
                                                              .launcher = LAUNCHER_NONE,
                                                              .manager.socket = -1,
                                                              .porter.socket = -1,
                                                              .listener = -1,
                                                              .backup_listener = -1,
                                                              .signals = -1};
    int proceed = flags_read(argc, argv, usage, &daemon.options, err);

    if (proceed <= 0)
        return proceed;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i](&daemon, err) < 0)
            return -1;
    return 0;
}
