/* The text for a system prompt. */
#include <inttypes.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/admin/secret_account.h"
#include "alcove/service/execution/turn.h"
#include "alcove/service/files/attachment.h"
#include "alcove/tool/tool.h"
#include "tool/result_text.h"

#define PROMPT_MAX (1U << 20)
#define MOST_NAMED 30
#define DESCRIPTION_CHARS 1024

static void add_words(const json_t *words, struct buf *text)
{
    size_t count = json_array_size(words);

    for (size_t i = 0; i < count && i < MOST_NAMED; i++)
        buf_printf(text, "%s%s", i ? ", " : "", json_string_value(json_array_get(words, i)));
    if (count > MOST_NAMED)
        buf_printf(text, " and %zu more", count - MOST_NAMED);
}

static bool runs_code(const struct toolbox *toolbox)
{
    for (const struct tool *tool = code_tools; tool->name; tool++)
        if (tool_is_offered(toolbox, tool->name))
            return true;
    return tool_is_offered(toolbox, "run_skill_script");
}

static void add_folders(const struct toolbox *toolbox, struct buf *text)
{
    buf_puts(text, toolbox->conversation
                       ? "You have a Linux computer for this conversation. Your folder is "
                         "/workspace. Files and installed packages stay between calls.\n"
                       : "Each call gets a new Linux computer, so nothing stays between calls. "
                         "Your folder is /workspace.\n");
    buf_puts(text, "The user gets what you save in /workspace/outputs.\n");
    if (toolbox->conversation && !toolbox->protected && runs_code(toolbox))
        buf_puts(text, "A web server that you leave running gets a link for the user.\n");
}

static int add_attachments(const struct toolbox *toolbox, struct buf *text, struct error *err)
{
    struct page page = {.fetch = MOST_NAMED + 1};
    AUTO_JSON json_t *rows =
        toolbox->found ? attachment_list(toolbox->service->db, toolbox->found->serial, &page, err)
                       : json_array();
    size_t count = json_array_size(rows);

    buf_puts(text, "The user's files are in /workspace/uploads");
    for (size_t i = 0; i < count && i < MOST_NAMED; i++) {
        buf_puts(text, i ? ", " : ": ");
        result_text_of_name("", doc_text(json_array_get(rows, i), "name"), text);
    }
    buf_puts(text, count > MOST_NAMED ? " and more.\n" : ".\n");
    return rows ? 0 : -1;
}

static void add_libraries(const struct toolbox *toolbox, struct buf *text)
{
    struct driver *driver = toolbox->service->driver;
    AUTO_FREE char *about = driver->ops->about(driver, toolbox->config);

    if (about)
        buf_printf(text, "It has: %s", about);
}

static int add_limits(const struct toolbox *toolbox, struct buf *text, struct error *err)
{
    const struct config *config = toolbox->config;
    struct driver *driver = toolbox->service->driver;
    AUTO_JSON json_t *nothing = json_object();
    struct error never;
    int64_t timeout_ms = 0, most_runs = config->max_runs_per_turn;
    int has_turn = toolbox->found ? turn_budget(toolbox->service->db, toolbox->found->serial,
                                                toolbox->caller->turn, &most_runs, err)
                                  : 0;

    if (has_turn < 0)
        return -1;
    run_request_timeout(nothing, config, !toolbox->conversation, &timeout_ms, &never);
    buf_printf(text, "Limits: %g s a call", (double)timeout_ms / 1000);
    if (driver->ops->applies_resources(driver, config))
        buf_printf(text, ", %g CPU, %" PRId64 " MB of memory, %" PRId64 " MB of disk",
                   config->resources.cpu_cores, config->resources.memory_mb,
                   config->resources.disk_mb);
    /* A back end may ask for the prompt before it opens the turn. Few clients of MCP open any. */
    if (has_turn || *toolbox->caller->turn ||
        (toolbox->conversation && !text_equal(toolbox->interface, "mcp")))
        buf_printf(text, ", and at most %" PRId64 " runs of code in one answer", most_runs);
    buf_puts(text, ". Long output is cut in the middle.\n");
    if (!text_equal(config->approval, "never"))
        buf_printf(text, "%s %s.\n",
                   text_equal(config->approval, "always")
                       ? "Every command"
                       : "A command that installs, deletes or uses the network",
                   toolbox->conversation ? "waits for the user's approval" : "is refused");
    return 0;
}

