/* The paths in an archive. A clean one is relative, with no empty part, "." or "..". */
#pragma once

#include <stdbool.h>

#include "alcove/base/error.h"

#define PATH_MANIFEST "SKILL.md"
#define PATH_MAX_BYTES 1024

#define path_refuse(err, ...) error_set(err, ERROR_INVALID, "unsafe_bundle", __VA_ARGS__)

/* `given` is UTF-8, and "\" separates too. The top folder is "". The caller frees the result. */
char *path_clean(const char *given, struct error *err);
/* Whether it begins with a separator or a drive. */
bool path_is_absolute(const char *given);
/* What computers add to a folder of their own accord, such as __MACOSX and .git. */
bool path_is_junk(const char *path);
/* Whether it lies in a folder of other people's packages. */
bool path_is_vendored(const char *path);
/* SKILL.md, in any letter case and any folder. */
bool path_is_manifest(const char *path);

/* The rest of `inner` beneath the folder `outer`: "" for the folder itself, and NULL outside it. */
const char *path_beneath(const char *outer, const char *inner);
/* The caller frees these. */
char *path_folder(const char *path);
char *path_join(const char *folder, const char *rest);
/* What a symbolic link at `link` must hold to lead to `target`. */
char *path_between(const char *link, const char *target);
