#include "alcove/service/network/port_connection.h"

#include "alcove/base/text.h"
#include "alcove/service/lifecycle/make_room.h"
#include "service/lifecycle/lifecycle.h"

static int not_running(struct error *err)
{
    return error_set(err, ERROR_UPSTREAM, SANDBOX_PORT_CLOSED,
                     "the sandbox has stopped, and its programs with it; start the server again");
}

static int wake(const struct lease *lease, struct error *err)
{
    struct sandbox_slot *slot = lease->slot;
    SLOT_LOCK(slot);
    AUTO_CONFIG struct config *config = config_ref(slot_config(slot));

    if (slot_sandbox(slot) != lease->sandbox || !lease->sandbox->ops->alive(lease->sandbox))
        return not_running(err);
    if (!slot_is_paused(slot))
        return 0;

    if (make_room_on_volume(slot_service(slot), err) < 0)
        return -1;
    return lifecycle_wake(slot, config, clock_mono_ms(), err);
}

/* The kernel takes a connection for a frozen process too. */
static int reach(struct port_connection *connection, uint16_t port, struct error *err)
{
    struct sandbox *sandbox = connection->lease.sandbox = slot_ref_sandbox(connection->lease.slot);

    if (!sandbox)
        return not_running(err);
    connection->socket = sandbox->ops->connect(sandbox, port, err);
    if (connection->socket < 0)
        return text_equal(err->code, SANDBOX_GONE) ? not_running(err) : -1;
    sandbox->visits += port != PORT_CONNECTION_DESKTOP;
    lease_change(&connection->lease, LEASE_FILES);
    return wake(&connection->lease, err);
}

int port_connection_begin(struct service *service, int64_t conversation, uint16_t port,
                          struct port_connection *connection, struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_find(service, conversation);

    if (!slot)
        return not_running(err);
    if (!slot_add_port_connection(slot, PORT_CONNECTION_MAX_PER_SANDBOX))
        return error_set(err, ERROR_BUSY, "too_many_connections",
                         "the sandbox has %d connections from outside; close some",
                         PORT_CONNECTION_MAX_PER_SANDBOX);
    *connection = (struct port_connection){.lease.slot = TAKE(slot), .socket = -1};
    if (reach(connection, port, err) == 0)
        return 0;
    port_connection_end(connection);
    return -1;
}

void port_connection_linger(struct port_connection *connection)
{
    lease_change(&connection->lease, LEASE_IDLE);
}

int port_connection_note_input(struct port_connection *connection, struct error *err)
{
    int result;

    lease_change(&connection->lease, LEASE_FILES);
    result = wake(&connection->lease, err);
    port_connection_linger(connection);
    return result;
}

void port_connection_end(struct port_connection *connection)
{
    struct sandbox_slot *slot = connection->lease.slot;

    if (!slot)
        return;
    scope_close(&connection->socket);
    slot_drop_port_connection(slot);
    lease_release(&connection->lease);
}

json_t *port_connection_list_ports(struct service *service, int64_t conversation, struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_find(service, conversation);
    AUTO(sandbox_unref) struct sandbox *sandbox = slot ? slot_ref_sandbox(slot) : NULL;
    json_t *ports = sandbox ? sandbox->ops->ports(sandbox, err) : json_array();

    return !ports && text_equal(err->code, SANDBOX_GONE) ? json_array() : ports;
}
