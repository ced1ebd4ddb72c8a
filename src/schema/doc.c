#include "alcove/schema/doc.h"

#include <math.h>
#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/checks.h"
#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

static void *allocate(size_t size)
{
    return mem_resize(NULL, size, 1);
}

/* A function of its own, for the suppression below to name. */
static void free_for_jansson(void *block)
{
    free(block);
}

void doc_init(void)
{
    json_set_alloc_funcs(allocate, free_for_jansson);
    json_object_seed(0);
}

json_t *doc_get(const json_t *doc, const char *path)
{
    json_t *member;

    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
        doc = json_object_getn(doc, path, (size_t)(dot - path));
    member = json_object_get(doc, path);
    return json_is_null(member) ? NULL : member;
}

/* A default in place of a wrong type could hide a fault, or fail open. */
static const json_t *get_as(const json_t *doc, const char *path, json_type type, json_type or_type)
{
    const json_t *member = doc_get(doc, path);

    if (CHECKS_ON && member && json_typeof(member) != type && json_typeof(member) != or_type)
        CHECKS_FAIL("\"%s\" is read as JSON type %d, but is of type %d", path, type,
                    json_typeof(member));
    return member;
}

const char *doc_text(const json_t *doc, const char *path)
{
    return json_string_value(get_as(doc, path, JSON_STRING, JSON_STRING));
}

const char *doc_unchecked_text(const json_t *doc, const char *path)
{
    return json_string_value(doc_get(doc, path));
}

int64_t doc_int(const json_t *doc, const char *path)
{
    return json_integer_value(get_as(doc, path, JSON_INTEGER, JSON_INTEGER));
}

double doc_number(const json_t *doc, const char *path)
{
    return json_number_value(get_as(doc, path, JSON_INTEGER, JSON_REAL));
}

bool doc_bool(const json_t *doc, const char *path)
{
    const json_t *member = get_as(doc, path, JSON_TRUE, JSON_FALSE);

    return json_is_true(member);
}

int64_t doc_duration_ms(const json_t *doc, const char *path)
{
    return (int64_t)ceil(doc_number(doc, path) * 1000);
}

int64_t doc_time_ms(const json_t *doc, const char *path)
{
    const char *text = doc_text(doc, path);
    int64_t wall_ms;

    return text && clock_parse(text, &wall_ms) ? wall_ms : 0;
}

json_t *doc_stringn(const char *bytes, size_t length)
{
    json_t *string = json_stringn(bytes, length);
    AUTO_BUF struct buf mended = BUF_INIT(3 * length);

    if (string)
        return string;
    /* A mended text has no length, so what lies between NULs is mended piece by piece. */
    for (size_t at = 0, piece; at < length; at += piece + 1) {
        AUTO_FREE char *text = text_mend(bytes + at, piece = strnlen(bytes + at, length - at));

        buf_append(&mended, text, strlen(text) + (at + piece < length));
    }
    return json_stringn(buf_text(&mended), mended.length);
}

json_t *doc_string(const char *text)
{
    return text ? doc_stringn(text, strlen(text)) : json_null();
}

json_t *doc_time(int64_t wall_ms)
{
    char text[CLOCK_TEXT_SIZE];

    return json_string(clock_format(wall_ms, text));
}

void doc_set_text(json_t *doc, const char *key, const char *text)
{
    json_object_set_new(doc, key, doc_string(text));
}

void doc_set_int(json_t *doc, const char *key, int64_t number)
{
    json_object_set_new(doc, key, json_integer(number));
}

bool doc_contains(const json_t *array, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (text_equal(json_string_value(json_array_get(array, i)), text))
            return true;
    return false;
}

/* A parsed value takes a hundred times the bytes of its text, so they are counted beforehand. */
static int check_size(const char *bytes, size_t length, struct error *err)
{
    long depth = 0, values = 0;
    bool quoted = false;

    for (size_t i = 0; i < length; i++) {
        if (quoted && bytes[i] == '\\')
            i++;
        else if (bytes[i] == '"')
            quoted = !quoted;
        else if (quoted)
            continue;
        else if (bytes[i] == ']' || bytes[i] == '}')
            depth--;
        else if (bytes[i] == '[' || bytes[i] == '{')
            depth++, values++;
        else if (bytes[i] == ',')
            values++;
        if (depth > DOC_MAX_DEPTH)
            return error_set(err, ERROR_INVALID, "invalid_json",
                             "the JSON is nested more than %d deep", DOC_MAX_DEPTH);
    }
    if (values > DOC_MAX_VALUES)
        return error_set(err, ERROR_TOO_LARGE, "too_large", "the JSON has more than %d values",
                         DOC_MAX_VALUES);
    return 0;
}

/* Jansson's own text quotes the input, which might be part of a secret. */
static const char *describe(const json_error_t *why)
{
    switch (json_error_code(why)) {
    case json_error_premature_end_of_input:
        return "premature end of input";
    case json_error_end_of_input_expected:
        return "end of file expected";
    case json_error_invalid_utf8:
        return "a byte does not decode as UTF-8";
    case json_error_duplicate_key:
        return "duplicate object key";
    case json_error_null_character:
    case json_error_null_byte_in_key:
        return "NUL in an object key";
    case json_error_numeric_overflow:
        return "number overflow";
    default:
        return "a quote, comma or bracket is wrong, or a string has a raw line break, a bad "
               "escape or invalid Unicode";
    }
}

json_t *doc_parse(const char *bytes, size_t length, struct error *err)
{
    size_t mark = length >= 3 && memcmp(bytes, TEXT_BOM, 3) == 0 ? 3 : 0;
    json_error_t why;
    json_t *doc;

    if (check_size(bytes, length, err) < 0)
        return NULL;
    doc = json_loadb(bytes + mark, length - mark,
                     JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &why);
    if (doc)
        return doc;
    return error_null(error_set(err, ERROR_INVALID, "invalid_json",
                                "this is not valid JSON: %s (line %d, column %d)", describe(&why),
                                why.line, why.column));
}

char *doc_dump(const json_t *doc)
{
    return json_dumps(doc, JSON_COMPACT | JSON_ENCODE_ANY);
}

char *doc_print(const json_t *doc)
{
    return json_dumps(doc, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}

#ifdef __SANITIZE_THREAD__
/*
 * Jansson counts references atomically, but peeks first. And it is not instrumented, so nothing
 * shows that the last holder frees a value after the others have let go.
 */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "race_top:json_incref\nrace_top:json_decref\nrace:free_for_jansson\n";
}
#endif
