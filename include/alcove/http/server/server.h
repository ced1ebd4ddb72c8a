/* The HTTP server: one thread for each connection. */
#pragma once

#include "alcove/http/handler/route.h"
#include "alcove/http/handler/tls.h"
#include "alcove/service/core/service.h"

struct server;

/*
 * Takes over the socket. `tables` ends with NULL. SIGPIPE must be ignored or blocked. It speaks TLS
 * unless `identity` is NULL; that stays the caller's.
 */
struct server *server_start(struct service *service, const struct route *const *tables,
                            int listener, struct tls_identity *identity, struct error *err);
/* For a server with TLS: new connections get this certificate. */
void server_present(struct server *server, struct tls_identity *identity);
/* Those whose replies have not ended. */
unsigned server_count_requests(const struct server *server);
/* Closes every connection and waits for the handlers: wake those that wait for long first. */
void server_stop(struct server *server);
DEFINE_AUTO(struct server *, server_stop);
