#include "alcove/service/tenancy/toolset.h"

const char *const toolset_names[] = {
    "run_python", "run_node",         "run_shell",  "read_file", "write_file",
    "edit_file",  "list_files",       "view_image", "pull_link", "publish_file",
    "load_skill", "run_skill_script", "calculate",  NULL};

int toolset_check(const json_t *config, const char *tool, struct error *err)
{
    if (!tool || !doc_contains(doc_get(config, "disabled_tools"), tool))
        return 0;
    return error_set(err, ERROR_FORBIDDEN, "tool_disabled",
                     "an administrator has left the tool \"%s\" out (disabled_tools)", tool);
}
