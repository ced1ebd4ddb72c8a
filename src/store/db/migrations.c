#include "store/db/migrations.h"

#include "alcove/base/embed.h"
#include "alcove/base/mem.h"

EMBED(schema_0001, "schema/0001_control_plane.sql");
EMBED(schema_0002, "schema/0002_conversations.sql");
EMBED(schema_0003, "schema/0003_connections.sql");
EMBED(schema_0004, "schema/0004_links.sql");
EMBED(schema_0005, "schema/0005_vault.sql");
EMBED(schema_0006, "schema/0006_skills.sql");
EMBED(schema_0007, "schema/0007_secrets.sql");
EMBED(schema_0008, "schema/0008_installations.sql");
EMBED(schema_0009, "schema/0009_rentals.sql");
EMBED(schema_0010, "schema/0010_sessions.sql");
EMBED(schema_0011, "schema/0011_nodes.sql");
EMBED(schema_0012, "schema/0012_objects.sql");
EMBED(schema_0013, "schema/0013_deliveries.sql");
EMBED(schema_0014, "schema/0014_checksums.sql");
EMBED(schema_0015, "schema/0015_turn_links.sql");
EMBED(schema_0016, "schema/0016_access.sql");
EMBED(schema_0017, "schema/0017_snapshots.sql");

/* A migration's place here is its number. A released one never changes. */
static const char *const migrations[] = {
    schema_0001, schema_0002, schema_0003, schema_0004, schema_0005, schema_0006,
    schema_0007, schema_0008, schema_0009, schema_0010, schema_0011, schema_0012,
    schema_0013, schema_0014, schema_0015, schema_0016, schema_0017,
};

int migrations_apply(struct sql *sql, struct error *err)
{
    const int64_t latest = COUNT_OF(migrations);
    AUTO_FREE char *finish = mem_printf("PRAGMA user_version = %d; COMMIT", (int)latest);
    int64_t version = 0;

    /* After a failure the caller closes the connection, which rolls back. */
    if (sql_script(sql, "BEGIN IMMEDIATE", err) < 0 ||
        sql_run(sql, DB_QUERY("PRAGMA user_version"), &(struct sql_result){.first_value = &version},
                err) < 0)
        return -1;
    if (version > latest || version < 0)
        return error_set(err, ERROR_CONFLICT, "database_too_new",
                         "the database is from a newer version of Alcove (schema %d, and this one "
                         "knows up to %d); run that version, or restore a backup",
                         (int)version, (int)latest);
    if (version == latest)
        return sql_script(sql, "ROLLBACK", err);
    for (; version < latest; version++)
        if (sql_script(sql, migrations[version], err) < 0)
            return error_wrap(err, "migrate to schema %d", (int)version + 1);
    return sql_script(sql, finish, err);
}
