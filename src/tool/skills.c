/* The tools that read and run skills. */
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/catalog/skill.h"
#include "alcove/service/catalog/skill_available.h"
#include "alcove/service/catalog/skill_store.h"
#include "alcove/tool/tool.h"
#include "tool/result_text.h"
#include "tool/textfile.h"

#define SHOWN_KB 200
#define SHOWN_BYTES ((size_t)SHOWN_KB << 10)
#define MOST_SCRIPTS 50

static const struct field load_fields[] = {
    FIELD("name", ID, "The skill.", .flags = FIELD_REQUIRED),
    FIELD("file", STRING, "Instead of its instructions, a text file that they refer to.", .min = 1),
    FIELD_INCLUDE(encoding_fields),
    FIELD_END,
};

static const struct field script_fields[] = {
    FIELD("skill", ID, "The skill.", .flags = FIELD_REQUIRED),
    FIELD("script", STRING, "The script's path in the skill.", .min = 1, .flags = FIELD_REQUIRED),
    FIELD("args", LIST, "Its command-line arguments.", .item = FIELD_ITEM(STRING, .max = 131071)),
    FIELD("input", ANY, "JSON for its standard input.", .flags = FIELD_OPTIONAL),
    FIELD_END,
};

static void add_start(const char *text, bool is_cut, struct buf *out)
{
    AUTO_FREE char *mended = text_mend(text, strnlen(text, SHOWN_BYTES));

    buf_puts(out, mended);
    if (is_cut || strlen(text) > SHOWN_BYTES)
        buf_printf(out, "\n[This is only the first %d KB.]\n", SHOWN_KB);
}

static int add_file(struct toolbox *toolbox, const json_t *skill, const json_t *arguments,
                    struct buf *out, struct error *err)
{
    int64_t size = 0;
    AUTO(blob_close)
    struct blob *archive =
        skill_store_open_file(toolbox->service, skill, doc_text(arguments, "file"), &size, err);
    size_t wanted = (size_t)size < SHOWN_BYTES ? (size_t)size : SHOWN_BYTES, filled = 0;
    AUTO_FREE char *bytes = mem_zero(wanted + 1, 1);
    AUTO_TEXTFILE struct textfile file = {0};

    if (!archive)
        return -1;
    for (ssize_t got = 1; filled < wanted && got; filled += (size_t)got)
        if ((got = archive->ops->read(archive, bytes + filled, wanted - filled, err)) < 0)
            return -1;
    file = (struct textfile){bytes, filled, .is_cut = filled < (size_t)size,
                             .named = doc_text(arguments, "encoding")};
    if (textfile_decode(&file, err) < 0)
        return -1;
    add_start(buf_text(&file.lines.text), file.is_cut, out);
    return 0;
}

static void add_script(const json_t *script, struct buf *out)
{
    const json_t *arguments = doc_get(script, "arguments");
    AUTO_FREE char *described = json_array_size(arguments) ? doc_dump(arguments) : NULL;

    buf_puts(out, "- ");
    result_text_of_name("", doc_text(script, "path"), out);
    if (doc_text(script, "description"))
        buf_printf(out, ": %s", doc_text(script, "description"));
    if (described)
        buf_printf(out, " Its `input` has: %s", described);
    buf_puts(out, "\n");
}

static void add_guidance(const struct toolbox *toolbox, const json_t *skill, struct buf *out)
{
    const json_t *scripts = doc_get(skill, "scripts");

    if (!toolbox->config) {
        buf_puts(out, "\n[You can't run code here, so do what you can without its scripts.]\n");
        return;
    }
    buf_printf(out,
               "\n[Its files are in %s. Name it as `skill` in the calls that follow it, and stay "
               "in /workspace: its relative paths work from there.]\n",
               doc_text(skill, "path"));
    if (!tool_is_offered(toolbox, "run_skill_script"))
        return;
    for (size_t i = 0; i < json_array_size(scripts) && i < MOST_SCRIPTS; i++) {
        buf_puts(out, i ? "" : "[Its scripts:]\n");
        add_script(json_array_get(scripts, i), out);
    }
}

/* Other agents put the skill's folder in place of these. The caller frees it. */
static char *fill_in_folder(const char *text, const char *folder)
{
    static const char *const marks[] = {"{baseDir}", "${CLAUDE_SKILL_DIR}"};
    struct buf filled = BUF_INIT(2 * SHOWN_BYTES);

    for (size_t length; *text && filled.length <= SHOWN_BYTES; text += length ? length : 1) {
        length = 0;
        for (size_t i = 0; i < COUNT_OF(marks); i++)
            if (text_starts(text, marks[i]))
                length = strlen(marks[i]);
        buf_append(&filled, length ? folder : text, length ? strlen(folder) : 1);
    }
    return buf_take(&filled);
}

static int load_skill(struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
                      struct error *err)
{
    struct db *db = toolbox->service->db;
    AUTO_JSON json_t *skill =
        skill_available_find(db, &toolbox->view, doc_text(arguments, "name"), err);
    AUTO_FREE char *instructions = NULL, *filled = NULL;

    if (skill && doc_text(arguments, "file"))
        return add_file(toolbox, skill, arguments, &result->text, err);
    if (!skill || !(instructions = skill_instructions(db, doc_int(skill, "serial"), err)))
        return -1;
    filled = fill_in_folder(instructions, doc_text(skill, "path"));
    add_start(filled, false, &result->text);
    add_guidance(toolbox, skill, &result->text);
    return 0;
}

const struct tool skill_tools[] = {
    {"load_skill", "Read a skill's instructions. Do so before you use the skill.", load_fields,
     TOOL_SKILLS, true, .call = load_skill},
    {"run_skill_script", "Run a script of a skill that you have loaded, and get what it prints.",
     script_fields, TOOL_SKILLS | TOOL_CODE, false, .call = tool_run},
    {0},
};
