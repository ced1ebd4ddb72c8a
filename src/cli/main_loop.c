#include "cli/main_loop.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/service/runs/run.h"

#define LOOK_EVERY_MS 20
#define INTERRUPTION_MS 10000
/* For replies that are on their way. A stream or a WebSocket may never end by itself. */
#define LAST_REPLIES_MS 2000

static void reload(const struct vigil *vigil)
{
    AUTO(tls_release) struct tls_identity *identity = NULL;
    char until[CLOCK_TEXT_SIZE];
    struct error err;

    if (vigil->porter->socket < 0) {
        log_info("there is no certificate to reload, and settings change only at a restart");
        return;
    }
    identity = porter_fetch(vigil->porter, &err);
    if (!identity || tls_check_dates(identity, &err) < 0) {
        log_error("the old certificate stays in use: %s", err.detail);
        return;
    }
    server_present(vigil->server, identity);
    log_info("reloaded the certificate, which is valid until %s",
             clock_format(tls_expiry_ms(identity), until));
}

/* Gives 1 for a signal to stop, and 0 at the deadline or after a reload. */
static int await_signal(const struct vigil *vigil, int64_t deadline_ms, struct error *err)
{
    struct pollfd watched[] = {{.fd = vigil->signals, .events = POLLIN}, {.fd = vigil->launcher}};
    struct signalfd_siginfo taken;

    if (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), clock_timeout(deadline_ms))) < 0)
        return error_errno(err, "wait for a signal");
    if (watched[1].revents)
        return error_internal(err, "the launcher has died, and every sandbox with it; their files "
                                   "are kept for the next start");
    if (!watched[0].revents || read(vigil->signals, &taken, sizeof(taken)) <= 0)
        return 0;
    if (taken.ssi_signo != SIGHUP)
        return 1;
    reload(vigil);
    return 0;
}

/* It is silent if the database can't be read, or the lock that every run needs is never free. */
static void beat(const struct vigil *vigil)
{
    struct error err;

    run_count(vigil->service);
    if (service_check_health(vigil->service, &err) < 0)
        log_error("the watchdog is not fed: %s", err.detail);
    else
        manager_tell(vigil->manager, "WATCHDOG=1");
}

static int serve(const struct vigil *vigil, struct error *err)
{
    const int64_t beat_ms = vigil->manager->beat_ms;
    int signalled;

    while (
        !(signalled = await_signal(vigil, beat_ms ? clock_mono_ms() + beat_ms : CLOCK_NEVER, err)))
        beat(vigil);
    return signalled;
}

static bool has_runs(const struct vigil *vigil)
{
    return run_count(vigil->service).foreground > 0;
}

static bool has_requests(const struct vigil *vigil)
{
    return server_count_requests(vigil->server) > 0;
}

/* Gives 1 if a signal cut it short. */
static int wait_while(const struct vigil *vigil, bool (*busy)(const struct vigil *),
                      int64_t most_ms, struct error *err)
{
    const int64_t deadline_ms = clock_mono_ms() + most_ms;
    int signalled = 0;

    while (!signalled && busy(vigil) && clock_mono_ms() < deadline_ms)
        signalled = await_signal(vigil, clock_mono_ms() + LOOK_EVERY_MS, err);
    return signalled;
}

static int drain(const struct vigil *vigil, struct error *err)
{
    int64_t grace_ms = (int64_t)(doc_number(vigil->service->options, "stop_grace_s") * 1000);

    vigil->service->draining = true;
    log_info("stopping, with %u runs in the foreground", run_count(vigil->service).foreground);
    if (!grace_ms)
        return 0;
    if (wait_while(vigil, has_runs, grace_ms, err) < 0)
        return -1;
    service_interrupt(vigil->service);
    if (wait_while(vigil, has_runs, INTERRUPTION_MS, err) < 0)
        return -1;
    return wait_while(vigil, has_requests, LAST_REPLIES_MS, err);
}

int vigil_keep(const struct vigil *vigil, struct error *err)
{
    manager_tell(vigil->manager, "READY=1");
    if (serve(vigil, err) < 0)
        return -1;
    manager_tell(vigil->manager, "STOPPING=1");
    return drain(vigil, err) < 0 ? -1 : 0;
}
