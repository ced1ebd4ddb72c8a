#include "alcove/service/e2b/e2b_context.h"

#include "alcove/service/execution/run_context.h"

#define SHOWN "id, language, cwd"

json_t *e2b_context_add(struct db *db, int64_t serial, const char *language, const char *cwd,
                        struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);
    AUTO_JSON json_t *row = NULL;
    char id[ID_SIZE];

    id_new(id);
    if (tx && db_row(tx, &row, err,
                     "INSERT INTO rental_contexts (rental, " SHOWN ") SELECT ?1, ?2, ?3, ?4"
                     " WHERE (SELECT count(*) FROM rental_contexts WHERE rental = ?1) < ?5"
                     " RETURNING " SHOWN,
                     serial, id, language, cwd, E2B_CONTEXT_MAX_CONTEXTS) == 0)
        error_fill(err, ERROR_CONFLICT, "too_many_contexts",
                   "a sandbox may have %d contexts besides the default ones; remove one",
                   E2B_CONTEXT_MAX_CONTEXTS);
    return row && db_commit(tx, DB_FAST, err) == 0 ? TAKE(row) : NULL;
}

json_t *e2b_context_find(struct db *db, int64_t serial, const char *id, struct error *err)
{
    json_t *row = NULL;

    if (db_row(db, &row, err, "SELECT " SHOWN " FROM rental_contexts WHERE rental = ? AND id = ?",
               serial, id) == 0)
        error_fill(err, ERROR_NOT_FOUND, "context_not_found", "there is no context \"%s\"", id);
    return row;
}

json_t *e2b_context_list(struct db *db, int64_t serial, struct error *err)
{
    return db_rows(
        db, err, "SELECT " SHOWN " FROM rental_contexts WHERE rental = ? ORDER BY serial", serial);
}

int e2b_context_end(struct service *service, int64_t serial, const char *id, bool remove,
                    struct error *err)
{
    if (remove &&
        db_exec(service->db, err, "DELETE FROM rental_contexts WHERE rental = ? AND id = ?", serial,
                id) < 0)
        return -1;
    if (run_context_end(service, serial, id, false, err) < 0 && err->kind != ERROR_NOT_FOUND)
        return -1;
    return 0;
}
