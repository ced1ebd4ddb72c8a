/*
 * Host ids and user namespaces.
 *
 *   host ── parent (one per image): id 0 is the warm interpreter; maps every range
 *              └── sandbox: ids 0 to 65535 are one range, whose first id owns the namespace
 *
 * The kernel counts per-user quotas by a namespace's owner, so each sandbox has its own share.
 */
#pragma once

#include <linux/capability.h>
#include <stdint.h>
#include <sys/types.h>

#include "root/privilege/privdrop.h"

#define USERNS_CAP(name) (UINT64_C(1) << CAP_##name)

/* A container's usual set, less NET_RAW (packets past the gateway) and MKNOD (devices). */
#define USERNS_RUN_CAPABILITIES                                                               \
    (USERNS_CAP(CHOWN) | USERNS_CAP(DAC_OVERRIDE) | USERNS_CAP(FOWNER) | USERNS_CAP(FSETID) | \
     USERNS_CAP(KILL) | USERNS_CAP(SETGID) | USERNS_CAP(SETUID) | USERNS_CAP(SETPCAP) |       \
     USERNS_CAP(SETFCAP) | USERNS_CAP(NET_BIND_SERVICE) | USERNS_CAP(SYS_CHROOT) |            \
     USERNS_CAP(AUDIT_WRITE))

/* Claims a range that no sandbox of any daemon has, until this process exits. */
int userns_claim_range(int lock_file, uid_t *first, struct error *err);
/* Gives a descriptor to a new parent namespace. */
int userns_new_parent(struct error *err);

/*
 * Starts `enter(argument)` as pid 1 of new namespaces, a child of the caller. It must wait for a
 * message before it does anything that needs its ids, which are mapped when this returns its pid.
 */
pid_t userns_spawn(int parent_userns, uid_t first, void (*enter)(void *), void *argument,
                   struct error *err);

/*
 * When the host runs out of memory, the caller and its children go before the daemon. The caller is
 * still the host's root, since only then can they not take it back.
 */
int userns_raise_oom_score(struct error *err);
/* Becomes id 0 of the current user namespace, in a new session, with a sandbox's resource limits.
 */
int userns_become_root(struct error *err);
/* Files made from now on belong to `id`. Capabilities stay. */
int userns_set_fs_id(uid_t id, struct error *err);
