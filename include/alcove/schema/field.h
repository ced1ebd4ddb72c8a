/*
 * Field tables. A field is described once, and that drives validation, editing, storage, output,
 * query parameters, the configuration file and the OpenAPI document:
 *
 *     const struct field thing_fields[] = {
 *         FIELD("name", STRING, "What people call it.", .max = 200, .flags = FIELD_REQUIRED),
 *         FIELD("size_mb", INT, "How large it may grow.", .min = 1, .max = 99, .fallback = "8"),
 *         FIELD("tags", LIST, "Any labels.", .item = FIELD_ITEM(STRING), .fallback = "[]"),
 *         FIELD_END_AS("Thing"),
 *     };
 *
 * What is stored is a document of the explicit values; field_show() adds the defaults.
 */
#pragma once

#include <stddef.h>

#include "alcove/schema/doc.h"

#define FIELD_ID_MAX 256
#define FIELD_ID_SIZE (FIELD_ID_MAX + 1)

/* What a `max` of 0 stands for. Numbers then go up to 2^53. */
#define FIELD_DEFAULT_MAX_BYTES 4096
#define FIELD_DEFAULT_MAX_ITEMS 1000

enum field_type {
    FIELD_TYPE_END,
    FIELD_TYPE_INCLUDE,
    FIELD_TYPE_STRING, /* `min` and `max` count bytes */
    FIELD_TYPE_ID,     /* an id that a caller chose */
    FIELD_TYPE_ENUM,   /* one of `choices` */
    FIELD_TYPE_TIME,   /* RFC 3339, normalised to UTC */
    FIELD_TYPE_BOOL,
    FIELD_TYPE_INT,
    FIELD_TYPE_NUMBER, /* may be a fraction, as durations may */
    FIELD_TYPE_OBJECT, /* of `fields` */
    FIELD_TYPE_LIST,   /* of `item`; `min` and `max` count them */
    FIELD_TYPE_MAP,    /* from any names to `item` */
    FIELD_TYPE_ANY,
};

enum field_flag {
    FIELD_REQUIRED = 1 << 0,   /* in input */
    FIELD_NULLABLE = 1 << 1,   /* shown as null when it has no value; an ANY keeps a given null */
    FIELD_OPTIONAL = 1 << 2,   /* may be missing from a reply; an OBJECT is then not filled in */
    FIELD_READ_ONLY = 1 << 3,  /* ignored in input, so that what GET gave can be PUT */
    FIELD_WRITE_ONLY = 1 << 4, /* never shown; implies FIELD_STICKY */
    FIELD_STICKY = 1 << 5,     /* keeps its value when a PUT omits it */
    FIELD_ADMIN_ONLY = 1 << 6, /* shown to system administrators alone */
    FIELD_ALLOW_NUL = 1 << 7,
    FIELD_PRINTABLE = 1 << 8, /* a string without control characters */
    FIELD_PRIVATE = 1 << 9,   /* the audit says that it changed, but not to what */
    FIELD_SEALED = 1 << 10,   /* encrypted at rest, as vault.h says; implies FIELD_PRIVATE */
};

/* Where field_bind() puts a field's value. */
struct field_member {
    enum {
        FIELD_UNBOUND,
        FIELD_AS_TEXT,
        FIELD_AS_BOOL,
        FIELD_AS_INT, /* of a NUMBER of seconds or a TIME, the milliseconds */
        FIELD_AS_NUMBER,
        FIELD_AS_JSON,
    } type;
    size_t offset;
};

/* A heading in a form and in the reference. */
struct field_group {
    int order; /* lowest first */
    const char *title;
    const char *page; /* the tab or the page that shows it, if not the document's only form */
    const char *hint; /* "{workspace}" stands for the workspace's name */
};

struct field {
    const char *name;
    enum field_type type;
    unsigned flags;
    const char *help;
    double min, max;
    const char *fallback; /* the default, as JSON */
    const char *const *choices;
    const struct field *fields;
    const struct field *item;
    struct field_member member;
    /*
     * Runs last, on a value that is otherwise valid, and may replace it with its normal form. It
     * fails with error_field(err, "", "must be ..."), or names a member in place of ""; the
     * field's path is put before both. It must accept what it has made.
     */
    int (*check)(json_t **value, struct error *err);
    /* Of a LIST: the old item, if any, whose write-only members a given one keeps. */
    const json_t *(*find_old)(const json_t *old_list, const json_t *item);

