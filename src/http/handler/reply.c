#include "alcove/http/handler/reply.h"

#include <ctype.h>
#include <string.h>

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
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

int reply_status(struct request *request, int status)
{
    request->exchange->status = status;
    return 0;
}

int reply_empty(struct request *request)
{
    return reply_status(request, MHD_HTTP_NO_CONTENT);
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
static void add_disposition(struct request *request, const char *name)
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
        for (const char *at = whole; *at; at++) {
            if (isalnum((unsigned char)*at) || strchr("-._~", *at))
                buf_append(&value, at, 1);
            else
                buf_printf(&value, "%%%02X", (unsigned char)*at);
        }
    }
    reply_header(request, "Content-Disposition", buf_text(&value));
}

static int set_source(struct request *request, const char *media_type, int64_t length,
                      struct reply_source source)
{
    reply_header(request, "Content-Type", media_type ? media_type : "application/octet-stream");
    request->exchange->status = MHD_HTTP_OK;
    request->exchange->source = source;
    request->exchange->length = length;
    return 0;
}

int reply_stream(struct request *request, struct reply_download download,
                 struct reply_source source)
{
    add_disposition(request, download.name);
    return set_source(request, download.media_type, download.length, source);
}

static ssize_t read_fd(void *fd, void *bytes, size_t size, struct error *err)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(*(int *)fd, bytes, size));

    return got < 0 ? error_errno(err, "read a file") : got;
}

static void release_fd(void *fd)
{
    scope_close(fd);
    free(fd);
}

int reply_fd(struct request *request, struct reply_download download, int fd)
{
    int *held = NEW(int);

    *held = fd;
    return reply_stream(request, download, (struct reply_source){held, read_fd, release_fd});
}

static ssize_t read_embedded(void *context, void *bytes, size_t size, struct error *err)
{
    const char **next = context;

    (void)err;
    memcpy(bytes, *next, size); /* the server asks for no more than the length */
    *next += size;
    return (ssize_t)size;
}

int reply_embedded(struct request *request, const char *media_type, const char *bytes, size_t size)
{
    const char **next = NEW(const char *);

    *next = bytes;
    return set_source(request, media_type, (int64_t)size,
                      (struct reply_source){next, read_embedded, free});
}

struct owned_text {
    const char *next; /* first, for read_embedded() */
    char *text;
};

static void release_text(void *context)
{
    free(((struct owned_text *)context)->text);
    free(context);
}

int reply_text(struct request *request, const char *media_type, char *text)
{
    struct owned_text *owned = NEW(struct owned_text);

    owned->next = owned->text = text;
    return set_source(request, media_type, (int64_t)strlen(text),
                      (struct reply_source){owned, read_embedded, release_text});
}

struct event_stream {
    struct reply_events events;
    char *text; /* of the event that is being sent */
    size_t length, sent;
    bool ended;
};

static void pull_event(struct event_stream *stream)
{
    AUTO_JSON json_t *data = NULL;
    AUTO_FREE char *line = NULL;
    struct error err = {0};
    const char *name = "message";
    int status = stream->events.next(stream->events.context, &name, &data, &err);

    stream->ended = status <= 0;
    if (status == 0)
        return;
    if (status < 0) {
        if (err.kind == ERROR_INTERNAL)
            log_error("an event stream failed: %s", err.detail);
        json_decref(data);
        data = reply_problem(&err);
        name = "error";
    }
    line = data ? doc_print(data) : NULL;
    free(stream->text);
    stream->text = line ? mem_printf("event: %s\ndata: %s\n\n", name, line) : mem_strdup(":\n\n");
    stream->length = strlen(stream->text);
    stream->sent = 0;
}

static ssize_t read_events(void *context, void *bytes, size_t size, struct error *err)
{
    struct event_stream *stream = context;

    (void)err;
    if (stream->sent == stream->length && !stream->ended)
        pull_event(stream);
    if (size > stream->length - stream->sent)
        size = stream->length - stream->sent;
    if (size > 0)
        memcpy(bytes, stream->text + stream->sent, size);
    stream->sent += size;
    return (ssize_t)size;
}

static void release_events(void *context)
{
    struct event_stream *stream = context;

    if (stream->events.release)
        stream->events.release(stream->events.context);
    free(stream->text);
    free(stream);
}

int reply_events(struct request *request, struct reply_events events)
{
    struct event_stream *stream = NEW(struct event_stream);

    stream->events = events;
    reply_header(request, "X-Accel-Buffering", "no"); /* or nginx holds the events back */
    return set_source(request, "text/event-stream", REPLY_UNKNOWN_LENGTH,
                      (struct reply_source){stream, read_events, release_events});
}
