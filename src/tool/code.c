/* The tools that run code. */
#include "alcove/base/language.h"
#include "alcove/base/text.h"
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

/* The shell's tool takes a `command`, which needs no `language`. */
static int run_code(struct toolbox *box, const json_t *arguments, struct tool_result *result,
                    struct error *err)
{
    json_t *request = json_deep_copy(arguments);

    for (size_t i = 0; i < LANGUAGE_COUNT; i++)
        if (doc_get(request, "code") && text_equal(languages[i].tool, box->called))
            doc_set_text(request, "language", languages[i].name);
    return tool_run(box, request, result, err);
}

#define TOOL(id, name, reader, tool, description, ...)                                             \
    {tool, description, LANGUAGE_##id == LANGUAGE_BASH ? shell_fields : program_fields, TOOL_CODE, \
     .call = run_code},

const struct tool code_tools[] = {LANGUAGES(TOOL){0}};
