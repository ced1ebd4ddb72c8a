/* Conveniences for jansson's documents. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "alcove/base/error.h"
#include "alcove/base/scope.h"

DEFINE_AUTO(json_t *, json_decref);
#define AUTO_JSON AUTO(json_decref)

#define DOC_MAX_DEPTH 128
#define DOC_MAX_VALUES 1000000

/* Jansson's loops, with variables of their own. `break` and `continue` work as usual. */
#define DOC_EACH_AT(index, item, array)                                   \
    for (size_t index = 0, item##_once = 1; item##_once; item##_once = 0) \
        for (json_t * item; (item = json_array_get(array, index)); index++)
#define DOC_EACH(item, array) DOC_EACH_AT (item##_index, item, array)
#define DOC_EACH_MEMBER(key, value, object)                                              \
    for (json_t * value, *value##_once = json_null(); value##_once; value##_once = NULL) \
        for (const char *key, *key##_once = ""; key##_once; key##_once = NULL)           \
            json_object_foreach (object, key, value)

/* Makes jansson abort when memory runs out, as base/mem.h does. Call it before any thread. */
void doc_init(void);

/*
 * These read the member at a dotted path, such as "resources.disk_mb". `doc` may be NULL. What is
 * missing or null gives NULL, 0 or false. So does another type, but test builds abort on that.
 */
json_t *doc_get(const json_t *doc, const char *path);
const char *doc_text(const json_t *doc, const char *path);
int64_t doc_int(const json_t *doc, const char *path);
double doc_number(const json_t *doc, const char *path);
bool doc_bool(const json_t *doc, const char *path);
/* For a document that nothing has validated, in which the member may be of any type. */
const char *doc_unchecked_text(const json_t *doc, const char *path);
/* A number of seconds as milliseconds, rounded up. */
int64_t doc_duration_ms(const json_t *doc, const char *path);
/* An RFC 3339 time as milliseconds since the epoch. */
int64_t doc_time_ms(const json_t *doc, const char *path);

/* A string, with invalid UTF-8 mended; null for NULL. */
json_t *doc_string(const char *text);
json_t *doc_stringn(const char *bytes, size_t length);
json_t *doc_time(int64_t wall_ms);
void doc_set_text(json_t *doc, const char *key, const char *text);
void doc_set_int(json_t *doc, const char *key, int64_t number);
/* Whether an array holds this string. */
bool doc_contains(const json_t *array, const char *text);

/* Parses untrusted text, within the limits above. Strings may hold NUL. */
json_t *doc_parse(const char *bytes, size_t length, struct error *err);
/* Compact, with numbers exact. The caller frees it. */
char *doc_dump(const json_t *doc);
/* The same for people: 0.1 stays 0.1, as numbers keep only 15 digits. */
char *doc_print(const json_t *doc);
