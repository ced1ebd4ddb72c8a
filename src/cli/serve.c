/* `alcove serve`, once it has given root up and is under the filter. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "alcove/api/routes.h"
#include "alcove/base/log.h"
#include "alcove/cli/cli.h"
#include "alcove/http/server/server.h"
#include "alcove/sandbox/local/local.h"
#include "alcove/service/daemon/backup_socket.h"
#include "alcove/service/daemon/options.h"
#include "alcove/service/daemon/service.h"
#include "alcove/service/runs/run.h"
#include "cli/certificate.h"

#define POLL_EVERY_MS 20
#define INTERRUPTION_MS 10000
/* For replies that are on their way. A stream or a WebSocket may never end by itself. */
#define LAST_REPLIES_MS 2000

struct daemon {
    const struct cli_serve_params *params;
    struct service *service;
    struct backup_socket *backup_socket;
    struct server *server;
};

/* A clock that is wrong after a boot must not keep the daemon from starting. */
static struct tls_identity *read_certificate(const struct cli_serve_params *params,
                                             struct error *err)
{
    struct tls_identity *identity = certificate_fetch(&params->launcher, err);
    struct error warning;

    if (identity && tls_check_dates(identity, &warning) < 0)
        log_warn("%s, so clients will refuse it", warning.detail);
    return identity;
}

static int start_sandboxes(struct service *service, struct cli_serve_params *params,
                           struct error *err)
{
    bool is_on = doc_bool(params->options, "system_default.enabled");
    unsigned pool_size = (unsigned)doc_int(params->options, "pool_size");
    struct driver *driver = local_start(&params->launcher, service->gateway, pool_size,
                                        is_on ? service->system_default : NULL, err);

    return driver ? service_start(service, driver, TAKE_FD(params->workspace_dir), err) : -1;
}

static void notify(const struct daemon *daemon, const char *state)
{
    const int socket = daemon->params->notify_socket;

    if (socket >= 0 && send(socket, state, strlen(state), MSG_NOSIGNAL) < 0)
        log_warn("tell the service manager %s: %s", state, strerror(errno));
}

static void reload(const struct daemon *daemon)
{
    AUTO(tls_release) struct tls_identity *identity = NULL;
    char until[CLOCK_TEXT_SIZE];
    struct error err;

    if (!options_use_tls(daemon->params->options)) {
        log_info("there is no certificate to reload, and settings change only at a restart");
        return;
    }
    identity = certificate_fetch(&daemon->params->launcher, &err);
    if (!identity || tls_check_dates(identity, &err) < 0) {
        log_error("the old certificate stays in use: %s", err.detail);
        return;
    }
    server_present(daemon->server, identity);
    log_info("reloaded the certificate, which is valid until %s",
             clock_format(tls_expiry_ms(identity), until));
}

/* Gives 1 for a signal to stop, and 0 at the deadline or after a reload. */
static int await_signal(const struct daemon *daemon, int64_t deadline_ms, struct error *err)
{
    struct pollfd watched[] = {{.fd = daemon->params->signals, .events = POLLIN},
                               {.fd = daemon->params->launcher.socket}};
    struct signalfd_siginfo taken;

    if (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), clock_timeout(deadline_ms))) < 0)
        return error_errno(err, "wait for a signal");
    if (watched[1].revents)
        return error_internal(err, "the launcher has died, and every sandbox with it; their files "
                                   "are kept for the next start");
    if (!watched[0].revents || read(daemon->params->signals, &taken, sizeof(taken)) <= 0)
        return 0;
    if (taken.ssi_signo != SIGHUP)
        return 1;
    reload(daemon);
    return 0;
}

/* It is silent if the database can't be read, or the lock that every run needs is never free. */
static void ping_watchdog(const struct daemon *daemon)
{
    struct error err;

    run_count(daemon->service);
    if (service_check_health(daemon->service, &err) < 0)
        log_error("the watchdog is not fed: %s", err.detail);
    else
        notify(daemon, "WATCHDOG=1");
}

static bool has_runs(const struct daemon *daemon)
{
    return run_count(daemon->service).foreground > 0;
}

static bool has_requests(const struct daemon *daemon)
{
    return server_count_requests(daemon->server) > 0;
}

/* Gives 1 if a signal cut it short. */
static int wait_while(const struct daemon *daemon, bool (*busy)(const struct daemon *),
                      int64_t most_ms, struct error *err)
{
    const int64_t deadline_ms = clock_mono_ms() + most_ms;
    int signalled = 0;

    while (!signalled && busy(daemon) && clock_mono_ms() < deadline_ms)
        signalled = await_signal(daemon, clock_mono_ms() + POLL_EVERY_MS, err);
    return signalled;
}

static int drain(const struct daemon *daemon, struct error *err)
{
    int64_t grace_ms = (int64_t)(doc_number(daemon->service->options, "stop_grace_s") * 1000);

    daemon->service->draining = true;
    log_info("stopping, with %u runs in the foreground", run_count(daemon->service).foreground);
    if (!grace_ms)
        return 0;
    if (wait_while(daemon, has_runs, grace_ms, err) < 0)
        return -1;
    service_interrupt(daemon->service);
    if (wait_while(daemon, has_runs, INTERRUPTION_MS, err) < 0)
        return -1;
    return wait_while(daemon, has_requests, LAST_REPLIES_MS, err);
}

/*
 * Feeds the watchdog until it is told to stop, and then lets runs end for the grace period. Fails
 * as soon as the launcher has died.
 */
static int serve(const struct daemon *daemon, struct error *err)
{
    const int64_t every_ms = daemon->params->watchdog_ms;
    int stop;

    notify(daemon, "READY=1");
    while (!(stop = await_signal(daemon, every_ms ? clock_mono_ms() + every_ms : CLOCK_NEVER, err)))
        ping_watchdog(daemon);
    if (stop < 0)
        return -1;
    notify(daemon, "STOPPING=1");
    return drain(daemon, err) < 0 ? -1 : 0;
}

static void release(struct daemon *daemon)
{
    if (daemon->service)
        service_interrupt(daemon->service);
    server_stop(daemon->server);
    backup_socket_stop(daemon->backup_socket);
    service_close(daemon->service);
}

int cli_serve(struct cli_serve_params *params, struct error *err)
{
    uint16_t port = (uint16_t)strtoul(strrchr(params->address, ':') + 1, NULL, 10);
    AUTO(tls_release) struct tls_identity *identity = NULL;
    __attribute__((cleanup(release))) struct daemon daemon = {.params = params};
    struct service *service;

    if (options_use_tls(params->options) && !(identity = read_certificate(params, err)))
        return -1;
    daemon.service = service = service_open(params->options, params->data_dir,
                                            *params->first_key ? params->first_key : NULL, err);
    explicit_bzero(params->first_key, sizeof(params->first_key));
    if (!service || service_unlock(service, params->key_dir, params->key_path, err) < 0 ||
        service_start_gateway(service, params->ca_pem, port, err) < 0 ||
        start_sandboxes(service, params, err) < 0)
        return -1;
    daemon.backup_socket = backup_socket_start(service, TAKE_FD(params->backup_listener), err);
    if (!daemon.backup_socket)
        return -1;
    daemon.server = server_start(service, api_routes, TAKE_FD(params->listener), identity, err);
    if (!daemon.server)
        return -1;
    log_info("listening on %s://%s", identity ? "https" : "http", params->address);
    tls_release(TAKE(identity));
    return serve(&daemon, err);
}
