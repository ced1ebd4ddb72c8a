/* Files by descriptor. None of these follows a link in the last component of a name. */
#pragma once

#include <dirent.h>
#include <linux/openat2.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/types.h>

#include "alcove/base/buf.h"
#include "alcove/base/error.h"
#include "alcove/base/scope.h"

DEFINE_AUTO(DIR *, closedir);
DEFINE_AUTO(FILE *, fclose);

int fs_write_all(int fd, const void *bytes, size_t length, struct error *err);
int fs_read_file(int dir, const char *name, struct buf *contents, struct error *err);
/* Writes to a file that exists, such as a kernel setting, in one call. */
PRINTF(4, 5) int fs_set(int dir, const char *name, struct error *err, const char *format, ...);
/* Makes a file that must not exist yet. */
int fs_create(int dir, const char *name, mode_t mode, const void *bytes, size_t length,
              struct error *err);
/* Replaces a file in one step, durably. */
int fs_replace(int dir, const char *name, mode_t mode, const void *bytes, size_t length,
               struct error *err);

/* With "" for `dir` itself, which may be any file. Gives -1 on failure. */
int64_t fs_modified_ns(int dir, const char *name);

/* For a folder that root mounts from: fails if anyone else could put something there. */
int fs_check_owner(int dir, const char *name, struct error *err);

/* openat2(), which libc lacks, with O_CLOEXEC. It follows links as asked, and sets errno. */
int fs_openat2(int dir, const char *path, unsigned flags, unsigned resolve);

/* These give a descriptor. */
int fs_open_dir(int dir, const char *name, struct error *err);
/* Makes the directory if it is missing. */
int fs_make_dir(int dir, const char *name, mode_t mode, struct error *err);
/* The same for an administrator's path: makes its parents too, and follows links. */
int fs_make_path(const char *path, mode_t mode, struct error *err);
/* A read-only file in memory that nobody can change. */
int fs_sealed(const char *label, const void *bytes, size_t length, struct error *err);

/* Opens `name` for fs_next(), which skips "." and ".." and gives NULL at the end. */
DIR *fs_list(int dir, const char *name, struct error *err);
struct dirent *fs_next(DIR *listing);

/* Removes a file, or a tree of any depth, without leaving its mount. A missing one is no error. */
int fs_remove_tree(int dir, const char *name, struct error *err);
