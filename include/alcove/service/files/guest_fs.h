/*
 * Any path of an E2B sandbox, by the program that guest/fs_helper/fs_helper.h describes. Each call
 * is audited. It runs none of the sandbox's code, so reading works while code is off. A change is
 * refused then, as it can replace a program.
 */
#pragma once

#include "alcove/service/lifecycle/lease.h"

#define FILER_MAX_LISTED 50000
#define FILER_PATH_MAX 4000
#define FILER_PATIENCE_MS 120000

struct filer_call {
    struct service *service;
    const struct caller *caller;
    const json_t *conversation;
    const char *action, *user, *path, *argument;
    bool for_anyone; /* by a signed URL, which gives and takes nothing while protected */
};

/* Begins a `write`. Like every call here, it wakes the sandbox. */
struct filer *filer_start(const struct filer_call *call, struct error *err);
/*
 * Begins a `read` or a `watch`, and gives its first line in *entry. Any read but the owner's own
 * passes download_check().
 */
struct filer *filer_open(const struct filer_call *call, json_t **entry, struct error *err);
void filer_free(struct filer *filer);
DEFINE_AUTO(struct filer *, filer_free);

/* For an action that ends by itself: gives its entries. */
json_t *filer_ask(const struct filer_call *call, struct error *err);
/* Gives 1 with the next change, or with NULL at the monotonic deadline. */
int filer_change(struct filer *filer, int64_t deadline_ms, json_t **change, struct error *err);
ssize_t filer_read(struct filer *filer, void *bytes, size_t size, struct error *err);
int filer_write(struct filer *filer, const void *bytes, size_t length, struct error *err);
/* Ends a `write`, and gives the file's entry. */
json_t *filer_commit(struct filer *filer, struct error *err);

/* From now on it does not keep the sandbox awake. */
void filer_rest(struct filer *filer);
bool filer_alive(const struct filer *filer);
