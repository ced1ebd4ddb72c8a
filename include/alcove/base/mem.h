/*
 * Allocation that cannot fail. Every size that input can steer is capped before it gets here, so
 * running out means that the host is lost; the daemon is crash-only and aborts.
 */
#pragma once

#include <stddef.h>

#include "alcove/base/error.h"

#define MEM_NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

MEM_NEVER_NULL void *mem_zero(size_t count, size_t size);
MEM_NEVER_NULL void *mem_resize(void *block, size_t count, size_t size);
MEM_NEVER_NULL char *mem_strndup(const char *text, size_t length);
MEM_NEVER_NULL PRINTF(1, 2) char *mem_printf(const char *format, ...);
/* Gives NULL for NULL. */
char *mem_strdup(const char *text);

#define NEW(type) ((type *)mem_zero(1, sizeof(type)))

/* Before any thread. */
void mem_init(void);
/* Returns what has been freed to the kernel. It takes some milliseconds. */
void mem_give_back(void);
