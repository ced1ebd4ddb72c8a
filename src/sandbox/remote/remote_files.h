/* The driver's operations on a sandbox's files, which travel in pieces of NODE_AGENT_CHUNK. */
#pragma once

#include "sandbox/remote/remote_sandbox.h"

int remote_files_open(struct sandbox *sandbox, const char *path, struct sandbox_entry *entry,
                      struct sandbox_file **file, struct error *err);
ssize_t remote_files_read(struct sandbox_file *file, void *bytes, size_t size, struct error *err);
struct sandbox_file *remote_files_create(struct sandbox *sandbox, struct error *err);
int remote_files_write(struct sandbox_file *file, const void *bytes, size_t length,
                       struct error *err);
int remote_files_commit(struct sandbox_file *file, const char *path, struct error *err);
void remote_files_close(struct sandbox_file *file);
int remote_files_remove(struct sandbox *sandbox, const char *path, bool recursive,
                        struct error *err);
int remote_files_list(struct sandbox *sandbox, const char *path, enum sandbox_listing_kind kind,
                      size_t most, struct sandbox_listing *listing, struct error *err);
