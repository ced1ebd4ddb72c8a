#include "sandbox/wire_codec.h"

#include <sys/param.h>
#include <sys/wait.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

_Static_assert((int)WIRE_LIST_TREE == SANDBOX_LIST_TREE &&
                   (int)WIRE_LIST_OUTPUTS == SANDBOX_LIST_OUTPUTS &&
                   (int)WIRE_LIST_WRITERS == SANDBOX_LIST_WRITERS,
               "the drivers send a listing's kind as it is");

static const struct {
    const char *command, *mode;
} helpers[] = {
    [SANDBOX_PACK] = {"alcove-archive", "pack"},
    [SANDBOX_UNPACK] = {"alcove-archive", "unpack"},
    [SANDBOX_DESCRIBE] = {"alcove-archive", "describe"},
    [SANDBOX_FS_HELPER] = {"alcove-filer", NULL},
};

void wire_codec_set_variable(json_t *environment, const char *line)
{
    const char *equals = strchr(line, '=');

    if (equals)
        json_object_setn_new(environment, line, (size_t)(equals - line), doc_string(equals + 1));
}

static void add_string(struct buf *bytes, const char *text)
{
    buf_append(bytes, text, strlen(text) + 1);
}

/* Gives how many it added. */
static uint32_t add_word(struct buf *bytes, const char *folder, const char *word)
{
    if (word && folder)
        buf_printf(bytes, "%s/", folder);
    if (word)
        add_string(bytes, word);
    return word != NULL;
}

static uint32_t add_arguments(struct buf *bytes, const struct sandbox_program *program,
                              const char *scripts, const char *script)
{
    const struct language *language = program->language;
    uint32_t count =
        add_word(bytes, NULL, language ? language->interpreter : helpers[program->helper].command);

    if (language && !(program->file && language->files_skip_starter))
        count += add_word(bytes, scripts,
                          program->is_cell ? language->cell_starter.file : language->starter.file);
    count += add_word(bytes, NULL, helpers[program->helper].mode);
    count += add_word(bytes, NULL, program->file);
    count += add_word(bytes, scripts, *script ? script : NULL);
    for (size_t i = 0; i < json_array_size(program->arguments); i++)
        count += add_word(bytes, NULL, json_string_value(json_array_get(program->arguments, i)));
    return count;
}

static uint32_t add_variables(struct buf *bytes, const json_t *variables, const json_t *except)
{
    uint32_t count = 0;

    DOC_EACH_MEMBER (name, value, (json_t *)variables) {
        if (json_object_get(except, name))
            continue;
        buf_printf(bytes, "%s=%s%c", name, json_string_value(value), '\0');
        count++;
    }
    return count;
}

static void put_first(json_t *variables, const json_t *environment, const char *name,
                      const char *first, const char *separator)
{
    const char *rest = doc_text(doc_get(variables, name) ? variables : environment, name);

    json_object_set_new(variables, name,
                        json_sprintf("%s%s%s", first, rest ? separator : "", rest ? rest : ""));
}

/* Has each interpreter of the run start with its file of src/guest/skill_paths/. */
static void add_skill_paths(json_t *variables, const json_t *environment, const char *scripts)
{
    AUTO_FREE char *folder = mem_printf("%s/" WIRE_SKILL_PATHS, scripts);
    AUTO_FREE char *preload = mem_printf("--require=%s/preload.cjs", folder);

    put_first(variables, environment, "PYTHONPATH", folder, ":");
    put_first(variables, environment, "NODE_OPTIONS", preload, " ");
    if (!doc_get(variables, "BASH_ENV") && !doc_get(environment, "BASH_ENV"))
        json_object_set_new(variables, "BASH_ENV", json_sprintf("%s/startup.sh", folder));
}

/* The program's own variables, with the folders that it wants searched first. */
static json_t *own_variables(const json_t *environment, const struct sandbox_program *program,
                             const char *scripts)
{
    json_t *variables = json_object();

    json_object_update(variables, (json_t *)program->environment);
    DOC_EACH_MEMBER (name, folders, (json_t *)program->searched_first)
        put_first(variables, environment, name, json_string_value(folders), ":");
    if (program->finds_skill_paths)
        add_skill_paths(variables, environment, scripts);
    return variables;
}

