/* The tools that run code. */
#include <ctype.h>
#include <string.h>

#include "alcove/base/language.h"
#include "alcove/base/mem.h"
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

/* What models put around code. None of these can begin a program that means anything else. */
static const char *const wrappers[][2] = {{"````", "````"},
                                          {"```", "```"},
                                          {"~~~", "~~~"},
                                          {"<code>", "</code>"},
                                          {"<python>", "</python>"}};

/* After an opening mark, its line may name a language. */
static const char *skip_language(const char *at)
{
    const char *end = at + strspn(at, " ");

    while (isalnum((unsigned char)*end))
        end++;
    end += strspn(end, " \r");
    return *end == '\n' ? end + 1 : at;
}

/* The closing mark may be missing. */
static char *unwrap(const char *code)
{
    const char *start = code + text_bom_length(code), *end = code + strlen(code);

    start += strspn(start, " \t\r\n");
    while (end > start && isspace((unsigned char)end[-1]))
        end--;
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        const char *opening = wrappers[i][0], *closing = wrappers[i][1];

        if (!text_starts(start, opening))
            continue;
        start += strlen(opening);
        start = *opening == '<' ? start : skip_language(start);
        if (end >= start + strlen(closing) && text_starts(end - strlen(closing), closing))
            end -= strlen(closing);
        return mem_strndup(start, end > start ? (size_t)(end - start) : 0);
    }
    return mem_strdup(code);
}

/* Python on one line, with a backslash where none can be, has had its escapes escaped. */
static bool is_escaped_twice(const char *code)
{
    if (strchr(code, '\n') || strchr("!%", code[strspn(code, " ")]))
        return false;
    for (const char *at = code; *at && *at != '#'; at = text_step_over_quotes(at, "'\""))
        if (*at == '\\')
            return at[1] == 'n' || at[1] == '"';
    return false;
}

static void unescape(char *code)
{
    static const char escaped[] = "nt\"\\", meant[] = "\n\t\"\\";
    char *to = code;

    for (const char *from = code; *from; from++) {
        const char *kind = *from == '\\' && from[1] ? strchr(escaped, from[1]) : NULL;

        *to++ = *(kind ? meant + (kind - escaped) : from);
        from += kind != NULL;
    }
    *to = '\0';
}

/* Of a pasted session, only the lines with a prompt are code. The others stay as empty lines. */
static void drop_prompts(char *code)
{
    char *to = code;

    for (const char *from = code; *from;) {
        const char *start = from + strspn(from, " "), *end = strchrnul(start, '\n');

        start = text_starts(start, ">>> ") || text_starts(start, "... ") ? start + 4 : end;
        from = end + (*end != '\0');
        memmove(to, start, (size_t)(from - start));
        to += from - start;
    }
    *to = '\0';
}

/* Before admission, so that approval and the audit see what runs. */
static int run_code(struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
                    struct error *err)
{
    const char *field = doc_get(arguments, "code") ? "code" : "command";
    AUTO_FREE char *plain = unwrap(doc_text(arguments, field));
    AUTO_JSON json_t *request = json_copy((json_t *)arguments);

    if (tool_language(toolbox->called)->id == LANGUAGE_PYTHON) {
        if (is_escaped_twice(plain))
            unescape(plain);
        if (text_starts(plain + strspn(plain, " \r\n"), ">>> "))
            drop_prompts(plain);
    }
    doc_set_text(request, field, plain);
    return tool_run(toolbox, request, result, err);
}

#define TOOL(id, name, reader, tool, description, ...)                                             \
    {tool, description, LANGUAGE_##id == LANGUAGE_BASH ? shell_fields : program_fields, TOOL_CODE, \
     .call = run_code},

const struct tool code_tools[] = {LANGUAGES(TOOL){0}};
