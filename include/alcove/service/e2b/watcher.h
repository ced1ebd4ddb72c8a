/* Folder watches that are kept between calls, for clients that poll. They end with the sandbox. */
#pragma once

#include "alcove/service/e2b/guest_fs.h"

#define WATCHER_MAX_PER_CONVERSATION 16
#define WATCHER_MAX_PER_DAEMON 1000
#define WATCHER_MAX_CHANGES 1000 /* at a time */

void watcher_free_all(struct service *service);
/* Frees those whose sandbox has ended. */
void watcher_sweep(struct service *service);

/* `call` is for the action `watch`. Without `entries`, changes come without theirs. */
int watcher_start(const struct guest_fs_call *call, bool entries, char id[ID_SIZE],
                  struct error *err);
/* The changes since the last call. After a failure the watcher is gone. */
json_t *watcher_poll(struct service *service, int64_t conversation, const char *id,
                     struct error *err);
int watcher_end(struct service *service, int64_t conversation, const char *id, struct error *err);
