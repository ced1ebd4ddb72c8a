#include "guest/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/base/workdir_path.h"
#include "guest/listing.h"

#define COPY_MAX (64 << 20)
#define REMOVE_MOST_S 60

/* Puts errno in the words of someone who named that path. */
static int explain(const char *given, struct error *err)
{
    int reason = errno;
    AUTO_FREE char *path = workdir_path_shown(given);

    errno = reason;
    switch (errno) {
    case ENOENT:
        return error_set(err, ERROR_NOT_FOUND, "not_found", "%s does not exist", path);
    case ENOTDIR:
        return error_set(err, ERROR_CONFLICT, "not_a_folder", "a part of %s is not a folder", path);
    case EISDIR:
        return error_set(err, ERROR_CONFLICT, "is_a_folder", "%s is a folder", path);
    case ENOTEMPTY:
        return error_set(err, ERROR_CONFLICT, "folder_not_empty",
                         "%s is not empty; add ?recursive=true", path);
    case ELOOP:
    case EXDEV:
    case EACCES: /* root is refused only outside, such as in another process's /proc */
        return error_set(err, ERROR_CONFLICT, "link_not_followed",
                         "%s has a link that loops or leads out of /workspace%s", path,
                         *given == '/' ? " and " WORKDIR_PATH_TMP : "");
    case EROFS:
        return error_set(err, ERROR_CONFLICT, "read_only",
                         "%s belongs to the skills, which a file call can't change; a program can "
                         "write in a skill's folder",
                         path);
    case ENAMETOOLONG:
        return error_field(err, "path", "a name in the path is longer than 255 bytes");
    case EAGAIN:
        return error_set(err, ERROR_CONFLICT, "file_locked",
                         "a program in the sandbox holds a lease on %s", path);
    case ENOSPC:
        return error_set(err, ERROR_NO_SPACE, "disk_full", WIRE_DISK_FULL);
    default:
        return error_errno(err, "%s", path);
    }
}

static uint64_t mount_of(int fd)
{
    struct statx found;

    return statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &found) < 0 ? 0 : found.stx_mnt_id;
}

int files_resolve(const struct guest *guest, int dir, const char *path, unsigned flags)
{
    AUTO_FD int fd = fs_openat2(dir, *path ? path : ".", O_PATH | flags, RESOLVE_NO_MAGICLINKS);
    uint64_t mount;

    if (fd < 0)
        return -1;
    mount = mount_of(fd);
    if (mount == 0 || mount != mount_of(guest->workdir)) {
        errno = EXDEV;
        return -1;
    }
    return TAKE_FD(fd);
}

