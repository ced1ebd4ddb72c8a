/* Files built into the binary. The Makefile finds each use, and rebuilds after an edit. */
#pragma once

#include <stddef.h>

/* Defines `name`, the file's bytes followed by a NUL. `path` is relative to the source tree. */
#define EMBED(name, path)                                                    \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n" #name \
            "_end:\n.byte 0\n.popsection\n");                                \
    extern const char name[] __attribute__((visibility("hidden")));          \
    extern const char name##_end[] __attribute__((visibility("hidden")))

#define EMBED_SIZE(name) ((size_t)((const char *)name##_end - (const char *)(name)))
