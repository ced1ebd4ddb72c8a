#include "gateway/proxy/relay.h"

#include <fcntl.h>

#include "alcove/base/mem.h"

#define HALF_CLOSED_IDLE_S 2

struct relay_buffer *relay_buffer_new(struct error *err)
{
    AUTO_FREE struct relay_buffer *buffer = NEW(struct relay_buffer);

    if (pipe2(buffer->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_null(error_errno(err, "make the gateway's pipe"));
    fcntl(buffer->pipe[0], F_SETPIPE_SZ, RELAY_CHUNK); /* a smaller one is only slower */
    return TAKE(buffer);
}

void relay_buffer_free(struct relay_buffer *buffer)
{
    if (!buffer)
        return;
    close(buffer->pipe[0]);
    close(buffer->pipe[1]);
    free(buffer);
}

static int pass_filtered(struct relay *relay, struct error *err)
{
    int status = protocol_filter_pass(relay->filter, &relay->server.unsent, err);

    if (status >= 0 && protocol_filter_is_done(relay->filter))
        protocol_filter_free(TAKE(relay->filter));
    return status;
}

/* Only asking shows whether the program still listens, or has closed its socket or exited. */
static void pass_end(struct relay *relay)
{
    stream_shut(&relay->server);
    stream_keep_alive(&relay->client, HALF_CLOSED_IDLE_S);
}

int relay_upload(struct relay *relay, struct relay_buffer *buffer, struct error *err)
{
    bool connected = relay->server.watch.fd >= 0;
    size_t length;
    int status;

    if (relay->server.shut ||
        (connected ? !stream_flush(&relay->server) : relay->server.unsent.length))
        return 0;
    if (relay->filter && (status = pass_filtered(relay, err)) != 0)
        return status;
    if (relay->filter && protocol_filter_is_waiting(relay->filter))
        return 0;
    length = stream_read(&relay->client, buffer->bytes,
                         relay->filter ? PROTOCOL_FILTER_MAX_INPUT : sizeof(buffer->bytes));
    if (length && relay->filter)
        protocol_filter_add(relay->filter, buffer->bytes, length);
    else if (length)
        stream_send(&relay->server, buffer->bytes, length);
    else if (connected && relay->client.ended && !relay->client.broken)
        pass_end(relay);
    return length > 0;
}

/* Moves bytes without copying them. What the client cannot take yet is copied out of the pipe. */
static size_t splice_down(struct relay *relay, struct relay_buffer *buffer, size_t most)
{
    struct stream *client = &relay->client;
    ssize_t got =
        splice(relay->server.watch.fd, NULL, buffer->pipe[1], NULL, most, SPLICE_F_NONBLOCK);
    size_t length, left;

    /* splice() stops for good at urgent data, as if it were the end. recv() steps over it. */
    if (got == 0 || (got < 0 && errno == EAGAIN)) {
        length = stream_read(&relay->server, buffer->bytes, most);
        stream_send(client, buffer->bytes, length);
        return length;
    }
    left = length = stream_note_read(&relay->server, got);
    if (length)
        left -= stream_note_write(client, splice(buffer->pipe[0], NULL, client->watch.fd, NULL,
                                                 length, SPLICE_F_NONBLOCK));
    /* Bytes left in the pipe would go to another sandbox. A pipe never reads short. */
    if (left && read(buffer->pipe[0], buffer->bytes, left) != (ssize_t)left)
        abort();
    if (left)
        stream_send(client, buffer->bytes, left);
    return length;
}

static int download_edited(struct relay *relay, struct relay_buffer *buffer)
{
    struct stream *server = &relay->server;
    size_t length = stream_read(server, buffer->bytes, PROTOCOL_FILTER_MAX_INPUT);

    if (!protocol_filter_edit(relay->filter, buffer->bytes, length, server->ended,
                              &relay->client.unsent) ||
        relay->client.unsent.overflow)
        relay->client.broken = true;
    if (stream_flush(&relay->client) && server->ended && !server->broken)
        stream_shut(&relay->client);
    return length > 0;
}

int relay_download(struct relay *relay, struct relay_buffer *buffer)
{
    size_t unseen = relay->filter ? protocol_filter_unseen(relay->filter) : SIZE_MAX;
    bool spliced = unseen && !relay->server.tls && !relay->client.tls;
    size_t length;

    if (relay->client.shut || !stream_flush(&relay->client))
        return 0;
    if (relay->filter && protocol_filter_edits(relay->filter))
        return download_edited(relay, buffer);
    if (relay->server.ended)
        length = 0;
    else if (spliced)
        length = splice_down(relay, buffer, unseen < RELAY_CHUNK ? unseen : RELAY_CHUNK);
    else if ((length = stream_read(&relay->server, buffer->bytes, PROTOCOL_FILTER_MAX_INPUT)))
        stream_send(&relay->client, buffer->bytes, length);
    if (length && relay->filter)
        protocol_filter_download(relay->filter, spliced ? NULL : buffer->bytes, length);
    if (relay->server.ended && !relay->server.broken)
        stream_shut(&relay->client);
    return length > 0;
}

bool relay_is_over(const struct relay *relay)
{
    const struct stream *client = &relay->client;
    const struct stream *server = &relay->server;
    bool is_stuck = relay->filter && protocol_filter_is_waiting(relay->filter);

    if (client->broken)
        return true;
    /* What a server said before it went away still reaches the client. */
    if (server->ended && !client->unsent.length && (server->broken || is_stuck))
        return true;
    return client->shut && server->shut;
}
