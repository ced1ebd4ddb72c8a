/* Giving up ids and capabilities. There must be only one thread. */
#pragma once

#include <sys/types.h>

#include "alcove/base/msg.h"
#include "alcove/wire.h"

/* Ids beside the server's, each for one purpose. No account needs to exist. */
#define PRIVDROP_WARM_ID (WIRE_SERVER_ID + 1)
#define PRIVDROP_DISK_TOOL_ID (WIRE_SERVER_ID + 2)

/* Takes `id` as every user and group id, with no other group. Sets errno. */
int privdrop_set_ids(uid_t id);
/* Keeps only these, in the words of cap_from_text(3). */
int privdrop_set_capabilities(const char *kept, struct error *err);
/* After the next exec, id 0 has these capabilities and can never get others. */
int privdrop_bound_capabilities(uint64_t kept, struct error *err);

/*
 * Changes to `data_dir`, or with -1 to "/", and becomes the serving user for good: no groups, no
 * capabilities, no way to gain any, and no core dumps or tracing.
 */
int privdrop_enter(int data_dir, struct error *err);
/* Fails, saying so, unless the caller is root. */
int privdrop_check_root(struct error *err);

/* For a command that only reads what root gave it, and so goes on where the id can't be had. */
void privdrop_try(void);
/* Closes all but these and the standard descriptors. Sets errno. */
int privdrop_close_others(const struct msg_fds *kept);
