/*
 * Reads what a sandbox sends on one connection, and lets through only what names allowed hosts.
 * It tells TLS and HTTP from other protocols by their first bytes, and has no socket of its own.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/gateway/rules/destination.h"

/* The most that protocol_filter_add takes at once, and the limit that `out` needs. */
#define PROTOCOL_FILTER_MAX_INPUT (64 * 1024)
#define PROTOCOL_FILTER_MAX_OUTPUT (1024 * 1024)

/* `to` must outlast the filter. */
struct protocol_filter *protocol_filter_new(const struct destination *to);
void protocol_filter_free(struct protocol_filter *filter);

/*
 * Gives it the client's bytes. Only after protocol_filter_pass gave 0, and not while it is waiting.
 */
void protocol_filter_add(struct protocol_filter *filter, const char *bytes, size_t length);
/* Appends to `out` what may now go to the server. Gives 1 if it got further, 0 if not. */
int protocol_filter_pass(struct protocol_filter *filter, struct buf *out, struct error *err);
/* It has bytes that must wait for the server's answer. */
bool protocol_filter_is_waiting(const struct protocol_filter *filter);
/* It has no bytes left, and no more to check. */
bool protocol_filter_is_done(const struct protocol_filter *filter);

/* As in http_session.h. */
size_t protocol_filter_unseen(const struct protocol_filter *filter);
void protocol_filter_download(struct protocol_filter *filter, const char *bytes, size_t length);
bool protocol_filter_edits(const struct protocol_filter *filter);
bool protocol_filter_edit(struct protocol_filter *filter, const char *bytes, size_t length,
                          bool last, struct buf *out);
bool protocol_filter_can_answer(const struct protocol_filter *filter);
