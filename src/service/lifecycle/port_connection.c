#include "alcove/service/lifecycle/port_connection.h"

#include "alcove/base/clock.h"
#include "alcove/base/text.h"
#include "alcove/service/lifecycle/capacity.h"
#include "service/lifecycle/lifecycle.h"

static int not_running(struct error *err)
{
    return error_set(err, ERROR_UPSTREAM, SANDBOX_PORT_CLOSED,
                     "the sandbox has stopped, and its programs with it; start the server again");
}

static struct sandbox *hold_sandbox(struct computer *computer)
{
    LOCK(&computer->service->computers->lock);

    return computer->sandbox ? sandbox_hold(computer->sandbox) : NULL;
}

static int count(struct computer *computer, struct error *err)
{
    LOCK(&computer->service->computers->lock);

    if (computer->visits >= VISIT_MAX_PER_SANDBOX)
        return error_set(err, ERROR_BUSY, "too_many_connections",
                         "the sandbox has %d connections from outside; close some",
                         VISIT_MAX_PER_SANDBOX);
    computer->visits++;
    return 0;
}

static int wake(const struct lease *lease, struct error *err)
{
    struct computer *computer = lease->computer;
    COMPUTER_LOCK(computer);
    AUTO_JSON json_t *config = json_incref(computer->config);

    if (computer->sandbox != lease->sandbox || !lease->sandbox->ops->alive(lease->sandbox))
        return not_running(err);
    if (!computer->paused)
        return 0;
    computer->asked_at = clock_mono_ms();
    if (capacity_check_volume(computer->service, err) < 0)
        return -1;
    return lifecycle_wake(computer, config, err);
}

/* The kernel takes a connection for a frozen process too. */
static int reach(struct visit *visit, uint16_t port, struct error *err)
{
    struct sandbox *sandbox = visit->lease.sandbox = hold_sandbox(visit->lease.computer);

    if (!sandbox)
        return not_running(err);
    visit->socket = sandbox->ops->connect(sandbox, port, err);
    if (visit->socket < 0)
        return text_equal(err->code, SANDBOX_GONE) ? not_running(err) : -1;
    lease_change(&visit->lease, LEASE_FILES);
    return wake(&visit->lease, err);
}

int visit_begin(struct service *service, int64_t conversation, uint16_t port, struct visit *visit,
                struct error *err)
{
    AUTO(computer_release) struct computer *computer = computer_find(service, conversation);

    if (!computer)
        return not_running(err);
    if (count(computer, err) < 0)
        return -1;
    *visit = (struct visit){.lease.computer = TAKE(computer), .socket = -1};
    if (reach(visit, port, err) == 0)
        return 0;
    visit_end(visit);
    return -1;
}

void visit_linger(struct visit *visit)
{
    lease_change(&visit->lease, LEASE_IDLE);
}

int visit_note_input(struct visit *visit, struct error *err)
{
    int result;

    lease_change(&visit->lease, LEASE_FILES);
    result = wake(&visit->lease, err);
    visit_linger(visit);
    return result;
}

void visit_end(struct visit *visit)
{
    struct computer *computer = visit->lease.computer;

    if (!computer)
        return;
    scope_close(&visit->socket);
    pthread_mutex_lock(&computer->service->computers->lock);
    computer->visits--;
    pthread_mutex_unlock(&computer->service->computers->lock);
    lease_release(&visit->lease);
}

json_t *visit_list_ports(struct service *service, int64_t conversation, struct error *err)
{
    AUTO(computer_release) struct computer *computer = computer_find(service, conversation);
    AUTO(sandbox_release) struct sandbox *sandbox = computer ? hold_sandbox(computer) : NULL;
    json_t *ports = sandbox ? sandbox->ops->ports(sandbox, err) : json_array();

    return !ports && text_equal(err->code, SANDBOX_GONE) ? json_array() : ports;
}
