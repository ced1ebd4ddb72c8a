/* The database: queries, transactions, the log, and the plans of the audit's queries. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/service/admin/audit_read.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/daemon/options.h"
#include "alcove/service/daemon/service.h"
#include "alcove/service/tenancy/key.h"
#include "alcove/service/tenancy/run_permission.h"

static struct error err;
static struct service *service;
static struct db *db;
static char *directory;

static const struct caller ann = {
    .role = ROLE_BACKEND, .workspace = "default", .user = "ann", .channel = "account"};

#define assert_ok(call) assert_true((call) >= 0)

static int open_service(void **state)
{
    AUTO_JSON json_t *options = options_load(NULL, &err);
    char key[KEY_SIZE];

    (void)state;
    directory = mem_strdup("/tmp/alcove-test-XXXXXX");
    if (!mkdtemp(directory) || chdir(directory) < 0)
        return -1;
    key_generate(key);
    service = service_open(options, -1, key, &err);
    db = service ? service->db : NULL;
    return db ? db_exec(db, &err, "CREATE TABLE t (v)") < 0 : -1;
}

static int close_service(void **state)
{
    AUTO_FREE char *path = directory;

    (void)state;
    service_close(service);
    return chdir("..") < 0 ? -1 : fs_remove_tree(AT_FDCWD, basename(path), &err);
}

static void assert_json(const json_t *value, const char *expected)
{
    AUTO_FREE char *text = doc_print(value);

    assert_string_equal(text, expected);
}

static int64_t count_rows(struct db *from)
{
    int64_t count = -1;

    assert_ok(db_int(from, &count, &err, "SELECT count(*) FROM t"));
    return count;
}

static void values_keep_their_types(void **state)
{
    AUTO_JSON json_t *doc = json_pack("{s:[i]}", "a", 1), *made = NULL, *row = NULL;

    (void)state;
    assert_ok(db_exec(db, &err, "CREATE TABLE u (t, n, i, r, b BOOLEAN, j JSON TEXT, made_at, z)"));
    assert_int_equal(db_row(db, &made, &err,
                            "INSERT INTO u VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING *", "it's",
                            NULL, INT64_MAX, 0.5, true, doc, 1500, DB_BYTES("a\0b", 3)),
                     1);
    assert_int_equal(db_row(db, &row, &err, "SELECT * FROM u"), 1);
    assert_json(row, "{\"t\":\"it's\",\"n\":null,\"i\":9223372036854775807,\"r\":0.5,\"b\":true,"
                     "\"j\":{\"a\":[1]},\"made_at\":\"1970-01-01T00:00:01.500Z\","
                     "\"z\":\"a\\u0000b\"}");
    assert_true(json_equal(made, row));
    assert_int_equal(db_row(db, &row, &err, "SELECT * FROM u WHERE i = ?", 0), 0);
    assert_int_equal(db_exec(db, &err, "DELETE FROM u WHERE i = ? OR i = ?", 0), -1);
}

static void a_transaction_is_unseen_until_committed_and_else_undone(void **state)
{
    (void)state;
    for (int commit = 0; commit < 2; commit++) {
        AUTO_TX struct db *tx = db_begin(db, &err);

        assert_int_equal(db_exec(tx, &err, "INSERT INTO t VALUES (1)"), 1);
        assert_int_equal(count_rows(tx), 1);
        assert_int_equal(count_rows(db), 0);
        /* A mistake that would otherwise be a deadlock. */
        assert_int_equal(db_exec(db, &err, "INSERT INTO t VALUES (2)"), -1);
        if (commit) {
            assert_ok(db_commit(tx, DB_DURABLE, &err));
            assert_int_equal(db_exec(tx, &err, "INSERT INTO t VALUES (3)"), -1);
        }
    }
    assert_int_equal(count_rows(db), 1);
}

static void a_full_database_is_no_space_and_recovers(void **state)
{
    (void)state;
    assert_ok(db_exec(db, &err, "PRAGMA max_page_count = 200"));
    assert_int_equal(db_exec(db, &err, "INSERT INTO t VALUES (zeroblob(2000000))"), -1);
    assert_int_equal(err.kind, ERROR_NO_SPACE);
    assert_int_equal(db_exec(db, &err, "INSERT INTO t VALUES (1)"), 1);
}

