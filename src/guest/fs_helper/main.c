#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>

#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "alcove/base/text.h"
#include "guest/fs_helper/fs_helper.h"

static const struct {
    const char *name;
    void (*run)(const struct fs_helper_task *);
} actions[] = {
    {"stat", tree_stat}, {"make", tree_make},    {"move", tree_move},      {"remove", tree_remove},
    {"list", tree_list}, {"read", content_read}, {"write", content_write}, {"watch", watch_folder},
};

/* A static program has no name service. */
static void find_user(const char *name, struct fs_helper_task *task)
{
    FILE *file = fopen("/etc/passwd", "re");
    const struct passwd *entry = NULL;

    while (file && (entry = fgetpwent(file)) && !text_equal(entry->pw_name, name))
        continue;
    if (!entry)
        report_refusal(ESRCH, name, "is no user of the sandbox");
    task->uid = entry->pw_uid;
    task->gid = entry->pw_gid;
    task->home = mem_strdup(entry->pw_dir);
    fclose(file);
}

int main(int argc, char **argv)
{
    struct fs_helper_task task = {0};

    umask(022);
    for (size_t i = 0; argc >= 4 && i < COUNT_OF(actions); i++) {
        if (!text_equal(argv[1], actions[i].name))
            continue;
        find_user(argv[2], &task);
        task.path = tree_resolve(task.home, argv[3]);
        task.argument = argv[4];
        actions[i].run(&task);
        return fflush(stdout) != 0;
    }
    return 2;
}
