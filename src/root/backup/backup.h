/*
 * A backup is a folder that is root's alone. docs/backup.md says what it holds.
 *
 *     manifest.json   written last: each item's checksum, by folder, and one of its own
 *     data/           the database, and the key that signs links
 *     keys/           the master key, unless master_key_dir keeps it apart
 *     blobs/ workspaces/ layers/ disks/
 */
#pragma once

#include "alcove/schema/doc.h"

#define BACKUP_INCOMPLETE "backup_incomplete" /* the one failure after which its folder stays */
#define BACKUP_MANIFEST "manifest.json"
#define BACKUP_LINK_KEY "link.key"
#define BACKUP_FORMAT 3

/* Both need root and one thread, and print what an administrator should know of the result. */
int backup_create(const json_t *options, const char *path, struct error *err);
int backup_restore(const json_t *options, const char *path, struct error *err);
