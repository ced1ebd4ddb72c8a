/*
 * The folders that root takes from the configuration. Nobody else may be able to replace one, and
 * one that goes to the serving user must bring nothing with it that is not Alcove's.
 */
#pragma once

#include "alcove/schema/doc.h"

/* The serving user's. */
enum folders_kind {
    FOLDERS_DATA,       /* in the state directory */
    FOLDERS_WORKSPACES, /* in the folder of data, or at workspace_dir */
    FOLDERS_KEYS,       /* in the state directory, or at master_key_dir */
};

enum folders_use {
    FOLDERS_SERVE,   /* makes it if it is missing, and gives it to the serving user */
    FOLDERS_CHECK,   /* the same checks, and no change */
    FOLDERS_RESTORE, /* makes it; the caller compares the workspaces in it with the backup's */
    FOLDERS_READ,    /* whatever it holds */
};

/* These give a descriptor. One that is missing, and is not made, leaves err->errnum ENOENT. */
int folders_open_state(const char *path, bool make, struct error *err);
int folders_open_templates(const json_t *options, bool make, struct error *err);
int folders_open(const json_t *options, enum folders_kind kind, int parent, enum folders_use use,
                 struct error *err);
/* For messages. The caller frees it. */
char *folders_path(const json_t *options, enum folders_kind kind);

/* Fails where the daemon would, and changes nothing. */
int folders_check(const json_t *options, struct error *err);
/*
 * privdrop_enter() for a command that works on a state directory's database, which is the serving
 * user's to write, so that root's privileges never get to read it. With `lock`, no daemon may be
 * using it.
 */
int folders_enter_database(const char *path, int *lock, struct error *err);
