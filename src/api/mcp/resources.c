/* Artifacts as MCP's images, links and resources. */
#include <string.h>

#include "alcove/base/text.h"
#include "alcove/crypto/base64.h"
#include "alcove/mask/secret_encodings.h"
#include "alcove/service/outputs/artifact.h"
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

/* One that can't be read becomes a link, which tells its reader why. */
static bool add_as_image(struct mcp_call *call, const json_t *artifact)
{
    const char *included = doc_text(artifact, "content_base64");
    const struct run *run = call->result.run;
    AUTO_BUF struct buf bytes = BUF_INIT(TOOL_IMAGE_MAX);
    AUTO_JSON json_t *row = NULL;
    struct error unread;

    if (!run || json_array_size(call->result.images) >= MOST_IMAGES ||
        !text_starts(doc_text(artifact, "media_type"), "image/") ||
        doc_int(artifact, "size") > TOOL_IMAGE_MAX)
        return false;
    if (included
            ? !base64_decode(included, &bytes)
            : load(call, run->conversation, doc_text(artifact, "id"), &bytes, &row, &unread) < 0)
        return false;
    return tool_add_image(&call->result, buf_text(&bytes), bytes.length);
}

/* A one-shot's are kept nowhere, so they come whole. */
static json_t *embed(const json_t *artifact)
{
    AUTO_BUF struct buf uri = BUF_INIT(16384);

    buf_puts(&uri, "file:///workspace/outputs/");
    secret_encodings_percent(doc_text(artifact, "name"), "/", &uri);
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
    DOC_EACH (item, call->result.artifacts)
        if (!add_as_image(call, item))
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
