/* What init is given by its keeper, and how it answers the server. */
#pragma once

#include <stdbool.h>

#include "alcove/base/buf.h"
#include "alcove/base/msg.h"
#include "alcove/wire.h"

struct guest {
    struct wire_setup setup;
    struct buf filter;
    int scripts;
    int groups;
    struct msg_fds joins;
    int workdir;
    bool skills_are_copies; /* in a folder of the workdir, where init would mount them */
};

/* Never waits. A server that has stopped listening has closed the channel, which shows there. */
static inline void guest_reply(int channel, const struct wire_reply *reply,
                               const struct msg_fds *fds)
{
    struct error unheard;

    msg_send(channel, reply, sizeof(*reply), fds, 0, &unheard);
}

static inline void guest_refuse(int channel, const struct error *err)
{
    guest_reply(channel, &(struct wire_reply){.outcome = WIRE_FAILED, .error = *err}, NULL);
}
