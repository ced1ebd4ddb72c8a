/* The tools that run code. */
#include "alcove/base/language.h"
#include "alcove/tool/tool.h"

#define CODE_MAX (1 << 20)

static const struct field common_fields[] = {
    FIELD("timeout_s", NUMBER, "A time limit in seconds, if the usual one won't do.", .min = 0.001),
    FIELD("skill", ID, "Only to follow a skill: its name, for its packages and keys."),
    FIELD_END,
};

static const struct field program_fields[] = {
    FIELD("code", STRING, "The whole program.", .max = CODE_MAX, .flags = FIELD_REQUIRED),
    FIELD_INCLUDE(common_fields),
    FIELD_END,
};

static const struct field shell_fields[] = {
    FIELD("command", STRING, "One or more lines for bash.", .max = CODE_MAX,
          .flags = FIELD_REQUIRED),
    FIELD_INCLUDE(common_fields),
    FIELD_END,
};

#define TOOL(id, name, reader, tool, description, ...)                                             \
    {tool, description, LANGUAGE_##id == LANGUAGE_BASH ? shell_fields : program_fields, TOOL_CODE, \
     .call = tool_run},

const struct tool code_tools[] = {LANGUAGES(TOOL){0}};
