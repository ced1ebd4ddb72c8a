#include "alcove/service/runs/run_request.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/tenancy/config.h"
#include <sys/param.h>

#define CODE_MAX (1 << 20)
#define ARGUMENT_MAX 131071 /* the kernel's own limit */
#define ONE_SHOT_TIMEOUT_MS 30000

#define ARGUMENT FIELD_ITEM(STRING, .max = ARGUMENT_MAX)

/* clang-format off */
static const struct field common_fields[] = {
    FIELD("language", ENUM, "The language of `code`.",
          .choices = language_names),
    FIELD("code", STRING, "A program.", .max = CODE_MAX),
    FIELD("command", STRING, "A shell line.", .max = CODE_MAX),
    FIELD("argv", LIST, "A program's name and its arguments, with no shell.", .min = 1,
          .max = 4096, .item = ARGUMENT),
    FIELD("skill", ID, "The skill whose `script` to run. Beside any other form, it gives the run "
          "that skill's keys and dependencies."),
    FIELD("script", STRING, "A script of that skill, by its path or its name.", .min = 1),
    FIELD("args", LIST, "Arguments for the program.", .max = 4096, .item = ARGUMENT),
    FIELD("input", ANY, "Any JSON, given on standard input.",
          .flags = FIELD_NULLABLE | FIELD_OPTIONAL | FIELD_ALLOW_NUL),
    FIELD("stdin", STRING, "Text for standard input.", .max = RUN_REQUEST_BODY_LIMIT,
          .flags = FIELD_ALLOW_NUL),
    FIELD("env", MAP, "Environment variables, over the configuration's.", .max = 256,
          .item = FIELD_ITEM(STRING, .max = 32768), .check = config_check_env),
    FIELD("cwd", STRING, "The working folder; a relative one is under /workspace.", .min = 1,
          .max = 4000, .fallback = "\"/workspace\""),
    FIELD("timeout_s", NUMBER, "The time limit. The configuration's is default and ceiling, but "
          "a background run has none unless it asks, and a one-shot's default is at most 30. "
          "A `script` has `skill_timeout_s`.",
          .min = 0.001, .max = 30 * 86400),
    FIELD("max_stdout_chars", INT, "The most of standard output to put in the reply.",
          .max = RUN_REQUEST_MAX_CHARS, .fallback = "8000"),
    FIELD("max_stderr_chars", INT, "The same for standard error.", .max = RUN_REQUEST_MAX_CHARS,
          .fallback = "2000"),
    FIELD_END,
};
/* clang-format on */

const struct field run_request_fields[] = {
    FIELD_INCLUDE(common_fields),
    FIELD("background", BOOL, "Answer once it has started.", .fallback = "false"),
    FIELD("context", ID,
          "Run Python or Node code as a cell of this context, which keeps its variables."),
    FIELD_END_AS("RunRequest"),
};

const struct field run_request_one_shot_fields[] = {
    FIELD_INCLUDE(common_fields),
    FIELD("agent", ID, "The agent whose configuration it runs on."),
    FIELD("config", ID, "The configuration that it runs on."),
    FIELD_END_AS("OneShotRequest"),
};

static int refuse_language(const char *field, const char *why, const char *const *names,
                           struct error *err)
{
    AUTO_FREE char *choices = language_join_names(names);

    return error_field(err, field, "%s %s", why, choices);
}

