#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "guest/fs_helper/fs_helper.h"

char *tree_join(const char *folder, const char *name)
{
    return mem_printf("%s%s%s", folder, text_ends(folder, "/") ? "" : "/", name);
}

char *tree_resolve(const char *home, const char *path)
{
    bool tilde = text_equal(path, "~") || text_starts(path, "~/");
    AUTO_FREE char *whole = tree_join(*path == '/' ? "" : home, path + tilde);
    char *clean = mem_zero(strlen(whole) + 2, 1), *last;

    for (char *rest = whole, *part; (part = strsep(&rest, "/"));) {
        if (!text_equal(part, "..") && !text_equal(part, ".") && *part)
            sprintf(clean + strlen(clean), "/%s", part);
        else if (text_equal(part, "..") && (last = strrchr(clean, '/')))
            *last = '\0';
    }
    if (!*clean)
        text_copy(clean, 2, "/");
    return clean;
}

/* False if something is there already. */
static bool make_folder(const struct fs_helper_task *task, const char *path)
{
    if (mkdir(path, ACCESSPERMS) < 0) {
        if (errno != EEXIST)
            report_failure("made", path);
        return false;
    }
    if (lchown(path, task->uid, task->gid) < 0)
        report_failure("given to its user", path);
    return true;
}

void tree_make_parents(const struct fs_helper_task *task, const char *path)
{
    for (const char *end = path; (end = strchr(end + 1, '/'));) {
        AUTO_FREE char *parent = mem_strndup(path, (size_t)(end - path));

        make_folder(task, parent);
    }
}

void tree_require_folder(const char *path)
{
    struct stat info;

    if (stat(path, &info) < 0)
        report_failure("found", path);
    if (!S_ISDIR(info.st_mode))
        report_refusal(ENOTDIR, path, "is not a folder");
}

void tree_stat(const struct fs_helper_task *task)
{
    report_entry(task->path);
}

void tree_make(const struct fs_helper_task *task)
{
    tree_make_parents(task, task->path);
    if (!make_folder(task, task->path)) {
        tree_require_folder(task->path);
        report_refusal(EEXIST, task->path, "exists already");
    }
    report_entry(task->path);
}

void tree_move(const struct fs_helper_task *task)
{
    AUTO_FREE char *to = tree_resolve(task->home, task->argument);

    if (lstat(task->path, &(struct stat){0}) < 0)
        report_failure("found", task->path);
    tree_make_parents(task, to);
    if (rename(task->path, to) < 0 && (errno != EXDEV || move_xdev(task->path, to) < 0))
        report_failure("moved", task->path);
    report_entry(to);
}

int tree_erase(const char *path)
{
    const char *name = text_last_part(path);
    AUTO_FREE char *parent = mem_strndup(path, (size_t)(name - path));
    AUTO_FD int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct error err;

    if (folder < 0)
        return errno == ENOENT ? 0 : -1;
    if (fs_remove_tree(folder, name, &err) == 0)
        return 0;
    errno = err.errnum ? err.errnum : EINVAL;
    return -1;
}

void tree_remove(const struct fs_helper_task *task)
{
    if (text_equal(task->path, "/"))
        report_refusal(EINVAL, task->path, "is the whole sandbox; name what should be removed");
    if (tree_erase(task->path) < 0)
        report_failure("removed", task->path);
}

/* What goes away meanwhile is left out. */
static void list(const char *folder, long depth, bool is_top)
{
    struct dirent **names = NULL;
    int count = scandir(folder, &names, NULL, alphasort);

    if (count < 0 && is_top)
        report_failure("listed", folder);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *name = names[i];
        AUTO_FREE char *path = tree_join(folder, name->d_name);
        json_t *entry;

        if (text_equal(name->d_name, ".") || text_equal(name->d_name, "..") ||
            !(entry = report_describe(path)))
            continue;
        report_line(entry);
        if (depth > 1 && name->d_type == DT_DIR)
            list(path, depth - 1, false);
    }
    free(names);
}

void tree_list(const struct fs_helper_task *task)
{
    tree_require_folder(task->path);
    list(task->path, strtol(task->argument, NULL, 10), true);
}
