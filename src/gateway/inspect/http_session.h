/*
 * Tracks the HTTP/1 requests and responses of one connection, one exchange at a time: a request
 * waits until the response before it is complete, since only that tells whether it is a request.
 */
#pragma once

#include <sys/types.h>

#include "alcove/base/buf.h"
#include "alcove/gateway/rules/destination.h"

enum http_session_turn {
    HTTP_SESSION_CLIENT, /* http_session_upload takes bytes */
    HTTP_SESSION_SERVER, /* they must wait */
    HTTP_SESSION_TUNNEL, /* both sides have agreed to leave HTTP */
};

struct http_session *http_session_new(const struct destination *to);
void http_session_free(struct http_session *session);

enum http_session_turn http_session_turn(const struct http_session *session);
bool http_session_asked_connect(const struct http_session *session);
/* Reads up to the end of one request, appends what may pass to `out`, and gives the bytes read. */
ssize_t http_session_upload(struct http_session *session, const char *bytes, size_t length,
                            struct buf *out, struct error *err);
/* How many of the server's next bytes need not be shown. */
size_t http_session_unseen(const struct http_session *session);
/* Takes note of the server's bytes, which pass unchanged. NULL stands for unseen ones. */
void http_session_download(struct http_session *session, const char *bytes, size_t length);
/*
 * Whether the server's bytes must go through http_session_edit instead, since it may echo a secret.
 */
bool http_session_edits(const struct http_session *session);
/*
 * Appends what the client gets for them. `last` says that the server has ended. False once a
 * response can't be parsed: its chunks could hide a secret from the search, so the connection must
 * end.
 */
bool http_session_edit(struct http_session *session, const char *bytes, size_t length, bool last,
                       struct buf *out);
/* Whether the client would take the next bytes it gets for the start of a response. */
bool http_session_can_answer(const struct http_session *session);
