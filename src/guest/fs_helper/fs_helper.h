/*
 * alcove-filer ACTION USER PATH [ARGUMENT]
 *
 * Works on any path of a sandbox for service/e2b/guest_fs.h. It runs there as root, confined like
 * any run, so the host follows no path that code has shaped. What it makes belongs to USER, in
 * whose home a relative path is. It is static, so that it works on any template.
 *
 * It prints lines of JSON. The last one of a failure has `errno` and `detail`.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#define FS_HELPER_METADATA_PREFIX "user.e2b."

struct fs_helper_task {
    uid_t uid;
    gid_t gid;
    char *home;
    char *path; /* absolute and clean */
    const char *argument;
};

/* Takes over the line. */
void report_line(json_t *line);
/* Reports errno, and exits. */
_Noreturn void report_failure(const char *doing, const char *path);
_Noreturn void report_refusal(int errnum, const char *path, const char *why);
json_t *report_text(const char *bytes);
/* NULL, with errno, if there is nothing. */
json_t *report_describe(const char *path);
void report_entry(const char *path);

/* The caller frees these. */
char *tree_resolve(const char *home, const char *path);
char *tree_join(const char *folder, const char *name);
void tree_make_parents(const struct fs_helper_task *task, const char *path);
void tree_require_folder(const char *path);

/* As rename(), between file systems, or for a folder of the template. */
int move_xdev(const char *from, const char *to);
/* Not of /proc, which would give the variables and the memory of runs, secrets included. */
bool content_is_stored(int fd);

/* These give -1 with errno. */
int tree_erase(const char *path);
int content_copy(int from, int to);

/* The actions. Each reports the path's entry, unless it says otherwise. */
void tree_stat(const struct fs_helper_task *task);
void tree_make(const struct fs_helper_task *task);
/* To the argument, whose entry it reports. */
void tree_move(const struct fs_helper_task *task);
/* Reports nothing. */
void tree_remove(const struct fs_helper_task *task);
/* Reports all that is in it, to the depth in the argument. */
void tree_list(const struct fs_helper_task *task);
/* The file's bytes follow its entry. */
void content_read(const struct fs_helper_task *task);
/*
 * The input is pieces, each after its length as a uint32_t. Without an empty one at the end, an old
 * file stays as it was. The argument is a JSON object of metadata.
 */
void content_write(const struct fs_helper_task *task);
/* Then `name`, `change` and any `entry` for each change. With an argument, in its folders too. */
void watch_folder(const struct fs_helper_task *task);
