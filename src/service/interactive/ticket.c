#include "alcove/service/interactive/ticket.h"

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/token.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/execution/approval.h"
#include "alcove/service/slots/slot.h"
#include "alcove/service/tenancy/conversation.h"
#include "alcove/service/tenancy/key.h"

struct issued {
    struct issued *next;
    char token[ID_SIZE];
    int64_t until; /* monotonic */
    struct ticket ticket;
};

struct tickets {
    struct lock lock;
    struct issued *first;
};

const struct field ticket_fields[] = {
    FIELD("url", STRING, "A path to open as a WebSocket, once. It needs no key."),
    FIELD("expires_at", TIME, "When that can no longer be done."),
    FIELD_END_AS("Ticket"),
};

struct tickets *ticket_new_registry(void)
{
    struct tickets *tickets = NEW(struct tickets);

    tickets->lock = (struct lock)LOCK_INIT(LOCK_TICKETS);
    return tickets;
}

static void drop(struct issued **link)
{
    struct issued *issued = *link;

    *link = issued->next;
    free(issued);
}

void ticket_free_registry(struct tickets *tickets)
{
    while (tickets && tickets->first)
        drop(&tickets->first);
    free(tickets);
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
static unsigned sweep(struct tickets *tickets, int64_t conversation)
{
    int64_t now = clock_mono_ms();
    unsigned count = 0;

    for (struct issued **link = &tickets->first; *link;) {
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
    struct tickets *tickets = service->tickets;
    struct issued *issued;
    LOCK(&tickets->lock);

    if (sweep(tickets, ticket->conversation) >= TICKET_MAX_PER_CONVERSATION) {
        error_fill(err, ERROR_BUSY, "too_many_tickets",
                   "the conversation has %d unused tickets; use one, or wait until they expire",
                   TICKET_MAX_PER_CONVERSATION);
        return NULL;
    }
    issued = NEW(struct issued);
    *issued = (struct issued){
        .next = tickets->first, .until = clock_mono_ms() + life_ms, .ticket = *ticket};
    id_new(issued->token);
    tickets->first = issued;
    return json_pack("{s:o, s:o}", "url", json_sprintf("/v1/%ss/%s", ticket->kind, issued->token),
                     "expires_at", doc_time(clock_wall_ms() + life_ms));
}

static bool take(struct tickets *tickets, const char *kind, const char *token,
                 struct ticket *ticket)
{
    LOCK(&tickets->lock);

    sweep(tickets, 0);
    for (struct issued **link = &tickets->first; *link; link = &(*link)->next) {
        if (token_equal((*link)->token, token, ID_LENGTH) &&
            text_equal((*link)->ticket.kind, kind)) {
            *ticket = (*link)->ticket;
            drop(link);
            return true;
        }
    }
    return false;
}

static int audit_use(struct db *db, const struct ticket *ticket, struct error *err)
{
    AUTO_FREE char *action = mem_printf("%s.connect", ticket->kind);
    AUTO_JSON json_t *facts = json_pack("{s:s}", "conversation", ticket->conversation_id);
    const char *target = *ticket->subject ? ticket->subject : ticket->conversation_id;
    AUTO_TX struct db *tx = db_begin(db, err);

    if (!tx || audit_change(tx, &ticket->caller, action, target, facts, err) < 0)
        return -1;
    return db_commit(tx, DB_FAST, err);
}

int ticket_redeem(struct service *service, const char *kind, const char *token,
                  struct ticket *ticket, struct error *err)
{
    if (!id_valid(token) || !take(service->tickets, kind, token, ticket))
        return error_set(err, ERROR_NOT_FOUND, "ticket_not_found",
                         "this ticket is unknown, used or expired; ask for a new one");
    return ticket_confirm(service, ticket, err) < 0 ? -1 : audit_use(service->db, ticket, err);
}
