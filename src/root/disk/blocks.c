#include "root/disk/blocks.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "root/disk/ext4.h"

#define PIECE_BYTES ((off_t)8 << 20)

struct window {
    void *map;
    size_t size;
    const char *bytes;
};

static void close_window(struct window *window)
{
    if (window->bytes)
        munmap(window->map, window->size);
}

#define AUTO_WINDOW __attribute__((cleanup(close_window)))

/* Mapped, since reading would take three times as long as comparing does. */
static int open_window(struct blocks_position place, off_t length, struct window *window,
                       struct error *err)
{
    off_t lead = place.at % sysconf(_SC_PAGESIZE);

    window->size = (size_t)(lead + length);
    window->map =
        mmap(NULL, window->size, PROT_READ, MAP_SHARED | MAP_POPULATE, place.file, place.at - lead);
    if (window->map == MAP_FAILED)
        return error_errno(err, "read a disk");
    window->bytes = (const char *)window->map + lead;
    return 0;
}

int blocks_each(int file, blocks_range_fn *visit, void *data, struct error *err)
{
    off_t at = 0, end;

    while ((at = lseek(file, at, SEEK_DATA)) >= 0 && (end = lseek(file, at, SEEK_HOLE)) >= 0) {
        at -= at % EXT4_BLOCK;
        end += -end & (EXT4_BLOCK - 1);
        if (visit(data, at, end - at, false, err) < 0)
            return -1;
        at = end;
    }
    return errno == ENXIO ? 0 : error_errno(err, "read a disk");
}

static int compare_piece(struct blocks_position one, struct blocks_position other, off_t length,
                         blocks_range_fn *visit, void *data, struct error *err)
{
    AUTO_WINDOW struct window first = {0}, second = {0};
    bool were_equal = false;
    off_t since = 0;

    if (open_window(one, length, &first, err) < 0 || open_window(other, length, &second, err) < 0)
        return -1;
    for (off_t at = 0; at < length; at += EXT4_BLOCK) {
        bool equal = memcmp(first.bytes + at, second.bytes + at, EXT4_BLOCK) == 0;

        if (at && equal != were_equal) {
            if (visit(data, one.at + since, at - since, were_equal, err) < 0)
                return -1;
            since = at;
        }
        were_equal = equal;
    }
    return visit(data, one.at + since, length - since, were_equal, err);
}

int blocks_compare(struct blocks_position one, struct blocks_position other, off_t length,
                   blocks_range_fn *visit, void *data, struct error *err)
{
    for (; length > 0; length -= PIECE_BYTES, one.at += PIECE_BYTES, other.at += PIECE_BYTES)
        if (compare_piece(one, other, MIN(length, PIECE_BYTES), visit, data, err) < 0)
            return -1;
    return 0;
}

int blocks_copy(struct blocks_position from, struct blocks_position to, off_t length,
                struct error *err)
{
    for (ssize_t moved; length > 0; length -= moved) {
        errno = EIO; /* if the source is cut short */
        moved = copy_file_range(from.file, &from.at, to.file, &to.at,
                                (size_t)MIN(length, PIECE_BYTES), 0);
        if (moved <= 0)
            return error_errno(err, "copy a disk");
        if (moved == PIECE_BYTES)
            sync_file_range(to.file, to.at - moved, moved, SYNC_FILE_RANGE_WRITE);
    }
    return 0;
}

/* Not copy_file_range(), which can't cross to another file system. */
static int send_range(void *data, off_t at, off_t length, bool equal, struct error *err)
{
    const int *files = data;
    ssize_t moved = lseek(files[1], at, SEEK_SET) < 0 ? -1 : 1;

    (void)equal;
    for (const off_t end = at + length; at < end && moved > 0;)
        moved = sendfile(files[1], files[0], &at, (size_t)(end - at));
    return moved < 0 ? error_errno(err, "copy a file") : 0;
}

int blocks_copy_file(int from, int to, off_t size)
{
    struct error err;

    if (ioctl(to, FICLONE, from) == 0)
        return 0;
    if (blocks_each(from, send_range, (int[]){from, to}, &err) == 0)
        return ftruncate(to, size);
    errno = err.errnum;
    return -1;
}
