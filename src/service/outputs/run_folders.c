#include "service/outputs/run_folders.h"

#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/outputs/artifact.h"
#include "alcove/service/outputs/output_writer.h"

#define MOST_FOUND 1000
#define MOST_NAMED 8
#define MOST_NAMED_BYTES 1500
#define MOST_REMEMBERED 10000

/* Of long input, the start will do. */
static void add_texts(struct buf *text, json_t *doc)
{
    const char *string = json_string_value(doc);

    if (string) {
        buf_append(text, string, strnlen(string, text->limit - text->length));
        buf_puts(text, "\n");
    }
    DOC_EACH (member, doc)
        add_texts(text, member);
    DOC_EACH_MEMBER (name, member, doc)
        add_texts(text, member);
}

static void describe(const json_t *body, struct buf *text)
{
    static const char *const members[] = {"code", "command", "argv",  "script", "args",
                                          "cwd",  "env",     "input", "stdin"};
    const char *cwd = doc_text(body, "cwd"), *skill = doc_text(body, "skill");

    buf_printf(text, "%s%c", cwd && *cwd ? cwd : ".", '\0');
    if (skill)
        buf_printf(text, SANDBOX_SKILLS "/%s", skill);
    buf_append(text, "", 1);
    for (size_t i = 0; i < COUNT_OF(members); i++)
        add_texts(text, doc_get(body, members[i]));
}

static bool is_alone_in_foreground(const struct sandbox_outputs *outputs, const struct run *run)
{
    for (const struct output_writer *at = outputs->writers; at; at = at->next)
        if (output_writer_is_foreground(at) != (at->run == run))
            return false;
    return true;
}

/* Both calls hold the lock, so that no run joins between the look at the writers and its effect. */
int64_t run_folders_before(struct sandbox *sandbox, const struct run *run)
{
    AUTO_BUF struct buf text = BUF_INIT(SANDBOX_ARRANGE_MAX);
    struct sandbox_arrangement step = {SANDBOX_BEFORE_RUN, &text, .borrows = run->is_from_tool};
    LOCK(&sandbox->outputs.lock);

    describe(run->body, &text);
    step.is_alone = is_alone_in_foreground(&sandbox->outputs, run);
    sandbox->ops->arrange(sandbox, &step, NULL, &(struct error){0});
    return clock_mono_ms();
}

/* If it is changed after that and left again, the user has an old one. */
static void forget_delivered(json_t *told, const json_t *delivered)
{
    AUTO_JSON json_t *names = json_object();
    const char *path;
    json_t *value;
    void *next;

    DOC_EACH (item, delivered)
        json_object_set_new(names, text_last_part(doc_text(item, "name")), json_true());
    json_object_foreach_safe (told, next, path, value)
        if (json_object_get(names, text_last_part(path)))
            json_object_del(told, path);
}

/* Such a run may yet deliver the file, and is told itself if it does not. */
static bool is_of_another_run(const struct sandbox_outputs *outputs, const char *path)
{
    for (struct output_writer *at = outputs->writers; at; at = at->next)
        if (output_writer_is_foreground(at) && output_writer_mentions(at, text_last_part(path)))
            return true;
    return false;
}

/* It is masked first, since quoting can change how a secret is spelled. */
static bool add_name(struct run *run, const char *path, struct buf *names)
{
    AUTO_FREE char *whole = mem_printf("/workspace/%s", path);
    AUTO_JSON json_t *string = run_mask(run, doc_string(whole));
    AUTO_FREE char *quoted = doc_dump(string);

    return buf_printf(names, "%s%s", names->length ? ", " : "", quoted) == 0;
}

/* The shallowest are named. */
static void tell(struct run *run, const char **paths, size_t count)
{
    AUTO_BUF struct buf names = BUF_INIT(MOST_NAMED_BYTES);
    AUTO_FREE char *more = NULL;
    size_t named = 0;

    for (int nested = 0; nested <= 1; nested++)
        for (size_t i = 0; i < count && named < MOST_NAMED; i++)
            named += (strchr(paths[i], '/') != NULL) == nested && add_name(run, paths[i], &names);
    if (named < count)
        more = mem_printf("%s%s%zu %sfile%s", named ? " and " : "",
                          count == MOST_FOUND ? "at least " : "", count - named,
                          named ? "more " : "", count - named == 1 ? "" : "s");
    run_notice(run, "not_delivered",
               "The user has not got %s%s. To give a file, copy it to /workspace/" ARTIFACT_FOLDER
               ".",
               buf_text(&names), more ? more : "");
}

void run_folders_after(struct sandbox *sandbox, struct run *run, int64_t began,
                       const json_t *delivered)
{
    struct sandbox_outputs *outputs = &sandbox->outputs;
    AUTO_LISTING struct sandbox_listing left = {0};
    AUTO_FREE const char **paths = NULL;
    size_t count = 0;
    LOCK(&outputs->lock);
    struct sandbox_arrangement step = {SANDBOX_AFTER_RUN, .most = MOST_FOUND,
                                       .is_alone = is_alone_in_foreground(outputs, NULL),
                                       .age_ms = clock_mono_ms() - began};

    if (json_array_size(delivered))
        forget_delivered(outputs->told, delivered);
    if (sandbox->ops->arrange(sandbox, &step, &left, &(struct error){0}) < 0 || !left.count)
        return;
    if (!outputs->told)
        outputs->told = json_object();
    if (json_object_size(outputs->told) > MOST_REMEMBERED)
        json_object_clear(outputs->told);
    paths = mem_zero(left.count, sizeof(*paths));
    for (const struct sandbox_entry *at = left.entries; at < left.entries + left.count; at++)
        if (!json_object_get(outputs->told, at->name) && !is_of_another_run(outputs, at->name)) {
            json_object_set_nocheck(outputs->told, at->name, json_true());
            paths[count++] = at->name;
        }
    if (count)
        tell(run, paths, count);
}
