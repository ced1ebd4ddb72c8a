/* Cutting standard error so that a Python traceback still says what failed, and where. */
#pragma once

#include "alcove/service/runs/capture.h"

/* What the last traceback may take, beside what comes before it. */
#define TRACEBACK_MAX_CHARS 4000

/*
 * As capture_cut(). But where that would cut a traceback, the frames of libraries go first, and the
 * last traceback is cut by itself.
 */
json_t *traceback_cut(const struct capture *errors, size_t most);
