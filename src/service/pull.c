#include "alcove/service/pull.h"

#include <fcntl.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/gateway/url.h"
#include "alcove/policy/egress_fields.h"
#include "alcove/service/attachment.h"
#include "alcove/service/capacity.h"
#include "alcove/service/grant.h"
#include "alcove/service/protect.h"
#include "alcove/service/workspace.h"

#define SETTING "pull_network"
#define TIMEOUT_MS 120000
#define MAX_AT_ONCE 32
#define MAX_PER_CONVERSATION 8
#define CHUNK_BYTES (256U << 10)
#define BLANKS " \t\r\n"

const struct field pull_fields[] = {
    FIELD("url", STRING, "An http or https link.", .min = 1, .max = URL_MAX_LENGTH,
          .flags = FIELD_REQUIRED),
    FIELD("name", ID, "The attachment's name; by default the one that the server or link gives."),
    FIELD_END_AS("Pull"),
};

/* A URL can carry data out as well as any request. */
static int check_still_allowed(void *data, struct error *err)
{
    const struct pull *pull = data;
    int protected =
        pull->conversation ? protect_is_on(pull->service->db, pull->conversation, err) : 0;

    if (protected < 0 || capacity_keep_reserve(pull->service, 0, err) < 0)
        return -1;
    if (protected)
        return egress_refuse(err, "No link can be pulled while a protected turn or conversation "
                                  "holds documents that may not leave.");
    return service_check_serving(pull->service, err);
}

static struct egress *load_policy(struct service *service, struct error *err)
{
    AUTO_JSON json_t *row = NULL, *network = NULL;

    if (db_row(service->db, &row, err, "SELECT document FROM settings") < 0 ||
        workspace_unseal_company(service, doc_get(row, "document"), err) < 0)
        return NULL;
    network =
        field_show(egress_fields_pull, doc_get(row, "document." SETTING), FIELD_VIEW_INTERNAL);
    return egress_fields_read(network, SETTING, err);
}

static char *trim(const char *text)
{
    size_t length = strlen(text += strspn(text, BLANKS));

    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    return mem_strndup(text, length);
}

static int download(struct pull *pull, const char *link, struct fetch_result *result,
                    struct error *err)
{
    struct service *service = pull->service;
    AUTO(egress_free) struct egress *policy = load_policy(service, err);
    AUTO_FD int file = openat(service->data_dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    AUTO_FREE char *url = trim(link);
    struct fetch_order order = {.url = url,
                                .policy = policy,
                                .fd = file,
                                .max_bytes = pull->max_bytes,
                                .timeout_ms = TIMEOUT_MS,
                                .owner = pull->conversation,
                                .mask = pull->mask,
                                .check = check_still_allowed,
                                .data = pull};

    if (file < 0)
        return error_errno(err, "make a file for the download");
    if (!policy || fetch_download(service->gateway, &order, result, err) < 0)
        return -1;
    return TAKE_FD(file);
}

static int enter(struct pull *pull, struct error *err)
{
    unsigned all = 0, own = 0;
    LOCK(&pull->service->pulls_lock);

    for (struct pull *at = LIST_FIRST(&pull->service->pulls); at; at = LIST_NEXT(at, link)) {
        all++;
        own += pull->conversation && at->conversation == pull->conversation;
    }
    if (all >= MAX_AT_ONCE || own >= MAX_PER_CONVERSATION)
        return error_set(
            err, ERROR_BUSY, "too_many_pulls", "%u links are being pulled %salready; try again",
            all >= MAX_AT_ONCE ? all : own, all >= MAX_AT_ONCE ? "" : "for this conversation ");
    LIST_INSERT_HEAD(&pull->service->pulls, pull, link);
    return 0;
}

static void leave(struct pull *pull)
{
    LOCK(&pull->service->pulls_lock);

    LIST_REMOVE(pull, link);
}

int pull_download(struct pull *pull, const char *link, struct fetch_result *result,
                  struct error *err)
{
    int file;

    if (enter(pull, err) < 0)
        return -1;
    file = download(pull, link, result, err);
    leave(pull);
    return file;
}

static int copy(int file, struct attachment_draft *draft, struct error *err)
{
    AUTO_FREE char *chunk = mem_resize(NULL, CHUNK_BYTES, 1);
    ssize_t got;

    for (off_t at = 0; (got = pread(file, chunk, CHUNK_BYTES, at)) > 0; at += got)
        if (attachment_write(draft, chunk, (size_t)got, err) < 0)
            return -1;
    return got < 0 ? error_errno(err, "read the download") : 0;
}

json_t *pull_attachment(struct service *service, const struct caller *caller, const json_t *of,
                        const json_t *input, bool must_be_new, bool *created, struct error *err)
{
    AUTO(attachment_draft_free) struct attachment_draft *draft = NULL;
    AUTO_JSON json_t *quotable =
        grant_load_quotable(service->db, caller, of, doc_text(of, "config"), err);
    AUTO(mask_release) struct mask *mask = NULL;
    int64_t conversation = doc_int(of, "serial");
    const char *name = doc_text(input, "name");
    double most_mb = doc_number(service->options, "limits.attachment_mb");
    struct pull pull = {service, conversation, .max_bytes = (uint64_t)(most_mb * (1 << 20))};
    struct fetch_result result = {0};
    AUTO_FD int file = -1;

    if (!quotable)
        return NULL;
    mask = grant_mask_quotable(service, caller, of, quotable);
    pull.mask = mask;
    if (name && !(draft = attachment_begin(service, conversation, name, -1, must_be_new, err)))
        return NULL;
    /* The attachment can't always begin sooner, as its name may come last. */
    file = pull_download(&pull, doc_text(input, "url"), &result, err);
    if (file >= 0 && !draft)
        draft = attachment_begin(service, conversation, result.name, -1, must_be_new, err);
    if (file < 0 || !draft || copy(file, draft, err) < 0 ||
        (grant_is_guest(caller, of) && grant_note_guest(service->db, conversation, err) < 0))
        return NULL;
    return attachment_commit(draft, created, err);
}
