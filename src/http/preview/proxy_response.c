#include "http/preview/proxy_response.h"

#include "alcove/gateway/inspect/http1_parser.h"

#define MOST_INTERIM 16

void answer_init(struct answer *answer, bool is_for_head)
{
    *answer = (struct answer){.body = BUF_INIT(ANSWER_MAX_PIECE),
                              .parser = parser_new(PARSER_RESPONSE),
                              .is_for_head = is_for_head};
}

static int refuse(const char *why, struct error *err)
{
    return error_set(err, ERROR_UPSTREAM, "preview_failed",
                     "the server in the sandbox gave no usable HTTP answer: %s", why);
}

/* Reads up to the end of one head, and passes over an interim one. */
static ssize_t read_head(struct answer *answer, const char *bytes, size_t length, struct error *err)
{
    ssize_t used = parser_read_head(answer->parser, bytes, length);
    const struct head *head = parser_head(answer->parser);

    if (used < 0)
        return refuse(parser_fault(answer->parser), err);
    if (!head)
        return used;
    if (head->status < 100)
        return refuse("its status is not one of HTTP's", err);
    if (head->headers.length > ANSWER_MAX_HEADERS || answer->interim > MOST_INTERIM)
        return refuse("its headers are too long", err);
    if (head->status >= 200 || head->status == 101) {
        answer->head = head;
    } else {
        answer->interim++;
        parser_free(answer->parser);
        answer->parser = parser_new(PARSER_RESPONSE);
    }
    return used;
}

static void take(void *body, const char *bytes, size_t length)
{
    buf_append(body, bytes, length);
}

static int read_body(struct answer *answer, const char *bytes, size_t length, struct error *err)
{
    bool has_body = !answer->is_for_head && head_status_has_body(answer->head);

    if (answer->head->status == 101)
        take(&answer->body, bytes, length);
    if (has_body && parser_read_body(answer->parser, bytes, length, take, &answer->body) < 0)
        return refuse(parser_fault(answer->parser), err);
    answer->is_complete = !has_body || parser_has_ended(answer->parser);
    return answer->body.overflow ? refuse("it is too long", err) : 0;
}

int answer_feed(struct answer *answer, const char *bytes, size_t length, struct error *err)
{
    size_t used = 0;

    if (length == 0) {
        answer->is_complete = answer->head && !answer->head->chunked && answer->head->length < 0;
        return answer->is_complete ? 0 : refuse("it closed the connection too soon", err);
    }
    while (!answer->head && used < length) {
        ssize_t count = read_head(answer, bytes + used, length - used, err);

        if (count < 0)
            return -1;
        used += (size_t)count;
    }
    return answer->head ? read_body(answer, bytes + used, length - used, err) : 0;
}

void answer_release(struct answer *answer)
{
    parser_free(answer->parser);
    buf_release(&answer->body);
}
