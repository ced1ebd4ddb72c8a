/* Files of a local sandbox. Init finds them; this side only uses the descriptors that it passes. */
#pragma once

#include "sandbox/local/local_sandbox.h"

/* An open descriptor keeps the disk mounted. The caller holds the disk lock exclusively. */
void local_files_revoke_all(struct local_sandbox *instance);

/* Operations of driver_ops. */
int local_files_open(struct sandbox *sandbox, const char *path, struct sandbox_entry *entry,
                     struct sandbox_file **file, struct error *err);
ssize_t local_files_read(struct sandbox_file *file, void *bytes, size_t size, struct error *err);
struct sandbox_file *local_files_create(struct sandbox *sandbox, struct error *err);
int local_files_write(struct sandbox_file *file, const void *bytes, size_t length,
                      struct error *err);
int local_files_commit(struct sandbox_file *file, const char *path, struct error *err);
void local_files_close(struct sandbox_file *file);
int local_files_remove(struct sandbox *sandbox, const char *path, bool recursive,
                       struct error *err);
int local_files_list(struct sandbox *sandbox, const char *path, enum sandbox_listing_kind kind,
                     size_t most, struct sandbox_listing *listing, struct error *err);
int local_files_arrange(struct sandbox *sandbox, const struct sandbox_arrangement *arrangement,
                        struct sandbox_listing *listing, struct error *err);
