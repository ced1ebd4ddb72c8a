/* Fetching blobs from the object store, for a backup. */
#include <sys/socket.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/cli/backup_children.h"
#include "alcove/service/daemon/storage.h"
#include "alcove/store/blob/blob_object.h"
#include "alcove/store/db/sql.h"

struct fetcher {
    int socket;
    struct sql *sql;
    struct s3 *buckets[BLOB_ROUTER_BUCKETS];
    char *piece;
};

static int send_piece(const struct fetcher *fetcher, size_t length, struct error *err)
{
    const struct backup_fetch_message message = {.kind = BACKUP_FETCH_PIECE, .length = length};

    if (fs_write_all(fetcher->socket, &message, sizeof(message), err) < 0)
        return -1;
    return fs_write_all(fetcher->socket, fetcher->piece, length, err);
}

/* These two give 0 if it is not there, or not whole. */
static int send_object(const struct fetcher *fetcher, const json_t *object, struct error *err)
{
    struct s3 *bucket = blob_router_find_bucket(fetcher->buckets, doc_text(object, "address"), err);
    uint64_t size = (uint64_t)doc_int(object, "size");

    for (uint64_t number = 0; bucket && number * BLOB_OBJECT_PIECE_BYTES < size; number++) {
        ssize_t length = blob_object_fetch(bucket, object, number, fetcher->piece, err);

        if (length < 0 && text_equal(err->code, BLOB_DAMAGED))
            return 0;
        if (length < 0 || send_piece(fetcher, (size_t)length, err) < 0)
            return -1;
    }
    return bucket ? 1 : -1;
}

static int send_stored(const struct fetcher *fetcher, const char *id, struct error *err)
{
    AUTO_JSON json_t *rows = json_array();
    struct sql_result result = {.rows = rows};

    if (sql_run(fetcher->sql, DB_QUERY(blob_object_by_id, id), &result, err) < 0)
        return -1;
    return json_array_size(rows) ? send_object(fetcher, json_array_get(rows, 0), err) : 0;
}

/* Nothing is freed, since the process then ends. */
int backup_fetch_serve(const void *params, struct error *err)
{
    const struct backup_fetch_params *given = params;
    struct fetcher fetcher = {.socket = given->socket};
    struct backup_fetch_message message = {0};
    char id[ID_SIZE] = "";

    if (storage_check_options(given->options, err) < 0 || !(fetcher.sql = sql_open(false, err)))
        return -1;
    storage_make_buckets(given->options, given->ca_pem, fetcher.buckets);
    fetcher.piece = mem_resize(NULL, BLOB_OBJECT_PIECE_BYTES, 1);
    while (recv(fetcher.socket, id, ID_LENGTH, MSG_WAITALL) == ID_LENGTH) {
        int found = send_stored(&fetcher, id, &message.error);

        message.kind = found < 0 ? BACKUP_FETCH_FAILED
                       : found   ? BACKUP_FETCH_WHOLE
                                 : BACKUP_FETCH_ABSENT;
        if (fs_write_all(fetcher.socket, &message, sizeof(message), err) < 0)
            return -1;
    }
    return 0;
}
