/* Where a request to an installer model may go. Nothing here connects. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "service/install/llm_client.h"

static bool reaches(const char *endpoint, const char *address)
{
    AUTO(url_release) struct url *url = &(struct url){0};
    AUTO(egress_free) struct egress *policy = NULL;
    struct host resolved;
    struct error err;

    assert_true(url_parse(endpoint, url) && host_parse_typed(address, &resolved));
    policy = llm_client_policy(url, &err);
    assert_non_null(policy);
    return egress_check_target(policy, &url->host,
                               &(struct egress_target){resolved.address, url->port, false, false},
                               &err) == 0;
}

static void an_endpoint_may_be_public_private_or_plainly_local(void **state)
{
    (void)state;
    assert_true(reaches("https://models.example/v1", "203.0.113.1"));
    assert_true(reaches("http://models.example:8000/v1", "10.0.0.1"));
    assert_true(reaches("http://localhost:11434/v1", "127.0.0.1"));
    assert_true(reaches("http://127.0.0.1:11434/v1", "127.0.0.1"));
}

static void it_is_never_link_local_or_local_by_surprise(void **state)
{
    (void)state;
    assert_false(reaches("http://100.100.100.200/v1", "100.100.100.200"));
    assert_false(reaches("http://[fd00:ec2::254]/v1", "fd00:ec2::254"));
    assert_false(reaches("http://169.254.1.1/v1", "169.254.1.1"));
    assert_false(reaches("https://models.example/v1", "169.254.1.1"));
    assert_false(reaches("https://models.example/v1", "127.0.0.1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_endpoint_may_be_public_private_or_plainly_local),
        cmocka_unit_test(it_is_never_link_local_or_local_by_surprise),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
