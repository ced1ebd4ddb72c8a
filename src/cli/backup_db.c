/* Listing the files that the database names, and copying it, for a backup. */
#include "alcove/base/mem.h"
#include "alcove/cli/backup_children.h"
#include "alcove/sandbox/driver.h"
#include "alcove/service/daemon/service.h"
#include "alcove/service/storage/garbage.h"
#include "alcove/service/storage/sandbox_row.h"
#include "alcove/store/db/sql.h"

/* These are replaced too often for a backup to catch up with, and are worth nothing to it. */
#define COPIED_AHEAD " FROM snapshots WHERE ahead"

/*
 * A disk that was in use during this boot is copied with all its attachments. After a restore they
 * must not be copied in again, over what code has made of them.
 */
static int mark_flushed(struct sql *copy, struct error *err)
{
    char boot[SERVICE_BOOT_SIZE];

    if (service_read_boot(boot, err) < 0)
        return -1;
    return sql_run(copy, DB_QUERY(sandbox_row_mark_flushed, boot), &(struct sql_result){0}, err);
}

/* A connection names its files by the current directory, so this one ends before that changes. */
static int copy_here(struct sql *source, bool is_migrated, struct error *err)
{
    AUTO(sql_close) struct sql *copy = sql_open(true, err);
    sqlite3_backup *backup;
    int outcome;

    if (!copy || sql_script(copy, "PRAGMA journal_mode = OFF", err) < 0)
        return -1;
    backup = sqlite3_backup_init(copy->handle, "main", source->handle, "main");
    outcome = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy->handle);
    sqlite3_backup_finish(backup);
    if (outcome != SQLITE_DONE)
        return error_internal(err, "copy the database: %s", sqlite3_errstr(outcome));
    if (is_migrated && sql_script(copy, "DELETE" COPIED_AHEAD, err) < 0)
        return -1;
    return mark_flushed(copy, err);
}

static int list_files(struct sql *source, bool is_migrated, json_t *rows, struct error *err)
{
    AUTO_FREE char *query = mem_printf(
        "SELECT f.*, s.delivered, c.size, c.sums FROM (%s) f"
        " LEFT JOIN sandboxes s ON f.changes AND s.disk = f.id"
        " LEFT JOIN %s c ON c.id = f.id"
        " WHERE f.id NOT GLOB '" SANDBOX_REMOTE_PREFIX "*' AND f.id NOT IN (%s)",
        garbage_named_files, is_migrated ? "checksums" : "(SELECT NULL id, NULL size, NULL sums)",
        is_migrated ? "SELECT disk" COPIED_AHEAD : "");

    return sql_run(source, DB_QUERY(query), &(struct sql_result){.rows = rows}, err);
}

int backup_db_read(const void *params, struct error *err)
{
    const struct backup_db_params *dirs = params;
    AUTO(sql_close) struct sql *source = NULL;
    AUTO_JSON json_t *rows = json_array();
    struct sql_result migrated = {0}; /* a backup may come before the start that does that */
    int result;

    if (!(source = sql_open(false, err)) || sql_script(source, "BEGIN", err) < 0 ||
        sql_run(source, DB_QUERY("SELECT 1 FROM sqlite_schema WHERE name = 'checksums'"), &migrated,
                err) < 0 ||
        list_files(source, migrated.found, rows, err) < 0)
        return -1;
    if (dirs->copy_dir >= 0) {
        result = fchdir(dirs->copy_dir) < 0 ? error_errno(err, "enter the backup")
                                            : copy_here(source, migrated.found, err);
        if (fchdir(dirs->data_dir) < 0)
            return error_errno(err, "enter the data directory");
        if (result < 0)
            return -1;
    }
    return json_dumpf(rows, stdout, JSON_COMPACT) < 0 ? error_internal(err, "list the files") : 0;
}
