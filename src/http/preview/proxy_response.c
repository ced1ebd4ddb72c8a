#include "http/preview/proxy_response.h"

#include "alcove/gateway/inspect/http1_parser.h"

#define MOST_INTERIM 16

void proxy_response_init(struct proxy_response *response, bool is_for_head)
{
    *response = (struct proxy_response){.body = BUF_INIT(PROXY_RESPONSE_MAX_PIECE),
                                        .parser = http1_parser_new(HTTP1_PARSER_RESPONSE),
                                        .is_for_head = is_for_head};
}

static int refuse(const char *why, struct error *err)
{
    return error_set(err, ERROR_UPSTREAM, "preview_failed",
                     "the server in the sandbox gave no usable HTTP answer: %s", why);
}

/* Reads up to the end of one head, and passes over an interim one. */
static ssize_t read_head(struct proxy_response *response, const char *bytes, size_t length,
                         struct error *err)
{
    ssize_t used = http1_parser_read_head(response->parser, bytes, length);
    const struct http_head *head = http1_parser_head(response->parser);

    if (used < 0)
        return refuse(http1_parser_fault(response->parser), err);
    if (!head)
        return used;
    if (head->status < 100)
        return refuse("its status is not one of HTTP's", err);
    if (head->headers.length > PROXY_RESPONSE_MAX_HEADERS || response->interim > MOST_INTERIM)
        return refuse("its headers are too long", err);
    if (head->status >= 200 || head->status == 101) {
        response->head = head;
    } else {
        response->interim++;
        http1_parser_free(response->parser);
        response->parser = http1_parser_new(HTTP1_PARSER_RESPONSE);
    }
    return used;
}

static void take(void *body, const char *bytes, size_t length)
{
    buf_append(body, bytes, length);
}

static int read_body(struct proxy_response *response, const char *bytes, size_t length,
                     struct error *err)
{
    bool has_body = !response->is_for_head && http_head_status_has_body(response->head);

    if (response->head->status == 101)
        take(&response->body, bytes, length);
    if (has_body &&
        http1_parser_read_body(response->parser, bytes, length, take, &response->body) < 0)
        return refuse(http1_parser_fault(response->parser), err);
    response->is_complete = !has_body || http1_parser_has_ended(response->parser);
    return response->body.overflow ? refuse("it is too long", err) : 0;
}

int proxy_response_feed(struct proxy_response *response, const char *bytes, size_t length,
                        struct error *err)
{
    size_t used = 0;

    if (length == 0) {
        response->is_complete =
            response->head && !response->head->chunked && response->head->length < 0;
        return response->is_complete ? 0 : refuse("it closed the connection too soon", err);
    }
    while (!response->head && used < length) {
        ssize_t count = read_head(response, bytes + used, length - used, err);

        if (count < 0)
            return -1;
        used += (size_t)count;
    }
    return response->head ? read_body(response, bytes + used, length - used, err) : 0;
}

void proxy_response_release(struct proxy_response *response)
{
    http1_parser_free(response->parser);
    buf_release(&response->body);
}
