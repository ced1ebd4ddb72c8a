/*
 * One stream of output as a terminal would show it in the end: without escape sequences, and with
 * only the last state of what was redrawn. A line that has scrolled out of the last SCREEN_ROWS can
 * no longer change, and goes to a capture. So does a line's start, past SCREEN_COLUMNS characters.
 *
 * Taking escapes out can put a secret together, so the text is masked again.
 */
#pragma once

#include "alcove/mask/mask.h"
#include "alcove/service/runs/capture.h"

#define SCREEN_ROWS 100
#define SCREEN_COLUMNS 4096

/* Whether a terminal would show anything but just these bytes. */
bool screen_is_needed(const char *bytes, size_t length);

/* It goes on from output for which none was needed. */
struct screen *screen_new(const struct capture *so_far, struct mask *mask);
void screen_free(struct screen *screen);
DEFINE_AUTO(struct screen *, screen_free);

/* The pieces may be cut anywhere. The mask is the present one, or NULL. */
void screen_add(struct screen *screen, const char *bytes, size_t length, struct mask *mask);
/* All that it shows now. The caller releases the `text`. */
struct capture screen_show(const struct screen *screen);
