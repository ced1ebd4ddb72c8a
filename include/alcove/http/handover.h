/*
 * Taking a connection over from the HTTP server, to speak another protocol on it. The handler goes
 * on in the connection's thread, and the server closes the socket when that returns. It also shuts
 * the socket down when it stops, which is how the handler learns of that.
 */
#pragma once

#include "alcove/http/request.h"

/* Stands for the reply. Gives the socket, which doesn't block, and fails if its peer vanishes. */
int handover_begin(struct request *request);
/* Agrees to a WebSocket. Each line of `headers` ends with CRLF. False if the client has gone. */
bool handover_accept(int socket, const char *headers);
/* Waits briefly for the client to finish, since closing with unread input loses unsent output. */
void handover_end(int socket);
