#include "root/template/image.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "root/template/extend.h"
#include "root/template/pidns_child.h"
#include "root/template/recipe.h"
#include "root/template/rootfs.h"

#define MAX_ENV_SIZE (32 * 1024)
#define NAME_START "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
/* With less than this left, a failed build is said to have filled the disk. */
#define NEARLY_FULL (64 * 1024 * 1024)

static const char *const default_env[] = {
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG=C.UTF-8",
    NULL,
};

/* What differs between a build and an import. */
struct filler {
    int (*fill)(const struct cache_stage *stage, const void *context, struct error *err);
    const void *context;
    const char *const *env;
    int parent; /* the private/ of the image that it extends, or -1 */
};

static bool is_overridden(const char *setting, const char *const *later)
{
    for (; later && *later; later++)
        if (strncmp(setting, *later, strcspn(setting, "=") + 1) == 0)
            return true;
    return false;
}

static int write_env(int image, const char *const *env, struct error *err)
{
    AUTO_BUF struct buf text = BUF_INIT(MAX_ENV_SIZE);

    for (const char *const *setting = default_env; *setting; setting++)
        if (!is_overridden(*setting, env))
            buf_printf(&text, "%s\n", *setting);
    for (; env && *env; env++) {
        if (strspn(*env, NAME_START) == 0 || (*env)[strspn(*env, NAME_START "0123456789")] != '=' ||
            !text_printable(*env, strlen(*env)))
            return error_field(err, "env", "\"%s\" is not NAME=value on one line", *env);
        if (!is_overridden(*env, env + 1))
            buf_printf(&text, "%s\n", *env);
    }
    if (text.overflow)
        return error_field(err, "env", "the variables take more than %d bytes", MAX_ENV_SIZE);
    return fs_create(image, "env", 0644, text.data, text.length, err);
}

/* The size of a template that extends another is what it adds. */
static int complete_tree(int rootfs, int parent, int64_t *size_bytes, struct error *err)
{
    AUTO_FD int lower = -1;
    int64_t with_shared_bytes;

    if (parent < 0)
        return rootfs_normalise(rootfs, size_bytes, err);
    if ((lower = fs_open_dir(parent, "rootfs", err)) < 0 ||
        extend_with_parent(rootfs, lower, size_bytes, err) < 0)
        return -1;
    return rootfs_normalise(rootfs, &with_shared_bytes, err);
}

static int complete(const struct cache_stage *stage, const struct filler *filler,
                    struct manifest *manifest, struct error *err)
{
    if (write_env(stage->image, filler->env, err) < 0 ||
        filler->fill(stage, filler->context, err) < 0 ||
        complete_tree(stage->rootfs, filler->parent, &manifest->size_bytes, err) < 0)
        return -1;
    clock_format(clock_wall_ms(), manifest->created_at);
    if (manifest_write(stage->image, manifest, err) < 0)
        return -1;
    if (syncfs(stage->image) < 0)
        return error_errno(err, "write the image to disk");
    if (pidns_child_check_interrupts(err) < 0)
        return -1;
    return cache_publish(stage, manifest->name, err);
}

static int make(const struct cache *cache, const struct filler *filler, struct manifest *manifest,
                struct error *err)
{
    struct cache_stage stage;
    sigset_t signals;
    int result;

    pidns_child_defer_interrupts(&signals);
    result = cache_stage(cache, &stage, err) < 0 ? -1 : complete(&stage, filler, manifest, err);
    cache_discard(&stage);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    return result;
}

struct build {
    const struct recipe *recipe;
    const char *parent_id;
};

