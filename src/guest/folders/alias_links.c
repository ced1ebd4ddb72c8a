#include "guest/folders/alias_links.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "alcove/base/folder_alias.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "guest/folders/data_folder.h"
#include "guest/folders/run_text.h"
#include "guest/folders/unnamed_use.h"

/* By no link, which could lead to one of this process's own descriptors. */
static int open_folder(const char *path)
{
    return fs_openat2(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

static bool leads_to(int dir, const char *name, const char *target)
{
    char found[64] = "";

    return readlinkat(dir, name, found, sizeof(found) - 1) > 0 && text_equal(found, target);
}

static int make_folder(const char *path)
{
    const char *name = text_last_part(path);
    AUTO_FREE char *parent = mem_strndup(path, (size_t)(name - path));
    AUTO_FD int dir = open_folder(parent);

    return dir < 0 ? -1 : mkdirat(dir, name, 0755);
}

/* It replaces a link to `outdated`. */
static void make_link(const char *path, const char *target, const char *outdated)
{
    const char *name = text_last_part(path);
    AUTO_FREE char *parent = mem_strndup(path, (size_t)(name - 1 - path));
    AUTO_FD int dir = open_folder(parent);

    if (dir < 0 && make_folder(parent) == 0)
        dir = open_folder(parent);
    if (dir < 0 || leads_to(dir, name, target))
        return;
    unlinkat(dir, name, leads_to(dir, name, outdated) ? 0 : AT_REMOVEDIR);
    (void)!symlinkat(target, dir, name);
}

void alias_links_make(const struct guest *guest)
{
    AUTO_FD int data = data_folder_open(guest);

    for (const struct folder_alias *alias = folder_aliases; alias->path; alias++)
        if (!text_equal(alias->path, FOLDER_ALIAS_DATA))
            make_link(alias->path, alias->target, NULL);
        else if (data >= 0)
            make_link(alias->path, alias->target, UNNAMED_USE_LINK);
        else
            make_link(alias->path, UNNAMED_USE_LINK, alias->target);
}

bool alias_links_are_named(const char *text)
{
    for (const struct folder_alias *alias = folder_aliases; alias->path; alias++)
        if (strstr(text, alias->path))
            return true;
    return false;
}

/* With -H, each follows the links among its arguments. */
static void wrap(const char *command)
{
    AUTO_FREE char *in_usr = mem_printf("/usr/bin/%s", command);
    const char *real = access(in_usr, X_OK) == 0 ? in_usr : in_usr + strlen("/usr");
    AUTO_BUF struct buf script = BUF_INIT(4096);
    AUTO_FD int dir = open_folder("/usr/local/bin");

    buf_puts(&script, "#!/bin/sh\n# These folders are links.\nfor word do case $word in ");
    for (const struct folder_alias *alias = folder_aliases; alias->path; alias++)
        buf_printf(&script, "%s%s", alias->path, alias[1].path ? "|" : ")");
    buf_printf(&script, " exec %s -H \"$@\";; esac; done\nexec %s \"$@\"\n", real, real);
    /* On a full disk, no empty program may stay in the way of the real one. */
    if (dir >= 0 && access(real, X_OK) == 0 &&
        faccessat(dir, command, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
        fs_create(dir, command, 0755, script.data, script.length, &(struct error){0}) < 0)
        unlinkat(dir, command, 0);
}

static bool ends_with_alias(const char *text)
{
    for (const struct folder_alias *alias = folder_aliases; alias->path; alias++)
        for (const char *at = text; (at = strstr(at, alias->path)); at++)
            if (at[strlen(alias->path)] != '/')
                return true;
    return false;
}

void alias_links_wrap_commands(const char *text)
{
    static const char *const commands[] = {"ls", "find", "du"};

    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (run_text_has_command(text, commands[i]) && ends_with_alias(text))
            wrap(commands[i]);
}
