/*
 * `alcove serve`, up to where it gives root up. The state directory:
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
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/net/listen.h"
#include "alcove/service/daemon/options.h"
#include "alcove/service/tenancy/key.h"
#include "alcove/store/crypto/keyring.h"
#include "root/backup/daemon_socket.h"
#include "root/command/command.h"
#include "root/command/sd_notify.h"
#include "root/launcher/tls_files.h"
#include "root/privilege/privdrop.h"
#include "root/privilege/server_seccomp.h"
#include "root/state/config_file.h"
#include "root/state/folders.h"

#define KEY_FILE "admin.key"

static const char usage[] =
    "Usage: alcove serve [--config FILE] [--state-dir DIR] [--listen ADDR:PORT]\n\n"
    "Runs the daemon until SIGTERM or SIGINT. It must be started as root. With TLS, SIGHUP\n"
    "reloads the certificate.\n\n"
    "  --config FILE       the configuration file; the other flags override it. Without it\n"
    "                      and --state-dir, /etc/alcove/alcove.conf if that is there\n"
    "  --state-dir DIR     where everything is kept (/var/lib/alcove)\n"
    "  --listen ADDR:PORT  the API's address (127.0.0.1:8640); port 0 picks a free one\n";

struct daemon {
    struct cli_serve_params server;
    int state_dir, lock;
};

static int prepare_process(struct daemon *daemon, struct error *err)
{
    struct rlimit files;

    log_use_json(text_equal(doc_text(daemon->server.options, "log.format"), "json"));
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
    const char *path = doc_text(daemon->server.options, "state_dir");

    /* All of them first, so that a refusal changes nothing. */
    if (folders_check(daemon->server.options, err) < 0)
        return -1;
    daemon->state_dir = folders_open_state(path, true, err);
    if (daemon->state_dir < 0)
        return -1;
    daemon->lock = folders_lock_state(daemon->state_dir, path, err);
    if (daemon->lock < 0 && err->errnum == EWOULDBLOCK)
        return error_set(
            err, ERROR_CONFLICT, "state_in_use",
            "another daemon is using %s; stop it, or give this one its own --state-dir", path);
    return daemon->lock < 0 ? -1 : 0;
}

static int make_server_dirs(struct daemon *daemon, struct error *err)
{
    struct cli_serve_params *server = &daemon->server;

    server->data_dir =
        folders_open(server->options, FOLDERS_DATA, daemon->state_dir, FOLDERS_SERVE, err);
    if (server->data_dir < 0)
        return -1;
    server->workspace_dir =
        folders_open(server->options, FOLDERS_WORKSPACES, server->data_dir, FOLDERS_SERVE, err);
    return server->workspace_dir < 0 ? -1 : 0;
}

