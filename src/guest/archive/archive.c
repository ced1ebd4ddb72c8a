/*
 * alcove-archive pack | unpack | describe
 *
 * Saves and restores the working folder as a pax archive on standard output and input. It runs in
 * the sandbox, confined like any run, so the host never walks a tree that code has shaped and never
 * reads the archive. It is static, so that nothing which code did to the sandbox can break it.
 */
#include <archive.h>
#include <archive_entry.h>
#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "alcove/base/clock.h"
#include "alcove/node_agent.h"

#define BLOCK_BYTES (256 << 10)

/* A warning is about something that has no place in an archive, such as a socket. */
static int check(struct archive *archive, la_ssize_t status)
{
    if (status >= ARCHIVE_OK || status == ARCHIVE_WARN)
        return 0;
    fprintf(stderr, "%s\n", archive_error_string(archive));
    return -1;
}

static int write_zeros(struct archive *to, la_int64_t length)
{
    static char zeros[1 << 20]; /* not const, which would put it in the binary */

    for (la_int64_t step; length > 0; length -= step) {
        step = length < (la_int64_t)sizeof(zeros) ? length : (la_int64_t)sizeof(zeros);
        if (check(to, archive_write_data(to, zeros, (size_t)step)) < 0)
            return -1;
    }
    return 0;
}

/* The writer of an archive wants a file's holes as zeros, and leaves them out again itself. */
static int copy_data(struct archive *from, struct archive *to, bool to_disk)
{
    la_int64_t offset, done = 0;
    const void *block;
    size_t size;
    int status;

    while ((status = archive_read_data_block(from, &block, &size, &offset)) == ARCHIVE_OK) {
        if (to_disk && archive_write_data_block(to, block, size, offset) < ARCHIVE_OK)
            return check(to, ARCHIVE_FATAL);
        if (!to_disk && (write_zeros(to, offset - done) < 0 ||
                         check(to, archive_write_data(to, block, size)) < 0))
            return -1;
        done = offset + (la_int64_t)size;
    }
    return status == ARCHIVE_EOF ? 0 : check(from, ARCHIVE_FATAL);
}

struct walk {
    struct archive *disk, *output;
    struct archive_entry_linkresolver *links;
    int64_t newest_ns;
};

static bool holds_copied_skills(struct archive_entry *entry)
{
    struct stat folder;

    return strcmp(archive_entry_pathname(entry), "./" WIRE_SKILLS) == 0 &&
           access(NODE_AGENT_SKILL_NOTES, F_OK) == 0 &&
           stat("/workspace/" WIRE_SKILLS, &folder) == 0 &&
           (la_int64_t)folder.st_ino == archive_entry_ino64(entry);
}

/* The mounted skills, or the empty folder that they were mounted on. */
static bool is_place_of_skills(struct archive_entry *entry)
{
    struct stat top;
    size_t names = 0;
    DIR *folder;

    if (archive_entry_filetype(entry) != S_IFDIR ||
        strcmp(archive_entry_pathname(entry), "./" WIRE_SKILLS) != 0)
        return false;
    if (stat("/workspace", &top) == 0 && top.st_dev != archive_entry_dev(entry))
        return true;
    folder = opendir("/workspace/" WIRE_SKILLS);
    while (folder && readdir(folder))
        names++;
    if (folder)
        closedir(folder);
    return names == 2; /* "." and ".." */
}

static int each_file(struct walk *walk, int (*visit)(struct walk *, struct archive_entry *))
{
    struct archive_entry *entry;
    int status;

    walk->disk = archive_read_disk_new();
    archive_read_disk_set_symlink_physical(walk->disk);
    archive_read_disk_set_behavior(walk->disk, ARCHIVE_READDISK_NO_TRAVERSE_MOUNTS |
                                                   ARCHIVE_READDISK_NO_FFLAGS);
    if (check(walk->disk, archive_read_disk_open(walk->disk, ".")) < 0)
        return -1;
    while ((status = archive_read_next_header(walk->disk, &entry)) != ARCHIVE_EOF) {
        if (check(walk->disk, status) < 0)
            return -1;
        if (holds_copied_skills(entry))
            continue;
        if (check(walk->disk, archive_read_disk_descend(walk->disk)) < 0 ||
            (archive_entry_filetype(entry) != S_IFSOCK && !is_place_of_skills(entry) &&
             visit(walk, entry) < 0))
            return -1;
    }
    return 0;
}

