#include "alcove/schema/field.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "alcove/base/buf.h"
#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define LARGEST_EXACT_NUMBER 9007199254740992.0

bool field_next(struct field_walk *walk)
{
    for (;;) {
        const struct field *field = walk->stack[walk->depth].next;
        unsigned flags;

        if (!field || field->type == FIELD_TYPE_END) {
            if (walk->depth == 0)
                return false;
            walk->depth--;
            continue;
        }
        flags = walk->stack[walk->depth].flags | field->flags;
        walk->stack[walk->depth].next++;
        if (field->type != FIELD_TYPE_INCLUDE) {
            walk->field = *field;
            walk->field.flags = flags;
            return true;
        }
        if (++walk->depth == COUNT_OF(walk->stack))
            abort(); /* tables are constants, and printing the OpenAPI document walks them */
        walk->stack[walk->depth].next = field->fields;
        walk->stack[walk->depth].flags = flags;
    }
}

bool field_find(const struct field *table, const char *name, struct field *found)
{
    FIELD_EACH (at, table) {
        if (text_equal(at.field.name, name)) {
            *found = at.field;
            return true;
        }
    }
    return false;
}

double field_max(const struct field *field)
{
    if (field->max != 0)
        return field->max;
    if (field->type == FIELD_TYPE_STRING)
        return FIELD_DEFAULT_MAX_BYTES;
    if (field->type == FIELD_TYPE_LIST || field->type == FIELD_TYPE_MAP)
        return FIELD_DEFAULT_MAX_ITEMS;
    return LARGEST_EXACT_NUMBER;
}

/* An error's path grows on the way out: each container puts its member's name in front. */
static int prefix_field(const char *name, struct error *err)
{
    AUTO_FREE char *path = mem_printf("%s%s%s", name, *err->field ? "." : "", err->field);

    TEXT_COPY(err->field, path);
    return -1;
}

static int refuse_id(const char *text, size_t length, struct error *err)
{
    if (length == 0 || length > FIELD_ID_MAX)
        return error_field(err, "", "must be an id of 1 to %d bytes", FIELD_ID_MAX);
    if (!text_printable(text, length))
        return error_field(err, "", "must be printable text in UTF-8");
    if (length <= 2 && strspn(text, ".") >= length)
        return error_field(err, "", "must not be \".\" or \"..\"");
    return 0;
}

int field_check_id(const char *name, const char *text, size_t length, struct error *err)
{
    return refuse_id(text, length, err) < 0 ? error_field(err, name, "%s %s", name, err->detail)
                                            : 0;
}

static int check_count(const struct field *field, size_t count, const char *unit, struct error *err)
{
    if (count == 0 && field->min > 0)
        return error_field(err, "", "must not be empty");
    if ((double)count < field->min)
        return error_field(err, "", "must have at least %.0f %s", field->min, unit);
    if ((double)count > field_max(field))
        return error_field(err, "", "must have at most %.0f %s", field_max(field), unit);
    return 0;
}

static int check_choice(const struct field *field, const char *text, struct error *err)
{
    AUTO_BUF struct buf list = BUF_INIT(sizeof(err->detail));

    for (const char *const *choice = field->choices; *choice; choice++) {
        if (text_equal(*choice, text))
            return 0;
        buf_printf(&list, "%s\"%s\"", list.length ? ", " : "", *choice);
    }
    return error_field(err, "", "must be one of %s", buf_text(&list));
}

static int take_string(const struct field *field, json_t *input, json_t **value, struct error *err)
{
    const char *text = json_string_value(input);
    size_t length = json_string_length(input);
    int64_t wall_ms;

    if (!text)
        return error_field(err, "", "must be a string");
    if (!(field->flags & FIELD_ALLOW_NUL) && strlen(text) != length)
        return error_field(err, "", "must not contain NUL");
    if (field->flags & FIELD_PRINTABLE && !text_printable(text, length))
        return error_field(err, "", "must not contain control characters");
    if (field->type == FIELD_TYPE_TIME) {
        if (!clock_parse(text, &wall_ms))
            return error_field(err, "", "must be an RFC 3339 time, such as 2030-01-31T09:00:00Z");
        *value = doc_time(wall_ms);
        return 0;
    }
    *value = json_incref(input);
    if (field->type == FIELD_TYPE_ID)
        return refuse_id(text, length, err);
    if (field->type == FIELD_TYPE_ENUM)
        return check_choice(field, text, err);
    return check_count(field, length, "bytes", err);
}

