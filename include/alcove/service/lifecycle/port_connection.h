/* A connection from outside to a port in a conversation's sandbox: a preview's, or a desktop's. */
#pragma once

#include "alcove/service/lifecycle/lease.h"

#define VISIT_MAX_PER_SANDBOX 256

struct visit {
    struct lease lease;
    int socket; /* which doesn't block */
};

#define AUTO_VISIT __attribute__((cleanup(visit_end)))

/*
 * Wakes a paused sandbox if something listens there, and keeps it awake. It never starts one, in
 * which nothing could listen: that fails with SANDBOX_PORT_CLOSED too. `visit` must be zeroed.
 */
int visit_begin(struct service *service, int64_t conversation, uint16_t port, struct visit *visit,
                struct error *err);
/* For a connection that lasts: from now on only visit_note_input() counts as use. */
void visit_linger(struct visit *visit);
/* Wakes the sandbox, and restarts its idle time. */
int visit_note_input(struct visit *visit, struct error *err);
void visit_end(struct visit *visit);

/* The driver's ports(), without waking the sandbox. Empty if none is live. */
json_t *visit_list_ports(struct service *service, int64_t conversation, struct error *err);
