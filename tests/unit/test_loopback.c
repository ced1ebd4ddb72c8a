#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "sandbox/local/local_sandbox.h"

static void only_the_kernel_is_believed_about_ports(void **state)
{
    struct nlmsghdr forged = {.nlmsg_len = 0x80000000, .nlmsg_type = NLMSG_NOOP};
    struct local_sandbox instance = {
        .diagnostics_lock = LOCK_INIT(LOCK_DIAGNOSTICS),
        .diagnostics = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)};
    struct error err;
    AUTO_JSON json_t *ports = local_ports_list(&instance.sandbox, &err);
    AUTO_FD int forger = -1;

    (void)state;
    assert_true(json_is_array(ports));
    scope_close(&instance.diagnostics);
    assert_int_equal(msg_pair(&instance.diagnostics, &forger, &err), 0);
    assert_int_equal(send(forger, &forged, sizeof(forged), 0), sizeof(forged));
    assert_null(local_ports_list(&instance.sandbox, &err));
    assert_int_equal(err.errnum, EBADMSG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_kernel_is_believed_about_ports)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
