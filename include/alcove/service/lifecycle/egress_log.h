/* The connection log. Records gather in memory, and a thread of their own stores them in batches.
 */
#pragma once

#include "alcove/gateway/proxy/gateway.h"
#include "alcove/schema/page.h"
#include "alcove/store/db/db.h"

extern const struct field traffic_fields[];

struct traffic *traffic_start(struct db *db, struct error *err);
/* Stores what is waiting. */
void traffic_stop(struct traffic *traffic);

/* The gateway's `log`. A record's owner is a conversation's serial, or 0 for a one-shot. */
void traffic_add(void *data, const struct gateway_record *record);
/* Newest first. */
json_t *traffic_list(struct traffic *traffic, int64_t conversation, const struct page *page,
                     struct error *err);