static void more_statements_than_the_cache_holds_still_work(void **state)
{
    (void)state;
    for (int i = 0; i < 4000; i++) {
        AUTO_FREE char *sql = mem_printf("SELECT %d", i % 2000);
        int64_t value = -1;

        assert_int_equal(db_int(db, &value, &err, sql), 1);
        assert_int_equal(value, i % 2000);
    }
}

/* Two of these write 160 MB. */
static void *write_constantly(void *failed)
{
    struct error mine;

    for (int i = 0; i < 800; i++) {
        int64_t count;

        if (db_exec(db, &mine, "REPLACE INTO t (rowid, v) VALUES (?, randomblob(100000))", i % 4) <
                0 ||
            db_int(db, &count, &mine, "SELECT count(*) FROM t") < 0)
            *(bool *)failed = true;
    }
    return NULL;
}

static void the_log_stays_bounded_under_constant_writing(void **state)
{
    bool failed[2] = {false, false};
    struct stat log = {0};
    off_t largest = 0;
    pthread_t threads[2];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, write_constantly, &failed[i]), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        while (pthread_tryjoin_np(threads[i], NULL) != 0) {
            if (stat(DB_FILE "-wal", &log) == 0 && log.st_size > largest)
                largest = log.st_size;
            usleep(1000);
        }
        assert_false(failed[i]);
    }
    assert_in_range(largest, 1, 100 << 20);
}

static void assert_plan(const json_t *filter)
{
    AUTO_JSON json_t *plan = audit_read_plan(db, filter, &err);
    const char *step = doc_text(json_array_get(plan, 0), "detail");

    /* A second step would be a sort. */
    assert_int_equal(json_array_size(plan), 1);
    assert_non_null(strstr(step, "SEARCH audit USING INDEX"));
    assert_non_null(strstr(step, "created_at>? AND created_at<?"));
    if (!doc_get(filter, "kind") && !doc_get(filter, "action") && !doc_get(filter, "since") &&
        !doc_get(filter, "until"))
        assert_non_null(strstr(step, "=? AND"));
}

static void every_pair_of_audit_filters_reads_an_index_in_order(void **state)
{
    (void)state;
    FIELD_EACH (one, audit_read_filter_fields) {
        FIELD_EACH (other, audit_read_filter_fields) {
            AUTO_JSON json_t *filter =
                json_pack("{s:s, s:s}", one.field.name, "change", other.field.name, "change");

            assert_plan(filter);
            doc_set_text(filter, "workspace", "w");
            assert_plan(filter);
        }
    }
}

static void the_rarer_of_two_audit_filters_picks_the_index(void **state)
{
    static const char *const cases[][3] = {{"common", "rare", "audit_by_channel"},
                                           {"rare", "common", "audit_by_user"}};

    (void)state;
    assert_ok(db_exec(db, &err,
                      "INSERT INTO audit (created_at, kind, outcome, user, channel)"
                      " VALUES (unixepoch() * 1000, 'command', 'failed', 'common', 'common')"));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_JSON json_t *filter =
            json_pack("{s:s, s:s}", "user", cases[i][0], "channel", cases[i][1]);
        AUTO_JSON json_t *plan = audit_read_plan(db, filter, &err);

        assert_non_null(strstr(doc_text(json_array_get(plan, 0), "detail"), cases[i][2]));
    }
}

static void audit_filters_that_are_all_common_read_the_index_that_has_them_all(void **state)
{
    AUTO_JSON json_t *filter = json_pack("{s:s, s:s}", "agent", "busy", "channel", "busy");
    AUTO_JSON json_t *plan = NULL;
    AUTO_TX struct db *tx = db_begin(db, &err);

    (void)state;
    assert_ok(db_exec(tx, &err,
                      "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20000)"
                      " INSERT INTO audit (created_at, kind, outcome, agent, channel)"
                      " SELECT i, 'command', 'failed', 'busy', 'busy' FROM n"));
    plan = audit_read_plan(tx, filter, &err);
    assert_non_null(strstr(doc_text(json_array_get(plan, 0), "detail"), "audit_by_time"));
}