    /* Of a setting, for the pages' forms and for `make reference`; see docs/development.md. */
    const char *label; /* without the unit, which a form takes from the name's suffix */
    const char *const *choice_labels; /* one for each of `choices`, or for true and false */
    const char *hint;                 /* what a form says in place of `help`; "" for nothing */
    const char *placeholder;          /* what a form says while it has no value */
    const char *example;              /* as the configuration file writes it */
    const struct field_group *group;  /* the members of an OBJECT share its group */
    int order; /* within its group, lowest first; the table's order is that of replies */
};

/* clang-format off */
#define FIELD(key, kind, ...) {.name = (key), .type = FIELD_TYPE_##kind, .help = __VA_ARGS__}
#define FIELD_ITEM(kind, ...) (&(const struct field){.type = FIELD_TYPE_##kind, __VA_ARGS__})
#define FIELD_CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
/* Stands for all the fields of another table, with any `.flags` added to theirs. */
#define FIELD_INCLUDE(table, ...) {.type = FIELD_TYPE_INCLUDE, .fields = (table), __VA_ARGS__}
/* Binds a field to a member of a structure. One of another C type does not compile. */
#define FIELD_IN(record, name) .member = {_Generic(((struct record *)0)->name, \
    const char *: FIELD_AS_TEXT, bool: FIELD_AS_BOOL, int64_t: FIELD_AS_INT,   \
    double: FIELD_AS_NUMBER, json_t *: FIELD_AS_JSON), offsetof(struct record, name)}
/* A column that no API shows, and the member of the same name. */
#define FIELD_COLUMN(record, name, kind, ...) FIELD(#name, kind, "", FIELD_IN(record, name), __VA_ARGS__)
#define FIELD_END {.type = FIELD_TYPE_END}
/* Ends a table that has a name in the OpenAPI document. */
#define FIELD_END_AS(title) {.name = (title), .type = FIELD_TYPE_END}
/* clang-format on */

/* Walks a table, included ones too: FIELD_EACH(at, table) puts(at.field.name); */
struct field_walk {
    struct field field;
    size_t depth;
    struct {
        const struct field *next;
        unsigned flags;
    } stack[6];
};
bool field_next(struct field_walk *walk);
#define FIELD_EACH(walk, table) \
    for (struct field_walk walk = {.stack = {{.next = (table)}}}; field_next(&(walk));)

bool field_find(const struct field *table, const char *name, struct field *found);
/* The upper bound in force. */
double field_max(const struct field *field);

enum field_mode {
    FIELD_PUT,   /* the input replaces the old document */
    FIELD_PATCH, /* the input is merged into it, by RFC 7396 */
    FIELD_DRAFT, /* as FIELD_PATCH, but nothing is required */
};

/*
 * Validates `input`, and gives the new document of explicit values, or NULL. `old` may be NULL. A
 * null restores the default. The result shares strings and lists with the arguments.
 */
json_t *field_apply(const struct field *table, enum field_mode mode, const json_t *old,
                    json_t *input, struct error *err);

enum field_view {
    FIELD_VIEW_PUBLIC,
    FIELD_VIEW_ADMIN,    /* also FIELD_ADMIN_ONLY */
    FIELD_VIEW_INTERNAL, /* also FIELD_WRITE_ONLY */
};

/* The table's fields from `doc`, which may be NULL, in the table's order and with defaults. */
json_t *field_show(const struct field *table, const json_t *doc, enum field_view view);
/* Both: validates `input`, and gives it with its defaults, or NULL. */
json_t *field_complete(const struct field *table, enum field_mode mode, json_t *input,
                       struct error *err);

/*
 * The value that text from a query or a file stands for. A list is JSON, or separated by commas.
 * Text that doesn't fit the type stays a string, for field_apply() to refuse.
 */
json_t *field_from_text(const struct field *field, const char *text);

/* Up to FIELD_ID_MAX bytes of printable text, but not "." or "..". */
int field_check_id(const char *name, const char *text, size_t length, struct error *err);

/*
 * Sets the members of `record` that the table names, nested tables included. They point into `doc`.
 * It fails if one of those fields has another type, is missing and not FIELD_OPTIONAL, or is null
 * and not FIELD_NULLABLE.
 */
int field_bind(const struct field *table, const json_t *doc, void *record, struct error *err);
