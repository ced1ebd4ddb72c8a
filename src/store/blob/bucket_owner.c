#include "store/blob/bucket_owner.h"

#include <inttypes.h>
#include <stdio.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/sha256.h"
#include "alcove/store/blob/blob_object.h"

/* A mark is a term in decimal, a token, and the sum of those two. */
#define TERM_LENGTH 18
#define SUMMED_LENGTH (TERM_LENGTH + ID_LENGTH)
#define MARK_LENGTH (SUMMED_LENGTH + S3_SUM_LENGTH)
#define SHORTEST_TERM_MS 1000 /* some stores limit the writes to one key */

static int choose_current(const struct blob_router *router, struct db *tx, struct error *err)
{
    const struct s3 *bucket = router->buckets[BLOB_ROUTER_CURRENT];
    const char *address = bucket ? s3_address(bucket) : NULL;
    char owner[DB_INSTANCE_SIZE], id[ID_SIZE];

    id_new(id);
    if (db_identify(owner, err) < 0 ||
        db_exec(tx, err,
                "UPDATE claims SET current = serial IS (SELECT max(serial) FROM claims"
                " WHERE owner IS NOT NULL AND address = ? AND prefix = ?)",
                address, router->prefix) < 0)
        return -1;
    return db_exec(tx, err,
                   "INSERT INTO claims (address, prefix, folder, owner, current)"
                   " SELECT ?1, ?2, ?2 || ?3, ?4, TRUE"
                   " WHERE ?1 IS NOT NULL AND NOT EXISTS (SELECT 1 FROM claims WHERE current)",
                   address, router->prefix, id, owner);
}

