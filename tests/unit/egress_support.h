/* What the tests of the network policy and of the gateway share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "alcove/base/mem.h"
#include "alcove/egress/egress_fields.h"

#define AUTO_POLICY AUTO(egress_free) struct egress *

/* JSON, with ' for ". */
static inline json_t *json_of(const char *text)
{
    AUTO_FREE char *copy = mem_strdup(text);
    json_t *value;

    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    value = json_loads(copy, 0, NULL);
    assert_non_null(value);
    return value;
}

static inline struct egress *policy_of(const char *text)
{
    struct error err;
    AUTO_JSON json_t *input = json_of(text);
    AUTO_JSON json_t *stored = field_apply(egress_fields_sandbox, FIELD_PUT, NULL, input, &err);
    AUTO_JSON json_t *shown = field_show(egress_fields_sandbox, stored, FIELD_VIEW_INTERNAL);

    if (!stored)
        fail_msg("%s: %s", text, err.detail);
    return egress_fields_read(shown, "network", &err);
}

static inline struct host host_of(const char *text)
{
    struct host host = {0};

    if (!host_parse(text, strlen(text), &host))
        fail_msg("%s is no host", text);
    return host;
}

static inline void assert_mentions(const char *text, const char *part)
{
    if (!part || !strstr(text, part))
        fail_msg("\"%s\" is not in \"%s\"", part, text);
}

/* A number below `bound`, from a sequence that the seed fixes (SplitMix64). */
static inline uint32_t draw(uint64_t *seed, uint32_t bound)
{
    uint64_t mixed = *seed += 0x9e3779b97f4a7c15;

    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return (uint32_t)((mixed ^ mixed >> 31) % bound);
}

#define DRAW_FROM(seed, array) ((array)[draw(seed, COUNT_OF(array))])
