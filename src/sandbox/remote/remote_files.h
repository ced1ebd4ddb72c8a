/* The driver's operations on a box's files, which travel in pieces of AGENT_CHUNK. */
#pragma once

#include "sandbox/remote/remote_sandbox.h"

int parcel_open(struct sandbox *sandbox, const char *path, struct sandbox_entry *entry,
                struct sandbox_file **file, struct error *err);
ssize_t parcel_read(struct sandbox_file *file, void *bytes, size_t size, struct error *err);
struct sandbox_file *parcel_create(struct sandbox *sandbox, struct error *err);
int parcel_write(struct sandbox_file *file, const void *bytes, size_t length, struct error *err);
int parcel_commit(struct sandbox_file *file, const char *path, struct error *err);
void parcel_close(struct sandbox_file *file);
int parcel_remove(struct sandbox *sandbox, const char *path, bool recursive, struct error *err);
int parcel_list(struct sandbox *sandbox, const char *path, enum sandbox_listing_kind kind,
                size_t most, struct sandbox_listing *listing, struct error *err);
