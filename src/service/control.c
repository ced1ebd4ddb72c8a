#include "alcove/service/control.h"

#include "alcove/service/lease.h"
#include "alcove/service/lifecycle.h"

static int rest(struct computer *computer, enum control_action action, struct error *err)
{
    COMPUTER_LOCK(computer);

    if (action == CONTROL_STOP)
        return lifecycle_stop(computer, err);
    computer_note_pause(computer, false);
    return computer_refuse_during_run(computer, err) < 0 ? -1 : lifecycle_pause(computer, err);
}

int control_apply(struct service *service, const struct caller *caller, const json_t *conversation,
                  enum control_action action, struct error *err)
{
    AUTO(computer_release) struct computer *computer = NULL;
    AUTO_LEASE struct lease lease = {0};

    if (action == CONTROL_RESUME)
        return lease_files(service, caller, conversation, &lease, err);
    computer = computer_find(service, doc_int(conversation, "serial"));
    return computer ? rest(computer, action, err) : 0;
}
