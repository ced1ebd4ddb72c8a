/*
 * Reads what a sandbox sends on one connection, and lets through only what names allowed hosts.
 * It tells TLS and HTTP from other protocols by their first bytes, and has no socket of its own.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/gateway/rules/destination.h"

/* The most that screen_add takes at once, and the limit that `out` needs. */
#define SCREEN_MAX_INPUT (64 * 1024)
#define SCREEN_MAX_OUTPUT (1024 * 1024)

/* `to` must outlast the screen. */
struct screen *screen_new(const struct destination *to);
void screen_free(struct screen *screen);

/* Gives it the client's bytes. Only after screen_pass gave 0, and not while it is waiting. */
void screen_add(struct screen *screen, const char *bytes, size_t length);
/* Appends to `out` what may now go to the server. Gives 1 if it got further, 0 if not. */
int screen_pass(struct screen *screen, struct buf *out, struct error *err);
/* It holds bytes that must wait for the server's answer. */
bool screen_is_waiting(const struct screen *screen);
/* It holds nothing, and has no more to check. */
bool screen_is_done(const struct screen *screen);

/* As in http_session.h. */
size_t screen_unseen(const struct screen *screen);
void screen_download(struct screen *screen, const char *bytes, size_t length);
bool screen_edits(const struct screen *screen);
bool screen_edit(struct screen *screen, const char *bytes, size_t length, bool last,
                 struct buf *out);
bool screen_can_answer(const struct screen *screen);
