#include "guest/writers.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"

#define SEARCH_MOST_MS 2000
#define STATUS_MAX 16384
#define MAPS_MAX (4U << 20)
#define PENDING "\nShdPnd:"

struct search {
    dev_t device;
    struct buf *inodes;
    int64_t deadline;
};

/* One that has been killed writes no more, though its files stay open for a moment. */
static bool is_killed(int process)
{
    AUTO_BUF struct buf status = BUF_INIT(STATUS_MAX);
    const char *pending;

    fs_read_file(process, "status", &status, &(struct error){0});
    pending = strstr(buf_text(&status), PENDING);
    return pending && strtoull(pending + strlen(PENDING), NULL, 16) >> (SIGKILL - 1) & 1;
}

static void add(const struct search *search, dev_t device, ino_t inode)
{
    if (device == search->device)
        buf_append(search->inodes, &inode, sizeof(inode));
}

/* The mode of a descriptor's link says how it was opened. */
static void search_descriptors(const struct search *search, DIR *descriptors)
{
    struct stat link, file;

    for (const struct dirent *item;
         clock_mono_ms() < search->deadline && (item = fs_next(descriptors));)
        if (fstatat(dirfd(descriptors), item->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
            link.st_mode & S_IWUSR && fstatat(dirfd(descriptors), item->d_name, &file, 0) == 0)
            add(search, file.st_dev, file.st_ino);
}

/* Such a line goes on with the offset, "major:minor" and the inode. */
static void search_mappings(const struct search *search, int process)
{
    static const char shared[] = " rw-s ";
    AUTO_BUF struct buf maps = BUF_INIT(MAPS_MAX);

    fs_read_file(process, "maps", &maps, &(struct error){0});
    for (char *at = maps.data; at && (at = strstr(at, shared));) {
        unsigned major, minor;

        if (!(at = strchr(at + strlen(shared), ' ')))
            return;
        major = (unsigned)strtoul(at, &at, 16);
        minor = (unsigned)strtoul(at + (*at == ':'), &at, 16);
        add(search, makedev(major, minor), strtoull(at, &at, 10));
    }
}

static void search_process(const struct search *search, int process)
{
    AUTO(closedir) DIR *descriptors = fs_list(process, "fd", &(struct error){0});

    if (!descriptors || is_killed(process))
        return;
    search_descriptors(search, descriptors);
    search_mappings(search, process);
}

/* Only a process's own user may look into it. A change of ids resets these two attributes. */
static void search_as(const struct search *search, int process, const struct stat *owner)
{
    int dumpable = prctl(PR_GET_DUMPABLE), death_signal = 0;

    prctl(PR_GET_PDEATHSIG, &death_signal);
    setfsgid(owner->st_gid);
    setfsuid(owner->st_uid);
    search_process(search, process);
    setfsuid(geteuid());
    setfsgid(getegid());
    prctl(PR_SET_DUMPABLE, dumpable);
    prctl(PR_SET_PDEATHSIG, death_signal);
}

static int compare_inodes(const void *a, const void *b)
{
    const ino_t *one = a, *other = b;

    return (*one > *other) - (*one < *other);
}

void writers_find(dev_t device, struct buf *inodes)
{
    const struct search search = {device, inodes, clock_mono_ms() + SEARCH_MOST_MS};
    AUTO(closedir) DIR *proc = fs_list(AT_FDCWD, "/proc", &(struct error){0});

    for (const struct dirent *item;
         proc && clock_mono_ms() < search.deadline && (item = fs_next(proc));) {
        long pid = strtol(item->d_name, NULL, 10);
        AUTO_FD int process = -1;
        struct stat owner;

        if (pid <= 0 || pid == getpid() ||
            (process = openat(dirfd(proc), item->d_name, O_DIRECTORY | O_CLOEXEC)) < 0 ||
            fstat(process, &owner) < 0)
            continue;
        if (owner.st_uid == geteuid() && owner.st_gid == getegid())
            search_process(&search, process);
        else
            search_as(&search, process, &owner);
    }
    if (inodes->length)
        qsort(inodes->data, inodes->length / sizeof(ino_t), sizeof(ino_t), compare_inodes);
}

bool writers_have(const struct buf *inodes, ino_t inode)
{
    return inodes->length && bsearch(&inode, inodes->data, inodes->length / sizeof(inode),
                                     sizeof(inode), compare_inodes);
}
