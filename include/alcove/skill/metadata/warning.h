/* The oddities that a skill is loaded in spite of: an array of {"code", "detail"}. */
#pragma once

#include "alcove/schema/doc.h"

/* Keeps only the first few of each code. `warnings` may be NULL. */
PRINTF(3, 4) void warning_add(json_t *warnings, const char *code, const char *format, ...);
