/* What the server promises to handlers: uploads, streams, events and their release hooks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/http/handler/reply.h"
#include "alcove/http/handler/reply_stream.h"
#include "alcove/http/server/server.h"
#include "alcove/net/listen.h"

#define IDLE_TIMEOUT_MS 1000
#define SINK_LIMIT 10
#define STAYING " HTTP/1.1\r\nHost: x\r\n"
#define CLOSING STAYING "Connection: close\r\n"

static struct service service;
static struct server *server;
static struct sockaddr_in address;
static sem_t begun, released;

static void release(void *context)
{
    free(context);
    sem_post(&released);
}

static int count_bytes(void *total, const void *bytes, size_t length, struct error *err)
{
    (void)bytes;
    *(size_t *)total += length;
    return *(size_t *)total > SINK_LIMIT ? error_set(err, ERROR_TOO_LARGE, "sink_full", "full") : 0;
}

static int begin_upload(struct request *request, struct error *err)
{
    if (request_header(request, "Refuse")) {
        reply_problem_member(request, "extra", json_integer(7));
        return error_set(err, ERROR_BUSY, "busy", "later");
    }
    request_receive(request, (struct request_sink){NEW(size_t), count_bytes, release});
    return sem_post(&begun);
}

static int end_upload(struct request *request, struct error *err)
{
    (void)err;
    return reply_json(request, 201,
                      json_sprintf("%zu to <%s>", *(size_t *)request_received(request),
                                   request_param(request, "path")));
}

static ssize_t read_page(void *sent, void *bytes, size_t size, struct error *err)
{
    const char *rest = &"<html>"[*(size_t *)sent];
    size_t length = strnlen(rest, size);

    (void)err;
    memcpy(bytes, rest, length);
    *(size_t *)sent += length;
    return (ssize_t)length;
}

static int download(struct request *request, struct error *err)
{
    struct reply_download file = {"text/html", request_param(request, "name"),
                                  strtol(request_param(request, "length"), NULL, 10)};

    (void)err;
    return reply_download(request, file, (struct reply_source){NEW(size_t), read_page, free});
}

static int next_event(void *context, int64_t deadline_ms, struct reply_stream_message *message,
                      struct error *err)
{
    (void)deadline_ms;
    switch ((*(int *)context)++) {
    case 0:
        return 1;
    case 1:
        clock_sleep_ms(IDLE_TIMEOUT_MS + 200);
        message->name = "stdout";
        message->data = json_string("a\nb");
        return 1;
    default:
        return error_set(err, ERROR_GONE, "gone", "it was deleted");
    }
}

static int slow_events(struct request *request, struct error *err)
{
    (void)err;
    clock_sleep_ms(IDLE_TIMEOUT_MS + 200);
    return reply_stream_start(request,
                              (struct reply_stream_params){&reply_stream_events, NEW(int),
                                                           .next = next_event, .release = release});
}

static int wait_until_abandoned(struct request *request, struct error *err)
{
    (void)err;
    if (!request_abandoned(request))
        sem_post(&begun);
    poll(&(struct pollfd){.fd = request_socket(request), .events = POLLRDHUP}, 1, 30000);
    if (request_abandoned(request))
        sem_post(&released);
    return reply_status(request, 204);
}

static const struct route routes[] = {
    {"PUT", "/files/{path...}", .open = true, .begin = begin_upload, .handler = end_upload},
    {"GET", "/download/{name}/{length}", .open = true, .handler = download},
    {"GET", "/events", .open = true, .handler = slow_events},
    {"GET", "/wait", .open = true, .handler = wait_until_abandoned},
    {0},
};

static int start(void **state)
{
    static const struct route *const tables[] = {routes, NULL};
    char bound[LISTEN_ADDRESS_SIZE];
    struct error err;
    int listener = listen_open("127.0.0.1:0", bound, &err);

    (void)state;
    if (listener < 0 || getsockname(listener, &address, &(socklen_t){sizeof(address)}) < 0)
        return -1;
    sem_init(&begun, 0, 0);
    sem_init(&released, 0, 0);
    service.options =
        json_pack("{s:{s:s}, s:{s:i, s:i}}", "previews", "domain", "localhost", "http",
                  "max_connections", 8, "idle_timeout_s", IDLE_TIMEOUT_MS / 1000);
    server = server_start(&service, tables, listener, NULL, &err);
    return server ? 0 : -1;
}

/* Each release was awaited, so one that is left ran twice. */
static int stop(void **state)
{
    (void)state;
    server_stop(server);
    json_decref(service.options);
    return sem_trywait(&released) == 0;
}

static void await(sem_t *event)
{
    assert_int_equal(sem_timedwait(event, &(struct timespec){.tv_sec = time(NULL) + 30}), 0);
}

static int send_request(const char *text)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct error err;

    assert_int_equal(connect(fd, &address, sizeof(address)), 0);
    assert_int_equal(fs_write_all(fd, text, strlen(text), &err), 0);
    return fd;
}

/* Reads until the server closes the connection, and expects the parts in their order. */
#define assert_reply(request, ...) expect_parts(request, (const char *[]){__VA_ARGS__, NULL})

static void expect_parts(const char *request, const char *const *parts)
{
    AUTO_BUF struct buf reply = BUF_INIT(1 << 16);
    AUTO_FD int fd = send_request(request);
    const char *at;

    assert_int_equal(buf_read_fd(&reply, fd, &(struct error){0}), 0);
    buf_puts(&reply, "(end)");
    for (at = buf_text(&reply); at && *parts; parts++)
        if (!(at = strstr(at, *parts)))
            fail_msg("no \"%s\" in:\n%s", *parts, buf_text(&reply));
}

