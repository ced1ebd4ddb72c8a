#include "root/backup/checksum.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/crypto/sha256.h"
#include "root/backup/dirs.h"
#include "root/disk/tree_copy.h"

#define BLOCK 4096
#define CHUNK ((size_t)64 * BLOCK)
#define END UINT64_MAX /* which is no position, and no length */
#define MAX_DEPTH 128

struct sum {
    struct sha256 hash;
    char *chunk;
};

static void add_number(struct sum *sum, uint64_t number)
{
    sha256_add(&sum->hash, &(uint64_t){htole64(number)}, sizeof(number));
}

static void add_text(struct sum *sum, const char *text, size_t length)
{
    add_number(sum, length);
    sha256_add(&sum->hash, text, length);
}

static void add_blocks(struct sum *sum, off_t position, size_t length)
{
    static const char zeros[BLOCK];

    for (size_t at = 0; at < length; at += BLOCK) {
        size_t size = length - at < BLOCK ? length - at : BLOCK;

        if (memcmp(sum->chunk + at, zeros, size) != 0) {
            add_number(sum, (uint64_t)position + at);
            sha256_add(&sum->hash, sum->chunk + at, size);
        }
    }
}

static int add_file(struct sum *sum, int dir, const char *name, off_t size, struct error *err)
{
    AUTO_FD int file = dirs_open_file(dir, name, err);
    off_t at = 0;

    if (file < 0)
        return -1;
    add_number(sum, (uint64_t)size);
    while ((at = lseek(file, at, SEEK_DATA)) >= 0) {
        size_t length;

        at -= at % BLOCK;
        length = (size_t)(size - at) < CHUNK ? (size_t)(size - at) : CHUNK;
        errno = EIO; /* if it is cut short */
        if (length == 0 || pread(file, sum->chunk, length, at) != (ssize_t)length)
            break;
        add_blocks(sum, at, length);
        at += (off_t)length;
    }
    add_number(sum, END);
    return errno == ENXIO ? 0 : error_errno(err, "read %s", name);
}

static int add_marks(struct sum *sum, int folder, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(tree_copy_overlay_marks); i++) {
        ssize_t length = fgetxattr(folder, tree_copy_overlay_marks[i], sum->chunk, PATH_MAX);

        if (length < 0 && errno != ENODATA && errno != ENOTSUP)
            return error_errno(err, "read %s", tree_copy_overlay_marks[i]);
        add_text(sum, sum->chunk, length < 0 ? 0 : (size_t)length);
    }
    return 0;
}

static int add_entry(struct sum *sum, int dir, const char *name, int depth, struct error *err);

static int is_listed(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int by_name(const struct dirent **one, const struct dirent **other)
{
    return strcmp((*one)->d_name, (*other)->d_name);
}

static int add_folder(struct sum *sum, int dir, const char *name, int depth, struct error *err)
{
    AUTO_FD int folder = fs_open_dir(dir, name, err);
    struct dirent **entries;
    int count, result = 0;

    if (depth > MAX_DEPTH)
        return error_internal(err, "its folders are more than %d deep", MAX_DEPTH);
    if (folder < 0 || add_marks(sum, folder, err) < 0)
        return -1;
    count = scandirat(folder, ".", &entries, is_listed, by_name);
    if (count < 0)
        return error_errno(err, "list %s", name);
    for (int i = 0; i < count; i++) {
        add_text(sum, entries[i]->d_name, strlen(entries[i]->d_name));
        if (result == 0)
            result = add_entry(sum, folder, entries[i]->d_name, depth + 1, err);
        free(entries[i]);
    }
    free(entries);
    add_number(sum, END);
    return result;
}

static int add_link(struct sum *sum, int dir, const char *name, struct error *err)
{
    ssize_t length = readlinkat(dir, name, sum->chunk, PATH_MAX);

    if (length < 0)
        return error_errno(err, "read the link %s", name);
    add_text(sum, sum->chunk, (size_t)length);
    return 0;
}

/* The item's own owner and mode are left out, as a restore sets them. */
static int add_entry(struct sum *sum, int dir, const char *name, int depth, struct error *err)
{
    struct stat found;

    if (fstatat(dir, name, &found, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "examine %s", name);
    add_number(sum, depth ? found.st_mode : found.st_mode & S_IFMT);
    add_number(sum, depth ? (uint64_t)found.st_uid << 32 | found.st_gid : 0);
    if (S_ISDIR(found.st_mode))
        return add_folder(sum, dir, name, depth, err);
    if (S_ISREG(found.st_mode))
        return add_file(sum, dir, name, found.st_size, err);
    return S_ISLNK(found.st_mode) ? add_link(sum, dir, name, err) : 0;
}

int checksum_item(int dir, const char *name, char checksum[CHECKSUM_SIZE], struct error *err)
{
    AUTO_FREE char *chunk = mem_resize(NULL, 1, CHUNK);
    struct sum sum = {sha256_begin(), chunk};

    if (add_entry(&sum, dir, name, 0, err) < 0)
        return -1;
    sha256_end_hex(&sum.hash, checksum);
    return 0;
}

int checksum_doc(const json_t *doc, char checksum[CHECKSUM_SIZE], struct error *err)
{
    AUTO_FREE char *text = json_dumps(doc, JSON_COMPACT | JSON_SORT_KEYS);

    if (!text)
        return error_internal(err, "make a document's checksum");
    sha256_hex(text, strlen(text), checksum, CHECKSUM_SIZE);
    return 0;
}
