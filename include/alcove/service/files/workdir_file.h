/* One path under a conversation's /workspace, for as long as a call works on it. */
#pragma once

#include "alcove/schema/page.h"
#include "alcove/service/lifecycle/lease.h"
#include "alcove/service/secrets/secret_search.h"

#define WORKFILE_MAX_LISTED 100000 /* entries of one folder */

extern const struct field workfile_fields[];

struct workfile {
    struct lease lease;
    bool by_guest, by_owner;
    char *path;
    struct sandbox_file *file;
    struct download *copy; /* read in its place, if there is one */
    uint64_t size;
};

/* Without empty and "." parts. It refuses "..", and a path too long. The caller frees it. */
char *workfile_clean_path(const char *path, struct error *err);
/* The same for a path as code would write it, which may begin with /workspace. */
char *workfile_resolve_path(const char *path, struct error *err);

/* Wakes the sandbox. `path` is clean. */
struct workfile *workfile_new(struct service *service, const struct caller *caller,
                              const json_t *conversation, const char *path, struct error *err);
void workfile_free(struct workfile *file);
DEFINE_AUTO(struct workfile *, workfile_free);

/* Gives 1 for a file, which can then be read, and 0 for a folder. Anything else is refused. */
int workfile_open(struct workfile *file, struct error *err);
/* Before an open file is sent unmasked: download_check(), unless the caller is the owner. */
int workfile_check_download(struct workfile *file, struct error *err);
ssize_t workfile_read(struct workfile *file, void *bytes, size_t size, struct error *err);
json_t *workfile_list(struct workfile *file, const struct page *page, struct error *err);

/* `length` is -1 if it is not known. Nothing shows in the sandbox before the commit. */
int workfile_create(struct workfile *file, int64_t length, struct error *err);
int workfile_write(struct workfile *file, const void *bytes, size_t length, struct error *err);
json_t *workfile_commit(struct workfile *file, struct error *err);

int workfile_remove(struct workfile *file, bool recursive, struct error *err);

/* secret_search_copy() of an open file. */
int workfile_read_out(struct sandbox_file *file, uint64_t size, const struct mask *mask,
                      secret_search_take_fn *take, void *data, struct error *err);
/* The same into a new blob, durably, with its sandbox's mask. */
int workfile_copy_out(struct sandbox_file *file, uint64_t size, struct blob *blob,
                      struct error *err);
