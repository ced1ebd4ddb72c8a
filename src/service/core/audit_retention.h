/* A thread that deletes the audit's records as they pass their age. */
#pragma once

#include "alcove/store/db/db.h"

struct audit_retention;

/* With 0 days, nothing is deleted. */
struct audit_retention *audit_retention_start(struct db *db, double days, struct error *err);
void audit_retention_stop(struct audit_retention *retention);