int wire_codec_program(const struct sandbox_program *program, const json_t *environment,
                       const char *scripts, struct buf *bytes, struct error *err)
{
    struct wire_program header = {.script_length = (uint32_t)program->code_length};
    AUTO_JSON json_t *own = own_variables(environment, program, scripts);
    /* The image's variables that a program doesn't get. Init sets those of a user. */
    AUTO_JSON json_t *replaced =
        program->user ? json_pack("{s:n, s:n}", "HOME", "USER") : json_object();
    char id[ID_SIZE], script[32] = "";

    json_object_update(replaced, own);
    id_new(id);
    if (program->language && !program->file)
        snprintf(script, sizeof(script), "run-%.8s%s", id, program->language->scripts[0].suffix);
    buf_append(bytes, &header, sizeof(header));
    add_string(bytes, program->cwd);
    add_string(bytes, script);
    header.argument_count = add_arguments(bytes, program, scripts, script);
    header.variable_count = add_variables(bytes, environment, replaced);
    header.variable_count += add_variables(bytes, own, NULL);
    buf_append(bytes, program->code, program->code_length);
    if (bytes->overflow)
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "the code, arguments and environment must have at most %u bytes in all",
                         WIRE_PROGRAM_MAX);
    memcpy(bytes->data, &header, sizeof(header));
    return 0;
}

int wire_codec_start(const struct sandbox_program *program, struct wire_process_request *request,
                     struct error *err)
{
    *request =
        (struct wire_process_request){.op = WIRE_START,
                                      .tag = program->tag,
                                      .announce = program->wants_pid || program->terminal.columns,
                                      .columns = program->terminal.columns,
                                      .rows = program->terminal.rows};
    if (program->user && (!*program->user || !TEXT_COPY(request->user, program->user)))
        return error_field(err, "user", "a user's name has 1 to %zu bytes",
                           sizeof(request->user) - 1);
    return 0;
}

struct sandbox_exit wire_codec_exit(const struct wire_reply *reply)
{
    int status = reply->exited.status;

    return (struct sandbox_exit){.code = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
                                 .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                                 .killed = reply->exited.killed != 0,
                                 .left_children = reply->exited.left_children != 0,
                                 .drops = reply->exited.drops,
                                 .peak_memory_bytes = reply->exited.peak_memory_bytes & INT64_MAX};
}

struct sandbox_entry wire_codec_entry(const struct wire_entry *reported)
{
    return (struct sandbox_entry){.mode = reported->mode,
                                  .is_being_written = reported->is_being_written != 0,
                                  .size = reported->size & INT64_MAX,
                                  .inode = reported->inode,
                                  .modified_ns = reported->modified_ns,
                                  .changed_ns = reported->changed_ns};
}

/* NOLINTNEXTLINE(misc-redundant-expression): they are set in two headers */
_Static_assert(SANDBOX_ARRANGE_MAX == WIRE_ARRANGE_MAX, "a text must fit");

struct wire_guest_request wire_codec_arrangement(const struct sandbox_arrangement *arrangement)
{
    static const enum wire_guest_op ops[] = {[SANDBOX_NAME_UPLOADS] = WIRE_NAME_UPLOADS,
                                             [SANDBOX_BEFORE_RUN] = WIRE_BEFORE_RUN,
                                             [SANDBOX_AFTER_RUN] = WIRE_AFTER_RUN};

    return (struct wire_guest_request){.op = ops[arrangement->step],
                                       .recursive =
                                           (arrangement->is_alone ? WIRE_RUN_IS_ALONE : 0) |
                                           (arrangement->borrows ? WIRE_RUN_BORROWS : 0),
                                       .most = (uint32_t)arrangement->most,
                                       .tag = (uint64_t)arrangement->age_ms};
}

/* On another host code can forge a listing, and a back end may save an artifact under its name. */
static bool stays_inside(const char *name)
{
    AUTO_FREE char *enclosed = mem_printf("/%s/", name);

    return !strstr(enclosed, "//") && !strstr(enclosed, "/../");
}

int wire_codec_listing(const struct buf *bytes, size_t most, bool truncated,
                       struct sandbox_listing *listing, struct error *err)
{
    AUTO_LISTING struct sandbox_listing made = {.truncated = truncated};
    struct wire_entry reported;
    size_t at = 0;

    made.entries = mem_zero(MIN(bytes->length / sizeof(reported), most), sizeof(*made.entries));
    while (bytes->length - at >= sizeof(reported) && made.count < most) {
        struct sandbox_entry *entry = &made.entries[made.count];

        memcpy(&reported, bytes->data + at, sizeof(reported));
        if (reported.name_length > bytes->length - at - sizeof(reported))
            break;
        *entry = wire_codec_entry(&reported);
        entry->name = mem_strndup(bytes->data + at + sizeof(reported), reported.name_length);
        made.count++;
        if (!stays_inside(entry->name))
            break;
        at += sizeof(reported) + reported.name_length;
    }
    if (at != bytes->length)
        return error_internal(err, "the sandbox's listing is malformed");
    sandbox_listing_sort(&made);
    *listing = made;
    made = (struct sandbox_listing){0};
    return 0;
}
