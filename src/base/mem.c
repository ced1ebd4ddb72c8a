#include "alcove/base/mem.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT_FREE_BYTES (128 << 10)

static void *checked(void *block)
{
    if (!block) {
        fputs("alcove: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *mem_zero(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *mem_resize(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, count ? count : 1, size ? size : 1));
}

char *mem_strndup(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

char *mem_strdup(const char *text)
{
    return text ? checked(strdup(text)) : NULL;
}

char *mem_printf(const char *format, ...)
{
    va_list arguments;
    char *text;
    int length;

    va_start(arguments, format);
    length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

void mem_init(void)
{
    /* Or glibc raises it with each large block, up to 64 MB for each of eight arenas a core. */
    mallopt(M_TRIM_THRESHOLD, KEPT_FREE_BYTES);
}

void mem_give_back(void)
{
    malloc_trim(0);
}
