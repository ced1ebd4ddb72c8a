#include "alcove/http/handler/reply.h"

#include <ctype.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/mask/secret_encodings.h"
#include "http/handler/exchange.h"

#define NAME_MAX_BYTES 1024

const struct field reply_problem_fields[] = {
    FIELD("type", STRING, "Always `about:blank`; `code` tells problems apart."),
    FIELD("title", STRING, "The HTTP status in words."),
    FIELD("status", INT, "The HTTP status.", .min = 400, .max = 599),
    FIELD("code", STRING, "What went wrong, for programs. It never changes."),
    FIELD("detail", STRING, "What went wrong and what to do, for people."),
    FIELD("field", STRING, "The dotted path of the field at fault.", .flags = FIELD_OPTIONAL),
    FIELD_END_AS("Problem"),
};

json_t *reply_problem(const struct error *err)
{
    json_t *problem = json_pack("{s:s, s:s, s:i, s:o, s:o}", "type", "about:blank", "title",
                                MHD_get_reason_phrase_for(err->kind), "status", (int)err->kind,
                                "code", doc_string(err->code), "detail", doc_string(err->detail));

    if (*err->field)
        doc_set_text(problem, "field", err->field);
    return problem;
}

int reply_json(struct request *request, int status, json_t *doc)
{
    if (!doc)
        return -1;
    request->exchange->status = status;
    request->exchange->doc = doc;
    return 0;
}

int reply_page(struct request *request, json_t *rows)
{
    return rows ? reply_json(request, MHD_HTTP_OK, page_finish(&request->page, rows)) : -1;
}

int reply_list(struct request *request, json_t *items)
{
    return reply_json(request, MHD_HTTP_OK, json_pack("{s:o, s:n}", "items", items, "next_cursor"));
}

int reply_status(struct request *request, int status)
{
    request->exchange->status = status;
    return 0;
}

static void put(json_t **object, const char *name, json_t *value)
{
    if (!*object)
        *object = json_object();
    json_object_set_new(*object, name, value);
}

void reply_header(struct request *request, const char *name, const char *value)
{
    put(&request->exchange->headers, name, doc_string(value));
}

void reply_problem_member(struct request *request, const char *name, json_t *value)
{
    put(&request->exchange->problem_members, name, value);
}

/* RFC 6266: the name in ASCII for old clients, and then whole, as RFC 8187 writes it. */
void reply_disposition(struct request *request, const char *name)
{
    AUTO_BUF struct buf value = BUF_INIT(5 * (size_t)NAME_MAX_BYTES);
    char whole[NAME_MAX_BYTES];

    buf_puts(&value, "attachment");
    if (name && *name) {
        TEXT_COPY(whole, name);
        buf_puts(&value, "; filename=\"");
        for (const char *at = whole; *at; at++)
            if ((*at & 0xc0) != 0x80)
                buf_append(&value,
                           isprint((unsigned char)*at) && !strchr("\"\\/%;", *at) ? at : "_", 1);
        buf_puts(&value, "\"; filename*=UTF-8''");
        secret_encodings_percent(whole, "", &value);
    }
    reply_header(request, "Content-Disposition", buf_text(&value));
}

int reply_source(struct request *request, const char *media_type, int64_t length,
                 struct reply_source source)
{
    reply_header(request, "Content-Type", media_type ? media_type : "application/octet-stream");
    request->exchange->status = MHD_HTTP_OK;
    request->exchange->source = source;
    request->exchange->length = length;
    return 0;
}

int reply_download(struct request *request, struct reply_download download,
                   struct reply_source source)
{
    reply_disposition(request, download.name);
    return reply_source(request, download.media_type, download.length, source);
}

struct memory_source {
    const char *next;
    void *owned;
};

static ssize_t read_memory(void *context, void *bytes, size_t size, struct error *err)
{
    struct memory_source *source = context;

    (void)err;
    memcpy(bytes, source->next, size); /* the server asks for no more than the length */
    source->next += size;
    return (ssize_t)size;
}

static void release_memory(void *context)
{
    free(((struct memory_source *)context)->owned);
    free(context);
}

int reply_bytes(struct request *request, const char *media_type, const char *bytes, size_t size,
                void *owned)
{
    struct memory_source *source = NEW(struct memory_source);

    *source = (struct memory_source){bytes, owned};
    return reply_source(request, media_type, (int64_t)size,
                        (struct reply_source){source, read_memory, release_memory});
}
