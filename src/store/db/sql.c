#include "alcove/store/db/sql.h"

#include <pthread.h>
#include <stdio.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define VFS_NAME "alcove-in-place"

static int name_through_proc(sqlite3_vfs *vfs, const char *name, int size, char *full)
{
    (void)vfs;
    return snprintf(full, (size_t)size, "/proc/self/cwd/%s", name) < size ? SQLITE_OK
                                                                          : SQLITE_CANTOPEN;
}

/* The serving user may be unable to pass through the state directory's parents. */
static void register_vfs(void)
{
    static sqlite3_vfs vfs;

    /* The statistics would take a process-wide lock at every allocation. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    vfs = *sqlite3_vfs_find("unix");
    vfs.zName = VFS_NAME;
    vfs.xFullPathname = name_through_proc;
    sqlite3_vfs_register(&vfs, 0);
}

static int fail(struct sql *sql, struct error *err)
{
    int code = sqlite3_errcode(sql->handle) & 0xff, errnum = sqlite3_system_errno(sql->handle);
    bool system = code == SQLITE_IOERR || code == SQLITE_CANTOPEN;

    if (code == SQLITE_FULL || (system && (errnum == ENOSPC || errnum == EDQUOT)))
        return error_set(err, ERROR_NO_SPACE, "no_space",
                         "the volume of the state directory is full; free some space on it");
    if (code == SQLITE_BUSY)
        return error_set(err, ERROR_UNAVAILABLE, "database_busy",
                         "another process holds the database; try again");
    return error_internal(err, "database: %s", sqlite3_errmsg(sql->handle));
}

int sql_script(struct sql *sql, const char *script, struct error *err)
{
    return sqlite3_exec(sql->handle, script, NULL, NULL, NULL) == SQLITE_OK ? 0 : fail(sql, err);
}

struct sql *sql_open(bool writable, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int flags = writable ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
    AUTO(sql_close) struct sql *sql = NEW(struct sql);

    pthread_once(&once, register_vfs);
    if (sqlite3_open_v2(DB_FILE, &sql->handle, flags | SQLITE_OPEN_NOMUTEX, VFS_NAME)) {
        fail(sql, err);
        return NULL;
    }
    sqlite3_busy_timeout(sql->handle, SQL_BUSY_TIMEOUT_MS);
    if (sql_script(sql,
                   "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL;"
                   "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON",
                   err) < 0)
        return NULL;
    return TAKE(sql);
}

void sql_close(struct sql *sql)
{
    if (!sql)
        return;
    for (size_t set = 0; set < SQL_CACHE_SETS; set++)
        for (size_t way = 0; way < SQL_CACHE_WAYS; way++)
            sqlite3_finalize(sql->cache[set][way]);
    sqlite3_close(sql->handle);
    free(sql);
}

static sqlite3_stmt *prepare(struct sql *sql, const char *text)
{
    sqlite3_stmt **set, *statement;
    uint32_t hash = 0;

    for (const char *at = text; *at; at++)
        hash = hash * 31 + (unsigned char)*at;
    set = sql->cache[hash % SQL_CACHE_SETS];
    for (size_t way = 0; way < SQL_CACHE_WAYS && set[way]; way++)
        if (text_equal(sqlite3_sql(set[way]), text))
            return set[way];
    if (sqlite3_prepare_v3(sql->handle, text, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL))
        return NULL;
    sqlite3_finalize(set[SQL_CACHE_WAYS - 1]);
    for (size_t way = SQL_CACHE_WAYS - 1; way > 0; way--)
        set[way] = set[way - 1];
    set[0] = statement;
    return statement;
}

static int bind_value(sqlite3_stmt *statement, int at, const struct db_value *value)
{
    switch (value->type) {
    case DB_INTEGER:
        return sqlite3_bind_int64(statement, at, value->integer);
    case DB_REAL:
        return sqlite3_bind_double(statement, at, value->real);
    case DB_TEXT:
        return sqlite3_bind_text64(statement, at, value->text ? value->text : "", value->length,
                                   SQLITE_STATIC, SQLITE_UTF8);
    case DB_JSON:
        return sqlite3_bind_text(statement, at, doc_dump(value->json), -1, free);
    default:
        return sqlite3_bind_null(statement, at);
    }
}

static json_t *read_column(sqlite3_stmt *statement, int at, const char *name)
{
    const char *declared = sqlite3_column_decltype(statement, at), *text;
    int64_t integer;
    size_t length;

    switch (sqlite3_column_type(statement, at)) {
    case SQLITE_NULL:
        return json_null();
    case SQLITE_FLOAT:
        return json_real(sqlite3_column_double(statement, at));
    case SQLITE_INTEGER:
        integer = sqlite3_column_int64(statement, at);
        if (text_equal(declared, "BOOLEAN"))
            return json_boolean(integer);
        return text_ends(name, "_at") ? doc_time(integer) : json_integer(integer);
    default:
        text = (const char *)sqlite3_column_text(statement, at);
        length = (size_t)sqlite3_column_bytes(statement, at);
        if (text_equal(declared, "JSON TEXT"))
            return json_loadb(text, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        return doc_stringn(text ? text : "", length);
    }
}

static int read_row(sqlite3_stmt *statement, json_t *rows, struct error *err)
{
    json_t *row = json_object();

    json_array_append_new(rows, row);
    for (int at = 0; at < sqlite3_column_count(statement); at++) {
        const char *name = sqlite3_column_name(statement, at);

        if (json_object_set_new_nocheck(row, name, read_column(statement, at, name)) < 0)
            return error_internal(err, "database: a value of the column %s is damaged", name);
    }
    return 0;
}

static void reset(sqlite3_stmt *statement)
{
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
}
DEFINE_AUTO(sqlite3_stmt *, reset);

int sql_run(struct sql *sql, struct db_query query, struct sql_result *result, struct error *err)
{
    AUTO(reset) sqlite3_stmt *statement = prepare(sql, query.sql);
    int status;

    if (!statement)
        return fail(sql, err);
    if ((size_t)sqlite3_bind_parameter_count(statement) != query.count)
        return error_internal(err, "database: %zu arguments don't fit: %s", query.count, query.sql);
    for (size_t i = 0; i < query.count; i++)
        if (bind_value(statement, (int)i + 1, &query.values[i]) != SQLITE_OK)
            return fail(sql, err);
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
        if (result->first_value && !result->found)
            *result->first_value = sqlite3_column_int64(statement, 0);
        result->found = true;
        if (result->rows && read_row(statement, result->rows, err) < 0)
            return -1;
    }
    result->changes = sqlite3_changes(sql->handle);
    return status == SQLITE_DONE ? 0 : fail(sql, err);
}

struct rewriter {
    db_rewrite_fn *rewrite;
    void *data;
};

static void call_rewriter(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    const struct rewriter *rewriter = sqlite3_user_data(context);
    const char *text = count == 1 ? (const char *)sqlite3_value_text(arguments[0]) : NULL;
    AUTO_JSON json_t *old = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    AUTO_JSON json_t *new = old ? rewriter->rewrite(rewriter->data, old) : NULL;

    if (new)
        sqlite3_result_text(context, doc_dump(new), -1, free);
    else
        sqlite3_result_value(context, arguments[0]);
}

int sql_rewrite(struct sql *sql, const char *update, db_rewrite_fn *rewrite, void *data,
                struct error *err)
{
    struct rewriter rewriter = {rewrite, data};
    int status;

    if (sqlite3_create_function(sql->handle, "rewrite", 1, SQLITE_UTF8 | SQLITE_DIRECTONLY,
                                &rewriter, call_rewriter, NULL, NULL) != SQLITE_OK)
        return fail(sql, err);
    status = sql_script(sql, update, err);
    sqlite3_create_function(sql->handle, "rewrite", 1, SQLITE_UTF8, NULL, NULL, NULL, NULL);
    return status;
}
