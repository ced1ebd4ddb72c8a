#include "alcove/service/network/url_download.h"

#include <fcntl.h>
#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_fields.h"
#include "alcove/egress/egress_override.h"
#include "alcove/net/url.h"
#include "alcove/service/files/attachment.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/service/tenancy/workspace.h"
#include "service/secrets/secret_set.h"

#define SETTING "pull_network"
#define TIMEOUT_MS 120000
#define MAX_AT_ONCE 32
#define MAX_PER_CONVERSATION 8
#define CHUNK_BYTES (256U << 10)
#define BLANKS " \t\r\n"

const struct field url_download_fields[] = {
    FIELD("url", STRING, "An http or https link.", .min = 1, .max = URL_MAX_LENGTH,
          .flags = FIELD_REQUIRED),
    FIELD("name", ID, "The attachment's name; by default the one that the server or link gives."),
    FIELD_END_AS("Pull"),
};

/* A URL can carry data out as well as any request. */
static int check_unprotected(struct db *db, int64_t conversation, struct error *err)
{
    int protected = conversation ? conversation_is_protected(db, conversation, err) : 0;

    if (protected > 0)
        return egress_refuse(err, "No link can be pulled while a protected turn or conversation "
                                  "holds documents that may not leave.");
    return protected;
}

/* The parameters for the gateway, with the policies that it points to. */
struct fetch_state {
    const struct url_download *download;
    struct fetch_params params;
    struct egress *own, *company;
};

static void release_policies(struct fetch_state *fetch)
{
    egress_free(TAKE(fetch->own));
    egress_free(TAKE(fetch->company));
}

#define AUTO_FETCH __attribute__((cleanup(release_policies)))

static int check_still_allowed(void *data, struct error *err)
{
    const struct url_download *download = ((struct fetch_state *)data)->download;

    if (check_unprotected(download->service->db, download->conversation, err) < 0 ||
        capacity_keep_reserve(download->service, 0, err) < 0 ||
        service_check_serving(download->service, err) < 0)
        return -1;
    if (download->by_model && download->by_model->run->stop_as != RUN_RUNNING)
        return error_set(err, ERROR_CONFLICT, "cancelled", "The pull was cancelled.");
    return 0;
}

static struct egress *load_policy(struct service *service, struct db *db, struct error *err)
{
    AUTO_JSON json_t *row = NULL, *network = NULL;

