#include "alcove/root/template/cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/base/trusted.h"

#define LINK_PREFIX "../images/"
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

int cache_check_name(const char *name, struct error *err)
{
    size_t length = strlen(name);

    if (length >= CACHE_NAME_SIZE || strspn(name, LETTERS_AND_DIGITS) == 0 ||
        strspn(name, LETTERS_AND_DIGITS "._-") != length)
        return error_set(err, ERROR_INVALID, "invalid_template_name",
                         "\"%s\" can't name a template: use up to %d of a-z, 0-9, '.', '_' and "
                         "'-', beginning with a letter or digit",
                         name, CACHE_NAME_SIZE - 1);
    return 0;
}

static int open_as_root(struct cache *cache, const char *path, struct error *err)
{
    AUTO_FD int top = trusted_open(path, 0755, 0, err);

    if (top < 0 || fs_check_owner(top, path, err) < 0)
        return -1;
    if ((cache->images = fs_make_dir(top, "images", 0755, err)) < 0 ||
        (cache->names = fs_make_dir(top, "names", 0755, err)) < 0 ||
        (cache->staging = fs_make_dir(top, "staging", 0700, err)) < 0 ||
        (cache->locks = fs_make_dir(top, "locks", 0700, err)) < 0)
        return error_wrap(err, "%s", path);
    cache->path = realpath(path, NULL);
    if (!cache->path)
        return error_errno(err, "resolve %s", path);
    cache_collect(cache);
    return 0;
}

static int open_to_look(struct cache *cache, const char *path, struct error *err)
{
    AUTO_FREE char *names = mem_printf("%s/names", path);
    AUTO_FREE char *images = mem_printf("%s/images", path);

    cache->path = mem_strdup(path);
    cache->names = fs_open_dir(AT_FDCWD, names, err);
    if (cache->names < 0)
        return err->errnum == ENOENT ? 0 : -1;
    cache->images = fs_open_dir(AT_FDCWD, images, err);
    return cache->images < 0 ? -1 : 0;
}

int cache_open(struct cache *cache, const char *path, struct error *err)
{
    return geteuid() == 0 ? open_as_root(cache, path, err) : open_to_look(cache, path, err);
}

void cache_close(struct cache *cache)
{
    free(TAKE(cache->path));
    scope_close(&cache->names);
    scope_close(&cache->images);
    scope_close(&cache->staging);
    scope_close(&cache->locks);
}

int cache_check_root(const struct cache *cache, struct error *err)
{
    if (cache->locks < 0)
        return error_set(err, ERROR_FORBIDDEN, "needs_root",
                         "only root can change templates: run this with sudo");
    return 0;
}

/* Gives a descriptor that holds the lock. */
static int lock_folder(int dir, const char *name, int operation, struct error *err)
{
    AUTO_FD int fd = fs_open_dir(dir, name, err);

    if (fd < 0)
        return -1;
    if (TEMP_FAILURE_RETRY(flock(fd, operation)) < 0)
        return error_errno(err, "lock %s", name);
    return TAKE_FD(fd);
}

/* Held for a moment around each change to names/, images/ and the top of staging/. */
static int lock_cache(const struct cache *cache, struct error *err)
{
    return cache_check_root(cache, err) < 0 ? -1 : lock_folder(cache->locks, ".", LOCK_EX, err);
}

static int lock_image(const struct cache *cache, const char *id, int operation, struct error *err)
{
    AUTO_FREE char *private = mem_printf("%s/private", id);

    return lock_folder(cache->images, private, operation, err);
}

int cache_lock_name(const struct cache *cache, const char *name, struct error *err)
{
    AUTO_FD int fd = -1;

    if (cache_check_root(cache, err) < 0 || cache_check_name(name, err) < 0)
        return -1;
    fd = openat(cache->locks, name, O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "open the lock of %s", name);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        log_info("waiting for another build of %s", name);
        if (TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
            return error_errno(err, "lock %s", name);
    }
    return TAKE_FD(fd);
}

