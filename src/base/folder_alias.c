#include "alcove/base/folder_alias.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define DATA_TARGET "/workspace/" FOLDER_ALIAS_DATA_PLACE

const struct folder_alias folder_aliases[] = {
    {FOLDER_ALIAS_DATA, DATA_TARGET},
    {"/mnt/user-data", "/workspace"}, /* so that its uploads and outputs are real folders */
    {"/mnt/outputs", "/workspace/outputs"},
    {"/mnt/skills/public", "/workspace/skills"},
    {"/mnt/skills/user", "/workspace/skills"},
    {"/home/claude", "/workspace"},
    {"/home/sandbox", "/workspace"},
    {0},
};

/* Gives NULL unless the path is that folder, or is in it. */
static char *replace_folder(const char *path, const char *folder, const char *other)
{
    size_t length = strlen(folder);

    if (!text_starts(path, folder) || (path[length] && path[length] != '/'))
        return NULL;
    return mem_printf("%s%s", other, path + length);
}

char *folder_alias_resolve(const char *path)
{
    char *resolved = NULL;

    for (const struct folder_alias *alias = folder_aliases; alias->path && !resolved; alias++)
        resolved = replace_folder(path, alias->path, alias->target);
    return resolved ? resolved : mem_strdup(path);
}

char *folder_alias_shown(const char *path)
{
    char *shown = replace_folder(path, DATA_TARGET, FOLDER_ALIAS_DATA);

    return shown ? shown : mem_strdup(path);
}

const char *folder_alias_in_data(const char *path)
{
    static const char prefix[] = FOLDER_ALIAS_DATA_PLACE "/";

    return text_starts(path, prefix) ? path + strlen(prefix) : NULL;
}
