/*
 * Keeps a host from showing the sandbox the values that are bound to it, and a proxy from showing
 * its login. In a response each of their bytes becomes "*", so that every length stays true.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/gateway/rules/destination.h"

/* NULL if there is nothing to look for. */
struct credential_redact *credential_redact_new(const struct destination *to);
void credential_redact_free(struct credential_redact *redact);

/* Pieces are gathered, since a search costs about as much for one byte as for thousands. */
void credential_redact_take(struct credential_redact *redact, const char *bytes, size_t length);
/* These append what was taken to `out`. With `last`, nothing is kept for what follows. */
void credential_redact_pass(struct credential_redact *redact, bool last, struct buf *out);
/* The same for the contents of a chunked body, which gets new chunks, and no trailers. */
void credential_redact_pass_chunk(struct credential_redact *redact, bool last, struct buf *out);
