/* What was allowed on one connection so far, so that a new policy can judge it again. */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/egress/egress_http.h"
#include "alcove/gateway/rules/destination.h"

struct history {
    struct history_mention *mentions; /* the other hosts that it named */
    size_t mention_count;
    bool has_lost_mentions;
    struct egress_request request; /* the latest, as it was sent; `method` is NULL for none */
    struct buf texts;              /* which that points into */
};

/* Both take NULL for a connection that keeps none. */
void history_note_mention(struct history *history, const struct host *host, uint16_t port);
void history_note_request(struct history *history, const struct egress_request *request);
/* Whether the destination's policy, as it is now, allows all that is in its history. */
int history_check(const struct destination *to, struct error *err);
void history_release(struct history *history);
