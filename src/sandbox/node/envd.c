#include "sandbox/node/envd.h"

#include <arpa/inet.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/base64.h"

#define HEAD_BYTES 5
#define END_FLAG 2
#define FRAME_MAX (4U << 20)
#define AS_ROOT "Authorization: Basic cm9vdDo="

void envd_listener_release(struct envd_listener *listener)
{
    buf_release(&listener->frames);
    buf_release(&listener->errors);
}

static void add_error_text(struct envd_listener *listener, const char *bytes, size_t length)
{
    size_t room = ENVD_ERRORS_MAX - listener->errors.length;

    listener->errors.limit = ENVD_ERRORS_MAX;
    buf_append(&listener->errors, bytes, length < room ? length : room);
}

static bool take_output(struct envd_listener *listener, const char *text, bool is_stderr)
{
    AUTO_BUF struct buf bytes = BUF_INIT(FRAME_MAX);

    if (!base64_decode(text, &bytes) || !bytes.length)
        return true; /* the packets find what is missing */
    if (!is_stderr)
        return listener->output(listener->data, bytes.data, bytes.length);
    add_error_text(listener, bytes.data, bytes.length);
    return true;
}

static bool is_final(const char *code)
{
    static const char *const passing[] = {"unavailable", "deadline_exceeded", "canceled",
                                          "resource_exhausted"};

    for (size_t i = 0; code && i < COUNT_OF(passing); i++)
        if (text_equal(code, passing[i]))
            return false;
    return code != NULL;
}

static bool take_frame(struct envd_listener *listener, bool is_last, const char *text,
                       size_t length)
{
    AUTO_JSON json_t *answer = doc_parse(text, length, &(struct error){0});
    const char *output = doc_text(answer, "event.data.stdout");
    const char *stderr_text = doc_text(answer, "event.data.stderr");
    const char *why = doc_text(answer, is_last ? "error.message" : "event.end.status");
    int64_t pid = doc_int(answer, "event.start.pid");

    if (pid > 0 && pid <= INT32_MAX)
        listener->started(listener->data, (int)pid);
    if (output || stderr_text)
        return take_output(listener, output ? output : stderr_text, !output);
    if (why && !listener->errors.length)
        add_error_text(listener, why, strlen(why));
    listener->ended = doc_get(answer, "event.end") || is_final(doc_text(answer, "error.code"));
    return !listener->ended && !is_last;
}

bool envd_take(void *data, const char *bytes, size_t length)
{
    struct envd_listener *listener = data;
    struct buf *frames = &listener->frames;
    size_t at = 0;

    frames->limit = 2 * (size_t)FRAME_MAX;
    if (buf_append(frames, bytes, length) < 0)
        return false;
    for (uint32_t size; frames->length - at >= HEAD_BYTES; at += HEAD_BYTES + size) {
        memcpy(&size, frames->data + at + 1, sizeof(size));
        size = ntohl(size);
        if (size > FRAME_MAX)
            return false;
        if (frames->length - at - HEAD_BYTES < size)
            break;
        if (!take_frame(listener, frames->data[at] & END_FLAG, frames->data + at + HEAD_BYTES,
                        size))
            return false;
    }
    if (at)
        buf_consume(frames, at);
    return true;
}

static int exchange(const struct envd *envd, const char *path, const char *type,
                    struct node_request request, struct node_reply *reply, struct error *err)
{
    AUTO_FREE char *url = mem_printf("%s%s", envd->access.url, path);
    AUTO_FREE char *name = mem_printf("E2b-Sandbox-Id: %s", envd->access.name);
    AUTO_FREE char *token = mem_printf("X-Access-Token: %s", envd->access.token);
    const char *headers[] = {name,
                             "E2b-Sandbox-Port: 49983",
                             token,
                             AS_ROOT,
                             type, /* the rest is for Connect */
                             "Connect-Protocol-Version: 1",
                             "Keepalive-Ping-Interval: 50",
                             NULL};

    request.method = "POST";
    request.url = url;
    request.headers = headers;
    request.cancel = envd->cancel >= 0 ? &envd->cancel : NULL;
    return node_exchange(envd->node, &request, reply, err);
}

/* The service says that a sandbox is dead with 502 and these words. A proxy's 502 passes. */
static int refuse(const struct envd *envd, const char *doing, const struct node_reply *reply,
                  struct error *err)
{
    bool is_dead = reply->status == 502 && strstr(buf_text(&reply->body), "not found");

    node_explain(envd->node, doing, reply, err);
    if (is_dead || text_equal(err->code, NODE_REFUSED))
        TEXT_COPY(err->code, SANDBOX_GONE);
    return -1;
}

int envd_upload(const struct envd *envd, const char *path, const void *bytes, size_t length,
                struct error *err)
{
    AUTO_FREE char *query = mem_printf("/files?username=root&path=%s", path);
    AUTO_REPLY struct node_reply reply = {0};
    struct node_request request = {.body = bytes,
                                   .length = length,
                                   .file_name = text_last_part(path),
                                   .timeout_ms = envd->node->timeout_ms};

    if (exchange(envd, query, NULL, request, &reply, err) < 0)
        return -1;
    if (reply.status / 100 == 2)
        return 1;
    node_explain(envd->node, "take a file", &reply, err);
    return 0;
}

int envd_listen(const struct envd *envd, const char *line, int pid, struct envd_listener *listener,
                struct error *err)
{
    AUTO_JSON json_t *message =
        pid ? json_pack("{s:{s:i}}", "process", "pid", pid)
            : json_pack("{s:{s:s, s:[s, s], s:s}, s:b}", "process", "cmd", "/bin/sh", "args", "-c",
                        line, "cwd", "/", "stdin", true);
    AUTO_FREE char *text = doc_dump(message);
    AUTO_BUF struct buf frame = BUF_INIT(FRAME_MAX);
    AUTO_REPLY struct node_reply reply = {0};
    struct node_request request = {.take = envd_take, .data = listener};

    buf_append(&frame, "", 1); /* no flags */
    buf_append(&frame, &(uint32_t){htonl((uint32_t)strlen(text))}, sizeof(uint32_t));
    buf_puts(&frame, text);
    request.body = frame.data;
    request.length = frame.length;
    envd_listener_release(listener);
    if (exchange(envd, pid ? "/process.Process/Connect" : "/process.Process/Start",
                 "Content-Type: application/connect+json", request, &reply, err) < 0)
        return -1;
    if (reply.status != 200)
        return refuse(envd, "reach the sandbox", &reply, err);
    return error_set(err, ERROR_UNAVAILABLE, listener->ended ? SANDBOX_GONE : NODE_UNAVAILABLE,
                     "%s (%s)",
                     listener->ended ? "Alcove's agent in the sandbox has ended"
                                     : "the service broke off the connection to the sandbox",
                     buf_text(&listener->errors));
}

int envd_send(const struct envd *envd, int pid, const void *bytes, size_t length, struct error *err)
{
    AUTO_FREE char *encoded = base64_encode(bytes, length);
    AUTO_REPLY struct node_reply reply = {0};
    AUTO_FREE char *body =
        mem_printf("{\"process\":{\"pid\":%d},\"input\":{\"stdin\":\"%s\"}}", pid, encoded);
    struct node_request request = {
        .body = body, .length = strlen(body), .timeout_ms = envd->node->timeout_ms / 2};

    if (exchange(envd, "/process.Process/SendInput", "Content-Type: application/json", request,
                 &reply, err) < 0)
        return -1;
    return reply.status == 200 ? 0 : refuse(envd, "reach the sandbox", &reply, err);
}
