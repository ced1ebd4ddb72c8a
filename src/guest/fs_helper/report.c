#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "guest/fs_helper/fs_helper.h"

#define ATTRIBUTE_BYTES 8192

void report_line(json_t *line)
{
    if (json_dumpf(line, stdout, JSON_COMPACT) < 0 || putchar('\n') == EOF)
        exit(1);
    json_decref(line);
}

json_t *report_text(const char *bytes)
{
    AUTO_FREE char *mended = text_mend(bytes, strlen(bytes));

    return json_string(mended);
}

_Noreturn void report_refusal(int errnum, const char *path, const char *why)
{
    report_line(json_pack("{s:i, s:o}", "errno", errnum, "detail",
                          report_text(mem_printf("%.800s %s", path, why))));
    exit(1);
}

_Noreturn void report_failure(const char *doing, const char *path)
{
    int errnum = errno;

    report_refusal(errnum, path, mem_printf("cannot be %s: %s", doing, strerror(errnum)));
}

static json_t *name_user(uid_t uid)
{
    AUTO(fclose) FILE *file = fopen("/etc/passwd", "re");

    for (const struct passwd *entry; file && (entry = fgetpwent(file));)
        if (entry->pw_uid == uid)
            return report_text(entry->pw_name);
    return json_sprintf("%u", uid);
}

static json_t *name_group(gid_t gid)
{
    AUTO(fclose) FILE *file = fopen("/etc/group", "re");

    for (const struct group *entry; file && (entry = fgetgrent(file));)
        if (entry->gr_gid == gid)
            return report_text(entry->gr_name);
    return json_sprintf("%u", gid);
}

/* Most of a listing has the same two. */
static void add_owners(json_t *entry, const struct stat *info)
{
    static json_t *owner, *group;
    static struct stat last;

    if (!owner || last.st_uid != info->st_uid || last.st_gid != info->st_gid) {
        json_decref(owner);
        json_decref(group);
        owner = name_user(info->st_uid);
        group = name_group(info->st_gid);
        last = *info;
    }
    json_object_set(entry, "owner", owner);
    json_object_set(entry, "group", group);
}

static json_t *read_metadata(const char *path)
{
    char names[ATTRIBUTE_BYTES], value[ATTRIBUTE_BYTES];
    ssize_t length = listxattr(path, names, sizeof(names)), got;
    json_t *metadata = json_object();

    for (const char *name = names; name - names < length; name += strlen(name) + 1) {
        if (!text_starts(name, FS_HELPER_METADATA_PREFIX) ||
            (got = getxattr(path, name, value, sizeof(value) - 1)) < 0)
            continue;
        value[got] = '\0';
        json_object_set_new(metadata, name + strlen(FS_HELPER_METADATA_PREFIX), report_text(value));
    }
    return metadata;
}

static json_t *find_target(const char *link)
{
    AUTO_FREE char *real = realpath(link, NULL);
    char written[PATH_MAX] = "";

    if (!real && readlink(link, written, sizeof(written) - 1) < 0)
        return NULL;
    return report_text(real ? real : written);
}

static const char *type_of(const char *path)
{
    struct stat info;

    if (stat(path, &info) < 0)
        return "link";
    return S_ISDIR(info.st_mode) ? "folder" : "file";
}

json_t *report_describe(const char *path)
{
    struct stat info;
    json_t *entry;

    if (lstat(path, &info) < 0)
        return NULL;
    entry = json_pack(
        "{s:o, s:s, s:I, s:i, s:I, s:o, s:o*}", "path", report_text(path), "type", type_of(path),
        "size", (json_int_t)info.st_size, "mode", (int)(info.st_mode & ACCESSPERMS), "modified_ms",
        (json_int_t)info.st_mtim.tv_sec * 1000 + info.st_mtim.tv_nsec / 1000000, "metadata",
        read_metadata(path), "target", S_ISLNK(info.st_mode) ? find_target(path) : NULL);
    add_owners(entry, &info);
    return entry;
}

void report_entry(const char *path)
{
    json_t *entry = report_describe(path);

    if (!entry) {
        errno = errno == ENOTDIR ? ENOENT : errno;
        report_failure("found", path);
    }
    report_line(entry);
}
