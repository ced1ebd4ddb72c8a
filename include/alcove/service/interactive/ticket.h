/*
 * Tickets for a terminal or a desktop. A browser can't send a key with a WebSocket, so the address
 * holds one of these, which works once and briefly. They are kept only in memory.
 */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"

#define TICKET_MAX_PER_CONVERSATION 64 /* that are neither used nor expired */

struct ticket {
    const char *kind; /* a constant, "terminal" or "desktop"; its route is /v1/KINDs/TOKEN */
    struct caller caller;
    int64_t conversation;
    char conversation_id[FIELD_ID_SIZE];
    char subject[ID_SIZE]; /* which terminal */
};

extern const struct field ticket_fields[];

void ticket_free_all(struct service *service);

struct ticket ticket_for(const char *kind, const struct caller *caller, int64_t conversation,
                         const char *conversation_id);
/* Whether its caller could open a shell there now. A connection keeps asking. */
int ticket_confirm(struct service *service, const struct ticket *ticket, struct error *err);
/* Gives a document of ticket_fields. */
json_t *ticket_issue(struct service *service, const struct ticket *ticket, struct error *err);
/* Uses it up, confirms it, and audits that. */
int ticket_redeem(struct service *service, const char *kind, const char *token,
                  struct ticket *ticket, struct error *err);