static int exec_builder(void *argv, struct error *err)
{
    if (sethostname(ROOTFS_HOST_NAME, strlen(ROOTFS_HOST_NAME)) < 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return error_errno(err, "set the builder up");
    execv("/bin/bash", argv);
    return error_errno(err, "run /bin/bash");
}

static int explain_failure(const struct cache_stage *stage, struct error *err)
{
    struct statvfs volume;

    if (fstatvfs(stage->folder, &volume) == 0 && volume.f_bavail * volume.f_frsize < NEARLY_FULL)
        return error_wrap(err, "the volume of %s is full, and the recipe failed",
                          stage->cache->path);
    return error_wrap(err, "the recipe failed");
}

static int run_recipe(const struct cache_stage *stage, const void *context, struct error *err)
{
    const struct build *build = context;
    AUTO_FREE char *folder = mem_printf("%s/staging/%s", stage->cache->path, stage->id);
    AUTO_FREE char *script = mem_printf("%s/" RECIPE_MAIN_FILE, folder);
    AUTO_FREE char *recipe = mem_printf("%s/" RECIPE_FILE, folder);
    AUTO_FREE char *image = mem_printf("%s/image", folder);
    AUTO_FREE char *parent = mem_printf("%s/images/%s", stage->cache->path, build->parent_id);
    char *argv[] = {"bash", script, recipe, image, *build->parent_id ? parent : NULL, NULL};
    AUTO_FD int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    if (nothing < 0)
        return error_errno(err, "open /dev/null");
    if (recipe_install(build->recipe, stage->folder, err) < 0)
        return -1;
    if (pidns_child_run(nothing, AT_FDCWD, exec_builder, argv, err) < 0)
        return explain_failure(stage, err);
    return 0;
}

/* Whether the template stays as it is under if_changed. If so, `wanted` becomes its manifest. */
static bool is_kept(const struct cache *cache, const struct recipe *recipe, struct manifest *wanted)
{
    char id[ID_SIZE], parent_id[ID_SIZE] = "", hash[MANIFEST_HASH_SIZE];
    struct manifest present;
    struct error ignored;

    if (cache_find(cache, wanted->name, id, &ignored) < 0 ||
        manifest_read(cache, id, &present, &ignored) < 0)
        return false;
    /* An administrator's own template of this name is not ours to replace. */
    if (text_equal(present.source, wanted->source) &&
        ((*recipe->parent && cache_find(cache, recipe->parent, parent_id, &ignored) < 0) ||
         recipe_hash(recipe, parent_id, hash, &ignored) < 0 ||
         !text_equal(hash, present.recipe_hash)))
        return false;
    *wanted = present;
    return true;
}

static int build_anew(const struct cache *cache, const struct recipe *recipe,
                      struct manifest *manifest, struct error *err)
{
    char parent_id[ID_SIZE] = "";
    struct build build = {recipe, parent_id};
    AUTO_FD int parent =
        *recipe->parent ? cache_ref_image(cache, recipe->parent, parent_id, err) : -1;

    if (*recipe->parent && parent < 0)
        return error_wrap(err, "the recipe extends %s, which must be made first", recipe->parent);
    if (recipe_hash(recipe, parent_id, manifest->recipe_hash, err) < 0)
        return -1;
    return make(cache, &(struct filler){run_recipe, &build, NULL, parent}, manifest, err);
}

int image_build(const struct cache *cache, const struct image_build *request,
                struct manifest *manifest, struct error *err)
{
    AUTO_RECIPE struct recipe recipe = {0};
    const char *name = request->name ? request->name : recipe.name;
    AUTO_FD int lock = -1;

    if (recipe_load(&recipe, request->recipe, err) < 0 || cache_check_name(name, err) < 0)
        return -1;
    *manifest = (struct manifest){0};
    TEXT_COPY(manifest->name, name);
    manifest_set_source(manifest, recipe.built_in ? "built-in recipe" : "recipe", request->recipe);
    /* Asked before the lock, which needs root, and again after any wait for it. */
    if (request->if_changed && is_kept(cache, &recipe, manifest))
        return 0;
    lock = cache_lock_name(cache, name, err);
    if (lock < 0)
        return -1;
    if (request->if_changed && is_kept(cache, &recipe, manifest))
        return 0;
    if (build_anew(cache, &recipe, manifest, err) < 0)
        return -1;
    cache_collect(cache);
    return 1;
}

static int open_archive(const char *path, struct error *err)
{
    AUTO_FD int fd = text_equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                           : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, "open %s", path);
    /* A folder's descriptor would also be a way out of the child's root. */
    if (S_ISDIR(status.st_mode) || isatty(fd))
        return error_set(err, ERROR_INVALID, "invalid_archive", "%s is a %s, not a tar archive",
                         path, S_ISDIR(status.st_mode) ? "folder" : "terminal");
    return TAKE_FD(fd);
}

struct import {
    int archive;
    const struct unpack_limits *limits;
};

static int unpack(const struct cache_stage *stage, const void *context, struct error *err)
{
    const struct import *import = context;

    if (unpack_archive(import->archive, stage->rootfs, import->limits, err) < 0)
        return error_wrap(err, "unpack");
    return 0;
}

int image_import(const struct cache *cache, const struct image_import *request,
                 struct manifest *manifest, struct error *err)
{
    AUTO_FD int archive = -1;

    if (cache_check_name(request->name, err) < 0 || cache_check_root(cache, err) < 0 ||
        (archive = open_archive(request->path, err)) < 0)
        return -1;
    *manifest = (struct manifest){0};
    TEXT_COPY(manifest->name, request->name);
    manifest_set_source(manifest, "archive",
                        text_equal(request->path, "-") ? "on standard input" : request->path);
    if (make(
            cache,
            &(struct filler){unpack, &(struct import){archive, &request->limits}, request->env, -1},
            manifest, err) < 0)
        return -1;
    cache_collect(cache);
    return 0;
}
