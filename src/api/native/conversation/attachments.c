/* The files that are kept outside the sandbox: attachments, and artifacts. */

#include "alcove/base/text.h"
#include "alcove/service/core/media_type.h"
#include "alcove/service/files/attachment.h"
#include "alcove/service/lifecycle/output_delivery.h"
#include "alcove/service/network/url_download.h"
#include "alcove/service/outputs/artifact.h"
#include "alcove/service/storage/attachment_blob.h"
#include "api/native/conversation/conversations.h"
#include "api/native/resources.h"

static const struct field upload_headers[] = {
    FIELD("If-None-Match", STRING, "With `*`, go on only if there is none of this name."),
    FIELD_END,
};

static const struct field artifact_filter_fields[] = {
    FIELD("run", ID, "Only this run's."),
    FIELD("turn", ID, "Only this turn's."),
    FIELD("latest", BOOL, "Only those that no newer one supersedes.", .fallback = "false"),
    FIELD_END,
};

static int write_upload(void *draft, const void *bytes, size_t length, struct error *err)
{
    return attachment_write(draft, bytes, length, err);
}

static void release_upload(void *draft)
{
    attachment_draft_free(draft);
}

static int begin_upload(struct request *request, struct error *err)
{
    int must_be_new = resources_must_be_new(request, err);
    struct attachment_draft *draft;
    int64_t serial;

    if (must_be_new < 0 || request_open_target(request, ROUTE_USE_CONVERSATION, err) < 0)
        return -1;
    serial = request->conversation->serial;
    draft = attachment_begin(request->service, serial, request_param(request, "name"),
                             request_length(request), must_be_new, err);
    if (!draft)
        return -1;
    request_receive(request, (struct request_sink){draft, write_upload, release_upload});
    if (conversation_is_non_owner(&request->caller, request->conversation))
        return conversation_note_non_owner(request->db, serial, err);
    return 0;
}

/* The route's target confirms that the caller still has access after the upload. */
static int put_attachment(struct request *request, struct error *err)
{
    bool created = false;
    json_t *shown = attachment_commit(request_received(request), &created, err);

    return reply_json(request, created ? 201 : 200, shown);
}

static int pull_link(struct request *request, struct error *err)
{
    int must_be_new = resources_must_be_new(request, err);
    bool created = false;
    json_t *shown;

    if (must_be_new < 0 || request_open_target(request, ROUTE_USE_CONVERSATION, err) < 0)
        return -1;
    shown = url_download_attachment(request->service, &request->caller, request->conversation,
                                    request->body, must_be_new, &created, err);
    return reply_json(request, created ? 201 : 200, shown);
}

static char *find_name(struct request *request, struct error *err)
{
    return attachment_find_name(request->db, request->conversation->serial,
                                request_param(request, "name"), err);
}

static int get_attachment(struct request *request, struct error *err)
{
    AUTO_FREE char *name = find_name(request, err);
    struct blob *blob;

    if (!name)
        return -1;
    blob = attachment_blob_open(request->service, request->conversation->serial, name, err);
    return conversations_reply_blob(request, blob, name, media_type_of(name), err);
}

static int delete_attachment(struct request *request, struct error *err)
{
    AUTO_FREE char *name = find_name(request, err);

    return name ? attachment_delete(request->service, request->conversation->serial, name, err)
                : -1;
}

static int list_attachments(struct request *request, struct error *err)
{
    return reply_page(
        request, attachment_list(request->db, request->conversation->serial, &request->page, err));
}

static int list_artifacts(struct request *request, struct error *err)
{
    struct service *service = request->service;
    int64_t serial = request->conversation->serial;
    json_t *rows;
    struct error unnoted; /* a later reply then has them again */

    if (!request->page.after_number)
        output_delivery_before_listing(service, serial);
    if (!(rows = artifact_list(service->db, request->conversation, request->query, &request->page,
                               err)))
        return -1;
    rows = page_finish(&request->page, rows);
    artifact_note_listed(service->db, serial, doc_get(rows, "items"), &unnoted);
    return reply_json(request, 200, rows);
}

static int get_artifact(struct request *request, struct error *err)
{
    AUTO_JSON json_t *artifact = NULL;
    struct blob *blob = artifact_open(request->service, request->conversation->serial,
                                      request_param(request, "artifact"), &artifact, err);

    if (!blob)
        return -1;
    return conversations_reply_blob(request, blob, text_last_part(doc_text(artifact, "name")),
                                    doc_text(artifact, "media_type"), err);
}

static int delete_artifact(struct request *request, struct error *err)
{
    return artifact_delete(request->service, &request->caller, request->conversation,
                           request_param(request, "artifact"), err);
}

#define ATTACHMENT NATIVE_C "/attachments/{name}"

const struct route attachments_routes[] = {
    {"GET", NATIVE_C "/attachments", "listAttachments", "List the attachments", NATIVE_C_READ,
     .reply = attachment_fields, .paged = true, .handler = list_attachments},
    {"POST", NATIVE_C "/attachments", "pullAttachment", "Download a link as an attachment",
     .roles = ROLE_ANY, .statuses = {200, 201}, .headers = upload_headers,
     .body = url_download_fields, .reply = attachment_fields, .handler = pull_link},
    {"PUT", ATTACHMENT, "putAttachment", "Upload a file, which code finds in /workspace/uploads",
     NATIVE_C_READ, .statuses = {200, 201}, .headers = upload_headers, .reply = attachment_fields,
     .begin = begin_upload, .handler = put_attachment},
    {"GET", ATTACHMENT, "getAttachment", "Download an attachment", NATIVE_C_READ,
     CONVERSATIONS_BLOB, .handler = get_attachment},
    {"DELETE", ATTACHMENT, "deleteAttachment", "Delete an attachment, from the sandbox too",
     NATIVE_C_READ, .statuses = {204}, .handler = delete_attachment},

    {"GET", NATIVE_C "/artifacts", "listArtifacts", "List the artifacts, oldest first",
     NATIVE_C_READ, .query = artifact_filter_fields, .reply = artifact_fields, .paged = true,
     .handler = list_artifacts},
    {"GET", NATIVE_C "/artifacts/{artifact}", "getArtifact", "Download an artifact", NATIVE_C_READ,
     CONVERSATIONS_BLOB, .handler = get_artifact},
    {"DELETE", NATIVE_C "/artifacts/{artifact}", "deleteArtifact",
     "Delete an artifact, but not its file in the sandbox", NATIVE_C_READ, .statuses = {204},
     .handler = delete_artifact},
    {0},
};
