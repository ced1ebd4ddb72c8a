/* Requests that no sound server sends, so that no end-to-end test can. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "alcove/base/msg.h"
#include "alcove/base/scope.h"
#include "root/launcher/request.h"

#define ID "0123456789abcdef0123456789abcdef"
#define AT(member) offsetof(struct wire_launcher_request, member)

static struct wire_launcher_request sound(uint32_t op)
{
    return (struct wire_launcher_request){
        .op = op, .limits = {1000, 512, 64, 1024}, .image = ID, .disk = ID, .target = ID};
}

static bool passes(const struct wire_launcher_request *request)
{
    struct error err;

    return request_check(request, &err) == 0;
}

static void only_the_listed_operations_pass_and_all_but_tls_need_an_id(void **state)
{
    (void)state;
    for (uint32_t op = 0; op <= WIRE_LAUNCHER_OPS; op++) {
        struct wire_launcher_request request = sound(op);

        assert_int_equal(passes(&request), op < WIRE_LAUNCHER_OPS);
        assert_int_equal(
            passes(&(struct wire_launcher_request){.op = op, .limits = request.limits}),
            op == WIRE_OPEN_TLS);
    }
}

static void no_id_of_any_operation_can_be_a_path(void **state)
{
    static const size_t fields[] = {AT(image), AT(packages), AT(disk), AT(target)};
    static const char bad[][ID_SIZE] = {"..", "blank-4096", "0123456789abcdef/123456789abcdef",
                                        ID "0" /* with no end */};

    (void)state;
    for (uint32_t op = 0; op < WIRE_LAUNCHER_OPS; op++)
        for (size_t field = 0; field < COUNT_OF(fields); field++)
            for (size_t i = 0; i < COUNT_OF(bad); i++) {
                struct wire_launcher_request request = sound(op);

                memcpy((char *)&request + fields[field], bad[i], ID_SIZE);
                assert_false(passes(&request));
            }
}

static void a_series_of_snapshots_can_only_be_deleted(void **state)
{
    static const uint32_t ops[] = {WIRE_LAUNCH, WIRE_COPY_DISK, WIRE_SNAPSHOT, WIRE_DELETE_DISK};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        const uint32_t op = ops[i];
        struct wire_launcher_request source = sound(op), target = sound(op);

        wire_series_of(ID, source.disk);
        wire_series_of(ID, target.target);
        assert_int_equal(passes(&source), op == WIRE_DELETE_DISK);
        assert_int_equal(passes(&target), op == WIRE_DELETE_DISK);
    }
}

static void no_limit_can_be_zero_or_endless(void **state)
{
    static const size_t fields[] = {AT(limits.cpu_milli), AT(limits.memory_mb),
                                    AT(limits.processes), AT(limits.disk_mb)};
    static const uint32_t bad[] = {0, UINT32_MAX};

    (void)state;
    for (size_t field = 0; field < COUNT_OF(fields); field++)
        for (size_t i = 0; i < COUNT_OF(bad); i++) {
            struct wire_launcher_request request = sound(WIRE_LAUNCH);

            memcpy((char *)&request + fields[field], &bad[i], sizeof(bad[i]));
            assert_false(passes(&request));
        }
}

static void a_channel_is_one_end_of_a_pair(void **state)
{
    AUTO_FD int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    AUTO_FD int client = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    AUTO_FD int one = -1, other = -1;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof(address);
    struct error err;

    (void)state;
    assert_int_equal(msg_pair(&one, &other, &err), 0);
    assert_true(request_is_channel(one));
    scope_close(&other);
    assert_true(request_is_channel(one));

    /* With no name given, the kernel picks a free one. */
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof(address.sun_family)), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    assert_int_equal(connect(client, (struct sockaddr *)&address, size), 0);
    assert_false(request_is_channel(client));
    assert_false(request_is_channel(listener));
    assert_false(request_is_channel(-1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_listed_operations_pass_and_all_but_tls_need_an_id),
        cmocka_unit_test(no_id_of_any_operation_can_be_a_path),
        cmocka_unit_test(a_series_of_snapshots_can_only_be_deleted),
        cmocka_unit_test(no_limit_can_be_zero_or_endless),
        cmocka_unit_test(a_channel_is_one_end_of_a_pair),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
