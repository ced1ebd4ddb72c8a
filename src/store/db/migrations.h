/* The numbered migrations of schema/. */
#pragma once

#include "alcove/store/db/sql.h"

/* Brings the database up to date in one transaction. One from a newer Alcove is refused. */
int migrations_apply(struct sql *sql, struct error *err);
