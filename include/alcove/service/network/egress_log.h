/* The connection log. Records gather in memory, and a thread stores them in batches. */
#pragma once

#include "alcove/gateway/proxy/gateway.h"
#include "alcove/schema/page.h"
#include "alcove/store/db/db.h"

extern const struct field egress_log_fields[];

struct egress_log *egress_log_start(struct db *db, struct error *err);
/* Stores what is waiting. */
void egress_log_stop(struct egress_log *log);

/* The gateway's `log`. A record's owner is a conversation's serial, or 0 for a one-shot. */
void egress_log_add(void *data, const struct gateway_record *record);
/* Newest first. */
json_t *egress_log_list(struct egress_log *log, int64_t conversation, const struct page *page,
                        struct error *err);