/* By where the kernel says that it is, and on that folder's own mount. */
static bool lies_in(int fd, const char *folder)
{
    AUTO_FD int top = open(folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FREE char *link = mem_printf("/proc/self/fd/%d", fd);
    size_t length = strlen(folder);
    char start[32] = "";

    return top >= 0 && mount_of(fd) && mount_of(fd) == mount_of(top) &&
           readlink(link, start, sizeof(start) - 1) > 0 && text_starts(start, folder) &&
           (!start[length] || start[length] == '/');
}

/* For a call on /tmp, which shares its mount with all of the system's files. */
static int resolve_from_tmp(int dir, const char *path, unsigned flags)
{
    AUTO_FD int fd = fs_openat2(dir, path, O_PATH | flags, RESOLVE_NO_MAGICLINKS);

    if (fd < 0 || lies_in(fd, WORKDIR_PATH_TMP) || lies_in(fd, "/workspace"))
        return TAKE_FD(fd);
    errno = EXDEV;
    return -1;
}

/* What follows the folder of skills in the path, if it begins so and that folder is in use. */
static const char *within_skills(const struct guest *guest, const char *path)
{
    const char *rest = path + strcspn(path, "/");
    AUTO_FD int folder = -1;

    if (!text_equal(path, WIRE_SKILLS) && !text_starts(path, WIRE_SKILLS "/"))
        return NULL;
    folder = openat(guest->workdir, WIRE_SKILLS, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 || (mount_of(folder) == mount_of(guest->workdir) && !guest->skills_are_copies))
        return NULL;
    return *rest ? rest + 1 : ".";
}

/* The same from /workspace. Skills can be read too, by links that stay among them. */
static int resolve_to_read(const struct guest *guest, const char *path, unsigned flags)
{
    const unsigned resolve = RESOLVE_NO_MAGICLINKS | RESOLVE_BENEATH;
    const char *rest = within_skills(guest, path);
    AUTO_FD int skills = -1;

    if (*path == '/')
        return resolve_from_tmp(AT_FDCWD, path, flags);
    if (!rest)
        return files_resolve(guest, guest->workdir, path, flags);
    skills = openat(guest->workdir, WIRE_SKILLS, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return skills < 0 ? -1 : fs_openat2(skills, rest, O_PATH | flags, resolve);
}

/* Gives the folder that holds the last part of the path, and points *name at that part. */
static int resolve_parent(const struct files_call *call, bool make, const char **name)
{
    const char *at = call->request->path;
    bool in_tmp = *at == '/';
    int dir;

    if (text_equal(at, WORKDIR_PATH_TMP)) {
        errno = EISDIR;
        return -1;
    }
    if (within_skills(call->guest, at)) {
        errno = EROFS;
        return -1;
    }
    dir = resolve_to_read(call->guest, in_tmp ? WORKDIR_PATH_TMP : "", O_DIRECTORY);
    at += in_tmp ? strlen(WORKDIR_PATH_TMP "/") : 0;
    for (const char *slash; dir >= 0 && (slash = strchr(at, '/')); at = slash + 1) {
        AUTO_FREE char *part = mem_strndup(at, (size_t)(slash - at));
        AUTO_FD int parent = dir;

        if (make && mkdirat(parent, part, 0755) < 0 && errno != EEXIST)
            return -1;
        dir = in_tmp ? resolve_from_tmp(parent, part, O_DIRECTORY)
                     : files_resolve(call->guest, parent, part, O_DIRECTORY);
    }
    *name = at;
    return dir;
}

/* Unsigned, since code can set times far enough out to wrap. */
static int64_t to_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

struct wire_entry files_entry_of(const struct stat *found)
{
    return (struct wire_entry){.inode = found->st_ino,
                               .size = (uint64_t)found->st_size,
                               .modified_ns = to_ns(found->st_mtim),
                               .changed_ns = to_ns(found->st_ctim),
                               .mode = (uint16_t)found->st_mode};
}

int files_open(const struct files_call *call, struct error *err)
{
    AUTO_FD int place = resolve_to_read(call->guest, call->request->path, 0);
    AUTO_FREE char *again = mem_printf("/proc/self/fd/%d", place);
    AUTO_FD int file = -1;
    struct stat found;

    if (place < 0 || fstat(place, &found) < 0)
        return explain(call->request->path, err);
    if (S_ISREG(found.st_mode) && (file = open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
        return explain(call->request->path, err);
    guest_reply(call->channel, &(struct wire_reply){.file = files_entry_of(&found)},
                file < 0 ? NULL : MSG_FDS(file));
    return 0;
}

int files_create(const struct files_call *call, struct error *err)
{
    AUTO_FD int file = openat(call->guest->workdir, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0644);

    if (file < 0)
        return explain("", err);
    guest_reply(call->channel, &(struct wire_reply){0}, MSG_FDS(file));
    return 0;
}

int files_link(int file, int dir, const char *name)
{
    AUTO_FREE char *source = mem_printf("/proc/self/fd/%d", file);

    return linkat(AT_FDCWD, source, dir, name, AT_SYMLINK_FOLLOW);
}

int files_put_in_place(int file, int dir, const char *name)
{
    char draft[ID_SIZE];
    struct stat old;
    int result = files_link(file, dir, name), reason;

    if (result == 0 || errno != EEXIST)
        return result;
    if (fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode) &&
        fchmod(file, old.st_mode & 0777) < 0)
        return -1;
    id_new(draft);
    if (files_link(file, dir, draft) < 0)
        return -1;
    result = renameat(dir, draft, dir, name);
    reason = errno;
    unlinkat(dir, draft, 0);
    errno = reason;
    return result;
}

/* A new file is made in /workspace, so for another mount it is copied. Tools' files are small. */
static int copy_in_place(int file, int dir, const char *name)
{
    AUTO_FREE char *again = mem_printf("/proc/self/fd/%d", file);
    AUTO_FD int source = open(again, O_RDONLY | O_CLOEXEC), copy = -1;
    char draft[ID_SIZE];
    ssize_t sent = 1;
    int result, reason;

    id_new(draft);
    if (source < 0 ||
        (copy = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)) < 0)
        return -1;
    for (off_t done = 0; sent > 0 && done < COPY_MAX;)
        sent = sendfile(copy, source, &done, (size_t)(COPY_MAX - done));
    if (sent > 0)
        errno = EFBIG;
    result = sent == 0 ? files_put_in_place(copy, dir, name) : -1;
    reason = errno;
    unlinkat(dir, draft, 0);
    errno = reason;
    return result;
}

int files_commit(const struct files_call *call, struct error *err)
{
    const char *name;
    AUTO_FD int dir = resolve_parent(call, true, &name);

    if (dir < 0 || (mount_of(dir) == mount_of(call->guest->workdir)
                        ? files_put_in_place(call->file, dir, name)
                        : copy_in_place(call->file, dir, name)) < 0)
        return explain(call->request->path, err);
    guest_reply(call->channel, &(struct wire_reply){0}, NULL);
    return 0;
}

/* In a child, since a large tree takes long and runs must be looked after meanwhile. */
static int remove_tree(int channel, int dir, const char *name, struct error *err)
{
    pid_t pid = fork();

    if (pid != 0)
        return pid < 0 ? error_errno(err, "start a process") : 0;
    if (dup2(channel, STDIN_FILENO) < 0 || dup2(dir, STDOUT_FILENO) < 0 ||
        close_range(STDERR_FILENO, ~0U, 0) < 0)
        _exit(1);
    alarm(REMOVE_MOST_S);
    if (fs_remove_tree(STDOUT_FILENO, name, err) < 0)
        guest_refuse(STDIN_FILENO, err);
    else
        guest_reply(STDIN_FILENO, &(struct wire_reply){0}, NULL);
    _exit(0);
}

int files_remove(const struct files_call *call, struct error *err)
{
    const char *name;
    AUTO_FD int dir = resolve_parent(call, false, &name);

    if (dir < 0)
        return explain(call->request->path, err);
    if (unlinkat(dir, name, 0) < 0 && (errno != EISDIR || unlinkat(dir, name, AT_REMOVEDIR) < 0))
        return errno == ENOTEMPTY && call->request->recursive
                   ? remove_tree(call->channel, dir, name, err)
                   : explain(call->request->path, err);
    guest_reply(call->channel, &(struct wire_reply){0}, NULL);
    return 0;
}

int files_list(const struct files_call *call, struct error *err)
{
    const struct wire_guest_request *request = call->request;
    AUTO_FD int dir = resolve_to_read(call->guest, request->path, O_DIRECTORY);
    AUTO_BUF struct buf entries = BUF_INIT(LISTING_MAX);
    bool whole;

    if (dir < 0)
        return explain(request->path, err);
    whole = listing_make(call->guest, dir, request->recursive, request->most, &entries);
    return listing_reply(call->channel, &entries, whole, err);
}

void files_make_folders(const struct guest *guest)
{
    mode_t usual = umask(0);

    mkdirat(guest->workdir, "uploads", 0755);
    mkdirat(guest->workdir, WIRE_OUTPUTS, 0777);
    umask(usual);
}
