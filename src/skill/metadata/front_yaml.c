#include "skill/metadata/front_yaml.h"

#include <yaml.h>

#include "alcove/base/text.h"

#define VALUE_WEIGHT 8
#define INVALID "invalid_yaml"
#define AUTO_EVENT __attribute__((cleanup(yaml_event_delete)))

struct reader {
    yaml_parser_t parser;
    json_t *anchors; /* by name: [value, weight, height], or null while it is being read */
    size_t weight;
    size_t deepest;
    struct error *err;
};

static int refuse(const struct reader *reader, const char *why)
{
    return error_set(reader->err, ERROR_INVALID, "yaml_too_large",
                     "the YAML at the top of SKILL.md %s", why);
}

static int grow(struct reader *reader, size_t weight, size_t depth)
{
    if (depth > reader->deepest)
        reader->deepest = depth;
    if (depth > FRONT_YAML_MAX_DEPTH)
        return refuse(reader, "is nested more than 32 deep");
    if ((reader->weight += weight) > FRONT_YAML_MAX_WEIGHT)
        return refuse(reader, "expands to more than 1 MB, with its aliases written out");
    return 0;
}

static int next(struct reader *reader, yaml_event_t *event)
{
    if (yaml_parser_parse(&reader->parser, event))
        return 0;
    return error_set(reader->err, ERROR_INVALID, INVALID, "%s, in its line %zu",
                     reader->parser.problem ? reader->parser.problem : "it can't be read",
                     reader->parser.problem_mark.line + 1);
}

static int read_value(struct reader *reader, const yaml_event_t *event, size_t depth,
                      json_t **value);

/* Gives 1 and the next value of a list or mapping, or 0 at its end. */
static int read_next(struct reader *reader, size_t depth, json_t **value)
{
    AUTO_EVENT yaml_event_t event = {0};

    if (next(reader, &event) < 0)
        return -1;
    if (event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT ||
        event.type == YAML_NO_EVENT)
        return 0;
    return read_value(reader, &event, depth, value) < 0 ? -1 : 1;
}

static int read_list(struct reader *reader, size_t depth, json_t *list)
{
    for (;;) {
        AUTO_JSON json_t *item = NULL;
        int more = read_next(reader, depth + 1, &item);

        if (more <= 0)
            return more;
        json_array_append(list, item);
    }
}

static void merge(json_t *mapping, json_t *others)
{
    json_object_update_missing(mapping, others);
    DOC_EACH (other, others)
        json_object_update_missing(mapping, other);
}

static int read_mapping(struct reader *reader, size_t depth, json_t *mapping)
{
    for (;;) {
        AUTO_JSON json_t *key = NULL, *value = NULL;
        int more = read_next(reader, depth + 1, &key);

        if (more <= 0 || (more = read_next(reader, depth + 1, &value)) <= 0)
            return more;
        if (text_equal(json_string_value(key), "<<"))
            merge(mapping, value);
        else if (json_is_string(key))
            json_object_set(mapping, json_string_value(key), value);
    }
}

static int read_alias(struct reader *reader, const char *name, size_t depth, json_t **value)
{
    const json_t *anchor = json_object_get(reader->anchors, name);

    if (!anchor)
        return error_set(reader->err, ERROR_INVALID, INVALID, "*%.40s names no anchor", name);
    if (json_is_null(anchor))
        return refuse(reader, "expands without end: an alias stands within its own anchor");
    *value = json_incref(json_array_get(anchor, 0));
    return grow(reader, (size_t)json_integer_value(json_array_get(anchor, 1)),
                depth + (size_t)json_integer_value(json_array_get(anchor, 2)));
}

static json_t *scalar_of(const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;
    bool plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;

    if (plain && (!*text || text_equal(text, "~") || text_equal(text, "null")))
        return json_null();
    return doc_string(text);
}

static int read_node(struct reader *reader, const yaml_event_t *event, size_t depth, json_t **value)
{
    bool is_scalar = event->type == YAML_SCALAR_EVENT;

    if (grow(reader, VALUE_WEIGHT + (is_scalar ? event->data.scalar.length : 0), depth) < 0)
        return -1;
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return read_list(reader, depth, *value = json_array());
    if (event->type == YAML_MAPPING_START_EVENT)
        return read_mapping(reader, depth, *value = json_object());
    *value = is_scalar ? scalar_of(event) : json_null();
    return 0;
}

static const char *anchor_of(const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        return (const char *)event->data.alias.anchor;
    case YAML_SCALAR_EVENT:
        return (const char *)event->data.scalar.anchor;
    case YAML_SEQUENCE_START_EVENT:
        return (const char *)event->data.sequence_start.anchor;
    case YAML_MAPPING_START_EVENT:
        return (const char *)event->data.mapping_start.anchor;
    default:
        return NULL;
    }
}

/* The caller releases *value, after a failure too. */
static int read_value(struct reader *reader, const yaml_event_t *event, size_t depth,
                      json_t **value)
{
    const char *anchor = anchor_of(event);
    size_t weight = reader->weight, deepest = reader->deepest;

    if (!anchor)
        return read_node(reader, event, depth, value);
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, anchor, depth, value);
    json_object_set_new(reader->anchors, anchor, json_null());
    reader->deepest = depth;
    if (read_node(reader, event, depth, value) < 0)
        return -1;
    json_object_set_new(reader->anchors, anchor,
                        json_pack("[O, I, I]", *value, (json_int_t)(reader->weight - weight),
                                  (json_int_t)(reader->deepest - depth)));
    return grow(reader, 0, deepest);
}

static int read_document(struct reader *reader, json_t **value)
{
    AUTO_EVENT yaml_event_t stream = {0}, start = {0}, end = {0}, rest = {0};

    if (next(reader, &stream) < 0 || next(reader, &start) < 0)
        return -1;
    if (start.type != YAML_DOCUMENT_START_EVENT)
        return 0;
    /* What trails the document shows as an error only after its end. */
    return read_next(reader, 0, value) < 0 || next(reader, &end) < 0 ? -1 : next(reader, &rest);
}

int front_yaml_parse(const char *text, size_t length, size_t *weight, json_t **value,
                     struct error *err)
{
    AUTO_JSON json_t *anchors = json_object(), *document = NULL;
    struct reader reader = {.anchors = anchors, .weight = *weight, .err = err};
    int result;

    if (!yaml_parser_initialize(&reader.parser))
        return error_internal(err, "libyaml could not start");
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, length);
    result = read_document(&reader, &document);
    yaml_parser_delete(&reader.parser);
    if (result < 0)
        return text_equal(err->code, INVALID) ? 0 : -1;
    *weight = reader.weight;
    *value = document ? TAKE(document) : json_null();
    return 1;
}
