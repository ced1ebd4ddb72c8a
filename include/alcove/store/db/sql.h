/* One SQLite connection and its statements, for one thread at a time. db.h shares them. */
#pragma once

#include <sqlite3.h>

#include "alcove/store/db/db.h"

#define SQL_BUSY_TIMEOUT_MS 5000
#define SQL_CACHE_SETS 128
#define SQL_CACHE_WAYS 4

struct sql {
    sqlite3 *handle;
    sqlite3_stmt *cache[SQL_CACHE_SETS][SQL_CACHE_WAYS];
    struct sql *next_idle;
};

/* Where a statement's rows go. All are optional. */
struct sql_result {
    json_t *rows;         /* an array to append to */
    int64_t *first_value; /* of the first row */
    int changes;
    bool found;
};

struct sql *sql_open(bool writable, struct error *err);
void sql_close(struct sql *sql);
DEFINE_AUTO(struct sql *, sql_close);

int sql_run(struct sql *sql, struct db_query query, struct sql_result *result, struct error *err);
/* Several statements, without arguments or results. */
int sql_script(struct sql *sql, const char *script, struct error *err);
/* See db_rewrite(). */
int sql_rewrite(struct sql *sql, const char *update, db_rewrite_fn *rewrite, void *data,
                struct error *err);
