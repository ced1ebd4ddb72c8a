/* When the disk of a sandbox at rest is saved and deleted. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "service/lifecycle/expiry.h"

#define USED_AT 1000000
#define RESTED_AT 1300000
#define HOUR_MS 3600000

static struct sandbox_row_expiry persistent(const char *on_idle, bool desktop_used)
{
    struct config config = {.delete_paused_after_h = 1,
                            .persistence = {true, on_idle, 180000, 900000}};

    return expiry_of(&config, desktop_used, USED_AT, RESTED_AT);
}

static void a_desktop_puts_off_freeing_a_persistent_workspace(void **state)
{
    (void)state;
    assert_int_equal(persistent("destroy", false).free_at, USED_AT + 180000);
    assert_int_equal(persistent("destroy", true).free_at, USED_AT + 900000);
}

static void one_that_pauses_is_saved_by_its_use_and_deleted_by_its_rest(void **state)
{
    (void)state;
    assert_int_equal(persistent("pause", false).save_at, USED_AT + 180000);
    assert_int_equal(persistent("pause", true).save_at, USED_AT + 900000);
    assert_int_equal(persistent("pause", true).free_at, RESTED_AT + HOUR_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_desktop_puts_off_freeing_a_persistent_workspace),
        cmocka_unit_test(one_that_pauses_is_saved_by_its_use_and_deleted_by_its_rest),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
