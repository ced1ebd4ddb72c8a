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

/* folders_open_state() for a command that needs a database there. */
int folders_open_used_state(const char *path, struct error *err);
bool folders_has_database(int state_dir);
/* Gives a descriptor that keeps daemons out. If one is there, err->errnum is EWOULDBLOCK. */
int folders_lock_state(int state_dir, const char *path, struct error *err);
