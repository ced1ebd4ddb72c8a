/* Files of a local sandbox. Init finds them; this side only uses the descriptors that it passes. */
#pragma once

#include "sandbox/local/local_sandbox.h"

/* An open descriptor keeps the disk mounted. The caller holds the disk lock exclusively. */
void transfer_revoke_all(struct instance *instance);

/* Operations of driver_ops. */
int transfer_open(struct sandbox *sandbox, const char *path, struct sandbox_entry *entry,
                  struct sandbox_file **file, struct error *err);
ssize_t transfer_read(struct sandbox_file *file, void *bytes, size_t size, struct error *err);
struct sandbox_file *transfer_create(struct sandbox *sandbox, struct error *err);
int transfer_write(struct sandbox_file *file, const void *bytes, size_t length, struct error *err);
int transfer_commit(struct sandbox_file *file, const char *path, struct error *err);
void transfer_close(struct sandbox_file *file);
int transfer_remove(struct sandbox *sandbox, const char *path, bool recursive, struct error *err);
int transfer_list(struct sandbox *sandbox, const char *path, enum sandbox_listing_kind kind,
                  size_t most, struct sandbox_listing *listing, struct error *err);
