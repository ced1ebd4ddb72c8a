/* The time limits that are too long to wait for in an end-to-end test. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "alcove/service/runs/run_request.h"

static int64_t default_timeout_ms(double configured_s, bool one_shot)
{
    AUTO_JSON json_t *body = json_object();
    struct config config = {.timeout_s = configured_s};
    struct error err;
    int64_t timeout_ms;

    assert_int_equal(run_request_timeout(body, &config, one_shot, &timeout_ms, &err), 0);
    return timeout_ms;
}

static void a_run_has_the_configurations_time(void **state)
{
    (void)state;
    assert_int_equal(default_timeout_ms(120, false), 120000);
    assert_int_equal(default_timeout_ms(600, false), 600000);
}

static void a_one_shot_has_30_seconds_unless_the_configuration_gives_less(void **state)
{
    (void)state;
    assert_int_equal(default_timeout_ms(120, true), 30000);
    assert_int_equal(default_timeout_ms(2.5, true), 2500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_has_the_configurations_time),
        cmocka_unit_test(a_one_shot_has_30_seconds_unless_the_configuration_gives_less),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
