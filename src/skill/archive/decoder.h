/* A file's bytes, decompressed piece by piece, in memory that the file has little say in. */
#pragma once

#include <sys/types.h>

#include "alcove/base/error.h"

struct decoder;

/* `filter` is one of libarchive's ARCHIVE_FILTER_ codes. It reads on from where `fd` stands. */
struct decoder *decoder_new(int fd, int filter);
void decoder_free(struct decoder *decoder);
/* Gives the length of the next piece, which stays until the next call, or 0 at the end. */
ssize_t decoder_read(struct decoder *decoder, const void **bytes, struct error *err);
