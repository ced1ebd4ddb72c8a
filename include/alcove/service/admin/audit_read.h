/* Reading the audit, newest first, and its usage totals. */
#pragma once

#include "alcove/schema/page.h"
#include "alcove/store/db/db.h"

extern const struct field audit_read_record_fields[], audit_read_filter_fields[];
extern const struct field audit_read_usage_fields[], audit_read_usage_filter_fields[];

/* A filter is a valid document of the table above, and may also have `workspace`. */
json_t *audit_read_records(struct db *db, const json_t *filter, const struct page *page,
                           struct error *err);
json_t *audit_read_usage(struct db *db, const json_t *filter, const struct page *page,
                         struct error *err);

/* The rows of SQLite's plan for audit_read_records(). Tests hold it to an index and no sorting. */
json_t *audit_read_plan(struct db *db, const json_t *filter, struct error *err);
