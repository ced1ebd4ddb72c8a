/* The name that a download suggests for its file. */
#pragma once

#define FETCH_NAME_SIZE 256

/*
 * From a Content-Disposition header, which may be NULL, or else from the URL's encoded path. The
 * result is always one printable path component.
 */
void fetch_name_choose(const char *disposition, const char *path, char name[FETCH_NAME_SIZE]);
