#include "root/backup/db_reader.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/sandbox/driver.h"
#include "alcove/service/storage/garbage.h"
#include "alcove/store/db/sql.h"
#include "root/privilege/privdrop.h"

/* These are replaced too often for a backup to catch up with, and are worth nothing to it. */
#define COPIED_AHEAD " FROM snapshots WHERE ahead"
#define REPORT_MAX ((size_t)1 << 30)

/*
 * A disk that was in use during this boot is copied with all its attachments. After a restore they
 * must not be copied in again, over what code has made of them.
 */
static int mark_flushed(struct sql *copy, struct error *err)
{
    char boot[SERVICE_BOOT_SIZE];

    if (service_read_boot(boot, err) < 0)
        return -1;
    return sql_run(copy,
                   DB_QUERY("UPDATE sandboxes SET flushed = delivered"
                            " WHERE boot = ? AND disk NOT GLOB '" SANDBOX_REMOTE_PREFIX "*'",
                            boot),
                   &(struct sql_result){0}, err);
}

/* Connections name their files by the current directory, so the copy is closed before it changes.
 */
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

static int read_database(int data_dir, int copy_dir, int report, struct error *err)
{
    AUTO(sql_close) struct sql *source = NULL;
    AUTO_JSON json_t *rows = json_array();
    struct sql_result migrated = {0}; /* a backup may come before the start that does that */
    int result;

    if (privdrop_enter(data_dir, err) < 0 || !(source = sql_open(false, err)) ||
        sql_script(source, "BEGIN", err) < 0 ||
        sql_run(source, DB_QUERY("SELECT 1 FROM sqlite_schema WHERE name = 'checksums'"), &migrated,
                err) < 0 ||
        list_files(source, migrated.found, rows, err) < 0)
        return -1;
    if (copy_dir >= 0) {
        result = fchdir(copy_dir) < 0 ? error_errno(err, "enter the backup")
                                      : copy_here(source, migrated.found, err);
        if (fchdir(data_dir) < 0)
            return error_errno(err, "enter the data directory");
        if (result < 0)
            return -1;
    }
    AUTO_FREE char *text = json_dumps(rows, JSON_COMPACT);

    return text ? fs_write_all(report, text, strlen(text), err)
                : error_internal(err, "list the files");
}

/* What it leaves in `report` is the rows, or after a failure what went wrong. */
static _Noreturn void become_reader(int data_dir, int copy_dir, int report)
{
    struct error err = {0}, ignored;

    if (read_database(data_dir, copy_dir, report, &err) == 0)
        _exit(0);
    fs_write_all(report, err.detail, strlen(err.detail), &ignored);
    _exit(1);
}

static int run_reader(int data_dir, int copy_dir, struct buf *said, struct error *err)
{
    AUTO_FD int report = memfd_create("census", MFD_CLOEXEC);
    pid_t pid = report < 0 ? -1 : fork();
    int status;

    if (pid == 0)
        become_reader(data_dir, copy_dir, report);
    if (pid < 0 || waitpid(pid, &status, 0) < 0 || lseek(report, 0, SEEK_SET) < 0)
        return error_errno(err, "read the database");
    if (buf_read_fd(said, report, err) < 0)
        return -1;
    return status ? error_internal(err, "read the database: %s", buf_text(said)) : 0;
}

static int lend(int copy_dir, struct error *err)
{
    if (fs_remove_tree(copy_dir, DB_FILE, err) < 0)
        return -1;
    if (fchown(copy_dir, WIRE_SERVER_ID, WIRE_SERVER_ID) < 0)
        return error_errno(err, "the backup needs a file system that keeps owners");
    return 0;
}

json_t *db_reader_run(int data_dir, int copy_dir, struct error *err)
{
    AUTO_BUF struct buf said = BUF_INIT(REPORT_MAX);
    json_t *rows;

    if ((copy_dir >= 0 && lend(copy_dir, err) < 0) ||
        run_reader(data_dir, copy_dir, &said, err) < 0)
        return NULL;
    rows = json_loadb(buf_text(&said), said.length, 0, NULL);
    if (!rows)
        error_fill(err, ERROR_INTERNAL, "internal_error", "the list of files is malformed");
    return rows;
}
