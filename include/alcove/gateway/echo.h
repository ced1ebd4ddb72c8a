/*
 * Keeps a host from showing the sandbox the values that are bound to it. In its responses each of
 * their bytes becomes "*", so that every length stays true.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/gateway/destination.h"

/* A shorter value would be found by chance, and spoil a download. */
#define ECHO_SHORTEST 8

/* NULL if there is nothing to look for. */
struct echo *echo_new(const struct destination *to);
void echo_free(struct echo *echo);

/* These append to `out`. With `last`, nothing is held back for what follows. */
void echo_pass(struct echo *echo, const char *bytes, size_t length, bool last, struct buf *out);
/* The same for the contents of a chunked body, which gets new chunks, and no trailers. */
void echo_pass_chunk(struct echo *echo, const char *bytes, size_t length, bool last,
                     struct buf *out);
