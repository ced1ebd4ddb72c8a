/*
 * Any path of an E2B sandbox, by the program that guest/fs_helper/fs_helper.h describes. Each call
 * is audited. It runs none of the sandbox's code, so reading works while code is off. A change is
 * refused then, as it can replace a program.
 */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/lifecycle/lease.h"
#include "alcove/service/tenancy/conversation.h"

#define GUEST_FS_MAX_LISTED 50000
#define GUEST_FS_PATH_MAX 4000
#define GUEST_FS_TIMEOUT_MS 120000

struct guest_fs_call {
    struct service *service;
    const struct caller *caller;
    const struct conversation *conversation;
    const char *action, *user, *path, *argument;
    bool for_anyone; /* by a signed URL, which gives and takes nothing while protected */
};

/* Begins a `write`. Like every call here, it wakes the sandbox. */
struct guest_fs *guest_fs_start(const struct guest_fs_call *call, struct error *err);
/*
 * Begins a `read` or a `watch`, and gives its first line in *entry. Any read but the owner's own
 * passes searched_copy_check().
 */
struct guest_fs *guest_fs_open(const struct guest_fs_call *call, json_t **entry, struct error *err);
void guest_fs_free(struct guest_fs *fs);
DEFINE_AUTO(struct guest_fs *, guest_fs_free);

/* For an action that ends by itself: gives its entries. */
json_t *guest_fs_ask(const struct guest_fs_call *call, struct error *err);
/* Gives 1 with the next change, or with NULL at the monotonic deadline. */
int guest_fs_change(struct guest_fs *fs, int64_t deadline_ms, json_t **change, struct error *err);
ssize_t guest_fs_read(struct guest_fs *fs, void *bytes, size_t size, struct error *err);
int guest_fs_write(struct guest_fs *fs, const void *bytes, size_t length, struct error *err);
/* Ends a `write`, and gives the file's entry. */
json_t *guest_fs_commit(struct guest_fs *fs, struct error *err);

/* From now on it does not keep the sandbox awake. */
void guest_fs_allow_idle(struct guest_fs *fs);
bool guest_fs_alive(const struct guest_fs *fs);
