/* Artifacts as MCP's images, links and resources. */
#include <string.h>
#include <sys/param.h>

#include "alcove/base/text.h"
#include "alcove/crypto/base64.h"
#include "alcove/mask/secret_encodings.h"
#include "alcove/service/outputs/artifact.h"
#include "alcove/tool/image.h"
#include "api/mcp/mcp.h"

#define RESOURCE_MAX (32U << 20)
#define MOST_IMAGES 8 /* in one result; further ones are links */
#define PAGE 100
#define FIRST_WITH_LINKS "2025-06-18"

static int load(struct mcp_call *call, int64_t conversation, const char *id, struct buf *bytes,
                json_t **row, struct error *err)
{
    AUTO(blob_close)
    struct blob *blob = artifact_open(call->toolbox.service, conversation, id, row, err);
    char chunk[16384];
    ssize_t got;

    if (!blob)
        return -1;
    if (blob->size > bytes->limit)
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "it has more than %zu MB; download it from its URI", bytes->limit >> 20);
    while ((got = blob->ops->read(blob, chunk, sizeof(chunk), err)) > 0)
        buf_append(bytes, chunk, (size_t)got);
    return (int)got;
}

static json_t *describe(const struct mcp_call *call, const json_t *artifact)
{
    return json_pack("{s:s+, s:O, s:O, s:O}", "uri", call->api_url, doc_text(artifact, "url"),
                     "name", doc_get(artifact, "name"), "mimeType", doc_get(artifact, "media_type"),
                     "size", doc_get(artifact, "size"));
}

static bool is_image(const struct mcp_call *call, const json_t *artifact)
{
    static const char *const types[] = {"image/png", "image/jpeg", "image/gif", "image/webp"};

    for (size_t i = 0; i < COUNT_OF(types) && call->result.run; i++)
        if (text_equal(doc_text(artifact, "media_type"), types[i]))
            return true;
    return false;
}

static ssize_t read_blob(void *context, void *bytes, size_t size, struct error *err)
{
    struct blob *blob = context;

    return blob->ops->read(blob, bytes, size, err);
}

/* As image_attach(). An artifact has been searched for secrets already. */
static int attach(struct mcp_call *call, struct image_scaler *scaler, const json_t *artifact,
                  size_t most_bytes, struct error *err)
{
    const char *included = doc_text(artifact, "content_base64");
    struct image_source source = {doc_text(artifact, "name"), .page = 1, .most_bytes = most_bytes};
    AUTO_BUF struct buf bytes = BUF_INIT(included ? strlen(included) : 0);
    AUTO(blob_close) struct blob *blob = NULL;
    AUTO_JSON json_t *row = NULL;
    struct image_bytes rest;

    if (included) {
        if (!base64_decode(included, &bytes))
            return error_internal(err, "its bytes are malformed");
        rest = (struct image_bytes){buf_text(&bytes), bytes.length};
        source.file = image_file_of(&rest);
    } else {
        blob = artifact_open(call->toolbox.service, call->result.run->conversation,
                             doc_text(artifact, "id"), &row, err);
        if (!blob)
            return -1;
        source.file = (struct secret_search_file){blob, read_blob, blob->size};
    }
    return image_attach(scaler, &source, &call->result, err);
}

/* What each image may take, where they would be too much together. */
static size_t share_of_bytes(const struct mcp_call *call)
{
    size_t count = 0, total = 0;

    DOC_EACH (item, call->result.artifacts)
        if (count < MOST_IMAGES && is_image(call, item)) {
            count++;
            total += MIN((size_t)doc_int(item, "size"), IMAGE_MAX_BYTES);
        }
    return total > IMAGE_MAX_BYTES_TOGETHER ? IMAGE_MAX_BYTES_TOGETHER / count : IMAGE_MAX_BYTES;
}

