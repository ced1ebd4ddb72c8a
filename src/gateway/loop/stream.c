#include "gateway/loop/stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>

#include "alcove/base/scope.h"

struct stream stream_new(reactor_fn *ready, void *data)
{
    return (struct stream){.watch = {.fd = -1, .ready = ready, .data = data},
                           .unsent = BUF_INIT(STREAM_MAX_UNSENT)};
}

int stream_open(struct stream *stream, struct reactor *reactor, int fd, struct error *err)
{
    /* The two real ends have already chosen when to send. */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    stream->watch.fd = fd;
    return reactor_watch(reactor, &stream->watch, EPOLLIN | EPOLLOUT | EPOLLRDHUP, err);
}

void stream_close(struct stream *stream, struct reactor *reactor, bool reset)
{
    struct linger at_once = {.l_onoff = 1};

    if (reset && stream->watch.fd >= 0)
        setsockopt(stream->watch.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    SSL_free(TAKE(stream->tls));
    reactor_close(reactor, &stream->watch);
    buf_release(&stream->unsent);
}

void stream_keep_alive(const struct stream *stream, int idle_s)
{
    setsockopt(stream->watch.fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle_s, sizeof(idle_s));
    setsockopt(stream->watch.fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

/* Puts OpenSSL's result as a system call would. */
static ssize_t tls_result(const struct stream *stream, int result)
{
    int reason = SSL_get_error(stream->tls, result);

    if (reason == SSL_ERROR_NONE)
        return result;
    if (reason == SSL_ERROR_ZERO_RETURN)
        return 0;
    errno = reason == SSL_ERROR_WANT_READ || reason == SSL_ERROR_WANT_WRITE ? EAGAIN : EPROTO;
    return -1;
}

int stream_handshake(struct stream *stream)
{
    ssize_t result;

    ERR_clear_error();
    result = tls_result(stream, SSL_do_handshake(stream->tls));
    if (result > 0)
        return 1;
    return result < 0 && errno == EAGAIN ? 0 : -1;
}

size_t stream_note_read(struct stream *stream, ssize_t result)
{
    if (result > 0) {
        stream->received += (size_t)result;
        return (size_t)result;
    }
    if (result == 0 || errno != EAGAIN) {
        stream->ended = true;
        stream->broken |= result < 0;
    }
    return 0;
}

size_t stream_note_write(struct stream *stream, ssize_t result)
{
    if (result > 0) {
        stream->sent += (size_t)result;
        return (size_t)result;
    }
    if (result == 0 || errno != EAGAIN)
        stream->shut = stream->broken = true;
    return 0;
}

size_t stream_read(struct stream *stream, char *bytes, size_t size)
{
    if (stream->ended)
        return 0;
    if (!stream->tls)
        return stream_note_read(stream, recv(stream->watch.fd, bytes, size, 0));
    ERR_clear_error();
    return stream_note_read(stream, tls_result(stream, SSL_read(stream->tls, bytes, (int)size)));
}

static ssize_t write_once(const struct stream *stream, const char *bytes, size_t length)
{
    if (!stream->tls)
        return send(stream->watch.fd, bytes, length, MSG_NOSIGNAL);
    ERR_clear_error();
    return tls_result(stream, SSL_write(stream->tls, bytes, (int)length));
}

static size_t write_some(struct stream *stream, const char *bytes, size_t length)
{
    size_t done = 0;

    for (size_t step = 1; step && done < length && !stream->shut; done += step)
        step = stream_note_write(stream, write_once(stream, bytes + done, length - done));
    return done;
}

void stream_send(struct stream *stream, const char *bytes, size_t length)
{
    size_t done = stream->unsent.length ? 0 : write_some(stream, bytes, length);

    if (done < length && buf_append(&stream->unsent, bytes + done, length - done) < 0)
        stream->shut = stream->broken = true;
}

bool stream_flush(struct stream *stream)
{
    buf_consume(&stream->unsent, write_some(stream, stream->unsent.data, stream->unsent.length));
    if (stream->unsent.length)
        return false;
    buf_release(&stream->unsent);
    return true;
}

void stream_shut(struct stream *stream)
{
    if (stream->shut)
        return;
    if (stream->tls && !stream->broken) {
        ERR_clear_error();
        /* With no room for the closing alert, the next call tries again. */
        if (SSL_shutdown(stream->tls) < 0 && SSL_want_write(stream->tls) && errno == EAGAIN)
            return;
    }
    shutdown(stream->watch.fd, SHUT_WR);
    stream->shut = true;
}
