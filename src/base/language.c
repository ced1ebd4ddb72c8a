#include "alcove/base/language.h"

#include <string.h>

#include "alcove/base/embed.h"
#include "alcove/base/fs.h"
#include "alcove/base/text.h"

#define JOINED_MAX 1024

EMBED(python_starter, "src/guest/run.py");
EMBED(python_cell, "src/guest/cell.py");
EMBED(python_kernel, "src/guest/context/kernel.py");
EMBED(node_starter, "src/guest/run.cjs");
EMBED(node_kernel, "src/guest/context/kernel.cjs");

#define ENTRY(key, called, reader, tool_name, description, ...) \
    {.id = LANGUAGE_##key, .name = (called), .tool = (tool_name), __VA_ARGS__},
#define NAME(key, called, ...) called,

const struct language languages[LANGUAGE_COUNT] = {LANGUAGES(ENTRY)};
const char *const language_names[] = {LANGUAGES(NAME) NULL};
const char *const language_context_names[] = {LANGUAGES_WITH_CONTEXTS(NAME) NULL};

const struct language *language_named(const char *name)
{
    for (const struct language *at = languages; at < languages + LANGUAGE_COUNT; at++)
        if (text_equal(at->name, name))
            return at;
    return NULL;
}

char *language_join_names(const char *const *names)
{
    struct buf joined = BUF_INIT(JOINED_MAX);

    for (size_t i = 0; names[i]; i++)
        buf_printf(&joined, "%s%s", i == 0 ? "" : names[i + 1] ? ", " : " or ", names[i]);
    return buf_take(&joined);
}

static int place(int folder, const char *file, const char *source, struct error *err)
{
    if (file && fs_create(folder, file, 0444, source, strlen(source), err) < 0)
        return err->errnum == EEXIST ? 0 : -1;
    return 0;
}

int language_place_starters(int folder, struct error *err)
{
    for (const struct language *at = languages; at < languages + LANGUAGE_COUNT; at++)
        if (place(folder, at->starter.file, at->starter.source, err) < 0 ||
            place(folder, at->cell_starter.file, at->cell_starter.source, err) < 0)
            return -1;
    return 0;
}