int cache_find(const struct cache *cache, const char *name, char id[ID_SIZE], struct error *err)
{
    char target[sizeof(LINK_PREFIX) + ID_SIZE] = "";

    if (cache_check_name(name, err) < 0)
        return -1;
    if (cache->names < 0 || readlinkat(cache->names, name, target, sizeof(target) - 1) < 0) {
        if (cache->names < 0 || errno == ENOENT)
            return error_set(err, ERROR_NOT_FOUND, "template_not_found",
                             "there is no template \"%s\" in %s", name, cache->path);
        if (errno != EINVAL)
            return error_errno(err, "read %s/names/%s", cache->path, name);
    }
    if (!text_starts(target, LINK_PREFIX) || !id_valid(target + strlen(LINK_PREFIX)))
        return error_set(err, ERROR_INVALID, "invalid_template",
                         "%s/names/%s is no link to an image", cache->path, name);
    memcpy(id, target + strlen(LINK_PREFIX), ID_SIZE);
    return 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct cache_entry *)a)->name, ((const struct cache_entry *)b)->name);
}

int cache_list(const struct cache *cache, struct cache_entry **entries, size_t *count,
               struct error *err)
{
    AUTO(closedir) DIR *listing = NULL;
    AUTO_FREE struct cache_entry *found = NEW(struct cache_entry);
    size_t length = 0;

    if (cache->names >= 0 && !(listing = fs_list(cache->names, ".", err)))
        return -1;
    for (struct dirent *file; listing && (file = fs_next(listing));) {
        if (cache_find(cache, file->d_name, found[length].id, err) == 0) {
            TEXT_COPY(found[length].name, file->d_name);
            found = mem_resize(found, ++length + 1, sizeof(*found));
        } else if (err->kind != ERROR_NOT_FOUND && err->kind != ERROR_INVALID) {
            return -1;
        }
    }
    qsort(found, length, sizeof(*found), compare_names);
    *entries = TAKE(found);
    *count = length;
    return 0;
}

int cache_ref_image(const struct cache *cache, const char *name, char id[ID_SIZE],
                    struct error *err)
{
    AUTO_FD int lock = lock_cache(cache, err);

    if (lock < 0 || cache_find(cache, name, id, err) < 0)
        return -1;
    return lock_image(cache, id, LOCK_SH, err);
}

int cache_stage(const struct cache *cache, struct cache_stage *stage, struct error *err)
{
    AUTO_FD int lock = lock_cache(cache, err);
    AUTO_FD int private = -1;

    *stage = (struct cache_stage){.cache = cache, .folder = -1, .image = -1, .rootfs = -1};
    id_new(stage->id);
    if (lock < 0 || (stage->folder = fs_make_dir(cache->staging, stage->id, 0700, err)) < 0)
        return -1;
    if (flock(stage->folder, LOCK_EX) < 0)
        return error_errno(err, "lock the staging folder");
    if ((stage->image = fs_make_dir(stage->folder, "image", 0755, err)) < 0 ||
        (private = fs_make_dir(stage->image, "private", 0700, err)) < 0 ||
        (stage->rootfs = fs_make_dir(private, "rootfs", 0755, err)) < 0)
        return -1;
    return 0;
}

int cache_publish(const struct cache_stage *stage, const char *name, struct error *err)
{
    const struct cache *cache = stage->cache;
    AUTO_FREE char *target = mem_printf(LINK_PREFIX "%s", stage->id);
    AUTO_FD int lock = lock_cache(cache, err);

    if (lock < 0 || cache_check_name(name, err) < 0)
        return -1;
    if (symlinkat(target, stage->folder, "link") < 0 ||
        renameat(stage->folder, "image", cache->images, stage->id) < 0 ||
        fsync(cache->images) < 0 || renameat(stage->folder, "link", cache->names, name) < 0 ||
        fsync(cache->names) < 0)
        return error_errno(err, "publish %s", name);
    return 0;
}

void cache_discard(struct cache_stage *stage)
{
    struct error err;

    if (stage->folder >= 0 && fs_remove_tree(stage->cache->staging, stage->id, &err) < 0)
        log_warn("%s/staging/%s stays for now: %s", stage->cache->path, stage->id, err.detail);
    scope_close(&stage->rootfs);
    scope_close(&stage->image);
    scope_close(&stage->folder);
}

