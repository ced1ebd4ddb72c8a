#include "root/backup/blob_copy.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/cli/backup_children.h"
#include "alcove/store/blob/blob.h"
#include "alcove/store/blob/blob_checksums.h"
#include "alcove/store/blob/blob_object.h"
#include "root/state/config_file.h"

static int start(struct blob_copy *fetcher, int data_dir, struct error *err)
{
    AUTO_FD int ours = -1, theirs = -1;
    AUTO_FREE char *ca_pem = NULL;
    int ends[2];

    if (config_file_read_store_ca(fetcher->options, &ca_pem, err) < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make a socket");
    ours = ends[0];
    theirs = ends[1];

    const struct confined_child_params child = {
        .work = backup_fetch_serve,
        .context = &(struct backup_fetch_params){fetcher->options, ca_pem, theirs},
        .dir = data_dir,
        .kept = {1, {theirs}},
        .has_network = true,
    };

    if (confined_child_start(&fetcher->child, &child, err) < 0)
        return -1;
    fetcher->socket = TAKE_FD(ours);
    return 0;
}

static int stop(struct blob_copy *fetcher, struct error *err)
{
    AUTO_BUF struct buf output = BUF_INIT(sizeof(err->detail));

    close(fetcher->socket);
    return confined_child_wait(&fetcher->child, &output, err);
}

void blob_copy_stop(struct blob_copy *fetcher)
{
    if (fetcher->child.pid)
        stop(fetcher, &(struct error){0});
}

/* After the socket has failed. The child's own error says why. */
static int report_end(struct blob_copy *fetcher, struct error *err)
{
    return stop(fetcher, err) < 0 ? -1
                                  : error_internal(err, "the process that fetches it has ended");
}

static int read_fully(struct blob_copy *fetcher, void *bytes, size_t length, struct error *err)
{
    for (size_t done = 0; done < length;) {
        ssize_t got =
            TEMP_FAILURE_RETRY(read(fetcher->socket, (char *)bytes + done, length - done));

        if (got <= 0)
            return report_end(fetcher, err);
        done += (size_t)got;
    }
    return 0;
}

/* Gives 0 if it is absent. */
static int receive(struct blob_copy *fetcher, int file, struct error *err)
{
    AUTO_FREE char *piece = mem_resize(NULL, BLOB_OBJECT_PIECE_BYTES, 1);
    struct backup_fetch_message message;

    while (read_fully(fetcher, &message, sizeof(message), err) == 0) {
        if (message.kind == BACKUP_FETCH_WHOLE || message.kind == BACKUP_FETCH_ABSENT)
            return message.kind == BACKUP_FETCH_WHOLE;
        if (message.kind != BACKUP_FETCH_PIECE || message.length > BLOB_OBJECT_PIECE_BYTES) {
            error_sanitize(&message.error);
            return error_set(err, ERROR_UNAVAILABLE, S3_UNAVAILABLE, "%s", message.error.detail);
        }
        if (read_fully(fetcher, piece, message.length, err) < 0 ||
            fs_write_all(file, piece, message.length, err) < 0)
            break;
    }
    return -1;
}

static int fetch(struct blob_copy *fetcher, int dir, const char *id, struct error *err)
{
    AUTO_FD int file = openat(dir, id, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (file < 0)
        return error_errno(err, "begin");
    if (send(fetcher->socket, id, ID_LENGTH, MSG_NOSIGNAL) < 0)
        return report_end(fetcher, err);
    return receive(fetcher, file, err);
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

static int copy_or_fetch(struct blob_copy *fetcher, const struct dirs *state,
                         const struct dirs *backup, enum dirs_folder folder, const json_t *row,
                         struct error *err)
{
    const char *id = doc_text(row, "id");
    int found = copy_local(state, backup, folder, row, err);

    if (found != 0 || folder == DIRS_LAYERS)
        return found;
    /* Its errno must not be taken for that of the stored file. */
    if (!fetcher->child.pid && start(fetcher, state->dir[DIRS_DATA], err) < 0)
        return error_set(err, ERROR_UNAVAILABLE, S3_UNAVAILABLE, "%s", err->detail);
    found = fetch(fetcher, backup->dir[folder], id, err);
    if (found != 0)
        return found < 0 ? error_wrap(err, "fetch the stored file %s", id) : 1;
    return fs_remove_tree(backup->dir[folder], id, err) < 0 ? -1 : 0;
}

int blob_copy_item(struct blob_copy *fetcher, const struct dirs *state, const struct dirs *backup,
                   enum dirs_folder folder, const json_t *row, struct error *err)
{
    int found = copy_or_fetch(fetcher, state, backup, folder, row, err);

    /* The daemon may have moved it meanwhile, into its folder or to another bucket. */
    if (found == 0)
        found = copy_or_fetch(fetcher, state, backup, folder, row, err);
    if (found != 0)
        return found < 0 ? -1 : 0;
    errno = ENOENT;
    return error_errno(err, "find the stored file %s", doc_text(row, "id"));
}
