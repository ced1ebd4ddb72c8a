/* The audit as a file of any length, made a few records at a time. */
#pragma once

#include <sys/types.h>

#include "alcove/store/db/db.h"

enum audit_export_format {
    AUDIT_EXPORT_JSONL,
    AUDIT_EXPORT_CSV,
};

/* The filter is that of audit_read_records(). */
struct audit_export *audit_export_open(struct db *db, json_t *filter,
                                       enum audit_export_format format);
/* Gives 0 at the end. */
ssize_t audit_export_read(struct audit_export *export, void *bytes, size_t size, struct error *err);
void audit_export_close(struct audit_export *export);
