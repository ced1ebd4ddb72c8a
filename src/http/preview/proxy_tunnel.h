/* Moves the bytes of a preview's WebSocket both ways, unread. */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/service/interactive/preview.h"
#include "http/handler/upgrade.h"

/*
 * Returns when either side has closed, or the preview has. `early` is what the server has already
 * sent, of at most 64 KB. Only what the client sends keeps the sandbox awake, and wakes it.
 */
void proxy_tunnel_run(const struct upgrade *client, struct preview *preview,
                      const struct buf *early);
