/*
 * Follows the HTTP/1 requests and responses of one connection, one exchange at a time: a request
 * waits until the response before it is complete, since only that tells whether it is a request.
 */
#pragma once

#include <sys/types.h>

#include "alcove/base/buf.h"
#include "alcove/gateway/rules/destination.h"

enum dialogue_turn {
    DIALOGUE_CLIENT, /* dialogue_upload takes bytes */
    DIALOGUE_SERVER, /* they must wait */
    DIALOGUE_TUNNEL, /* both sides have agreed to leave HTTP */
};

struct dialogue *dialogue_new(const struct destination *to);
void dialogue_free(struct dialogue *dialogue);

enum dialogue_turn dialogue_turn(const struct dialogue *dialogue);
bool dialogue_asked_connect(const struct dialogue *dialogue);
/* Reads up to the end of one request, appends what may pass to `out`, and gives the bytes read. */
ssize_t dialogue_upload(struct dialogue *dialogue, const char *bytes, size_t length,
                        struct buf *out, struct error *err);
/* How many of the server's next bytes need not be shown. */
size_t dialogue_unseen(const struct dialogue *dialogue);
/* Takes note of the server's bytes, which pass unchanged. NULL stands for unseen ones. */
void dialogue_download(struct dialogue *dialogue, const char *bytes, size_t length);
/* Whether the server's bytes must go through dialogue_edit instead, since it may echo a secret. */
bool dialogue_edits(const struct dialogue *dialogue);
/*
 * Appends what the client gets for them. `last` says that the server has ended. False once a
 * response can't be parsed: its chunks could hide a secret from the search, so the connection must
 * end.
 */
bool dialogue_edit(struct dialogue *dialogue, const char *bytes, size_t length, bool last,
                   struct buf *out);
/* Whether the client would take the next bytes it gets for the start of a response. */
bool dialogue_can_answer(const struct dialogue *dialogue);