static void an_upload_reaches_its_sink_whole_or_in_chunks(void **state)
{
    (void)state;
    assert_reply("PUT /files/a/%E4%B8%AD+b%2F" CLOSING "Content-Length: 3\r\n\r\nabc", " 201 ",
                 "3 to <a/中+b/>");
    assert_reply("PUT /files" CLOSING
                 "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\n\r\n",
                 "3 to <>");
    assert_reply("PUT /files/" CLOSING "\r\n", "0 to <>");
    assert_reply("PUT /filesx" CLOSING "\r\n", " 404 ");
    for (int i = 0; i < 3; i++)
        await(&released);
}

static void a_failed_sink_gives_its_error_and_the_connection_goes_on(void **state)
{
    AUTO_FREE char *request = mem_printf("PUT /files/a" STAYING "Content-Length: 300000\r\n\r\n"
                                         "%300000sPUT /files/b" CLOSING "\r\n",
                                         "");

    (void)state;
    assert_reply(request, " 413 ", "sink_full", " 201 ");
    await(&released);
    await(&released);
}

static void a_refusal_does_not_wait_for_a_body_that_is_held_back_or_huge(void **state)
{
    (void)state;
    assert_reply("PUT /files/a" STAYING "Refuse: 1\r\nExpect: 100-continue\r\n"
                 "Content-Length: 5\r\n\r\n",
                 "HTTP/1.1 429 ", "Retry-After: 1", "\"extra\":7");
    assert_reply("PUT /files/a" STAYING "Refuse: 1\r\nContent-Length: 99999999999\r\n\r\n",
                 " 429 ");
}

static void a_sink_is_released_when_the_client_leaves_or_goes_silent(void **state)
{
    const char *unfinished = "PUT /files/a" STAYING "Content-Length: 5\r\n\r\nab";
    AUTO_FD int silent = send_request(unfinished), leaving = send_request(unfinished);

    (void)state;
    await(&begun);
    await(&begun);
    scope_close(&leaving);
    await(&released);
    await(&released);
    assert_int_equal(read(silent, &(char){0}, 1), 0);
}

static void a_client_that_sends_its_head_slowly_is_not_silent(void **state)
{
    static const char *const parts[] = {"Host: x\r\n", "A: b\r\n", "Connection: close\r\n", "\r\n"};
    AUTO_FD int fd = send_request("GET /download/a/6 HTTP/1.1\r\n");
    AUTO_BUF struct buf reply = BUF_INIT(1 << 16);
    struct error err;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        clock_sleep_ms(IDLE_TIMEOUT_MS / 3);
        assert_int_equal(fs_write_all(fd, parts[i], strlen(parts[i]), &err), 0);
    }
    assert_int_equal(buf_read_fd(&reply, fd, &err), 0);
    assert_non_null(strstr(buf_text(&reply), "<html>"));
}

static void a_download_keeps_its_name_and_cannot_run_as_a_page(void **state)
{
    (void)state;
    assert_reply("GET /download/%E5%9B%BE%20%22a%22.html/6" CLOSING "\r\n",
                 "attachment; filename=\"_ _a_.html\"; filename*=UTF-8''%E5%9B%BE%20%22a%22.html",
                 "nosniff", "Content-Security-Policy: sandbox", "\r\n\r\n<html>(end)");
    assert_reply("HEAD /download/a/6" CLOSING "\r\n", "Content-Length: 6", "\r\n\r\n(end)");
}

static void a_download_never_passes_its_length_and_breaks_off_if_it_falls_short(void **state)
{
    (void)state;
    assert_reply("GET /download/a/0" CLOSING "\r\n", "\r\n\r\n(end)");
    assert_reply("GET /download/a/2" CLOSING "\r\n", "\r\n\r\n<h(end)");
    assert_reply("GET /download/a/-1" CLOSING "\r\n", "<html>\r\n0\r\n\r\n(end)");
    assert_reply("GET /download/a/9" STAYING "\r\nGET /download/a/2" CLOSING "\r\n", "<html>(end)");
}

static void events_outlast_the_idle_timeout_and_end_with_their_error(void **state)
{
    (void)state;
    assert_reply("GET /events" CLOSING "\r\n", "text/event-stream", ":\n\n",
                 "event: stdout\ndata: \"a\\nb\"\n\n", "event: error\n", "\"code\":\"gone\"",
                 "\r\n0\r\n\r\n(end)");
    await(&released);
}

static void a_handler_sees_its_client_leave(void **state)
{
    int fd = send_request("GET /wait" STAYING "\r\n");

    (void)state;
    await(&begun);
    close(fd);
    await(&released);
}

static void a_handler_sees_the_server_stop(void **state)
{
    AUTO_FD int fd = send_request("GET /wait" STAYING "\r\n");

    (void)state;
    await(&begun);
    server_stop(TAKE(server));
    await(&released);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_upload_reaches_its_sink_whole_or_in_chunks),
        TEST(a_failed_sink_gives_its_error_and_the_connection_goes_on),
        TEST(a_refusal_does_not_wait_for_a_body_that_is_held_back_or_huge),
        TEST(a_sink_is_released_when_the_client_leaves_or_goes_silent),
        TEST(a_client_that_sends_its_head_slowly_is_not_silent),
        TEST(a_download_keeps_its_name_and_cannot_run_as_a_page),
        TEST(a_download_never_passes_its_length_and_breaks_off_if_it_falls_short),
        TEST(events_outlast_the_idle_timeout_and_end_with_their_error),
        TEST(a_handler_sees_its_client_leave),
        TEST(a_handler_sees_the_server_stop),
    };

    doc_init();
    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