/* `claim` is NULL to disown none. */
static int rechoose(struct blob_router *router, const json_t *claim, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(router->db, err);

    if (!tx ||
        db_exec(tx, err, "UPDATE claims SET owner = NULL WHERE serial = ?",
                doc_int(claim, "serial")) < 0 ||
        choose_current(router, tx, err) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}

static int disown(struct blob_router *router, const json_t *claim, const char *why,
                  struct error *err)
{
    log_warn("%s, so this daemon takes its files out of %s/%s/ and deletes nothing there. If no "
             "other daemon uses that folder, delete it once the log says that it has been left",
             why, doc_text(claim, "address"), doc_text(claim, "folder"));
    return rechoose(router, claim, err);
}

/* A store may have got another name, or its objects may have been copied to another. */
static bool has_objects(struct s3 *bucket, const json_t *samples)
{
    AUTO_FREE char *piece = mem_resize(NULL, BLOB_OBJECT_PIECE_BYTES, 1);
    struct error absent;

    DOC_EACH (row, samples)
        if (blob_object_fetch(bucket, row, 0, piece, &absent) < 0)
            return false;
    return true;
}

static int find_again(struct blob_router *router, const json_t *claim, struct error *err)
{
#define ITS " FROM objects WHERE claim = ?1 AND state = 'stored'"
    AUTO_JSON json_t *samples =
        db_rows(router->db, err,
                "SELECT key, size, sums FROM objects WHERE serial IN"
                " (SELECT min(serial)" ITS " UNION SELECT max(serial)" ITS ")",
                doc_int(claim, "serial"));
#undef ITS
    const char *address = doc_text(claim, "address"), *folder = doc_text(claim, "folder");

    if (!json_array_size(samples))
        return samples ? 0 : -1;
    for (size_t i = 0; i < BLOB_ROUTER_BUCKETS; i++) {
        if (!router->buckets[i] || !has_objects(router->buckets[i], samples))
            continue;
        log_info("the files that were in %s/%s/ are found at %s, and are used there from now on",
                 address, folder, s3_address(router->buckets[i]));
        return db_exec(router->db, err, "UPDATE claims SET address = ? WHERE serial = ?",
                       s3_address(router->buckets[i]), doc_int(claim, "serial"));
    }
    return error_set(err, ERROR_CONFLICT, "storage_left_behind",
                     "files of this daemon are in %s/%s/, which the configuration no longer names. "
                     "Name that bucket in [storage.previous], and they will be moved out of it",
                     address, folder);
}

int bucket_owner_reconcile(struct blob_router *router, struct error *err)
{
    AUTO_JSON json_t *claims =
        db_rows(router->db, err, "SELECT * FROM claims WHERE owner IS NOT NULL");
    char owner[DB_INSTANCE_SIZE];

    if (!claims || db_identify(owner, err) < 0)
        return -1;
    DOC_EACH (claim, claims) {
        int result = 0;

        if (!text_equal(doc_text(claim, "owner"), owner))
            result = disown(router, claim, "the database is a copy", err);
        else if (!blob_router_find_bucket(router->buckets, doc_text(claim, "address"), err))
            result = find_again(router, claim, err);
        if (result < 0)
            return -1;
    }
    return rechoose(router, NULL, err);
}

static char *key_of_mark(const json_t *claim)
{
    return mem_printf("%s/mark", doc_text(claim, "folder"));
}

/* An earlier term than ours is one that we failed to replace. */
static int is_ours(struct s3 *bucket, const json_t *claim, struct error *err)
{
    AUTO_FREE char *key = key_of_mark(claim);
    char mark[MARK_LENGTH + 1] = "", sum[S3_SUM_SIZE];
    int found = s3_get(bucket, key, mark, MARK_LENGTH, NULL, err);
    bool same_token;
    int64_t term;

    if (found == 0)
        return 1;
    if (found < 0 && !text_equal(err->code, BLOB_DAMAGED))
        return -1;
    sha256_hex(mark, SUMMED_LENGTH, sum, S3_SUM_SIZE);
    if (found < 0 || !text_equal(sum, mark + SUMMED_LENGTH))
        return error_set(err, ERROR_UPSTREAM, BLOB_DAMAGED,
                         "%s is damaged; if this goes on, delete it", key);
    mark[SUMMED_LENGTH] = '\0';
    same_token = text_equal(mark + TERM_LENGTH, doc_text(claim, "token"));
    mark[TERM_LENGTH] = '\0';
    term = strtoll(mark, NULL, 10);
    return term < doc_int(claim, "term") || (term == doc_int(claim, "term") && same_token);
}

static int begin_term(struct db *db, const json_t *claim, const char *token, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);

    if (!tx || db_exec(tx, err, "UPDATE claims SET term = term + 1, token = ? WHERE serial = ?",
                       token, doc_int(claim, "serial")) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}

int bucket_owner_renew(struct blob_router *router, struct s3 *bucket, const json_t *claim,
                       struct error *err)
{
    AUTO_FREE char *key = key_of_mark(claim);
    char token[ID_SIZE], mark[MARK_LENGTH + 1], sum[S3_SUM_SIZE];
    int ours = is_ours(bucket, claim, err);

    if (ours == 0)
        return disown(router, claim, "another copy of the state has used the bucket", err);
    if (ours < 0 || llabs(clock_wall_ms() - doc_time_ms(claim, "renewed_at")) < SHORTEST_TERM_MS)
        return ours;
    id_new(token);
    snprintf(mark, sizeof(mark), "%0*" PRId64 "%s", TERM_LENGTH, doc_int(claim, "term") + 1, token);
    sha256_hex(mark, SUMMED_LENGTH, mark + SUMMED_LENGTH, S3_SUM_SIZE);
    if (begin_term(router->db, claim, token, err) < 0 ||
        s3_put(bucket, key, mark, MARK_LENGTH, sum, err) < 0)
        return -1;
    return db_exec(router->db, err, "UPDATE claims SET renewed_at = ? WHERE serial = ?",
                   clock_wall_ms(), doc_int(claim, "serial"));
}

int bucket_owner_end_if_empty(struct blob_router *router, struct s3 *bucket, const json_t *claim,
                              struct error *err)
{
    AUTO_FREE char *key = key_of_mark(claim);
    int64_t serial = doc_int(claim, "serial"), one;
    int in_use = db_int(router->db, &one, err, "SELECT 1 FROM objects WHERE claim = ?", serial);

    if (in_use != 0)
        return in_use;
    if ((bucket && s3_delete(bucket, key, err) < 0) ||
        db_exec(router->db, err, "DELETE FROM claims WHERE serial = ?", serial) < 0)
        return -1;
    log_info("%s/%s/ has been left: this daemon needs nothing in it", doc_text(claim, "address"),
             doc_text(claim, "folder"));
    return 0;
}
