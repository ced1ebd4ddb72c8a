/* The blob store that is a directory: one file for each, named by its id. */
#include "alcove/store/blob.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

struct folder {
    struct blob_store store;
    int dir;
    char era[ID_SIZE];
};

struct file {
    struct blob blob;
    int dir;
    int fd;
    bool is_new;
};

static struct blob *open_file(struct blob_store *store, const char *id, int flags,
                              struct error *err)
{
    const struct folder *folder = (struct folder *)store;
    AUTO_FD int fd = openat(folder->dir, id, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct file *file;
    struct stat found;

    if (fd < 0 || fstat(fd, &found) < 0) {
        error_fill_errno(err, "open the stored file %s", id);
        return NULL;
    }
    file = NEW(struct file);
    *file = (struct file){.blob = {.ops = store->ops, .size = (uint64_t)found.st_size},
                          .dir = folder->dir,
                          .fd = TAKE_FD(fd),
                          .is_new = flags & O_CREAT};
    TEXT_COPY(file->blob.id, id);
    return &file->blob;
}

static struct blob *create_blob(struct blob_store *store, struct error *err)
{
    char id[ID_SIZE];

    id_new_in(((struct folder *)store)->era, id);
    return open_file(store, id, O_WRONLY | O_CREAT | O_EXCL, err);
}

static struct blob *open_blob(struct blob_store *store, const char *id, struct error *err)
{
    return open_file(store, id, O_RDONLY, err);
}

static int write_blob(struct blob *blob, const void *bytes, size_t length, struct error *err)
{
    if (fs_write_all(((struct file *)blob)->fd, bytes, length, err) < 0)
        return error_wrap(err, "store a file");
    blob->size += length;
    return 0;
}

static int finish_blob(struct blob *blob, struct error *err)
{
    const struct file *file = (struct file *)blob;

    return fdatasync(file->fd) < 0 || fsync(file->dir) < 0 ? error_errno(err, "store a file") : 0;
}

int blob_finish_as(struct blob *blob, const char *id, struct error *err)
{
    const struct file *file = (struct file *)blob;

    if (fdatasync(file->fd) < 0 || renameat(file->dir, blob->id, file->dir, id) < 0)
        return error_errno(err, "store a file");
    TEXT_COPY(blob->id, id);
    return fsync(file->dir) < 0 ? error_errno(err, "store a file") : 0;
}

static ssize_t read_blob(struct blob *blob, void *bytes, size_t size, struct error *err)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(((struct file *)blob)->fd, bytes, size));

    return got < 0 ? error_errno(err, "read the stored file %s", blob->id) : got;
}

static int seek_blob(struct blob *blob, uint64_t position, struct error *err)
{
    if (lseek(((struct file *)blob)->fd, (off_t)position, SEEK_SET) < 0)
        return error_errno(err, "read the stored file %s", blob->id);
    return 0;
}

static void close_blob(struct blob *blob, bool keep)
{
    struct file *file = (struct file *)blob;

    if (file->is_new && !keep)
        unlinkat(file->dir, blob->id, 0); /* if it stays, the next start's sweep finds it */
    close(file->fd);
    free(file);
}

static int remove_blob(struct blob_store *store, const char *id, struct error *err)
{
    if (unlinkat(((struct folder *)store)->dir, id, 0) < 0 && errno != ENOENT)
        return error_errno(err, "remove the stored file %s", id);
    return 0;
}

static int each_old(struct blob_store *store, int (*visit)(void *, const char *, struct error *),
                    void *context, struct error *err)
{
    const struct folder *folder = (struct folder *)store;
    AUTO(closedir) DIR *listing = fs_list(folder->dir, ".", err);

    if (!listing)
        return -1;
    for (struct dirent *entry; (entry = fs_next(listing));)
        if (id_valid(entry->d_name) && !id_is_in(folder->era, entry->d_name) &&
            visit(context, entry->d_name, err) < 0)
            return -1;
    return 0;
}

static void release(struct blob_store *store)
{
    close(((struct folder *)store)->dir);
    free(store);
}

struct blob_store *blob_store_in(int dir)
{
    static const struct blob_ops ops = {.create = create_blob,
                                        .create_nearby = create_blob,
                                        .write = write_blob,
                                        .finish = finish_blob,
                                        .open = open_blob,
                                        .read = read_blob,
                                        .seek = seek_blob,
                                        .close = close_blob,
                                        .remove = remove_blob,
                                        .each_old = each_old,
                                        .release = release};
    struct folder *folder = NEW(struct folder);

    *folder = (struct folder){.store.ops = &ops, .dir = dir};
    id_new(folder->era);
    return &folder->store;
}
