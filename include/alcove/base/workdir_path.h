/*
 * The path of a call on a file. It is relative to /workspace, or else it is WORKDIR_PATH_TMP or in
 * that. Only a model's tools make the second kind.
 */
#pragma once

#define WORKDIR_PATH_TMP "/tmp"

/* Absolute, as code would write it. The caller frees it. */
char *workdir_path_shown(const char *path);
