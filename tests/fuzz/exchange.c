#include "exchange.h"

#include <sys/socket.h>

#include "fuzz.h"

static struct {
    exchange_fn *handle;
    void *data;
} due;

static enum MHD_Result take(void *context, struct MHD_Connection *connection, const char *path,
                            const char *method, const char *version, const char *body,
                            size_t *length, /* NOLINT(readability-non-const-parameter): MHD's */
                            void **state)
{
    struct exchange exchange = {.connection = connection, .method = method, .target = (char *)path};

    (void)version, (void)body, (void)length, (void)state;
    exchange.request = (struct request){.service = context, .exchange = &exchange};
    due.handle(&exchange.request, due.data);
    if (exchange.sink.release)
        exchange.sink.release(exchange.sink.context);
    json_decref(exchange.request.body);
    json_decref(exchange.headers);
    return MHD_NO;
}

void exchange_with(const char *headers, exchange_fn *handle, void *data)
{
    static struct service service;
    static struct MHD_Daemon *server;
    AUTO_FREE char *head = mem_printf("POST / HTTP/1.0\r\n%s\r\n", headers);
    struct sockaddr peer = {.sa_family = AF_UNIX};
    int pair[2];

    if (!server) {
        service.options = fuzz_json("{'previews': {'domain': 'previews.test'}, 'listen': '[::1]:1',"
                                    " 'http': {'origins': ['https://chat.test'],"
                                    "          'trusted_proxies': ['::', '192.0.2.0/24']}}");
        server = MHD_start_daemon(MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, take, &service,
                                  MHD_OPTION_END);
    }
    due.handle = handle;
    due.data = data;
    REQUIRE(server && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0);
    REQUIRE(write(pair[0], head, strlen(head)) > 0 && shutdown(pair[0], SHUT_WR) == 0);
    REQUIRE(MHD_add_connection(server, pair[1], &peer, sizeof(peer)) == MHD_YES);
    do
        MHD_run(server);
    while (MHD_get_daemon_info(server, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections);
    close(pair[0]);
}