static int pack_one(struct walk *walk, struct archive_entry *entry)
{
    struct archive_entry *unused;

    archive_entry_linkify(walk->links, &entry, &unused);
    if (check(walk->output, archive_write_header(walk->output, entry)) < 0)
        return -1;
    return archive_entry_size(entry) > 0 ? copy_data(walk->disk, walk->output, false) : 0;
}

static int pack(void)
{
    struct walk walk = {.output = archive_write_new(), .links = archive_entry_linkresolver_new()};

    archive_entry_linkresolver_set_strategy(walk.links, ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);
    /* Names are kept as bytes, whatever they spell. */
    if (check(walk.output, archive_write_set_format_pax(walk.output)) < 0 ||
        check(walk.output, archive_write_set_options(walk.output, "hdrcharset=BINARY")) < 0 ||
        check(walk.output, archive_write_set_bytes_per_block(walk.output, BLOCK_BYTES)) < 0 ||
        check(walk.output, archive_write_set_bytes_in_last_block(walk.output, 1)) < 0 ||
        check(walk.output, archive_write_open_fd(walk.output, STDOUT_FILENO)) < 0 ||
        each_file(&walk, pack_one) < 0)
        return -1;
    return archive_write_close(walk.output) == ARCHIVE_OK ? 0 : check(walk.output, ARCHIVE_FATAL);
}

static int describe_one(struct walk *walk, struct archive_entry *entry)
{
    int64_t changed_ns =
        (int64_t)archive_entry_ctime(entry) * 1000000000 + archive_entry_ctime_nsec(entry);

    /* Mounting the skills changes the top folder's time. What is in it speaks for itself. */
    if (strcmp(archive_entry_pathname(entry), ".") == 0) {
        printf("%o %" PRId64 " %" PRId64 "%c", archive_entry_mode(entry), archive_entry_uid(entry),
               archive_entry_gid(entry), '\0');
        return 0;
    }
    if (changed_ns > walk->newest_ns)
        walk->newest_ns = changed_ns;
    printf("%" PRId64 " %" PRId64 " %" PRId64 " %s%c", archive_entry_ino64(entry),
           archive_entry_size(entry), changed_ns, archive_entry_pathname(entry), '\0');
    return 0;
}

/* The output differs after any change, since code can set every time of a file but this one. */
static int describe(void)
{
    struct walk walk = {0};

    if (each_file(&walk, describe_one) < 0)
        return -1;
    clock_await_tick(walk.newest_ns);
    return fflush(stdout) == 0 && !ferror(stdout) ? 0 : -1;
}

static int unpack(void)
{
    struct archive *input = archive_read_new(), *disk = archive_write_disk_new();
    struct archive_entry *entry;
    int status;

    archive_write_disk_set_options(
        disk, ARCHIVE_EXTRACT_OWNER | ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME |
                  ARCHIVE_EXTRACT_ACL | ARCHIVE_EXTRACT_XATTR | ARCHIVE_EXTRACT_SECURE_NODOTDOT |
                  ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS | ARCHIVE_EXTRACT_SECURE_SYMLINKS);
    if (check(input, archive_read_support_format_tar(input)) < 0 ||
        check(input, archive_read_open_fd(input, STDIN_FILENO, BLOCK_BYTES)) < 0)
        return -1;
    while ((status = archive_read_next_header(input, &entry)) != ARCHIVE_EOF)
        if (check(input, status) < 0 || check(disk, archive_write_header(disk, entry)) < 0 ||
            (archive_entry_size(entry) > 0 && copy_data(input, disk, true) < 0))
            return -1;
    return check(disk, archive_write_close(disk));
}

int main(int argc, char **argv)
{
    const char *mode = argc == 2 ? argv[1] : "";

    if (strcmp(mode, "pack") == 0)
        return pack() < 0;
    if (strcmp(mode, "unpack") == 0)
        return unpack() < 0;
    return strcmp(mode, "describe") == 0 ? describe() < 0 : 2;
}
