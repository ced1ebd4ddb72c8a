#include "root/backup/db_reader.h"

#include "alcove/base/fs.h"
#include "alcove/cli/backup_children.h"
#include "alcove/store/db/db.h"
#include "alcove/wire.h"
#include "root/privilege/confined_child.h"

#define ROWS_MAX ((size_t)1 << 30)

static int prepare_copy_dir(int copy_dir, struct error *err)
{
    if (fs_remove_tree(copy_dir, DB_FILE, err) < 0)
        return -1;
    if (fchown(copy_dir, WIRE_SERVER_ID, WIRE_SERVER_ID) < 0)
        return error_errno(err, "the backup needs a file system that keeps owners");
    return 0;
}

json_t *db_reader_run(int data_dir, int copy_dir, struct error *err)
{
    const struct confined_child_params child = {
        .work = backup_db_read,
        .context = &(struct backup_db_params){data_dir, copy_dir},
        .dir = data_dir,
        .kept = {copy_dir < 0 ? 0 : 2, {data_dir, copy_dir}},
    };
    AUTO_BUF struct buf text = BUF_INIT(ROWS_MAX);
    json_t *rows;

    if (copy_dir >= 0 && prepare_copy_dir(copy_dir, err) < 0)
        return NULL;
    if (confined_child_run(&child, &text, err) < 0)
        return error_null(error_wrap(err, "read the database"));
    rows = json_loadb(buf_text(&text), text.length, 0, NULL);
    if (!rows)
        error_fill(err, ERROR_INTERNAL, "internal_error", "the list of files is malformed");
    return rows;
}
