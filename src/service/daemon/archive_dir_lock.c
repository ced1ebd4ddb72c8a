#include "alcove/service/daemon/archive_dir_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include "alcove/base/fs.h"
#include "alcove/base/id.h"
#include "alcove/base/text.h"

static int check_empty(int dir, const char *path, struct error *err)
{
    AUTO(closedir) DIR *listing = fs_list(dir, ".", err);

    if (!listing)
        return -1;
    for (const struct dirent *entry; (entry = fs_next(listing));)
        if (id_valid(entry->d_name))
            return error_set(err, ERROR_CONFLICT, "state_in_use",
                             "%s has the workspaces of another database; put that one back or "
                             "restore it, or give this one its own workspace_dir",
                             path);
    return 0;
}

static int lock_mark(int dir, const char *path, struct error *err)
{
    AUTO_FD int mark =
        openat(dir, ARCHIVE_DIR_LOCK_MARK, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (mark >= 0 && flock(mark, LOCK_EX | LOCK_NB) == 0)
        return TAKE_FD(mark);
    if (errno != EWOULDBLOCK)
        return error_errno(err, "lock %s/" ARCHIVE_DIR_LOCK_MARK, path);
    return error_set(err, ERROR_CONFLICT, "state_in_use",
                     "another daemon is using %s; give this one its own workspace_dir", path);
}

int archive_dir_lock_remove(int dir, const char *path, struct error *err)
{
    AUTO_FD int mark = lock_mark(dir, path, err);

    return mark < 0 ? -1 : fs_remove_tree(dir, ARCHIVE_DIR_LOCK_MARK, err);
}

int archive_dir_lock_folder(struct db *db, int dir, const char *path, struct error *err)
{
    AUTO_FD int mark = lock_mark(dir, path, err);
    AUTO_JSON json_t *row = NULL;
    char owner[ID_SIZE] = "";
    const char *identity;

    if (mark < 0)
        return -1;
    if (read(mark, owner, ID_LENGTH) < 0)
        return error_errno(err, "read %s/" ARCHIVE_DIR_LOCK_MARK, path);
    if (db_row(db, &row, err, "SELECT identity FROM settings") < 0)
        return -1;
    identity = doc_text(row, "identity");
    if (text_equal(owner, identity))
        return TAKE_FD(mark);
    /* Files with no mark were put there by a restore, or moved there by an administrator. */
    if (*owner && check_empty(dir, path, err) < 0)
        return -1;
    if (pwrite(mark, identity, ID_LENGTH, 0) != ID_LENGTH || fsync(mark) < 0 || fsync(dir) < 0)
        return error_errno(err, "write %s/" ARCHIVE_DIR_LOCK_MARK, path);
    return TAKE_FD(mark);
}
