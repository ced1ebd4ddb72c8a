/* Snapshots of a plain file, against a model. No sound server sends what some of these do. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "root/disk/disk.h"
#include "root/disk/ext4.h"
#include "root/disk/series.h"

#define BLOCKS 256
#define BYTES ((size_t)BLOCKS * EXT4_BLOCK)
#define SLOTS 6
#define STEPS 300

struct fixture {
    char path[32];
    int folder, disk, copy;
    char now[BYTES], found[BYTES];
    uint32_t random;
};

static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);

    snprintf(f->path, sizeof(f->path), "/tmp/alcove-test-XXXXXX");
    assert_non_null(mkdtemp(f->path));
    f->folder = open(f->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    f->disk = openat(f->folder, "disk", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    f->copy = openat(f->folder, "copy", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return ftruncate(f->disk, BYTES);
}

static int tear_down(void **state)
{
    AUTO_FREE struct fixture *f = *state;
    AUTO_FD int parent = open("/tmp", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    close(f->disk);
    close(f->copy);
    close(f->folder);
    return fs_remove_tree(parent, f->path + strlen("/tmp/"), &(struct error){0});
}

static unsigned below(struct fixture *f, unsigned bound)
{
    f->random = f->random * 1664525 + 1013904223;
    return (f->random >> 8) % bound;
}

/* Writes some blocks, or makes a hole of them. */
static void change(struct fixture *f)
{
    size_t first = below(f, BLOCKS), at = first * EXT4_BLOCK;
    size_t length = (size_t)(1 + below(f, first < BLOCKS - 32 ? 32 : BLOCKS - first)) * EXT4_BLOCK;
    int byte = below(f, 3) ? 1 + (int)below(f, 255) : 0;

    memset(f->now + at, byte, length);
    if (byte)
        assert_int_equal(pwrite(f->disk, f->now + at, length, (off_t)at), length);
    else
        assert_int_equal(fallocate(f->disk, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)at,
                                   (off_t)length),
                         0);
}

static struct wire_launcher_request request_for(const struct fixture *f, unsigned number)
{
    struct wire_launcher_request request = {.stamp = fs_modified_ns(f->disk, ""),
                                            .room_bytes = UINT64_MAX};

    snprintf(request.target, ID_SIZE, "f%015x0123456789abcdef", number);
    return request;
}

static void assert_copy_is(struct fixture *f, const char *expected)
{
    assert_int_equal(pread(f->copy, f->found, BYTES, 0), BYTES);
    assert_memory_equal(f->found, expected, BYTES);
}

/* Each is restored over the one before, of which nothing may stay. */
static void snapshots_stay_whole_through_any_additions_and_deletions(void **state)
{
    struct fixture *f = *state;
    AUTO_FREE char(*expected)[BYTES] = mem_zero(SLOTS, BYTES);
    char ids[SLOTS][ID_SIZE] = {""};
    struct error err;
    uint64_t bytes;

    for (unsigned step = 0; step < STEPS; step++) {
        unsigned slot = below(f, SLOTS);
        struct wire_launcher_request request;

        for (unsigned changes = below(f, 4); changes; changes--)
            change(f);
        request = request_for(f, step);
        if (*ids[slot]) {
            assert_int_equal(series_restore(f->folder, ids[slot], f->copy, &err), 1);
            assert_copy_is(f, expected[slot]);
            assert_int_equal(series_delete(f->folder, ids[slot], &err), 0);
            *ids[slot] = '\0';
            continue;
        }
        assert_int_equal(series_add(f->folder, f->disk, &request, &bytes, &err), 0);
        memcpy(ids[slot], request.target, ID_SIZE);
        memcpy(expected[slot], f->now, BYTES);
    }
}

static void a_copy_is_brought_up_to_date_with_its_holes(void **state)
{
    struct fixture *f = *state;
    struct error err;

    for (unsigned step = 0; step < STEPS; step++) {
        change(f);
        assert_int_equal(disk_copy(f->disk, f->copy, &err), 0);
        assert_copy_is(f, f->now);
    }
}

static void one_of_a_disk_that_changed_must_be_checked(void **state)
{
    struct fixture *f = *state;
    struct wire_launcher_request request = request_for(f, 0);
    struct error err;
    uint64_t bytes;

    assert_true(disk_has_stamp(f->disk, request.stamp));
    assert_int_equal(pwrite(f->disk, "later", 5, 0), 5);
    assert_int_equal(series_add(f->folder, f->disk, &request, &bytes, &err), 1);
    assert_int_equal(series_restore(f->folder, request.target, f->copy, &err), 0);
}

static void without_room_it_only_counts(void **state)
{
    struct fixture *f = *state;
    struct wire_launcher_request request;
    char series[ID_SIZE];
    struct error err;
    uint64_t bytes;

    memset(f->now, 1, BYTES);
    assert_int_equal(pwrite(f->disk, f->now, BYTES, 0), BYTES);
    request = request_for(f, 0);
    request.room_bytes = BYTES - 1;
    assert_int_equal(series_add(f->folder, f->disk, &request, &bytes, &err), 0);
    assert_int_equal(bytes, BYTES);
    wire_series_of(request.target, series);
    assert_int_equal(faccessat(f->folder, series, F_OK, 0), -1);

    request.room_bytes = BYTES;
    assert_int_equal(series_add(f->folder, f->disk, &request, &bytes, &err), 0);
    assert_int_equal(series_restore(f->folder, request.target, f->copy, &err), 1);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(snapshots_stay_whole_through_any_additions_and_deletions),
        TEST(a_copy_is_brought_up_to_date_with_its_holes),
        TEST(one_of_a_disk_that_changed_must_be_checked),
        TEST(without_room_it_only_counts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
