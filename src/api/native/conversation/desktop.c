#include "alcove/service/interactive/desktop.h"

#include <sys/socket.h>

#include "alcove/http/handler/websocket.h"
#include "api/native/native.h"

struct viewer {
    struct service *service;
    struct ticket ticket;
    struct port_connection *connection;
};

static int open_desktop(struct request *request, struct error *err)
{
    return reply_json(request, 200,
                      desktop_open(request->service, &request->caller,
                                   request_param(request, "conversation"), err));
}

static int take_screenshot(struct request *request, struct error *err)
{
    struct buf png = BUF_INIT(DESKTOP_MAX_SCREENSHOT);

    if (desktop_screenshot(request->service, &request->caller,
                           request_param(request, "conversation"), &png, err) < 0) {
        buf_release(&png);
        return -1;
    }
    reply_disposition(request, "screenshot.png");
    return reply_bytes(request, "image/png", png.data, png.length, png.data);
}

static ssize_t read_screen(void *context, void *bytes, size_t size)
{
    const struct viewer *viewer = context;
    ssize_t got = recv(viewer->connection->socket, bytes, size, MSG_DONTWAIT);

    if (got < 0 && errno == EAGAIN)
        return 0;
    return got > 0 ? got : -1;
}

static ssize_t write_input(void *context, const void *bytes, size_t length, struct error *err)
{
    const struct viewer *viewer = context;
    ssize_t sent = send(viewer->connection->socket, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (sent < 0 && errno != EAGAIN)
        return error_set(err, ERROR_UPSTREAM, SANDBOX_PORT_CLOSED, "the desktop has ended");
    if (port_connection_note_input(viewer->connection, err) < 0)
        return -1;
    return sent < 0 ? 0 : sent;
}

static int confirm(void *context, struct error *err)
{
    const struct viewer *viewer = context;

    return ticket_confirm(viewer->service, &viewer->ticket, err);
}

static int connect_desktop(struct request *request, struct error *err)
{
    AUTO_PORT_CONNECTION struct port_connection connection = {0};
    struct viewer viewer = {.service = request->service, .connection = &connection};

    if (websocket_check(request, err) < 0 ||
        desktop_connect(request->service, request_param(request, "ticket"), &viewer.ticket,
                        &connection, err) < 0)
        return -1;
    return websocket_serve(request,
                           &(struct websocket_peer){&viewer, connection.socket, read_screen,
                                                    write_input, .confirm = confirm});
}

const struct route desktop_routes[] = {
    {"POST", NATIVE_C "/desktop", "openDesktop", "Start the desktop, and get a ticket for it",
     .roles = ROLE_ANY, .reply = ticket_fields, .handler = open_desktop},
    {"GET", NATIVE_C "/desktop/screenshot", "takeScreenshot", "Take a picture of the desktop",
     .roles = ROLE_ANY, .media = FIELD_CHOICES("image/png"), .handler = take_screenshot},
    {"GET", "/v1/desktops/{ticket}", "connectDesktop", "Open a WebSocket that carries VNC",
     .open = true, .statuses = {101}, .handler = connect_desktop},
    {0},
};
