/*
 * Keeps a host from showing the sandbox the values that are bound to it, and a proxy from showing
 * its login. In a response each of their bytes becomes "*", so that every length stays true.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/gateway/rules/destination.h"

/* NULL if there is nothing to look for. */
struct echo *echo_new(const struct destination *to);
void echo_free(struct echo *echo);

/* Pieces are gathered, since a search costs about as much for one byte as for thousands. */
void echo_take(struct echo *echo, const char *bytes, size_t length);
/* These append what was taken to `out`. With `last`, nothing is held back for what follows. */
void echo_pass(struct echo *echo, bool last, struct buf *out);
/* The same for the contents of a chunked body, which gets new chunks, and no trailers. */
void echo_pass_chunk(struct echo *echo, bool last, struct buf *out);