/* Root may have put it back from a backup. Another file's hard link is not given away. */
static int adopt_key_file(int dir, struct error *err)
{
    AUTO_FD int file = openat(dir, KEYRING_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat info;

    if (file < 0)
        return errno == ENOENT ? 0 : error_errno(err, "open " KEYRING_FILE);
    if (fstat(file, &info) < 0 || !S_ISREG(info.st_mode) ||
        (info.st_nlink > 1 && info.st_uid != WIRE_SERVER_ID))
        return error_set(err, ERROR_CONFLICT, "master_key_wrong",
                         KEYRING_FILE " must be a plain file with no other name");
    if (fchown(file, WIRE_SERVER_ID, WIRE_SERVER_ID) < 0 || fchmod(file, 0600) < 0)
        return error_errno(err, "give " KEYRING_FILE " to the user id %u", WIRE_SERVER_ID);
    return 0;
}

/* The serving user gets the folder, for rotations. */
static int make_key_dir(struct daemon *daemon, struct error *err)
{
    AUTO_FD int parent = -1;
    int dir = daemon->server.key_dir =
        folders_open(daemon->server.options, FOLDERS_KEYS, daemon->state_dir, FOLDERS_SERVE, err);

    daemon->server.key_path = folders_path(daemon->server.options, FOLDERS_KEYS);
    if (dir < 0)
        return -1;
    /* No secret is sealed with a key that a power cut could take away with its folder. */
    if ((parent = fs_open_dir(dir, "..", err)) < 0 || fsync(parent) < 0)
        return error_errno(err, "save %s", daemon->server.key_path);
    return adopt_key_file(dir, err);
}

/* Before the process holds any secret, since the launcher begins as a copy of it. */
static int start_launcher(struct daemon *daemon, struct error *err)
{
    const json_t *options = daemon->server.options;
    const struct launcher_params params = {daemon->state_dir, doc_text(options, "template_dir"),
                                           doc_text(options, "tls.certificate"),
                                           doc_text(options, "tls.key")};
    int templates = folders_open_templates(options, true, err);

    if (templates < 0)
        return -1;
    close(templates); /* the launcher opens it by a path that nobody else can change now */
    if (launcher_start(&params, &daemon->server.launcher, err) < 0)
        return error_wrap(err, "cannot build sandboxes (`alcove doctor` says more)");
    return 0;
}

/*
 * The file is durable before the database exists, and is read again at each start. So a crash
 * before the database has learnt the key leaves it for the next start to finish.
 */
static int prepare_first_key(struct daemon *daemon, struct error *err)
{
    AUTO_BUF struct buf line = {.limit = 2 * KEY_SIZE, .secret = true};

    if (faccessat(daemon->server.data_dir, DB_FILE, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
        errno == ENOENT) {
        key_generate(daemon->server.first_key);
        buf_printf(&line, "%s\n", daemon->server.first_key);
        if (fs_replace(daemon->state_dir, KEY_FILE, 0600, line.data, line.length, err) < 0)
            return -1;
        log_info("the system administrator's key is in %s/" KEY_FILE,
                 doc_text(daemon->server.options, "state_dir"));
    } else if (fs_read_file(daemon->state_dir, KEY_FILE, &line, &(struct error){0}) == 0 &&
               line.length == KEY_SIZE) {
        memcpy(daemon->server.first_key, line.data, KEY_SIZE - 1);
    }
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
    if (options_use_tls(daemon->server.options) || daemon->server.notify_socket >= 0)
        sigaddset(&caught, SIGHUP);
    sigprocmask(SIG_BLOCK, &caught, NULL);
    daemon->server.signals = signalfd(-1, &caught, SFD_CLOEXEC);
    return daemon->server.signals < 0 ? error_errno(err, "catch signals") : 0;
}

/* After the server has been given its folders, and before it can ask the launcher for the files. */
static int check_tls_paths(struct daemon *daemon, struct error *err)
{
    const json_t *options = daemon->server.options;
    const char *paths[] = {doc_text(options, "tls.certificate"), doc_text(options, "tls.key")};

    return options_use_tls(options) ? tls_files_check_paths(paths, err) : 0;
}

/* With one thread and no database. */
static int prepare_as_root(struct daemon *daemon, struct error *err)
{
    struct cli_serve_params *server = &daemon->server;
    const json_t *options = server->options;

    if (prepare_process(daemon, err) < 0 || lock_state(daemon, err) < 0 ||
        start_launcher(daemon, err) < 0 || make_server_dirs(daemon, err) < 0 ||
        make_key_dir(daemon, err) < 0)
        return -1;
    server->listener = listen_open(doc_text(options, "listen"), server->address, err);
    if (server->listener < 0 ||
        sd_notify_connect(&server->notify_socket, &server->watchdog_ms, err) < 0 ||
        catch_signals(daemon, err) < 0 || check_tls_paths(daemon, err) < 0)
        return -1;
    server->backup_listener = daemon_socket_listen(daemon->state_dir, err);
    if (server->backup_listener < 0 || prepare_first_key(daemon, err) < 0)
        return -1;
    return config_file_read_ca(options, &server->ca_pem, err);
}

static void release(struct daemon *daemon)
{
    struct cli_serve_params *server = &daemon->server;

    launcher_stop(&server->launcher);
    free(server->key_path);
    free(server->ca_pem);
    json_decref(server->options);
    scope_close(&server->workspace_dir);
    scope_close(&server->key_dir);
    scope_close(&server->notify_socket);
    scope_close(&server->signals);
    scope_close(&server->listener);
    scope_close(&server->backup_listener);
    scope_close(&server->data_dir);
    scope_close(&daemon->state_dir);
    scope_close(&daemon->lock);
}

int command_serve(int argc, char **argv, struct error *err)
{
    __attribute__((cleanup(release))) struct daemon daemon = {
        .server = {.launcher = LAUNCHER_NONE,
                   .data_dir = -1,
                   .key_dir = -1,
                   .workspace_dir = -1,
                   .listener = -1,
                   .backup_listener = -1,
                   .signals = -1,
                   .notify_socket = -1},
        .state_dir = -1,
        .lock = -1,
    };
    int proceed = config_file_read(argc, argv, usage, &daemon.server.options, NULL, err);

    if (proceed <= 0)
        return proceed;
    if (prepare_as_root(&daemon, err) < 0)
        return -1;
    scope_close(&daemon.state_dir);
    if (privdrop_enter(daemon.server.data_dir, err) < 0 || server_seccomp_load(err) < 0)
        return -1;
    return cli_serve(&daemon.server, err);
}
