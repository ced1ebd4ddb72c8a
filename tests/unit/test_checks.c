/* What test builds assert, and how rows become structures. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "alcove/base/lock.h"
#include "alcove/schema/field.h"

static struct lock first = LOCK_INIT(LOCK_SLOT), peer = LOCK_INIT(LOCK_SLOT),
                   second = LOCK_INIT(LOCK_DB_WRITER), unranked;

static bool aborts(void (*steps)(void))
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGABRT, SIG_DFL);
        steps();
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(status == 0 || WTERMSIG(status) == SIGABRT);
    return status != 0;
}

static void take_in_order(void)
{
    lock_take(&first);
    lock_take(&second);
    lock_release(&first);
    lock_release(&second);
    lock_take(&first);
}

static void take_against_order(void)
{
    lock_take(&second);
    lock_take(&first);
}

static void take_two_of_a_rank(void)
{
    lock_take(&first);
    lock_take(&peer);
}

static void try_two_of_a_rank(void)
{
    lock_take(&first);
    if (!lock_try(&peer))
        _exit(1);
    lock_take(&second);
}

static void take_unranked(void)
{
    lock_take(&unranked);
}

static void a_lock_that_is_waited_for_out_of_order_aborts(void **state)
{
    (void)state;
    assert_false(aborts(take_in_order));
    assert_false(aborts(try_two_of_a_rank));
    assert_true(aborts(take_against_order));
    assert_true(aborts(take_two_of_a_rank));
    assert_true(aborts(take_unranked));
}

static json_t *sample(void)
{
    return json_pack("{s:b, s:i, s:s, s:n}", "protected", true, "serial", 7, "id", "a", "user");
}

static void read_rightly(void)
{
    json_t *doc = sample();

    if (!doc_bool(doc, "protected") || doc_number(doc, "serial") != 7 || doc_text(doc, "user") ||
        doc_text(doc, "absent") || doc_unchecked_text(doc, "serial"))
        _exit(1);
}

static void read_a_number_as_a_switch(void)
{
    doc_bool(sample(), "serial");
}

static void read_text_as_a_number(void)
{
    doc_int(sample(), "id");
}

static void read_a_switch_as_text(void)
{
    doc_text(sample(), "protected");
}

static void a_read_of_the_wrong_type_aborts(void **state)
{
    (void)state;
    assert_false(aborts(read_rightly));
    assert_true(aborts(read_a_number_as_a_switch));
    assert_true(aborts(read_text_as_a_number));
    assert_true(aborts(read_a_switch_as_text));
}

struct record {
    bool protected;
    int64_t serial;
    const char *id, *user;
};

static const struct field columns[] = {
    FIELD_COLUMN(record, protected, BOOL),
    FIELD_COLUMN(record, serial, INT),
    FIELD_COLUMN(record, id, ID),
    FIELD_COLUMN(record, user, ID, .flags = FIELD_NULLABLE),
    FIELD_END,
};

static void a_row_that_lacks_a_switch_does_not_read_as_off(void **state)
{
    AUTO_JSON json_t *row = sample();
    struct record record = {0};
    struct error err;

    (void)state;
    assert_int_equal(field_bind(columns, row, &record, &err), 0);
    assert_true(record.protected);
    assert_int_equal(record.serial, 7);
    assert_string_equal(record.id, "a");
    assert_null(record.user);

    json_object_set_new(row, "protected", json_integer(1));
    assert_int_equal(field_bind(columns, row, &record, &err), -1);
    json_object_set_new(row, "protected", json_null());
    assert_int_equal(field_bind(columns, row, &record, &err), -1);
    json_object_del(row, "protected");
    assert_int_equal(field_bind(columns, row, &record, &err), -1);
    assert_string_equal(err.detail, "the stored protected is missing or of a wrong type");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lock_that_is_waited_for_out_of_order_aborts),
        cmocka_unit_test(a_read_of_the_wrong_type_aborts),
        cmocka_unit_test(a_row_that_lacks_a_switch_does_not_read_as_off),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
