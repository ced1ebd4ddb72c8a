#include "alcove/base/workdir_path.h"

#include "alcove/base/folder_alias.h"
#include "alcove/base/mem.h"
#include "alcove/base/scope.h"

char *workdir_path_shown(const char *path)
{
    AUTO_FREE char *absolute = mem_printf("%s%s", *path == '/' ? "" : "/workspace/", path);

    return folder_alias_shown(absolute);
}
