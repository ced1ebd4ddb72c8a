/* `alcove serve`, once it has given root up and is under the filter. */
#include <string.h>

#include "alcove/api/routes.h"
#include "alcove/base/log.h"
#include "alcove/cli/cli.h"
#include "alcove/sandbox/local/local.h"
#include "alcove/service/daemon/backup_socket.h"
#include "alcove/service/daemon/options.h"
#include "alcove/service/daemon/service.h"
#include "cli/certificate.h"
#include "cli/main_loop.h"

struct daemon {
    struct cli_serve_params *params;
    struct tls_identity *identity; /* the first certificate, until the server has it */
    struct service *service;
    struct backup_socket *backup_socket;
    struct server *server;
};

/* A clock that is wrong after a boot must not keep the daemon from starting. */
static int read_certificate(struct daemon *daemon, struct error *err)
{
    struct error warning;

    if (!options_use_tls(daemon->params->options))
        return 0;
    daemon->identity = certificate_fetch(&daemon->params->launcher, err);
    if (!daemon->identity)
        return -1;
    if (tls_check_dates(daemon->identity, &warning) < 0)
        log_warn("%s, so clients will refuse it", warning.detail);
    return 0;
}

static int open_service(struct daemon *daemon, struct error *err)
{
    daemon->service =
        service_open(daemon->params->options, daemon->params->data_dir,
                     *daemon->params->first_key ? daemon->params->first_key : NULL, err);
    explicit_bzero(daemon->params->first_key, sizeof(daemon->params->first_key));
    if (!daemon->service)
        return -1;
    return service_unlock(daemon->service, daemon->params->key_dir, daemon->params->key_path, err);
}

static int start_gateway(struct daemon *daemon, struct error *err)
{
    uint16_t port = (uint16_t)strtoul(strrchr(daemon->params->address, ':') + 1, NULL, 10);

    return service_start_gateway(daemon->service, daemon->params->ca_pem, port, err);
}

static int start_sandboxes(struct daemon *daemon, struct error *err)
{
    bool is_on = doc_bool(daemon->params->options, "system_default.enabled");
    struct driver *driver = local_start(&daemon->params->launcher, daemon->service->gateway,
                                        (unsigned)doc_int(daemon->params->options, "pool_size"),
                                        is_on ? daemon->service->system_default : NULL, err);

    return driver
               ? service_start(daemon->service, driver, TAKE_FD(daemon->params->workspace_dir), err)
               : -1;
}

static int serve_backups(struct daemon *daemon, struct error *err)
{
    daemon->backup_socket =
        backup_socket_start(daemon->service, TAKE_FD(daemon->params->backup_listener), err);
    return daemon->backup_socket ? 0 : -1;
}

static int start_server(struct daemon *daemon, struct error *err)
{
    AUTO(tls_release) struct tls_identity *identity = TAKE(daemon->identity);

    daemon->server =
        server_start(daemon->service, api_routes, TAKE_FD(daemon->params->listener), identity, err);
    if (!daemon->server)
        return -1;
    log_info("listening on %s://%s", identity ? "https" : "http", daemon->params->address);
    return 0;
}

static int await_stop(struct daemon *daemon, struct error *err)
{
    return main_loop_run(&(struct main_loop){daemon->service, daemon->server, daemon->params}, err);
}

static int (*const steps[])(struct daemon *, struct error *) = {
    read_certificate, open_service, start_gateway, start_sandboxes,
    serve_backups,    start_server, await_stop,
};

static void release(struct daemon *daemon)
{
    if (daemon->service)
        service_interrupt(daemon->service);
    server_stop(daemon->server);
    backup_socket_stop(daemon->backup_socket);
    service_close(daemon->service);
    tls_release(daemon->identity);
}

int cli_serve(struct cli_serve_params *params, struct error *err)
{
    __attribute__((cleanup(release))) struct daemon daemon = {.params = params};

    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i](&daemon, err) < 0)
            return -1;
    return 0;
}
