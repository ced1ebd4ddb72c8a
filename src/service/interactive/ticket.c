#include "alcove/service/interactive/ticket.h"

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/token.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/execution/approval.h"
#include "alcove/service/slots/slot.h"
#include "alcove/service/tenancy/conversation.h"
#include "alcove/service/tenancy/key.h"

struct issued_ticket {
    struct issued_ticket *next;
    char token[ID_SIZE];
    int64_t until; /* monotonic */
    struct ticket ticket;
};

const struct field ticket_fields[] = {
    FIELD("url", STRING, "A path to open as a WebSocket, once. It needs no key."),
    FIELD("expires_at", TIME, "When that can no longer be done."),
    FIELD_END_AS("Ticket"),
};

static void drop(struct issued_ticket **link)
{
    struct issued_ticket *issued = *link;

    *link = issued->next;
    free(issued);
}

void ticket_free_all(struct service *service)
{
    while (service->tickets)
        drop(&service->tickets);
}

struct ticket ticket_for(const char *kind, const struct caller *caller, int64_t conversation,
                         const char *conversation_id)
{
    struct ticket ticket = {.kind = kind, .caller = *caller, .conversation = conversation};

    TEXT_COPY(ticket.conversation_id, conversation_id);
    return ticket;
}

int ticket_confirm(struct service *service, const struct ticket *ticket, struct error *err)
{
    const struct caller *caller = &ticket->caller;
    AUTO_CONFIG struct config *live = slot_live_config(service, ticket->conversation);
    AUTO_CONVERSATION struct conversation *row = NULL;
    AUTO_RUN_PERMISSION struct run_permission permission = {0};

    if (key_confirm(service->db, caller, err) < 0)
        return -1;
    row = conversation_enter(service->db, caller, ticket->conversation_id, CONVERSATION_READ, err);
    if (!row)
        return -1;
    if (row->serial != ticket->conversation)
        return conversation_gone(err);
    if (conversation_check_permission(service, service->db, caller, row, false, &permission, err) <
        0)
        return -1;
    return approval_check_shell(live ? live : permission.config, caller, row, err);
}

/* With the lock held. Gives how many the conversation has left. */
static unsigned sweep(struct service *service, int64_t conversation)
{
    int64_t now = clock_mono_ms();
    unsigned count = 0;

    for (struct issued_ticket **link = &service->tickets; *link;) {
        if ((*link)->until <= now) {
            drop(link);
            continue;
        }
        count += (*link)->ticket.conversation == conversation;
        link = &(*link)->next;
    }
    return count;
}

json_t *ticket_issue(struct service *service, const struct ticket *ticket, struct error *err)
{
    int64_t life_ms = doc_duration_ms(service->options, "limits.ticket_s");
    struct issued_ticket *issued;
    LOCK(&service->tickets_lock);

    if (sweep(service, ticket->conversation) >= TICKET_MAX_PER_CONVERSATION)
        return error_null(
            error_set(err, ERROR_BUSY, "too_many_tickets",
                      "the conversation has %d unused tickets; use one, or wait until they expire",
                      TICKET_MAX_PER_CONVERSATION));
    issued = NEW(struct issued_ticket);
    *issued = (struct issued_ticket){
        .next = service->tickets, .until = clock_mono_ms() + life_ms, .ticket = *ticket};
    id_new(issued->token);
    service->tickets = issued;
    return json_pack("{s:o, s:o}", "url", json_sprintf("/v1/%ss/%s", ticket->kind, issued->token),
                     "expires_at", doc_time(clock_wall_ms() + life_ms));
}

static bool take(struct service *service, const char *kind, const char *token,
                 struct ticket *ticket)
{
    LOCK(&service->tickets_lock);

    sweep(service, 0);
    for (struct issued_ticket **link = &service->tickets; *link; link = &(*link)->next) {
        if (token_equal((*link)->token, token, ID_LENGTH) &&
            text_equal((*link)->ticket.kind, kind)) {
            *ticket = (*link)->ticket;
            drop(link);
            return true;
        }
    }
    return false;
}

int ticket_redeem(struct service *service, const char *kind, const char *token,
                  struct ticket *ticket, struct error *err)
{
    AUTO_FREE char *action = mem_printf("%s.connect", kind);
    AUTO_JSON json_t *facts = NULL;

    if (!id_valid(token) || !take(service, kind, token, ticket))
        return error_set(err, ERROR_NOT_FOUND, "ticket_not_found",
                         "this ticket is unknown, used or expired; ask for a new one");
    if (ticket_confirm(service, ticket, err) < 0)
        return -1;
    facts = json_pack("{s:s}", "conversation", ticket->conversation_id);
    return audit_change(service->db, &ticket->caller, action,
                        *ticket->subject ? ticket->subject : ticket->conversation_id, facts, err);
}