static int check_form(const json_t *body, struct error *err)
{
    const char *code = doc_text(body, "code"), *language = doc_text(body, "language");
    const json_t *argv = doc_get(body, "argv");
    int forms = (code != NULL) + (doc_text(body, "command") != NULL) + (argv != NULL) +
                (doc_get(body, "script") != NULL);

    if (forms != 1)
        return error_field(err, forms && argv ? "argv" : "code",
                           "send exactly one of `code` (with `language`), `command`, `argv` and "
                           "`script` (with `skill`)");
    if (doc_get(body, "script") && !doc_get(body, "skill"))
        return error_field(err, "skill", "skill is required with `script`");
    if (doc_get(body, "context") && doc_get(body, "skill"))
        return error_field(err, "context",
                           "a context can't have a skill's keys and dependencies, which would stay "
                           "for later cells; leave `context` out");
    if (code && !language_named(language))
        return refuse_language("language", "language is required with `code`:", language_names,
                               err);
    if (language && !code)
        return error_field(err, "language", "language goes only with `code`");
    if (doc_get(body, "context") && (!code || !language_named(language)->kernel))
        return refuse_language("context", "a context runs only `code` in", language_context_names,
                               err);
    if (argv && !json_string_length(json_array_get(argv, 0)))
        return error_field(err, "argv", "argv must begin with a program's name");
    if (json_object_get(body, "input") && doc_get(body, "stdin"))
        return error_field(err, "stdin", "send either `input` or `stdin`");
    return 0;
}

/* Whether the first line ends as on Windows. A line's end inside quotes is data, and says nothing.
 */
static bool has_crlf_lines(const char *code)
{
    for (const char *at = code; *at;)
        if (*at == '\n')
            return at > code && at[-1] == '\r';
        else if (*at == '#' && (at == code || isblank((unsigned char)at[-1])))
            at = strchrnul(at, '\n');
        else
            at = *at == '\\' && at[1] ? at + 2 : text_step_over_quotes(at, "\"");
    return false;
}

static bool has_cr_lines(const char *code)
{
    return *code && code[strlen(code) - 1] == '\r' && !strchr(code, '\n');
}

/* The interpreters of the other languages see to this themselves. */
static char *plain_shell_code(const char *code)
{
    char *plain = mem_strdup(code);

    text_to_unix(plain, (has_crlf_lines(code + text_bom_length(code)) ? TEXT_CRLF : 0) |
                            (has_cr_lines(code) ? TEXT_CR : 0));
    return plain;
}

/* NULL for `argv`. A script's is known only once the skill is. */
static const struct language *language_of(const json_t *body)
{
    return doc_get(body, "command") ? &languages[LANGUAGE_BASH]
                                    : language_named(doc_text(body, "language"));
}

static const char *code_of(const json_t *body)
{
    return doc_text(body, doc_get(body, "code") ? "code" : "command");
}

