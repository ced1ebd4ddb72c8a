/* The mounts that need the host's root, made unattached so that they can be passed on. */
#pragma once

#include <stdbool.h>
#include <sys/mount.h>
#include <sys/types.h>

#include "root/isolation/launcher_job.h"

#define MOUNTS_DISK_ATTRIBUTES (MOUNT_ATTR_NODEV | MOUNT_ATTR_NOATIME)

/* These are for launcher/skill_mounts.h. The last is on the disk. */
#define MOUNTS_SKILLS LAUNCHER_RUN_DIR "/skills"
#define MOUNTS_SKILL_OVERLAY LAUNCHER_RUN_DIR "/skill-overlay"
#define MOUNTS_SKILL_CHANGES "skills/upper"

/* The order in which mounts_build() gives them. */
enum mounts_part {
    MOUNTS_ROOT,
    MOUNTS_WORKSPACE,
    MOUNTS_DEV,
    MOUNTS_SYS,
    MOUNTS_SCRIPTS,
    MOUNTS_PARTS
};

struct mounts_plan {
    const char *base_id; /* of what lies uppermost: the packages, or else the image */
    int lower;           /* from mounts_image() */
    int packages;        /* from layer_mount_packages(), or -1 */
    int storage;   /* the mount of a disk, or of memory, whose stored ids are already the host's */
    uid_t root_id; /* the host id of the sandbox's root */
    unsigned cpus;
};

struct mounts {
    struct msg_fds parts;
    int scripts_writable;
    bool layers_dropped;
};

/* Gives the image's files, read-only. The image can't be removed while *lock stays open. */
int mounts_image(const struct launcher_job *job, int user_namespace, int *lock, struct error *err);
/* Makes stored id 0 appear as id 0 of the namespace. */
int mounts_map_ids(int mount, int user_namespace, struct error *err);
/*
 * Gives a new file system. `options` has "key" or "key=value" entries and ends with NULL. One that
 * begins with "?" only saves time, and a kernel need not know it.
 */
int mounts_new(const char *type, const char *const *options, unsigned attributes,
               struct error *err);
/* Gives a copy of the mount at a path of the launcher's own. `flags` is 0 or AT_RECURSIVE. */
int mounts_clone(const char *path, unsigned flags, uint64_t attributes, struct error *err);
/* The same, for a sandbox, of a mount on which the launcher itself follows no link. */
int mounts_clone_with_links(const char *path, uint64_t attributes, struct error *err);
/* A copy with all below it, and with attributes that not even the namespace's init can clear. */
int mounts_clone_locked(const char *path, int user_namespace, struct error *err);
int mounts_attach(int mounted, const char *path, struct error *err);

/* Moves the caller to a mount namespace of its own. */
int mounts_build(const struct mounts_plan *plan, struct mounts *mounts, struct error *err);
/* After that: attaches MOUNTS_SKILL_OVERLAY, of MOUNTS_SKILL_CHANGES over the mount `lower`. */
int mounts_overlay_skills(int lower, uid_t root_id, struct error *err);
/* Detaches all that holds the disk there. */
void mounts_release(void);
