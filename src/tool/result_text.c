#include "tool/result_text.h"

#include <inttypes.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/execution/run_show.h"
#include "alcove/service/network/preview_address.h"

#define MOST_NAMED 30

/* How each status is told, where its notices don't say it all. */
static const struct {
    const char *status, *words;
    bool failed;
} endings[] = {
    {"succeeded", NULL, false},
    {"running", "It is still running.", false},
    {"awaiting_approval", "It has not run yet: it waits for the user's approval.", false},
    {"timed_out", "It timed out.", true},
    {"out_of_memory", "It ran out of memory.", true},
    {"cancelled", "It was cancelled.", true},
    {"interrupted", "It was interrupted, and may have done part of its work.", true},
    {"denied", "It was not approved, and did not run. Do not try another way.", true},
};

static void end_line(struct buf *text)
{
    if (text->length && text->data[text->length - 1] != '\n')
        buf_puts(text, "\n");
}

/* Many clients can't take a NUL. */
static void add_output(const char *heading, const json_t *output, struct buf *text)
{
    const char *at = json_string_value(output);

    if (!json_string_length(output))
        return;
    buf_puts(text, heading);
    for (const char *end = at + json_string_length(output); at <= end; at += strlen(at) + 1)
        buf_printf(text, "%s%s", at, at + strlen(at) < end ? TEXT_REPLACEMENT : "");
    end_line(text);
}

/* Gives whether it has failed. */
static bool add_ending(const json_t *run, struct buf *text)
{
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (!text_equal(endings[i].status, doc_text(run, "status")))
            continue;
        if (endings[i].words)
            buf_printf(text, "[%s]\n", endings[i].words);
        return endings[i].failed;
    }
    if (doc_int(run, "signal"))
        buf_printf(text, "[It was ended by signal %" PRId64 ".]\n", doc_int(run, "signal"));
    else if (!doc_get(run, "exit_code"))
        buf_puts(text, "[It failed.]\n");
    else
        buf_printf(text, "[It failed with exit code %" PRId64 ".]\n", doc_int(run, "exit_code"));
    return true;
}

bool result_text_of_run(struct run *run, const json_t *shown, struct buf *text)
{
    AUTO_JSON json_t *output = run_show_texts(run);
    AUTO_JSON json_t *previews = preview_address_take_untold(run, doc_get(shown, "ports"));
    bool failed;

    add_output("", doc_get(output, "stdout"), text);
    add_output("[stderr]\n", doc_get(output, "stderr"), text);
    failed = add_ending(shown, text);
    result_text_of_artifacts(doc_get(shown, "artifacts"), text);
    DOC_EACH (item, previews)
        buf_printf(text, "[The user can open port %" PRId64 " at %s]\n", doc_int(item, "port"),
                   doc_text(item, "url"));
    DOC_EACH (item, doc_get(shown, "notices"))
        buf_printf(text, "[%s]\n", doc_text(item, "detail"));
    if (!text->length)
        buf_puts(text, "[It succeeded, and printed nothing.]\n");
    return failed;
}

void result_text_of_artifacts(const json_t *artifacts, struct buf *text)
{
    size_t count = json_array_size(artifacts);

    for (size_t i = 0; i < count && i < MOST_NAMED; i++) {
        buf_puts(text, "[Given to the user: ");
        result_text_of_name("", doc_text(json_array_get(artifacts, i), "path"), text);
        buf_puts(text, ", ");
        result_text_of_size(doc_int(json_array_get(artifacts, i), "size"), text);
        buf_puts(text, "]\n");
    }
    if (count > MOST_NAMED)
        buf_printf(text, "[And %zu more files.]\n", count - MOST_NAMED);
}

void result_text_of_size(int64_t bytes, struct buf *text)
{
    if (bytes < 10000)
        buf_printf(text, "%" PRId64 " byte%s", bytes, bytes == 1 ? "" : "s");
    else if (bytes < 1 << 20)
        buf_printf(text, "%" PRId64 " KB", bytes >> 10);
    else
        buf_printf(text, "%.1f MB", (double)bytes / (1 << 20));
}

void result_text_of_name(const char *folder, const char *name, struct buf *text)
{
    AUTO_FREE char *path = mem_printf("%s%s", folder, name);
    AUTO_JSON json_t *string = doc_string(path);
    AUTO_FREE char *quoted = doc_dump(string);

    buf_puts(text, quoted);
}
