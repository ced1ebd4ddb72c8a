/* The folders of other sandboxes that models know by heart. Each is a link into /workspace. */
#pragma once

#define FOLDER_ALIAS_DATA "/mnt/data"
/* Where that leads, under /workspace. See guest/folders/data_folder.h. */
#define FOLDER_ALIAS_DATA_PARENT ".mnt"
#define FOLDER_ALIAS_DATA_PLACE FOLDER_ALIAS_DATA_PARENT "/data"

struct folder_alias {
    const char *path, *target;
};

/* It ends with zeros. */
extern const struct folder_alias folder_aliases[];

/* The path with its alias, if it begins with one, spelled as its target. The caller frees it. */
char *folder_alias_resolve(const char *path);
/* An absolute path as a model should be told it. The caller frees it. */
char *folder_alias_shown(const char *path);
/* Of a path under /workspace: what follows the place of /mnt/data and its "/", or NULL. */
const char *folder_alias_in_data(const char *path);
