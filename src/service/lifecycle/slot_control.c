#include "alcove/service/lifecycle/slot_control.h"

#include "alcove/service/core/audit.h"
#include "alcove/service/lifecycle/lease.h"
#include "service/lifecycle/lifecycle.h"

int control_rest(struct computer *computer, const struct caller *caller, const char *conversation,
                 const char *interface, enum control_action action, struct error *err)
{
    bool is_stop = action == CONTROL_STOP;

    if (computer->sandbox && (is_stop || !computer->paused))
        audit_rest(computer->service->db, caller, conversation, interface, is_stop);
    if (!is_stop)
        computer_note_pause(computer, false);
    return (is_stop ? lifecycle_stop : lifecycle_pause)(computer, err);
}

static int rest(struct computer *computer, const struct caller *caller, const char *conversation,
                enum control_action action, struct error *err)
{
    COMPUTER_LOCK(computer);

    if (action == CONTROL_PAUSE && computer_refuse_during_run(computer, err) < 0)
        return -1;
    return control_rest(computer, caller, conversation, "api", action, err);
}

int control_apply(struct service *service, const struct caller *caller, const json_t *conversation,
                  enum control_action action, struct error *err)
{
    AUTO(computer_release) struct computer *computer = NULL;
    AUTO_LEASE struct lease lease = {0};

    if (action == CONTROL_RESUME)
        return lease_files(service, caller, conversation, &lease, err);
    computer = computer_find(service, doc_int(conversation, "serial"));
    return computer ? rest(computer, caller, doc_text(conversation, "id"), action, err) : 0;
}