static void a_command_is_recorded_by_its_beginning_and_counted_once(void **state)
{
    AUTO_FREE char *text = mem_printf("%199s中文", "");
    AUTO_JSON json_t *artifacts =
        json_pack("[{s:s, s:s, s:i, s:s}]", "id", "1", "name", "a.png", "size", 9, "url", "/x");
    struct audit_command command = {.caller = &ann, .interface = "api", .command = text};
    struct audit_result result = {"failed", true, 3, 25, artifacts};
    AUTO_JSON json_t *rows = NULL, *usage = NULL;
    int64_t record = 0;

    (void)state;
    assert_ok(audit_start(db, &command, &record, &err));
    assert_ok(audit_decide(db, record, "approve", "bob", &err));
    assert_ok(audit_finish(db, record, &result, &err));
    assert_ok(audit_finish(db, record, &result, &err));
    assert_ok(audit_refuse(db, &command, "no_sandbox", &err));
    rows = db_rows(db, &err,
                   "SELECT outcome, refusal, exit_code, artifacts, approver, trim(command) AS end"
                   " FROM audit WHERE kind = 'command' ORDER BY id");
    assert_json(rows, "[{\"outcome\":\"failed\",\"refusal\":null,\"exit_code\":3,\"artifacts\":"
                      "[{\"id\":\"1\",\"name\":\"a.png\",\"size\":9}],\"approver\":\"bob\","
                      "\"end\":\"中\"},{\"outcome\":\"refused\",\"refusal\":\"no_sandbox\","
                      "\"exit_code\":null,\"artifacts\":null,\"approver\":null,\"end\":\"中\"}]");
    usage = db_rows(db, &err,
                    "SELECT sum(runs) AS runs, sum(refused) AS refused, sum(duration_ms) AS ms"
                    " FROM usage");
    assert_json(usage, "[{\"runs\":1,\"refused\":1,\"ms\":25}]");
}

static void assert_permit(struct run_permission_question question, const char *config_or_code)
{
    AUTO_RUN_PERMISSION struct run_permission permit = {0};

    assert_ok(run_permission_ask(service, db, &ann, &question, &permit, &err));
    assert_string_equal(run_permission_enforce(&permit, &err) < 0 ? err.code : permit.config->id,
                        config_or_code);
}

static void a_conversation_keeps_what_it_started_with_and_never_gets_a_namesake(void **state)
{
    (void)state;
    assert_ok(db_exec(db, &err,
                      "INSERT INTO configs VALUES (1, 'default', 'old', '{}', 0),"
                      " (7, 'default', 'pinned', '{}', 0)"));
    assert_ok(db_exec(
        db, &err, "INSERT INTO agents VALUES (4, 'default', 'a', '{\"config\": \"old\"}', 1, 0)"));
    assert_permit((struct run_permission_question){.agent = {"a", 4}}, "old");
    assert_permit((struct run_permission_question){.agent = {"a", 4}, .pinned = {"pinned", 7}},
                  "pinned");
    assert_permit((struct run_permission_question){.pinned = {"system-default", 0}},
                  "system-default");
    assert_permit((struct run_permission_question){.pinned = {"pinned", 6}}, "no_sandbox");
    assert_permit((struct run_permission_question){.requested = {"pinned", 6}}, "no_sandbox");
    assert_permit((struct run_permission_question){.agent = {"a", 3}, .pinned = {"pinned", 7}},
                  "no_sandbox");
    assert_permit((struct run_permission_question){.conversation_off = true}, "code_execution_off");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_service, close_service)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(values_keep_their_types),
        TEST(a_transaction_is_unseen_until_committed_and_else_undone),
        TEST(a_full_database_is_no_space_and_recovers),
        TEST(more_statements_than_the_cache_holds_still_work),
        TEST(the_log_stays_bounded_under_constant_writing),
        TEST(every_pair_of_audit_filters_reads_an_index_in_order),
        TEST(the_rarer_of_two_audit_filters_picks_the_index),
        TEST(audit_filters_that_are_all_common_read_the_index_that_has_them_all),
        TEST(a_command_is_recorded_by_its_beginning_and_counted_once),
        TEST(a_conversation_keeps_what_it_started_with_and_never_gets_a_namesake),
    };

    doc_init();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
