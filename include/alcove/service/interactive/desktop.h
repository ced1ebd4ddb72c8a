/*
 * A sandbox's screen. A template has one if it has the program alcove-desktop, which is run through
 * run_admit() as a person's own shell is, and leaves a VNC server on PORT_CONNECTION_DESKTOP.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/service/interactive/ticket.h"
#include "alcove/service/network/port_connection.h"

#define DESKTOP_MAX_SCREENSHOT (32U << 20)

/* Starts it unless it is up, and gives ticket_fields. */
json_t *desktop_open(struct service *service, const struct caller *caller, const char *conversation,
                     struct error *err);
/* Starts it too, and appends a PNG. */
int desktop_screenshot(struct service *service, const struct caller *caller,
                       const char *conversation, struct buf *png, struct error *err);

/* Connects to the VNC server. Only the connection's input keeps the sandbox awake. */
int desktop_connect(struct service *service, const char *token, struct ticket *ticket,
                    struct port_connection *connection, struct error *err);
