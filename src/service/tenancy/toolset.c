#include "alcove/service/tenancy/toolset.h"

#include "alcove/base/language.h"

/* clang-format off */
const char *const toolset_names[] = {
    LANGUAGES(LANGUAGE_ROW_TOOL) "read_file", "write_file", "edit_file", "list_files", "view_image",
    "pull_link", "publish_file", "load_skill", "run_skill_script", "calculate", NULL};
/* clang-format on */

int toolset_check(const struct config *config, const char *tool, struct error *err)
{
    if (!tool || !doc_contains(config->disabled_tools, tool))
        return 0;
    return error_set(err, ERROR_FORBIDDEN, "tool_disabled",
                     "an administrator has left the tool \"%s\" out (disabled_tools)", tool);
}
