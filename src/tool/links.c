/* The tools that pull and publish links. Both can carry data out, so both are operations. */

#include "alcove/base/mem.h"
#include "alcove/service/files/link.h"
#include "alcove/service/files/workdir_file.h"
#include "alcove/service/network/url_download.h"
#include "alcove/tool/tool.h"
#include "tool/result_text.h"

#define NEEDS (TOOL_CODE | TOOL_CONVERSATION | TOOL_UNPROTECTED)

static const json_t *arguments_of(const struct run_job *job)
{
    return doc_get(job->run->body, "arguments");
}

static struct url_download_by_model pull_of(const struct run_job *job)
{
    return (struct url_download_by_model){job->run, job->conversation, job->config,
                                          arguments_of(job)};
}

static int check_pull(const struct run_job *job, struct db *db, struct error *err)
{
    struct url_download_by_model pull = pull_of(job);

    return url_download_check_for_model(&pull, db, err);
}

static char *describe_pull(const json_t *arguments)
{
    AUTO_FREE char *host = url_download_host(doc_text(arguments, "url"));

    return mem_printf("Sends the whole link to %s, and downloads a file.", host ? host : "nobody");
}

static int perform_pull(const struct run_job *job, struct buf *text, struct error *err)
{
    struct url_download_by_model pull = pull_of(job);
    AUTO_JSON json_t *attachment = url_download_for_model(&pull, err);

    if (!attachment)
        return -1;
    buf_puts(text, "Saved ");
    result_text_of_name("", doc_text(attachment, "path"), text);
    buf_puts(text, ", ");
    result_text_of_size(doc_int(attachment, "size"), text);
    buf_puts(text, ".\n");
    return 0;
}

static int check_publishing(const struct run_job *job, struct db *db, struct error *err)
{
    AUTO_FREE char *path = workdir_file_resolve_for_model(doc_text(arguments_of(job), "path"), err);
    int protected = path ? conversation_is_protected(db, job->run->conversation, err) : -1;

    if (protected > 0)
        return error_set(err, ERROR_FORBIDDEN, "protected",
                         "no link can be published, since documents that may not leave were read");
    return protected;
}

static char *describe_publishing(const json_t *arguments)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"day", 86400}, {"hour", 3600}, {"minute", 60}, {"second", 1}};
    double seconds = doc_number(arguments, "expires_in_s");
    size_t i = 0;

    while (i + 1 < COUNT_OF(units) && seconds < units[i].seconds)
        i++;
    return mem_printf("Makes a link by which anyone can download the file for %.3g %s%s.",
                      seconds / units[i].seconds, units[i].name,
                      seconds < units[i].seconds || seconds > units[i].seconds ? "s" : "");
}

static int perform_publishing(const struct run_job *job, struct buf *text, struct error *err)
{
    const struct run *run = job->run;
    AUTO_JSON json_t *link =
        link_publish(run->service, &run->caller, job->conversation, arguments_of(job), true, err);

    if (!link)
        return -1;
    buf_printf(text, "%s%s\nAnyone with this link can download the file until %s.\n",
               *doc_text(link, "url") == '/' ? job->plan.api_url : "", doc_text(link, "url"),
               doc_text(link, "expires_at"));
    return 0;
}

const struct tool link_tools[] = {
    {"pull_link",
     "Download a link into /workspace/uploads: one that the user gave in this turn, exactly as it "
     "was written, or one on a host that the computer can reach.",
     url_download_fields, NEEDS, false, tool_operate,
     .operation = {check_pull, describe_pull, perform_pull}},
    {"publish_file",
     "Make a link by which anyone can download a file for a while. Use it only when a link is "
     "asked for.",
     link_request_fields, NEEDS, false, tool_operate,
     .operation = {check_publishing, describe_publishing, perform_publishing}},
    {0},
};