static void add_network(const struct toolbox *toolbox, struct buf *text)
{
    const char *usual = doc_text(toolbox->config->network, "default");
    const json_t *allowed = doc_get(toolbox->config->network, "allow");

    if (toolbox->protected) {
        buf_puts(text, "The network is closed, because protected documents were read.\n");
    } else if (text_equal(usual, "allow_public")) {
        buf_puts(text, "It can reach the public internet.\n");
    } else if (text_equal(usual, "none") || !json_array_size(allowed)) {
        buf_puts(text, "It has no network.\n");
    } else {
        buf_puts(text, "It can reach only these hosts: ");
        add_words(allowed, text);
        buf_puts(text, ".\n");
    }
}

static void add_account(const json_t *account, struct buf *text)
{
    buf_puts(text, "The account ");
    result_text_of_name("", doc_text(account, "name"), text);
    buf_puts(text, " signs in by itself to ");
    add_words(doc_get(account, "hosts"), text);
    if (doc_text(account, "variable"))
        buf_printf(text, "; where a client asks for a token, give it $%s",
                   doc_text(account, "variable"));
    buf_printf(text, ". %s\n",
               doc_text(account, "description") ? doc_text(account, "description") : "");
}

static int add_accounts(const struct toolbox *toolbox, struct buf *text, struct error *err)
{
    AUTO_JSON json_t *params = json_pack("{s:s}", "conversation", toolbox->conversation);
    struct resource_call call = {.service = toolbox->service,
                                 .db = toolbox->service->db,
                                 .caller = toolbox->caller,
                                 .params = params,
                                 .page = &(struct page){.fetch = SECRET_ACCOUNT_MAX_COUNT}};
    AUTO_JSON json_t *accounts = resource_list(&secret_account_resource, &call, err);

    DOC_EACH (account, accounts)
        if (doc_bool(account, "active"))
            add_account(account, text);
    return accounts ? 0 : -1;
}

static int add_sandbox(const struct toolbox *toolbox, struct buf *text, struct error *err)
{
    add_folders(toolbox, text);
    if (toolbox->conversation && add_attachments(toolbox, text, err) < 0)
        return -1;
    if (!runs_code(toolbox)) {
        add_network(toolbox, text);
        return 0;
    }
    add_libraries(toolbox, text);
    if (add_limits(toolbox, text, err) < 0)
        return -1;
    add_network(toolbox, text);
    /* An untouched one has no accounts, and may not be the caller's to read yet. */
    if (!toolbox->found || toolbox->protected || toolbox->found->untouched)
        return 0;
    return add_accounts(toolbox, text, err);
}

/* A description is its author's text, and stays on its line. */
static void add_skills(const struct toolbox *toolbox, struct buf *text)
{
    if (!tool_is_offered(toolbox, "load_skill"))
        return;
    buf_puts(text, "When one of these skills fits the task, load it first, and follow it:\n");
    DOC_EACH (skill, toolbox->skills) {
        const char *description = doc_text(skill, "description");
        AUTO_FREE char *start = mem_strndup(
            description, text_head(description, strlen(description), DESCRIPTION_CHARS));

        buf_printf(text, "- %s: ", doc_text(skill, "name"));
        result_text_of_name("", start, text);
        buf_puts(text, "\n");
    }
}

char *prompt_write(const struct toolbox *toolbox, struct error *err)
{
    AUTO_BUF struct buf text = BUF_INIT(PROMPT_MAX);

    if (toolbox->config && add_sandbox(toolbox, &text, err) < 0)
        return NULL;
    if (!runs_code(toolbox))
        buf_puts(&text, "You can't run code here.\n");
    add_skills(toolbox, &text);
    return buf_take(&text);
}
