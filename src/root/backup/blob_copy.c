#include "root/backup/blob_copy.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/daemon/storage.h"
#include "alcove/store/blob/blob_checksums.h"
#include "alcove/store/blob/blob_object.h"
#include "alcove/store/db/sql.h"
#include "root/privilege/privdrop.h"

/* The child answers an id with any number of pieces, and then one of the other three. */
struct message {
    enum {
        PIECE, /* `length` bytes follow */
        WHOLE,
        ABSENT,
        FAILED
    } kind;
    size_t length;
    struct error error;
};

/* The child's. */
struct fetcher {
    int socket;
    struct sql *sql;
    struct s3 *buckets[BLOB_ROUTER_BUCKETS];
    char *piece;
};

static int read_fully(int fd, void *bytes, size_t length, struct error *err)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)bytes + done, length - done));

        if (got <= 0)
            return error_internal(err, "the process that fetches it has ended");
        done += (size_t)got;
    }
    return 0;
}

static int send_piece(const struct fetcher *fetcher, size_t length, struct error *err)
{
    const struct message message = {.kind = PIECE, .length = length};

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

/* It keeps none of root's folders open. */
static int prepare(struct fetcher *fetcher, const json_t *options, int data_dir, struct error *err)
{
    unsigned kept = (unsigned)fetcher->socket;
    char *ca_pem = NULL;

    if (storage_check_options(options, err) < 0 ||
        storage_read_authorities(options, &ca_pem, err) < 0 || privdrop_enter(data_dir, err) < 0)
        return -1;
    if (close_range(STDERR_FILENO + 1, kept - 1, 0) < 0 || close_range(kept + 1, ~0U, 0) < 0)
        return error_errno(err, "close descriptors");
    storage_make_buckets(options, ca_pem, fetcher->buckets);
    fetcher->piece = mem_resize(NULL, BLOB_OBJECT_PIECE_BYTES, 1);
    fetcher->sql = sql_open(false, err);
    return fetcher->sql ? 0 : -1;
}

static _Noreturn void become_fetcher(const json_t *options, int data_dir, int socket)
{
    struct fetcher fetcher = {.socket = socket};
    struct message message = {0};
    bool ready = prepare(&fetcher, options, data_dir, &message.error) == 0;
    char id[ID_SIZE] = "";
    struct error ignored;

    while (read_fully(socket, id, ID_LENGTH, &ignored) == 0) {
        int found = ready ? send_stored(&fetcher, id, &message.error) : -1;

        message.kind = found < 0 ? FAILED : found ? WHOLE : ABSENT;
        if (fs_write_all(socket, &message, sizeof(message), &ignored) < 0)
            break;
    }
    _exit(0);
}

static int start(struct blob_copy *child, int data_dir, struct error *err)
{
    AUTO_FD int ours = -1, theirs = -1;
    int ends[2];
    pid_t pid;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make a socket");
    ours = ends[0];
    theirs = ends[1];
    pid = fork();
    if (pid < 0)
        return error_errno(err, "start a process");
    if (pid == 0) {
        scope_close(&ours);
        become_fetcher(child->options, data_dir, theirs);
    }
    child->pid = pid;
    child->socket = TAKE_FD(ours);
    return 0;
}

void blob_copy_stop(struct blob_copy *child)
{
    if (!child->pid)
        return;
    close(child->socket);
    waitpid(child->pid, NULL, 0);
    child->pid = 0;
}

/* Gives 0 if it is absent. */
static int receive(int socket, int file, struct error *err)
{
    AUTO_FREE char *piece = mem_resize(NULL, BLOB_OBJECT_PIECE_BYTES, 1);
    struct message message;

    while (read_fully(socket, &message, sizeof(message), err) == 0) {
        if (message.kind == WHOLE || message.kind == ABSENT)
            return message.kind == WHOLE;
        if (message.kind != PIECE || message.length > BLOB_OBJECT_PIECE_BYTES) {
            error_sanitize(&message.error);
            return error_set(err, ERROR_UNAVAILABLE, S3_UNAVAILABLE, "%s", message.error.detail);
        }
        if (read_fully(socket, piece, message.length, err) < 0 ||
            fs_write_all(file, piece, message.length, err) < 0)
            break;
    }
    return -1;
}

static int fetch(const struct blob_copy *child, int dir, const char *id, struct error *err)
{
    AUTO_FD int file = openat(dir, id, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (file < 0 || send(child->socket, id, ID_LENGTH, MSG_NOSIGNAL) < 0)
        return error_errno(err, "begin");
    return receive(child->socket, file, err);
}

/* Gives 0 if it is missing or damaged. It is the copy that is checked, since that is what stays. */
static int copy_local(const struct dirs *state, const struct dirs *backup, enum dirs_folder folder,
                      const json_t *row, struct error *err)
{
    const char *id = doc_text(row, "id");
    AUTO_FD int copy = -1;

    if (dirs_copy(state, backup, folder, id, err) < 0)
        return err->errnum == ENOENT ? 0 : -1;
    if (folder == DIRS_LAYERS)
        return 1;
    if ((copy = dirs_open_file(backup->dir[folder], id, err)) < 0)
        return -1;
    if (blob_checksums_check_file(row, copy, err) == 0)
        return 1;
    return text_equal(err->code, BLOB_DAMAGED) ? 0 : -1;
}

static int copy_or_fetch(struct blob_copy *child, const struct dirs *state,
                         const struct dirs *backup, enum dirs_folder folder, const json_t *row,
                         struct error *err)
{
    const char *id = doc_text(row, "id");
    int found = copy_local(state, backup, folder, row, err);

    if (found != 0 || folder == DIRS_LAYERS)
        return found;
    if (!child->pid && start(child, state->dir[DIRS_DATA], err) < 0)
        return -1;
    found = fetch(child, backup->dir[folder], id, err);
    if (found != 0)
        return found < 0 ? error_wrap(err, "fetch the stored file %s", id) : 1;
    return fs_remove_tree(backup->dir[folder], id, err) < 0 ? -1 : 0;
}

int blob_copy_item(struct blob_copy *child, const struct dirs *state, const struct dirs *backup,
                   enum dirs_folder folder, const json_t *row, struct error *err)
{
    int found = copy_or_fetch(child, state, backup, folder, row, err);

    /* The daemon may have moved it meanwhile, into its folder or to another bucket. */
    if (found == 0)
        found = copy_or_fetch(child, state, backup, folder, row, err);
    if (found != 0)
        return found < 0 ? -1 : 0;
    errno = ENOENT;
    return error_errno(err, "find the stored file %s", doc_text(row, "id"));
}