/* Moves an image, which the caller has locked, to where the next sweep deletes it. */
static int retire(const struct cache *cache, const char *id, struct error *err)
{
    char fresh[ID_SIZE];

    id_new(fresh);
    if (renameat(cache->images, id, cache->staging, fresh) < 0 && errno != ENOENT)
        return error_errno(err, "retire the image %s", id);
    return 0;
}

static bool is_named(const char *id, const struct cache_entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (text_equal(entries[i].id, id))
            return true;
    return false;
}

/* By a snapshot of any daemon: a link in private/pins/ to a disk that is still there. */
static bool has_refs(const struct cache *cache, const char *id)
{
    AUTO_FREE char *folder = mem_printf("%s/private/pins", id);
    struct error no_refs;
    AUTO(closedir) DIR *refs = fs_list(cache->images, folder, &no_refs);

    for (struct dirent *ref; refs && (ref = fs_next(refs));)
        if (faccessat(dirfd(refs), ref->d_name, F_OK, 0) == 0)
            return true;
    return false;
}

/* The caller holds the cache's lock. */
static int retire_unnamed(const struct cache *cache, struct error *err)
{
    AUTO(closedir) DIR *listing = fs_list(cache->images, ".", err);
    AUTO_FREE struct cache_entry *entries = NULL;
    size_t count;

    if (!listing || cache_list(cache, &entries, &count, err) < 0)
        return -1;
    for (struct dirent *image; (image = fs_next(listing));) {
        AUTO_FD int lock = -1;

        if (!id_valid(image->d_name) || is_named(image->d_name, entries, count) ||
            has_refs(cache, image->d_name))
            continue;
        lock = lock_image(cache, image->d_name, LOCK_EX | LOCK_NB, err);
        if (lock < 0 && err->errnum == EWOULDBLOCK)
            continue;
        if ((lock < 0 && err->errnum != ENOENT) || retire(cache, image->d_name, err) < 0)
            return -1;
    }
    return 0;
}

/* Under the cache's lock, since a new folder is unlocked for a moment after it is made. */
static int lock_abandoned(const struct cache *cache, const char *id, struct error *err)
{
    AUTO_FD int lock = lock_cache(cache, err);

    return lock < 0 ? -1 : lock_folder(cache->staging, id, LOCK_EX | LOCK_NB, err);
}

static int sweep(const struct cache *cache, struct error *err)
{
    AUTO(closedir) DIR *listing = fs_list(cache->staging, ".", err);

    if (!listing)
        return -1;
    for (struct dirent *folder; (folder = fs_next(listing));) {
        struct cache_stage abandoned = {.cache = cache, .image = -1, .rootfs = -1};

        if (!id_valid(folder->d_name))
            continue;
        TEXT_COPY(abandoned.id, folder->d_name);
        abandoned.folder = lock_abandoned(cache, abandoned.id, err);
        if (abandoned.folder < 0 && err->errnum != EWOULDBLOCK && err->errnum != ENOENT)
            return -1;
        cache_discard(&abandoned);
    }
    return 0;
}

void cache_collect(const struct cache *cache)
{
    struct error err;
    int lock = lock_cache(cache, &err);

    if (lock < 0 || retire_unnamed(cache, &err) < 0)
        log_warn("collect unused images: %s", err.detail);
    scope_close(&lock);
    if (sweep(cache, &err) < 0)
        log_warn("clear the staging folder: %s", err.detail);
}

static int remove_name(const struct cache *cache, const char *name, struct error *err)
{
    AUTO_FD int lock = lock_cache(cache, err);
    AUTO_FD int image = -1;
    char id[ID_SIZE];

    if (lock < 0 || cache_find(cache, name, id, err) < 0)
        return -1;
    image = lock_image(cache, id, LOCK_EX | LOCK_NB, err);
    if (image < 0 && err->errnum == EWOULDBLOCK)
        return error_set(err, ERROR_CONFLICT, "template_in_use",
                         "\"%s\" is in use by a running daemon or a build; stop that first", name);
    if (image < 0 && err->errnum != ENOENT)
        return -1;
    if (unlinkat(cache->names, name, 0) < 0 || fsync(cache->names) < 0)
        return error_errno(err, "remove %s", name);
    return 0;
}

int cache_remove(const struct cache *cache, const char *name, struct error *err)
{
    if (remove_name(cache, name, err) < 0)
        return -1;
    cache_collect(cache);
    return 0;
}
