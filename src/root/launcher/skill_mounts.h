/*
 * A sandbox's skills. Its keeper has one overlay, however many they are: the store of layers below,
 * read-only, and a folder of the sandbox's disk above. The sandbox gets a mount of ID/skill in that
 * overlay for each of its skills, and nothing else of it. So what code writes in a skill's folder
 * lands on its own disk, under the layer's id.
 */
#pragma once

#include "root/isolation/launcher_job.h"

struct skill_mounts {
    int user_namespace;
    uid_t root_id; /* the host id of the sandbox's root */
    bool has_overlay;
};

/*
 * Before the sandbox runs code: deletes its changes to layers that no longer exist, and to those
 * whose SKILL.md it has deleted.
 */
int skill_mounts_drop_stale(const struct launcher_shared *shared, int storage, struct error *err);
/*
 * Gives a mount that is not attached: a folder with the skills of `list`, a file of wire_skill.
 * Lost ones are counted.
 */
int skill_mounts_make(struct skill_mounts *mounts, int list, uint32_t *lost, struct error *err);
