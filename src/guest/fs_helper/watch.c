#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "guest/fs_helper/fs_helper.h"

#define CHANGES (IN_CREATE | IN_MOVED_TO | IN_MODIFY | IN_DELETE | IN_MOVED_FROM | IN_ATTRIB)

struct watch {
    const struct fs_helper_task *task;
    int fd;
    char **folders; /* by their watch descriptors, relative to the top */
    size_t count;
};

static char *name_within(const char *folder, const char *name)
{
    return *folder ? tree_join(folder, name) : mem_strdup(name);
}

static void report_change(const struct watch *watch, const char *name, const char *change)
{
    AUTO_FREE char *path = tree_join(watch->task->path, name);
    bool gone = text_equal(change, "remove") || text_equal(change, "rename");

    report_line(json_pack("{s:o, s:s, s:o*}", "name", report_text(name), "change", change, "entry",
                          gone ? NULL : report_describe(path)));
}

static void remember(struct watch *watch, size_t descriptor, const char *folder)
{
    if (descriptor >= watch->count) {
        size_t more = descriptor + 1;

        watch->folders = mem_resize(watch->folders, watch->count + more, sizeof(char *));
        memset(watch->folders + watch->count, 0, more * sizeof(char *));
        watch->count += more;
    }
    free(watch->folders[descriptor]);
    watch->folders[descriptor] = mem_strdup(folder);
}

/* A new folder may have been filled before it is watched, so what is in it is reported. */
static void add(struct watch *watch, const char *folder, bool is_new)
{
    AUTO_FREE char *path = tree_join(watch->task->path, folder);
    int descriptor = inotify_add_watch(watch->fd, path, CHANGES | IN_ONLYDIR);
    AUTO(closedir) DIR *listing = NULL;

    if (descriptor < 0 && errno == ENOSPC)
        report_refusal(EMFILE, watch->task->path, "has more folders than can be watched");
    if (descriptor < 0 && !*folder)
        report_failure("watched", path);
    if (descriptor < 0)
        return;
    remember(watch, (size_t)descriptor, folder);
    listing = watch->task->argument ? opendir(path) : NULL;
    for (const struct dirent *entry; listing && (entry = fs_next(listing));) {
        AUTO_FREE char *name = name_within(folder, entry->d_name);

        if (is_new)
            report_change(watch, name, "create");
        if (entry->d_type == DT_DIR)
            add(watch, name, is_new);
    }
}

static const char *change_of(uint32_t mask)
{
    if (mask & (IN_CREATE | IN_MOVED_TO))
        return "create";
    if (mask & (IN_DELETE | IN_MOVED_FROM))
        return mask & IN_DELETE ? "remove" : "rename";
    return mask & IN_MODIFY ? "write" : "chmod";
}

static void handle_event(struct watch *watch, const struct inotify_event *event)
{
    AUTO_FREE char *name = NULL;

    if (event->mask & IN_Q_OVERFLOW)
        report_refusal(EMFILE, watch->task->path, "changed faster than the changes were read");
    if (!(event->mask & CHANGES) || !event->len || (size_t)event->wd >= watch->count ||
        !watch->folders[event->wd])
        return;
    name = name_within(watch->folders[event->wd], event->name);
    report_change(watch, name, change_of(event->mask));
    if (watch->task->argument && event->mask & IN_ISDIR && event->mask & (IN_CREATE | IN_MOVED_TO))
        add(watch, name, event->mask & IN_CREATE);
}

void watch_folder(const struct fs_helper_task *task)
{
    struct watch watch = {.task = task, .fd = inotify_init1(IN_CLOEXEC)};
    alignas(struct inotify_event) char events[16 << 10];
    ssize_t got;

    if (watch.fd < 0)
        report_failure("watched", task->path);
    tree_require_folder(task->path);
    add(&watch, "", false);
    report_entry(task->path);
    while (fflush(stdout) == 0 &&
           (got = TEMP_FAILURE_RETRY(read(watch.fd, events, sizeof(events)))) > 0) {
        for (const char *at = events; at < events + got;) {
            const struct inotify_event *event = (const void *)at;

            handle_event(&watch, event);
            at += sizeof(*event) + event->len;
        }
    }
    report_failure("watched", task->path);
}
