/* One path in a conversation's sandbox, for as long as a call works on it. */
#pragma once

#include "alcove/schema/page.h"
#include "alcove/service/core/caller.h"
#include "alcove/service/files/searched_copy.h"
#include "alcove/service/lifecycle/lease.h"
#include "alcove/service/secrets/secret_search.h"
#include "alcove/service/tenancy/conversation.h"

#define WORKDIR_FILE_MAX_LISTED 100000 /* entries of one folder */

extern const struct field workdir_file_fields[];

struct workdir_file {
    struct lease lease;
    bool by_non_owner, by_owner;
    char *path, *shown; /* see base/workdir_path.h */
    struct sandbox_file *file;
    struct searched_copy *copy; /* read in its place, if there is one */
    uint64_t size;
};

/* Without empty and "." parts. It refuses "..", and a path too long. The caller frees it. */
char *workdir_file_clean_path(const char *path, struct error *err);
/* The same for a path as code would write it, which may begin with /workspace. */
char *workdir_file_resolve_path(const char *path, struct error *err);
/* The same for a model's, which may also be in /tmp or in a folder of base/folder_alias.h. */
char *workdir_file_resolve_for_model(const char *path, struct error *err);

/* Wakes the sandbox. `path` is clean. */
struct workdir_file *workdir_file_new(struct service *service, const struct caller *caller,
                                      const struct conversation *conversation, const char *path,
                                      struct error *err);
void workdir_file_free(struct workdir_file *file);
DEFINE_AUTO(struct workdir_file *, workdir_file_free);

/* Gives 1 for a file, which can then be read, and 0 for a folder. Anything else is refused. */
int workdir_file_open(struct workdir_file *file, struct error *err);
/* Before an open file is sent unmasked: searched_copy_check(), unless the caller is the owner. */
int workdir_file_check_download(struct workdir_file *file, struct error *err);
ssize_t workdir_file_read(struct workdir_file *file, void *bytes, size_t size, struct error *err);
json_t *workdir_file_list(struct workdir_file *file, const struct page *page, struct error *err);

/* `length` is -1 if it is not known. Nothing shows in the sandbox before the commit. */
int workdir_file_create(struct workdir_file *file, int64_t length, struct error *err);
int workdir_file_write(struct workdir_file *file, const void *bytes, size_t length,
                       struct error *err);
json_t *workdir_file_commit(struct workdir_file *file, struct error *err);

int workdir_file_remove(struct workdir_file *file, bool recursive, struct error *err);

/* secret_search_copy() of an open file into a new blob, durably, with its sandbox's mask. */
int workdir_file_copy_out(struct sandbox_file *file, uint64_t size, struct blob *blob,
                          struct error *err);