/* 0.1 stays 0.1 for a program that reads it as text, unless some number needs all 17 digits. */
static char *dump_input(const json_t *input)
{
    AUTO_FREE char *brief = doc_print(input);
    AUTO_JSON json_t *read_back = json_loads(brief, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

    return json_equal(input, read_back) ? TAKE(brief) : doc_dump(input);
}

static void plan_input(const json_t *body, struct run_plan *plan)
{
    const json_t *input = json_object_get(body, "input"), *text = doc_get(body, "stdin");

    if (input) {
        AUTO_FREE char *dumped = dump_input(input);

        plan->input = mem_printf("%s\n", dumped);
        plan->input_length = strlen(plan->input);
    } else if (text) {
        plan->input_length = json_string_length(text);
        plan->input = mem_zero(plan->input_length + 1, 1);
        memcpy(plan->input, json_string_value(text), plan->input_length);
    }
}

int run_request_plan(const json_t *body, struct run_plan *plan, struct error *err)
{
    const struct language *language = language_of(body);
    const char *cwd = doc_text(body, "cwd"), *code = code_of(body);

    if (doc_get(body, "tool")) { /* an operation, which has no program */
        plan->cwd = mem_strdup("/workspace");
        return 0;
    }
    if (check_form(body, err) < 0)
        return -1;
    plan->code = language == &languages[LANGUAGE_BASH] ? plain_shell_code(code) : mem_strdup(code);
    plan->cwd = mem_printf("%s%s", *cwd == '/' ? "" : "/workspace/", cwd);
    plan->arguments = json_array();
    json_array_extend(plan->arguments, doc_get(body, "argv"));
    json_array_extend(plan->arguments, doc_get(body, "args"));
    plan_input(body, plan);
    plan->program = (struct sandbox_program){.language = language,
                                             .code = plan->code,
                                             .code_length = plan->code ? strlen(plan->code) : 0,
                                             .arguments = plan->arguments,
                                             .cwd = plan->cwd};
    return 0;
}

void run_request_plan_script(const json_t *body, const char *language, char *path, char *code,
                             struct run_plan *plan)
{
    free(plan->script);
    free(plan->code);
    plan->script = path;
    plan->code = code;
    plan->program.language = language_named(language);
    plan->program.file = plan->program.language ? path : NULL;
    json_array_clear(plan->arguments);
    if (!plan->program.language) /* its first line says how it is run */
        json_array_append_new(plan->arguments, json_string(path));
    json_array_extend(plan->arguments, doc_get(body, "args"));
}

void run_request_release_plan(struct run_plan *plan)
{
    json_decref(plan->searched_first);
    free(plan->skill_name);
    free(plan->skill_folder);
    free(plan->script);
    json_decref(plan->arguments);
    free(plan->code);
    free(plan->cwd);
    free(plan->input);
    free(plan->api_url);
    *plan = (struct run_plan){0};
}

int run_request_timeout(const json_t *body, const struct config *config, bool one_shot,
                        int64_t *timeout_ms, struct error *err)
{
    int64_t asked = doc_duration_ms(body, "timeout_s");
    bool is_script = doc_get(body, "script");
    double most_s = is_script ? config->skill_timeout_s : config->timeout_s;
    int64_t ceiling = (int64_t)ceil(most_s * 1000);
    bool background = doc_bool(body, "background");

    if (asked > ceiling && !background)
        return error_field(err, "timeout_s",
                           "timeout_s must be at most %g, the configuration's limit; run longer "
                           "work with `background`",
                           most_s);
    if (one_shot && !is_script)
        ceiling = MIN(ceiling, ONE_SHOT_TIMEOUT_MS);
    *timeout_ms = asked || background ? asked : ceiling;
    return 0;
}

/* As a shell would need it, so that the words can be told apart. */
static void add_word(struct buf *line, const char *word)
{
    bool plain = *word;

    for (const char *at = word; *at; at++)
        plain = plain && (isalnum((unsigned char)*at) || strchr("%+,-./:=@_", *at));
    buf_puts(line, line->length ? " " : "");
    buf_puts(line, plain ? "" : "'");
    for (const char *at = word; *at; at++)
        buf_append(line, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    buf_puts(line, plain ? "" : "'");
}

char *run_request_command(const json_t *body)
{
    static const char *const lists[] = {"argv", "args"};
    struct buf line = BUF_INIT(5 * (size_t)RUN_REQUEST_BODY_LIMIT);

    if (code_of(body))
        return mem_strdup(code_of(body));
    if (doc_get(body, "tool")) {
        AUTO_FREE char *arguments = doc_print(doc_get(body, "arguments"));

        return mem_printf("%s %s", doc_text(body, "tool"), arguments);
    }
    if (doc_get(body, "script")) {
        AUTO_FREE char *script =
            mem_printf("%s:%s", doc_text(body, "skill"), doc_text(body, "script"));

        add_word(&line, script);
    }
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        DOC_EACH (word, doc_get(body, lists[list]))
            add_word(&line, json_string_value(word));
    return buf_take(&line);
}

json_t *run_request_trace(const json_t *body)
{
    static const char *const kept[] = {"language",  "code",  "command", "argv", "args",     "cwd",
                                       "timeout_s", "skill", "script",  "tool", "arguments"};
    json_t *trace = json_object(), *names = json_array();

    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (doc_get(body, kept[i]))
            json_object_set(trace, kept[i], doc_get(body, kept[i]));
    DOC_EACH_MEMBER (name, value, doc_get(body, "env"))
        json_array_append_new(names, json_string(name));
    json_object_set_new(trace, "env_names", names);
    return trace;
}