    if (db_row(db, &row, err, "SELECT document FROM settings") < 0 ||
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

/* One that is no whole URL in some other way is kept, so that people's prose can't fail a turn. */
static int check_listed_link(json_t **value, struct error *err)
{
    AUTO_FREE char *url = trim(json_string_value(*value));

    if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
        return error_field(err, "", "must begin with http:// or https://");
    json_decref(*value);
    *value = json_string(url);
    return 0;
}

const struct field url_download_listed_link = {
    .type = FIELD_TYPE_STRING, .max = URL_MAX_LENGTH, .check = check_listed_link};

char *url_download_host(const char *link)
{
    AUTO_FREE char *text = trim(link);
    AUTO(url_release) struct url *url = &(struct url){0};

    return url_parse(text, url) ? mem_strdup(url->host.text) : NULL;
}

/* What the conversation's sandbox has, with E2B's rules for it. Stays NULL for a listed link. */
static int load_own_policy(const struct url_download_by_model *by_model, struct db *db,
                           struct egress **policy, struct error *err)
{
    const struct run *run = by_model->run;
    AUTO_FREE char *url = trim(doc_text(by_model->input, "url"));
    struct reference which = {by_model->config->id, by_model->config->serial};
    int listed =
        db_exists(db, err, "SELECT 1 FROM turns, json_each(links) WHERE serial = ? AND value = ?",
                  run->turn, url);
    AUTO_CONFIG struct config *config = NULL;
    AUTO_JSON json_t *e2b = NULL;

    if (listed != 0)
        return listed;
    /* One that was deleted meanwhile reads as a policy that allows nothing. */
    if (config_load(run->service, db, by_model->conversation->workspace, which, &config, err) < 0)
        return -1;
    *policy = egress_fields_read(
        config ? config->network : NULL,
        text_equal(which.id, CONFIG_SYSTEM_DEFAULT) ? "system_default_network" : "network", err);
    if (!*policy || db_row(db, &e2b, err, "SELECT narrowing FROM rentals WHERE conversation = ?",
                           run->conversation) < 0)
        return -1;
    (*policy)->override = egress_override_read(doc_get(e2b, "narrowing"), err);
    return (*policy)->override ? 0 : -1;
}

static int load_policies(struct fetch_state *fetch, struct db *db, struct error *err)
{
    const struct url_download *download = fetch->download;

    release_policies(fetch);
    if ((download->by_model && load_own_policy(download->by_model, db, &fetch->own, err) < 0) ||
        !(fetch->company = load_policy(download->service, db, err)))
        return -1;
    fetch->params.policy = fetch->own ? fetch->own : fetch->company;
    fetch->params.second_policy = fetch->own ? fetch->company : NULL;
    return 0;
}

static int renew_policies(void *data, struct error *err)
{
    struct fetch_state *fetch = data;

    return load_policies(fetch, fetch->download->service->db, err);
}

static int enter(struct url_download *download, struct error *err)
{
    unsigned all = 0, own = 0;
    LOCK(&download->service->downloads_lock);

    for (struct url_download *at = LIST_FIRST(&download->service->downloads); at;
         at = LIST_NEXT(at, link)) {
        all++;
        own += download->conversation && at->conversation == download->conversation;
    }
    if (all >= MAX_AT_ONCE || own >= MAX_PER_CONVERSATION)
        return error_set(
            err, ERROR_BUSY, "too_many_pulls", "%u links are being pulled %salready; try again",
            all >= MAX_AT_ONCE ? all : own, all >= MAX_AT_ONCE ? "" : "for this conversation ");
    LIST_INSERT_HEAD(&download->service->downloads, download, link);
    return 0;
}

int url_download(struct url_download *download, const char *link, struct fetch_result *result,
                 struct error *err)
{
    struct service *service = download->service;
    AUTO_FD int file = openat(service->data_dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    AUTO_FREE char *url = trim(link);
    AUTO_FETCH struct fetch_state fetch = {download, .params = {.url = url,
                                                                .fd = file,
                                                                .max_bytes = download->max_bytes,
                                                                .timeout_ms = TIMEOUT_MS,
                                                                .owner = download->conversation,
                                                                .mask = download->mask,
                                                                .check = check_still_allowed,
                                                                .renew = renew_policies,
                                                                .data = &fetch}};
    int status;

    if (file < 0)
        return error_errno(err, "make a file for the download");
    if (enter(download, err) < 0)
        return -1;
    status = fetch_download(service->gateway, &fetch.params, result, err);
    LOCK(&service->downloads_lock);
    LIST_REMOVE(download, link);
    return status < 0 ? -1 : TAKE_FD(file);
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

/* `download` needs only its service, and `by_model` if it is a model's. */
static json_t *attach(struct url_download download, const struct caller *caller,
                      const struct conversation *conversation, const json_t *input,
                      bool must_be_new, bool *created, struct error *err)
{
    struct service *service = download.service;
    AUTO(attachment_draft_free) struct attachment_draft *draft = NULL;
    AUTO_JSON json_t *quotable =
        secret_set_load_quotable(service->db, caller, conversation, conversation->config.id, err);
    AUTO(mask_unref) struct mask *mask = NULL;
    int64_t serial = conversation->serial;
    const char *name = doc_text(input, "name");
    double most_mb = doc_number(service->options, "limits.attachment_mb");
    struct fetch_result result = {0};
    AUTO_FD int file = -1;

    if (!quotable)
        return NULL;
    mask = secret_set_mask_quotable(service, caller, conversation, quotable);
    download.mask = mask;
    download.conversation = serial;
    download.max_bytes = (uint64_t)(most_mb * (1 << 20));
    if (name && !(draft = attachment_begin(service, serial, name, -1, must_be_new, err)))
        return NULL;
    /* The attachment can't always begin sooner, as its name may come last. */
    file = url_download(&download, doc_text(input, "url"), &result, err);
    if (file >= 0 && !draft)
        draft = attachment_begin(service, serial, result.name, -1, must_be_new, err);
    if (file < 0 || !draft || copy(file, draft, err) < 0 ||
        (conversation_is_non_owner(caller, conversation) &&
         conversation_note_non_owner(service->db, serial, err) < 0))
        return NULL;
    return attachment_commit(draft, created, err);
}

json_t *url_download_attachment(struct service *service, const struct caller *caller,
                                const struct conversation *conversation, const json_t *input,
                                bool must_be_new, bool *created, struct error *err)
{
    return attach((struct url_download){.service = service}, caller, conversation, input,
                  must_be_new, created, err);
}

int url_download_check_for_model(const struct url_download_by_model *by_model, struct db *db,
                                 struct error *err)
{
    const struct run *run = by_model->run;
    AUTO_FREE char *url = trim(doc_text(by_model->input, "url"));
    struct url_download download = {.service = run->service, .by_model = by_model};
    AUTO_FETCH struct fetch_state fetch = {
        &download, .params = {.url = url, .owner = run->conversation, .mask = run->mask}};

    if (check_unprotected(db, run->conversation, err) < 0 || load_policies(&fetch, db, err) < 0)
        return -1;
    if (fetch_check_url(run->service->gateway, &fetch.params, err) == 0)
        return 0;
    return fetch.own && err->kind == ERROR_FORBIDDEN
               ? error_wrap(err, "This is not exactly a link that the user gave in this turn")
               : -1;
}

json_t *url_download_for_model(const struct url_download_by_model *by_model, struct error *err)
{
    struct run *run = by_model->run;
    bool created;

    return attach((struct url_download){.service = run->service, .by_model = by_model},
                  &run->caller, by_model->conversation, by_model->input, true, &created, err);
}
