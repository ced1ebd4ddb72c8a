/* A thread that deletes the audit's records as they pass their age. */
#pragma once

#include "alcove/store/db/db.h"

struct retention;

/* With 0 days, nothing is deleted. */
struct retention *retention_start(struct db *db, double days, struct error *err);
void retention_stop(struct retention *retention);
