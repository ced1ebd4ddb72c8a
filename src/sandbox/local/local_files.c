#include "sandbox/local/local_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "sandbox/wire_codec.h"

struct transfer {
    struct sandbox_file file;
    LIST_ENTRY(transfer) link;
    int fd; /* -1 once it is revoked */
};

#define USE_DISK(sandbox)                                     \
    AUTO(local_sandbox_unlock_disk)                           \
    __attribute__((unused)) struct local_sandbox *disk_held = \
        local_sandbox_lock_disk(local_sandbox_of(sandbox), false)

void local_files_revoke_all(struct local_sandbox *instance)
{
    LOCK(&instance->lock);

    for (struct transfer *at = LIST_FIRST(&instance->transfers); at; at = LIST_NEXT(at, link))
        scope_close(&at->fd);
}

static int call(struct sandbox *sandbox, struct wire_guest_request *request, const char *path,
                int extra, struct wire_reply *reply, struct msg_fds *fds, struct error *err)
{
    struct local_sandbox *instance = local_sandbox_of(sandbox);

    if (instance->dead)
        return sandbox_gone(err);
    if (!TEXT_COPY(request->path, path))
        return error_field(err, "path", "the path must have less than %d bytes", WIRE_PATH_SIZE);
    return local_sandbox_call_init(instance, request, extra, reply, fds, err);
}

/* Init is not believed: anything but a plain file of this kind could block, or have effects. */
static int check_file(const struct msg_fds *fds, long file_system, struct error *err)
{
    struct statfs mounted;
    struct stat found;

    if (fds->count != 1 || fstat(fds->fd[0], &found) < 0 || !S_ISREG(found.st_mode) ||
        fstatfs(fds->fd[0], &mounted) < 0 || mounted.f_type != file_system)
        return error_internal(err, "the sandbox's init passed something other than a file");
    return 0;
}

/* /tmp and the skills are on overlays. A read-only skill is on the state directory's own. */
static long expected_file_system(const struct local_sandbox *instance, const char *path,
                                 const struct msg_fds *fds)
{
    struct statfs mounted, layers;

    if (fds->count != 1 || fstatfs(fds->fd[0], &mounted) < 0)
        return EXT4_SUPER_MAGIC;
    if ((*path == '/' || text_starts(path, WIRE_SKILLS "/")) &&
        mounted.f_type == OVERLAYFS_SUPER_MAGIC)
        return OVERLAYFS_SUPER_MAGIC;
    if (mounted.f_flags & ST_RDONLY && fstatfs(instance->local->launcher->layers, &layers) == 0 &&
        mounted.f_type == layers.f_type)
        return layers.f_type;
    return EXT4_SUPER_MAGIC;
}

static struct sandbox_file *adopt(struct sandbox *sandbox, const char *path, struct msg_fds *fds,
                                  struct error *err)
{
    struct local_sandbox *instance = local_sandbox_of(sandbox);
    struct transfer *transfer;
    LOCK(&instance->lock);

    if (check_file(fds, expected_file_system(instance, path, fds), err) < 0)
        return NULL;
    transfer = NEW(struct transfer);
    *transfer = (struct transfer){.file.sandbox = sandbox_ref(sandbox), .fd = TAKE_FD(fds->fd[0])};
    LIST_INSERT_HEAD(&instance->transfers, transfer, link);
    return &transfer->file;
}

static void close_transfer(struct sandbox *sandbox, struct transfer *transfer)
{
    USE_DISK(sandbox); /* closing a file with no name deletes it */

    lock_take(&local_sandbox_of(sandbox)->lock);
    LIST_REMOVE(transfer, link);
    lock_release(&local_sandbox_of(sandbox)->lock);
    scope_close(&transfer->fd);
}

void local_files_close(struct sandbox_file *file)
{
    close_transfer(file->sandbox, (struct transfer *)file);
    sandbox_unref(file->sandbox);
    free(file);
}

int local_files_open(struct sandbox *sandbox, const char *path, struct sandbox_entry *entry,
                     struct sandbox_file **file, struct error *err)
{
    struct wire_guest_request request = {.op = WIRE_FILE_OPEN};
    USE_DISK(sandbox);
    AUTO_FDS struct msg_fds fds = {0};
    struct wire_reply reply = {0};

