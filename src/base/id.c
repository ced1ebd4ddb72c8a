#include "alcove/base/id.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define PREFIX_LENGTH 8

static const char digits[] = "0123456789abcdef";

void id_random(void *bytes, size_t length)
{
    ssize_t got;

    for (char *at = bytes; length; at += got, length -= (size_t)got)
        if ((got = TEMP_FAILURE_RETRY(getrandom(at, length, 0))) < 0)
            abort(); /* going on would hand out guessable keys */
}

void id_hex(const void *bytes, size_t length, char *text)
{
    for (const unsigned char *at = bytes; length--; at++) {
        *text++ = digits[*at >> 4];
        *text++ = digits[*at & 15];
    }
    *text = '\0';
}

void id_new(char id[ID_SIZE])
{
    unsigned char bytes[ID_LENGTH / 2];

    id_random(bytes, sizeof(bytes));
    id_hex(bytes, sizeof(bytes), id);
}

void id_new_in(const char prefix[ID_SIZE], char id[ID_SIZE])
{
    id_new(id);
    memcpy(id, prefix, PREFIX_LENGTH);
}

bool id_is_in(const char prefix[ID_SIZE], const char *id)
{
    return strncmp(prefix, id, PREFIX_LENGTH) == 0;
}

bool id_valid(const char *id)
{
    return strnlen(id, ID_SIZE) == ID_LENGTH && strspn(id, digits) == ID_LENGTH;
}