/* Gives whether the client has the very file now. */
static bool add_as_image(struct mcp_call *call, struct image_scaler *scaler, const json_t *artifact,
                         size_t most_bytes)
{
    struct error err;
    int is_original = attach(call, scaler, artifact, most_bytes, &err);

    if (is_original < 0) {
        AUTO_FREE char *name = doc_dump(doc_get(artifact, "name"));

        buf_printf(&call->result.text, "[You can't see %s: %s.]\n", name,
                   err.kind == ERROR_INTERNAL ? "it could not be read" : err.detail);
    }
    return is_original > 0;
}

/* A one-shot's are kept nowhere, so they come whole. */
static json_t *embed(const json_t *artifact)
{
    AUTO_BUF struct buf uri = BUF_INIT(16384);

    buf_puts(&uri, "file://");
    secret_encodings_percent(doc_text(artifact, "path"), "/", &uri);
    return json_pack("{s:s, s:{s:s, s:O, s:O}}", "type", "resource", "resource", "uri",
                     buf_text(&uri), "mimeType", doc_get(artifact, "media_type"), "blob",
                     doc_get(artifact, "content_base64"));
}

static void add_as_link(const struct mcp_call *call, const json_t *artifact, json_t *content)
{
    json_t *link = doc_text(artifact, "url") ? describe(call, artifact) : NULL;

    if (!link) {
        json_array_append_new(content, embed(artifact));
    } else if (strcmp(call->revision, FIRST_WITH_LINKS) >= 0) {
        doc_set_text(link, "type", "resource_link");
        json_array_append(content, link);
    } else {
        json_array_append_new(
            content, json_pack("{s:s, s:O}", "type", "text", "text", doc_get(link, "uri")));
    }
    json_decref(link);
}

void mcp_resources_add_files(struct mcp_call *call, json_t *content)
{
    AUTO_IMAGE_SCALER struct image_scaler scaler = image_scaler_for(&call->toolbox);
    size_t most_bytes = share_of_bytes(call), tried = 0;

    DOC_EACH (item, call->result.artifacts)
        if (!is_image(call, item) || ++tried > MOST_IMAGES ||
            !add_as_image(call, &scaler, item, most_bytes))
            add_as_link(call, item, content);
    DOC_EACH (item, call->result.images)
        json_array_append_new(content, json_pack("{s:s, s:O, s:O}", "type", "image", "mimeType",
                                                 doc_get(item, "media_type"), "data",
                                                 doc_get(item, "data")));
}

json_t *mcp_resources_list(struct mcp_call *call, struct error *err)
{
    AUTO_JSON json_t *query = json_pack("{s:i, s:s*}", "limit", PAGE, "cursor",
                                        doc_unchecked_text(call->params, "cursor"));
    AUTO_JSON json_t *listed = NULL;
    json_t *rows;
    struct page page;

    if (mcp_conversation_open(call, err) < 0 || page_read(query, &page, err) < 0)
        return NULL;
    rows = call->toolbox.found
               ? artifact_list(call->toolbox.service->db, call->toolbox.found, NULL, &page, err)
               : json_array();
    if (!rows)
        return NULL;
    listed = page_finish(&page, rows);
    rows = json_array();
    DOC_EACH (row, doc_get(listed, "items"))
        json_array_append_new(rows, describe(call, row));
    return json_pack("{s:o, s:s*}", "resources", rows, "nextCursor",
                     doc_text(listed, "next_cursor"));
}

/* Only the artifact's id counts, and only in the call's own conversation. */
json_t *mcp_resources_read(struct mcp_call *call, struct error *err)
{
    const char *uri = doc_unchecked_text(call->params, "uri");
    AUTO_BUF struct buf bytes = BUF_INIT(RESOURCE_MAX);
    AUTO_FREE char *encoded = NULL;
    AUTO_JSON json_t *row = NULL;

    if (mcp_conversation_open(call, err) < 0 || load(call, conversation_serial(call->toolbox.found),
                                                     text_last_part(uri), &bytes, &row, err) < 0)
        return NULL;
    encoded = base64_encode(buf_text(&bytes), bytes.length);
    return json_pack("{s:[{s:s, s:O, s:s}]}", "contents", "uri", uri, "mimeType",
                     doc_get(row, "media_type"), "blob", encoded);
}