    if (call(sandbox, &request, path, -1, &reply, &fds, err) < 0)
        return -1;
    *entry = wire_codec_entry(&reply.file);
    if (S_ISREG(entry->mode) && !(*file = adopt(sandbox, path, &fds, err)))
        return -1;
    return 0;
}

ssize_t local_files_read(struct sandbox_file *file, void *bytes, size_t size, struct error *err)
{
    USE_DISK(file->sandbox);
    int fd = ((struct transfer *)file)->fd;
    ssize_t got;

    if (fd < 0)
        return sandbox_gone(err);
    got = TEMP_FAILURE_RETRY(read(fd, bytes, size));
    return got < 0 ? error_errno(err, "read a file of the sandbox") : got;
}

struct sandbox_file *local_files_create(struct sandbox *sandbox, struct error *err)
{
    struct wire_guest_request request = {.op = WIRE_FILE_CREATE};
    USE_DISK(sandbox);
    AUTO_FDS struct msg_fds fds = {0};
    struct wire_reply reply = {0};

    return call(sandbox, &request, "", -1, &reply, &fds, err) < 0 ? NULL
                                                                  : adopt(sandbox, "", &fds, err);
}

int local_files_write(struct sandbox_file *file, const void *bytes, size_t length,
                      struct error *err)
{
    USE_DISK(file->sandbox);
    int fd = ((struct transfer *)file)->fd;

    if (fd < 0)
        return sandbox_gone(err);
    if (fs_write_all(fd, bytes, length, err) == 0)
        return 0;
    if (err->kind == ERROR_NO_SPACE)
        return error_set(err, ERROR_NO_SPACE, "disk_full", WIRE_DISK_FULL);
    return -1;
}

int local_files_commit(struct sandbox_file *file, const char *path, struct error *err)
{
    struct wire_guest_request request = {.op = WIRE_FILE_COMMIT};
    USE_DISK(file->sandbox);
    AUTO_FDS struct msg_fds fds = {0};
    struct wire_reply reply = {0};
    int fd = ((struct transfer *)file)->fd;

    /* As far as the host's cache, so that they have space before they replace the old file. */
    if (fd >= 0 && sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT) < 0)
        return error_errno(err, "write %s to the sandbox's disk", path);
    return call(file->sandbox, &request, path, fd, &reply, &fds, err);
}

int local_files_remove(struct sandbox *sandbox, const char *path, bool recursive, struct error *err)
{
    struct wire_guest_request request = {.op = WIRE_FILE_REMOVE, .recursive = recursive};
    USE_DISK(sandbox);
    AUTO_FDS struct msg_fds fds = {0};
    struct wire_reply reply = {0};

    return call(sandbox, &request, path, -1, &reply, &fds, err);
}

static int call_for_listing(struct sandbox *sandbox, struct wire_guest_request *request,
                            const char *path, struct sandbox_listing *listing, struct error *err)
{
    AUTO_BUF struct buf bytes = BUF_INIT(WIRE_CODEC_LISTING_MAX);
    AUTO_FDS struct msg_fds fds = {0};
    struct wire_reply reply = {0};

    if (call(sandbox, request, path, -1, &reply, &fds, err) < 0)
        return -1;
    if (fds.count &&
        (check_file(&fds, TMPFS_MAGIC, err) < 0 || buf_read_fd(&bytes, fds.fd[0], err) < 0))
        return -1;
    return wire_codec_listing(&bytes, request->most, reply.truncated != 0, listing, err);
}

int local_files_list(struct sandbox *sandbox, const char *path, enum sandbox_listing_kind kind,
                     size_t most, struct sandbox_listing *listing, struct error *err)
{
    struct wire_guest_request request = {
        .op = WIRE_FILE_LIST, .recursive = kind, .most = (uint32_t)most};

    return call_for_listing(sandbox, &request, path, listing, err);
}

int local_files_arrange(struct sandbox *sandbox, const struct sandbox_arrangement *arrangement,
                        struct sandbox_listing *listing, struct error *err)
{
    struct wire_guest_request request = wire_codec_arrangement(arrangement);
    const struct buf *text = arrangement->text;
    AUTO_FDS struct msg_fds fds = {0};
    struct wire_reply reply = {0};
    AUTO_FD int file = -1;

    if (listing)
        return call_for_listing(sandbox, &request, "", listing, err);
    if ((file = fs_sealed("text", buf_text(text), text->length, err)) < 0)
        return -1;
    return call(sandbox, &request, "", file, &reply, &fds, err);
}