static int take_number(const struct field *field, json_t *input, json_t **value, struct error *err)
{
    double number = json_number_value(input);
    bool whole = number == floor(number), must_be_whole = field->type == FIELD_TYPE_INT;

    if (!json_is_number(input) || (must_be_whole && !whole) || number < field->min ||
        number > field_max(field))
        return error_field(err, "", "must be a %snumber from %.16g to %.16g",
                           must_be_whole ? "whole " : "", field->min, field_max(field));
    *value = whole ? json_integer((json_int_t)number) : json_incref(input);
    return 0;
}

static int take(const struct field *field, enum field_mode mode, const json_t *old, json_t *input,
                json_t **value, struct error *err);

static int take_list(const struct field *field, const json_t *old, json_t *input, json_t **list,
                     struct error *err)
{
    if (!json_is_array(input))
        return error_field(err, "", "must be a list");
    if (check_count(field, json_array_size(input), "items", err) < 0)
        return -1;
    *list = json_array();
    DOC_EACH_AT (i, given, input) {
        const json_t *old_item = field->find_old ? field->find_old(old, given) : NULL;
        AUTO_JSON json_t *item = NULL;
        char place[24];

        if (take(field->item, FIELD_PUT, old_item, given, &item, err) < 0) {
            snprintf(place, sizeof(place), "%zu", i);
            return prefix_field(place, err);
        }
        json_array_append(*list, item);
    }
    return 0;
}

static int take_member(const struct field *field, enum field_mode mode, const json_t *old,
                       const char *name, json_t *input, json_t *object, struct error *err)
{
    bool keeps_null = field->type == FIELD_TYPE_ANY && field->flags & FIELD_NULLABLE;
    AUTO_JSON json_t *value = NULL;

    if (field->flags & FIELD_READ_ONLY)
        return 0;
    if (json_is_null(input) && !keeps_null) {
        json_object_del(object, name);
        return 0;
    }
    if (take(field, mode, json_object_get(old, name), input, &value, err) < 0)
        return prefix_field(name, err);
    return json_object_set(object, name, value);
}

static int refuse_unknown(const struct field *table, const char *name, struct error *err)
{
    AUTO_BUF struct buf known = BUF_INIT(sizeof(err->detail) / 2);

    FIELD_EACH (at, table) {
        if (!(at.field.flags & FIELD_READ_ONLY))
            buf_printf(&known, "%s%s", known.length ? ", " : "; the known ones are ",
                       at.field.name);
    }
    return error_field(err, name, "is not a known field%s", buf_text(&known));
}

static int add_omitted(const struct field *table, enum field_mode mode, const json_t *old,
                       const json_t *input, json_t *object, struct error *err)
{
    FIELD_EACH (at, table) {
        const char *name = at.field.name;
        json_t *kept = json_object_get(old, name);

        if (at.field.flags & FIELD_READ_ONLY)
            continue;
        if (kept && at.field.flags & (FIELD_STICKY | FIELD_WRITE_ONLY) &&
            !json_object_get(input, name))
            json_object_set(object, name, kept);
        if (at.field.flags & FIELD_REQUIRED && mode != FIELD_DRAFT &&
            !json_object_get(object, name))
            return error_field(err, name, "is required");
    }
    return 0;
}

/* An OBJECT or a MAP. */
static int take_object(const struct field *field, enum field_mode mode, const json_t *old,
                       json_t *input, json_t **object, struct error *err)
{
    bool is_map = field->type == FIELD_TYPE_MAP;
    struct field member;

    if (!json_is_object(input))
        return error_field(err, "", "must be an object");
    *object = json_object();
    if (mode != FIELD_PUT)
        json_object_update(*object, (json_t *)old);
    DOC_EACH_MEMBER (name, given, input) {
        if (!is_map && !field_find(field->fields, name, &member))
            return refuse_unknown(field->fields, name, err);
        if (take_member(is_map ? field->item : &member, mode, old, name, given, *object, err) < 0)
            return -1;
    }
    if (is_map)
        return check_count(field, json_object_size(*object), "entries", err);
    return add_omitted(field->fields, mode, old, input, *object, err);
}

