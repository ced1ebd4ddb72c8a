/* The text for a system prompt. */
#include <inttypes.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/admin/secret_account.h"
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

static bool runs_code(const struct toolbox *box)
{
    for (const struct tool *tool = code_tools; tool->name; tool++)
        if (tool_is_offered(box, tool->name))
            return true;
    return tool_is_offered(box, "run_skill_script");
}

static void add_folders(const struct toolbox *box, struct buf *text)
{
    buf_puts(text, box->conversation
                       ? "You have a Linux computer for this conversation. Your folder is "
                         "/workspace. Files and installed packages stay between calls.\n"
                       : "Each call gets a new Linux computer, so nothing stays between calls. "
                         "Your folder is /workspace.\n");
    buf_puts(text, "Save what the user should get, such as charts and documents, in "
                   "/workspace/outputs.\n");
    if (box->conversation && !box->protected && runs_code(box))
        buf_puts(text, "A web server that you leave running gets a link for the user, which later "
                       "results show.\n");
}

static int add_attachments(const struct toolbox *box, struct buf *text, struct error *err)
{
    struct page page = {.fetch = MOST_NAMED + 1};
    AUTO_JSON json_t *rows =
        box->row ? attachment_list(box->service->db, box->row->serial, &page, err) : json_array();
    size_t count = json_array_size(rows);

    buf_puts(text, "The user's files are in /workspace/uploads");
    for (size_t i = 0; i < count && i < MOST_NAMED; i++) {
        buf_puts(text, i ? ", " : ": ");
        result_text_of_name("", doc_text(json_array_get(rows, i), "name"), text);
    }
    buf_puts(text, count > MOST_NAMED ? " and more.\n" : ".\n");
    return rows ? 0 : -1;
}

static void add_libraries(const struct toolbox *box, struct buf *text)
{
    struct driver *driver = box->service->driver;
    AUTO_FREE char *about = driver->ops->about(driver, box->config);

    if (about)
        buf_printf(text, "It has: %s", about);
}

static void add_limits(const struct toolbox *box, struct buf *text)
{
    const struct config *config = box->config;
    struct driver *driver = box->service->driver;
    AUTO_JSON json_t *nothing = json_object();
    struct error never;
    int64_t timeout_ms = 0;

    run_request_timeout(nothing, config, !box->conversation, &timeout_ms, &never);
    buf_printf(text, "Limits: %g s a call", (double)timeout_ms / 1000);
    if (driver->ops->applies_resources(driver, config))
        buf_printf(text, ", %g CPU, %" PRId64 " MB of memory, %" PRId64 " MB of disk",
                   config->resources.cpu_cores, config->resources.memory_mb,
                   config->resources.disk_mb);
    if (*box->caller->turn)
        buf_printf(text, ", and at most %" PRId64 " runs of code in one answer",
                   config->max_runs_per_turn);
    buf_puts(text, ". Long output is cut in the middle.\n");
    if (!text_equal(config->approval, "never"))
        buf_printf(text, "%s %s.\n",
                   text_equal(config->approval, "always")
                       ? "Every command"
                       : "A command that installs, deletes or uses the network",
                   box->conversation ? "waits for the user's approval" : "is refused");
}

static void add_network(const struct toolbox *box, struct buf *text)
{
    const char *usual = doc_text(box->config->network, "default");
    const json_t *allowed = doc_get(box->config->network, "allow");

    if (box->protected) {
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

static int add_accounts(const struct toolbox *box, struct buf *text, struct error *err)
{
    AUTO_JSON json_t *params = json_pack("{s:s}", "conversation", box->conversation);
    struct resource_call call = {.service = box->service,
                                 .db = box->service->db,
                                 .caller = box->caller,
                                 .params = params,
                                 .page = &(struct page){.fetch = SECRET_ACCOUNT_MAX_COUNT}};
    AUTO_JSON json_t *accounts = resource_list(&secret_account_resource, &call, err);

    DOC_EACH (account, accounts)
        if (doc_bool(account, "active"))
            add_account(account, text);
    return accounts ? 0 : -1;
}

static int add_sandbox(const struct toolbox *box, struct buf *text, struct error *err)
{
    add_folders(box, text);
    if (box->conversation && add_attachments(box, text, err) < 0)
        return -1;
    if (!runs_code(box)) {
        add_network(box, text);
        return 0;
    }
    add_libraries(box, text);
    add_limits(box, text);
    add_network(box, text);
    /* An untouched one has no accounts, and may not be the caller's to read yet. */
    if (!box->row || box->protected || box->row->untouched)
        return 0;
    return add_accounts(box, text, err);
}

/* A description is its author's text, and stays on its line. */
static void add_skills(const struct toolbox *box, struct buf *text)
{
    if (!tool_is_offered(box, "load_skill"))
        return;
    buf_puts(text, "When one of these skills fits the task, load it first, and follow it:\n");
    DOC_EACH (skill, box->skills) {
        const char *description = doc_text(skill, "description");
        AUTO_FREE char *start = mem_strndup(
            description, text_head(description, strlen(description), DESCRIPTION_CHARS));

        buf_printf(text, "- %s: ", doc_text(skill, "name"));
        result_text_of_name("", start, text);
        buf_puts(text, "\n");
    }
}

char *prompt_write(const struct toolbox *box, struct error *err)
{
    AUTO_BUF struct buf text = BUF_INIT(PROMPT_MAX);

    if (box->config && add_sandbox(box, &text, err) < 0)
        return NULL;
    if (!runs_code(box))
        buf_puts(&text, "You can't run code here.\n");
    add_skills(box, &text);
    return buf_take(&text);
}
