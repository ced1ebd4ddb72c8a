/* The tools that run code. */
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

static json_t *request_of(const json_t *arguments, const char *language)
{
    json_t *request = json_deep_copy(arguments);

    if (language)
        doc_set_text(request, "language", language);
    return request;
}

static int run_python(struct toolbox *box, const json_t *arguments, struct tool_result *result,
                      struct error *err)
{
    return tool_run(box, request_of(arguments, "python"), result, err);
}

static int run_node(struct toolbox *box, const json_t *arguments, struct tool_result *result,
                    struct error *err)
{
    return tool_run(box, request_of(arguments, "node"), result, err);
}

static int run_shell(struct toolbox *box, const json_t *arguments, struct tool_result *result,
                     struct error *err)
{
    return tool_run(box, request_of(arguments, NULL), result, err);
}

const struct tool code_tools[] = {
    {"run_python",
     "Run a Python program in /workspace, and get what it prints. Each call is a new process, so "
     "variables don't last. Files that it saves in /workspace/outputs are given to the user.",
     program_fields, TOOL_CODE, .call = run_python},
    {"run_node",
     "Run a JavaScript program with Node in /workspace, and get what it prints. It may use "
     "require, import and top-level await. Files that it saves in /workspace/outputs are given to "
     "the user.",
     program_fields, TOOL_CODE, .call = run_node},
    {"run_shell",
     "Run a bash command as root in /workspace, and get what it prints. It gets no input. To leave "
     "a program running, end the line with `>log 2>&1 &`.",
     shell_fields, TOOL_CODE, .call = run_shell},
    {0},
};
