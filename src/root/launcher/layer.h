/*
 * Layers: what build sandboxes made, for other sandboxes to mount read-only. In the state
 * directory:
 *
 *   layers/ID/           root's alone, as it may hold real set-uid files
 *   layers/ID/skill/     either one skill's folder,
 *   layers/ID/packages/  or changes to the root file system of a template, which they refer to
 */
#pragma once

#include "root/isolation/launcher_job.h"

#define LAYER_STORE LAUNCHER_RUN_DIR "/layers"

/* Whether it is one whole name of a folder. */
bool layer_is_skill_name(const char name[WIRE_NAME_SIZE]);

/* Once, in the launcher's own mount namespace, from which its workers inherit the store. */
int layer_open_store(struct launcher_shared *shared, struct error *err);

/*
 * Makes request->target of request->skill's folder, or of the changes to the root if that is empty.
 * `storage` is the top folder of the job's disk, and no process of the sandbox is left.
 */
int layer_save(const struct launcher_job *job, const struct wire_keeper_request *request,
               int storage, uid_t root_id, uint64_t *bytes, struct error *err);
/* A missing one is no error. */
int layer_delete(const struct launcher_shared *shared, const char *id, struct error *err);

/* Gives a mount that is not attached anywhere. */
int layer_mount_packages(const char *id, int user_namespace, struct error *err);
