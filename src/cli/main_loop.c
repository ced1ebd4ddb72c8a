#include "cli/main_loop.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "alcove/base/log.h"
#include "alcove/service/daemon/options.h"
#include "alcove/service/daemon/service.h"
#include "alcove/service/runs/run.h"
#include "cli/certificate.h"

#define POLL_EVERY_MS 20
#define INTERRUPTION_MS 10000
/* For replies that are on their way. A stream or a WebSocket may never end by itself. */
#define LAST_REPLIES_MS 2000

static void notify(const struct main_loop *loop, const char *state)
{
    const int socket = loop->params->notify_socket;

    if (socket >= 0 && send(socket, state, strlen(state), MSG_NOSIGNAL) < 0)
        log_warn("tell the service manager %s: %s", state, strerror(errno));
}

static void reload(const struct main_loop *loop)
{
    AUTO(tls_release) struct tls_identity *identity = NULL;
    char until[CLOCK_TEXT_SIZE];
    struct error err;

    if (!options_use_tls(loop->params->options)) {
        log_info("there is no certificate to reload, and settings change only at a restart");
        return;
    }
    identity = certificate_fetch(&loop->params->launcher, &err);
    if (!identity || tls_check_dates(identity, &err) < 0) {
        log_error("the old certificate stays in use: %s", err.detail);
        return;
    }
    server_present(loop->server, identity);
    log_info("reloaded the certificate, which is valid until %s",
             clock_format(tls_expiry_ms(identity), until));
}

/* Gives 1 for a signal to stop, and 0 at the deadline or after a reload. */
static int await_signal(const struct main_loop *loop, int64_t deadline_ms, struct error *err)
{
    struct pollfd watched[] = {{.fd = loop->params->signals, .events = POLLIN},
                               {.fd = loop->params->launcher.socket}};
    struct signalfd_siginfo taken;

    if (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), clock_timeout(deadline_ms))) < 0)
        return error_errno(err, "wait for a signal");
    if (watched[1].revents)
        return error_internal(err, "the launcher has died, and every sandbox with it; their files "
                                   "are kept for the next start");
    if (!watched[0].revents || read(loop->params->signals, &taken, sizeof(taken)) <= 0)
        return 0;
    if (taken.ssi_signo != SIGHUP)
        return 1;
    reload(loop);
    return 0;
}

/* It is silent if the database can't be read, or the lock that every run needs is never free. */
static void ping_watchdog(const struct main_loop *loop)
{
    struct error err;

    run_count(loop->service);
    if (service_check_health(loop->service, &err) < 0)
        log_error("the watchdog is not fed: %s", err.detail);
    else
        notify(loop, "WATCHDOG=1");
}

static int serve(const struct main_loop *loop, struct error *err)
{
    const int64_t watchdog_ms = loop->params->watchdog_ms;
    int signalled;

    while (!(signalled = await_signal(
                 loop, watchdog_ms ? clock_mono_ms() + watchdog_ms : CLOCK_NEVER, err)))
        ping_watchdog(loop);
    return signalled;
}

static bool has_runs(const struct main_loop *loop)
{
    return run_count(loop->service).foreground > 0;
}

static bool has_requests(const struct main_loop *loop)
{
    return server_count_requests(loop->server) > 0;
}

/* Gives 1 if a signal cut it short. */
static int wait_while(const struct main_loop *loop, bool (*busy)(const struct main_loop *),
                      int64_t most_ms, struct error *err)
{
    const int64_t deadline_ms = clock_mono_ms() + most_ms;
    int signalled = 0;

    while (!signalled && busy(loop) && clock_mono_ms() < deadline_ms)
        signalled = await_signal(loop, clock_mono_ms() + POLL_EVERY_MS, err);
    return signalled;
}

static int drain(const struct main_loop *loop, struct error *err)
{
    int64_t grace_ms = (int64_t)(doc_number(loop->service->options, "stop_grace_s") * 1000);

    loop->service->draining = true;
    log_info("stopping, with %u runs in the foreground", run_count(loop->service).foreground);
    if (!grace_ms)
        return 0;
    if (wait_while(loop, has_runs, grace_ms, err) < 0)
        return -1;
    service_interrupt(loop->service);
    if (wait_while(loop, has_runs, INTERRUPTION_MS, err) < 0)
        return -1;
    return wait_while(loop, has_requests, LAST_REPLIES_MS, err);
}

int main_loop_run(const struct main_loop *loop, struct error *err)
{
    notify(loop, "READY=1");
    if (serve(loop, err) < 0)
        return -1;
    notify(loop, "STOPPING=1");
    return drain(loop, err) < 0 ? -1 : 0;
}
