#include "alcove/service/interactive/preview.h"

#include "alcove/egress/egress_fields.h"
#include "alcove/egress/egress_override.h"

#define CONFIRM_MS 1000

int64_t preview_find_conversation(struct service *service, const struct preview_name *name,
                                  struct error *err)
{
    AUTO_E2B_SANDBOX struct e2b_sandbox *e2b = e2b_sandbox_load(service->db, name->label, err);
    int64_t conversation, generation;

    if (e2b)
        return e2b->conversation.serial;
    if (err->kind == ERROR_NOT_FOUND &&
        preview_address_resolve(service, name, &conversation, &generation, err) == 0)
        return conversation;
    return err->kind == ERROR_NOT_FOUND ? 0 : -1;
}

/* With no sandbox there is no configuration, which reads as a policy that allows nothing. */
struct egress *preview_load_policy(struct service *service, int64_t conversation, struct error *err)
{
    AUTO_CONFIG struct config *config = slot_live_config(service, conversation);
    AUTO_JSON json_t *e2b = NULL;
    AUTO(egress_free)
    struct egress *policy = egress_fields_read(config ? config->network : NULL, "network", err);

    if (!policy || db_row(service->db, &e2b, err,
                          "SELECT narrowing FROM rentals WHERE conversation = ?", conversation) < 0)
        return NULL;
    if (e2b && !(policy->override = egress_override_read(doc_get(e2b, "narrowing"), err)))
        return NULL;
    return TAKE(policy);
}

static int check_terms(struct service *service, struct preview *preview, struct error *err)
{
    const struct e2b_token_entry *entry = &preview->entry;
    int64_t generation = preview_address_admit(service, entry->conversation, err);

    if (generation != entry->generation)
        return generation < 0 ? -1 : preview_address_not_found(err);
    if (*entry->token && e2b_token_check(service, preview->name.label, E2B_TOKEN_TRAFFIC,
                                         entry->token, &(struct caller){0}, err) < 0)
        return -1;
    preview->confirmed_at = clock_mono_ms();
    return 0;
}

int preview_begin(struct service *service, const struct preview_name *name, const char *token,
                  struct preview *preview, struct error *err)
{
    int is_e2b;

    *preview = (struct preview){.name = *name};
    is_e2b = e2b_token_reach_port(service, name->label, name->port, token, &preview->entry, err);
    if (is_e2b < 0 ||
        (!is_e2b && preview_address_resolve(service, name, &preview->entry.conversation,
                                            &preview->entry.generation, err) < 0) ||
        check_terms(service, preview, err) < 0)
        return -1;
    return port_connection_begin(service, preview->entry.conversation, name->port,
                                 &preview->connection, err);
}

int preview_confirm(struct preview *preview, struct error *err)
{
    const struct sandbox_slot *slot = preview->connection.lease.slot;

    if (slot_is_network_closed(slot))
        return preview_address_refuse_protected(err);
    if (clock_mono_ms() < preview->confirmed_at + CONFIRM_MS)
        return 0;
    return check_terms(slot_service(slot), preview, err);
}
