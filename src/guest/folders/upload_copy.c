#include "guest/folders/upload_copy.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "guest/files.h"

#define SECOND_NS 1000000000
#define OPENING_MOST_MS 5000
#define CHUNK_BYTES 65536

int upload_copy_open_folder(const struct guest *guest)
{
    return files_resolve(guest, guest->workdir, WIRE_UPLOADS, O_DIRECTORY);
}

int upload_copy_open_file(const struct guest *guest, int dir, const char *path)
{
    AUTO_FD int place = files_resolve(guest, dir, path, 0);
    AUTO_FREE char *again = mem_printf("/proc/self/fd/%d", place);
    struct stat found;

    if (place < 0 || fstat(place, &found) < 0 || !S_ISREG(found.st_mode))
        return -1;
    return open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

bool upload_copy_same_bytes(int one, int other, uint64_t *bytes)
{
    static char chunks[2][CHUNK_BYTES];

    for (off_t at = 0; *bytes < UPLOAD_COPY_MOST_BYTES;) {
        ssize_t got = pread(one, chunks[0], CHUNK_BYTES, at);

        if (got < 0 || pread(other, chunks[1], CHUNK_BYTES, at) != got ||
            memcmp(chunks[0], chunks[1], (size_t)got) != 0)
            return false;
        if (got == 0)
            return true;
        at += got;
        *bytes += (uint64_t)got;
    }
    return false;
}

/* FNV-1a. Marks are stored, so this must not change. */
static long mark_of(enum upload_copy_use use, const char *name, uint64_t size)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325) ^ (size << 1 | use);

    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001b3);
    return (long)(hash % SECOND_NS);
}

/* A second before the upload's, so that it is not in the future. */
static int mark(const struct upload_copies *copies, int file, const char *name,
                const struct stat *upload)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     {upload->st_mtim.tv_sec > 1 ? upload->st_mtim.tv_sec - 1 : 0,
                                      mark_of(copies->use, name, (uint64_t)upload->st_size)}};

    return futimens(file, times);
}

bool upload_copy_is_marked(enum upload_copy_use use, const char *name, uint64_t size,
                           int64_t modified_ns)
{
    return modified_ns % SECOND_NS == mark_of(use, name, size);
}

bool upload_copy_is_untouched(const struct upload_copies *copies, const char *name)
{
    struct stat found;

    return fstatat(copies->dir, name, &found, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(found.st_mode) &&
           upload_copy_is_marked(copies->use, name, (uint64_t)found.st_size, found.st_mtim.tv_nsec);
}

/* A copy takes at most half of what is free, which leaves the run room for its result. */
static bool has_room(const struct upload_copies *copies, uint64_t size)
{
    struct statvfs disk;

    return copies->bytes + size <= UPLOAD_COPY_MOST_BYTES && fstatvfs(copies->dir, &disk) == 0 &&
           size <= disk.f_bavail * disk.f_frsize / 2;
}

/* Gives a file with no name. */
static int duplicate(struct upload_copies *copies, int upload, const struct stat *facts)
{
    AUTO_FD int file = -1;

    if (!has_room(copies, (uint64_t)facts->st_size) ||
        (file = openat(copies->dir, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, facts->st_mode & 0777)) <
            0)
        return -1;
    copies->bytes += (uint64_t)facts->st_size;
    for (off_t at = 0; at < facts->st_size;)
        if (copy_file_range(upload, &at, file, NULL, (size_t)(facts->st_size - at), 0) <= 0)
            return -1;
    return TAKE_FD(file);
}

/* Code can make one link take milliseconds, and this process's time is under none of its limits. */
static int open_by_name(struct upload_copies *copies, int dir, const char *name)
{
    int64_t began = clock_mono_ms();
    int file =
        copies->opening_ms < OPENING_MOST_MS ? upload_copy_open_file(copies->guest, dir, name) : -1;

    copies->opening_ms += clock_mono_ms() - began;
    return file;
}

static int copy_to(struct upload_copies *copies, const char *name,
                   int (*place)(int file, int dir, const char *name))
{
    AUTO_FD int upload = open_by_name(copies, copies->uploads, name), copy = -1;
    struct stat facts;
    int file;

    if (upload < 0 || fstat(upload, &facts) < 0)
        return -1;
    copy = duplicate(copies, upload, &facts);
    file = copy < 0 && copies->use == UPLOAD_COPY_IN_DATA ? upload : copy;
    if (file < 0 || mark(copies, file, name, &facts) < 0)
        return -1;
    return place(file, copies->dir, name);
}

int upload_copy_make(struct upload_copies *copies, const char *name)
{
    return copy_to(copies, name, files_put_in_place);
}

int upload_copy_add(struct upload_copies *copies, const char *name)
{
    return copy_to(copies, name, files_link);
}

bool upload_copy_is_current(struct upload_copies *copies, const char *name)
{
    AUTO_FD int upload = open_by_name(copies, copies->uploads, name);
    AUTO_FD int file = upload < 0 ? -1 : open_by_name(copies, copies->dir, name);
    struct stat facts, before, after;

    /* A hard link changes with its upload, so it tells nothing. */
    if (file < 0 || fstat(upload, &facts) < 0 || fstat(file, &before) < 0 ||
        facts.st_size != before.st_size || facts.st_ino == before.st_ino ||
        !upload_copy_same_bytes(upload, file, &copies->bytes) || fstat(file, &after) < 0 ||
        files_entry_of(&before).changed_ns != files_entry_of(&after).changed_ns)
        return false;
    mark(copies, file, name, &facts);
    return true;
}