static int take_by_type(const struct field *field, enum field_mode mode, const json_t *old,
                        json_t *input, json_t **value, struct error *err)
{
    switch (field->type) {
    case FIELD_TYPE_BOOL:
        *value = json_incref(input);
        return json_is_boolean(input) ? 0 : error_field(err, "", "must be true or false");
    case FIELD_TYPE_ANY:
        *value = json_incref(input);
        return 0;
    case FIELD_TYPE_INT:
    case FIELD_TYPE_NUMBER:
        return take_number(field, input, value, err);
    case FIELD_TYPE_LIST:
        return take_list(field, old, input, value, err);
    case FIELD_TYPE_OBJECT:
    case FIELD_TYPE_MAP:
        return take_object(field, mode, old, input, value, err);
    default:
        return take_string(field, input, value, err);
    }
}

/* The caller releases *value, after a failure too. */
static int take(const struct field *field, enum field_mode mode, const json_t *old, json_t *input,
                json_t **value, struct error *err)
{
    if (take_by_type(field, mode, old, input, value, err) < 0)
        return -1;
    return field->check ? field->check(value, err) : 0;
}

json_t *field_apply(const struct field *table, enum field_mode mode, const json_t *old,
                    json_t *input, struct error *err)
{
    AUTO_JSON json_t *doc = NULL;

    if (take(FIELD_ITEM(OBJECT, .fields = table), mode, old, input, &doc, err) == 0)
        return TAKE(doc);
    return error_null(
        error_field(err, err->field, "%s %s", *err->field ? err->field : "the body", err->detail));
}

/* Gives NULL for what is left out. */
static json_t *show(const struct field *field, json_t *value, enum field_view view)
{
    bool absent = !value || (json_is_null(value) && field->type != FIELD_TYPE_ANY);
    json_t *list;

    if (absent && field->fallback)
        return json_loads(field->fallback, JSON_DECODE_ANY, NULL);
    if (absent && field->flags & FIELD_NULLABLE)
        return field->type == FIELD_TYPE_ANY ? NULL : json_null();
    if (absent && (field->type != FIELD_TYPE_OBJECT || field->flags & FIELD_OPTIONAL))
        return NULL;
    if (field->type == FIELD_TYPE_OBJECT)
        return field_show(field->fields, value, view);
    if (field->type != FIELD_TYPE_LIST)
        return json_incref(value);
    list = json_array();
    DOC_EACH (item, value)
        json_array_append_new(list, show(field->item, item, view));
    return list;
}

json_t *field_show(const struct field *table, const json_t *doc, enum field_view view)
{
    unsigned hidden = (view < FIELD_VIEW_ADMIN ? FIELD_ADMIN_ONLY : 0) |
                      (view < FIELD_VIEW_INTERNAL ? FIELD_WRITE_ONLY : 0);
    json_t *shown = json_object();

    FIELD_EACH (at, table) {
        json_t *value = json_object_get(doc, at.field.name);

        if (!(at.field.flags & hidden) && (value = show(&at.field, value, view)))
            json_object_set_new_nocheck(shown, at.field.name, value);
    }
    return shown;
}

json_t *field_complete(const struct field *table, enum field_mode mode, json_t *input,
                       struct error *err)
{
    AUTO_JSON json_t *valid = field_apply(table, mode, NULL, input, err);

    return valid ? field_show(table, valid, FIELD_VIEW_INTERNAL) : NULL;
}

static json_t *list_from_text(const struct field *item, const char *text)
{
    json_t *list = json_array();

    while (*(text += strspn(text, ", \t"))) {
        size_t length = strcspn(text, ",");
        AUTO_FREE char *part = mem_strndup(text, length);

        text += length;
        while (isspace((unsigned char)part[length - 1]) && length > 1)
            part[--length] = '\0';
        json_array_append_new(list, field_from_text(item, part));
    }
    return list;
}

json_t *field_from_text(const struct field *field, const char *text)
{
    json_t *parsed;

    switch (field->type) {
    case FIELD_TYPE_STRING:
    case FIELD_TYPE_ID:
    case FIELD_TYPE_ENUM:
    case FIELD_TYPE_TIME:
        return doc_string(text);
    case FIELD_TYPE_BOOL:
        if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
            return json_boolean(strcasecmp(text, "true") == 0);
        return doc_string(text);
    default:
        parsed = doc_parse(text, strlen(text), &(struct error){0});
        if (field->type == FIELD_TYPE_LIST && !json_is_array(parsed)) {
            json_decref(parsed);
            return list_from_text(field->item, text);
        }
        return parsed ? parsed : doc_string(text);
    }
}
