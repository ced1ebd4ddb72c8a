/* The latest distinct refusals and failures of one sandbox. Any thread may use them. */
#pragma once

#include "alcove/base/lock.h"
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

#define DENIALS_MAX 16

struct denial {
    uint64_t serial;
    char *code;
    char *detail;
};

struct denials {
    struct lock mutex;
    uint64_t serial;
    uint64_t dropped; /* the serial of the last that was pushed out */
    size_t count;
    struct denial items[DENIALS_MAX]; /* oldest first */
};

#define DENIALS_INIT ((struct denials){.mutex = LOCK_INIT(LOCK_DENIALS)})

typedef void denials_fn(void *data, const char *code, const char *detail);

/* A repeat only makes the earlier one new again, so that retries push out nothing. */
void denials_add(struct denials *denials, const char *code, const char *detail);
uint64_t denials_cursor(struct denials *denials);
void denials_read(struct denials *denials, uint64_t cursor, denials_fn *each, void *data);
void denials_release(struct denials *denials);
