#include "gateway/proxy/relay.h"

#include <errno.h>
#include <fcntl.h>

#include "alcove/base/mem.h"

#define HALF_CLOSED_IDLE_S 2

struct relay_room *relay_room_new(struct error *err)
{
    AUTO_FREE struct relay_room *room = NEW(struct relay_room);

    if (pipe2(room->pipe, O_CLOEXEC | O_NONBLOCK) < 0) {
        error_fill_errno(err, "make the gateway's pipe");
        return NULL;
    }
    fcntl(room->pipe[0], F_SETPIPE_SZ, RELAY_CHUNK); /* a smaller one is only slower */
    return TAKE(room);
}

void relay_room_free(struct relay_room *room)
{
    if (!room)
        return;
    close(room->pipe[0]);
    close(room->pipe[1]);
    free(room);
}

static int pass_screened(struct relay *relay, struct error *err)
{
    int status = protocol_filter_pass(relay->screen, &relay->server.unsent, err);

    if (status >= 0 && protocol_filter_is_done(relay->screen))
        protocol_filter_free(TAKE(relay->screen));
    return status;
}

/* Only asking shows whether the program still listens, or has closed its socket or exited. */
static void pass_end(struct relay *relay)
{
    stream_shut(&relay->server);
    stream_keep_alive(&relay->client, HALF_CLOSED_IDLE_S);
}

int relay_upload(struct relay *relay, struct relay_room *room, struct error *err)
{
    bool connected = relay->server.watch.fd >= 0;
    size_t length;
    int status;

    if (relay->server.shut ||
        (connected ? !stream_flush(&relay->server) : relay->server.unsent.length))
        return 0;
    if (relay->screen && (status = pass_screened(relay, err)) != 0)
        return status;
    if (relay->screen && protocol_filter_is_waiting(relay->screen))
        return 0;
    length = stream_read(&relay->client, room->bytes,
                         relay->screen ? PROTOCOL_FILTER_MAX_INPUT : sizeof(room->bytes));
    if (length && relay->screen)
        protocol_filter_add(relay->screen, room->bytes, length);
    else if (length)
        stream_send(&relay->server, room->bytes, length);
    else if (connected && relay->client.ended && !relay->client.broken)
        pass_end(relay);
    return length > 0;
}

/* Moves bytes without copying them. What the client cannot take yet is copied out of the pipe. */
static size_t splice_down(struct relay *relay, struct relay_room *room, size_t most)
{
    struct stream *client = &relay->client;
    ssize_t got =
        splice(relay->server.watch.fd, NULL, room->pipe[1], NULL, most, SPLICE_F_NONBLOCK);
    size_t length, left;

    /* splice() stops for good at urgent data, as if it were the end. recv() steps over it. */
    if (got == 0 || (got < 0 && errno == EAGAIN)) {
        length = stream_read(&relay->server, room->bytes, most);
        stream_send(client, room->bytes, length);
        return length;
    }
    left = length = stream_note_read(&relay->server, got);
    if (length)
        left -= stream_note_write(
            client, splice(room->pipe[0], NULL, client->watch.fd, NULL, length, SPLICE_F_NONBLOCK));
    /* Bytes left in the pipe would go to another sandbox. A pipe never reads short. */
    if (left && read(room->pipe[0], room->bytes, left) != (ssize_t)left)
        abort();
    if (left)
        stream_send(client, room->bytes, left);
    return length;
}

static int download_edited(struct relay *relay, struct relay_room *room)
{
    struct stream *server = &relay->server;
    size_t length = stream_read(server, room->bytes, PROTOCOL_FILTER_MAX_INPUT);

    if (!protocol_filter_edit(relay->screen, room->bytes, length, server->ended,
                              &relay->client.unsent) ||
        relay->client.unsent.overflow)
        relay->client.broken = true;
    if (stream_flush(&relay->client) && server->ended && !server->broken)
        stream_shut(&relay->client);
    return length > 0;
}

int relay_download(struct relay *relay, struct relay_room *room)
{
    size_t unseen = relay->screen ? protocol_filter_unseen(relay->screen) : SIZE_MAX;
    bool spliced = unseen && !relay->server.tls && !relay->client.tls;
    size_t length;

    if (relay->client.shut || !stream_flush(&relay->client))
        return 0;
    if (relay->screen && protocol_filter_edits(relay->screen))
        return download_edited(relay, room);
    if (relay->server.ended)
        length = 0;
    else if (spliced)
        length = splice_down(relay, room, unseen < RELAY_CHUNK ? unseen : RELAY_CHUNK);
    else if ((length = stream_read(&relay->server, room->bytes, PROTOCOL_FILTER_MAX_INPUT)))
        stream_send(&relay->client, room->bytes, length);
    if (length && relay->screen)
        protocol_filter_download(relay->screen, spliced ? NULL : room->bytes, length);
    if (relay->server.ended && !relay->server.broken)
        stream_shut(&relay->client);
    return length > 0;
}

bool relay_is_over(const struct relay *relay)
{
    const struct stream *client = &relay->client;
    const struct stream *server = &relay->server;
    bool stranded = relay->screen && protocol_filter_is_waiting(relay->screen);

    if (client->broken)
        return true;
    /* What a server said before it went away still reaches the client. */
    if (server->ended && !client->unsent.length && (server->broken || stranded))
        return true;
    return client->shut && server->shut;
}
