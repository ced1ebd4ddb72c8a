#include "alcove/http/server/openapi.h"

#include <stdio.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "http/handler/exchange.h"

/* A table describes three documents. */
enum use {
    OUTPUT,
    INPUT,
    PATCH
};
static const char *const use_suffixes[] = {"", "Input", "Patch"};

static const struct field caller_headers[] = {
    FIELD("Alcove-User", STRING, "On whose behalf a back end calls: an id, percent-encoded."),
    FIELD("Alcove-Channel", STRING,
          "Where the call comes from. The default is `account`, but `api` for a `backend` key "
          "that names no user."),
    FIELD("Alcove-Owner", STRING,
          "Lets a back end into a conversation that this person made with a key or sign-in of "
          "their own: an id, percent-encoded."),
    FIELD("Alcove-Turn", STRING,
          "The answer or job that the call is part of: an id, percent-encoded."),
    FIELD_END,
};

static void set(json_t *object, const char *name, json_t *value)
{
    json_object_set_new(object, name, value);
}

static json_t *reference(const char *section, const char *name)
{
    return json_pack("{s:s+++}", "$ref", "#/components/", section, "/", name);
}

static json_t *number(double value)
{
    return value == (double)(json_int_t)value ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *strings(const char *const *texts)
{
    json_t *array = json_array();

    for (; *texts; texts++)
        json_array_append_new(array, json_string(*texts));
    return array;
}

static json_t *bounded(const char *type, const char *least, const char *most,
                       const struct field *field, enum use use)
{
    json_t *schema = json_pack("{s:s}", "type", type);
    bool numeric = field->type == FIELD_TYPE_INT || field->type == FIELD_TYPE_NUMBER;

    if (use != OUTPUT && (numeric || field->min != 0))
        set(schema, least, number(field->min));
    if (use != OUTPUT)
        set(schema, most, number(field_max(field)));
    return schema;
}

static json_t *or_null(json_t *schema)
{
    json_t *type = json_object_get(schema, "type");

    if (json_object_size(schema) == 0)
        return schema;
    if (!type || json_object_get(schema, "enum"))
        return json_pack("{s:[o, {s:s}]}", "anyOf", schema, "type", "null");
    set(schema, "type", json_pack("[O, s]", type, "null"));
    return schema;
}

static json_t *with_labels(json_t *schema, const struct field *field)
{
    const struct field_group *group = field->group;

    json_object_update_new(schema, json_pack("{s:s*, s:s*, s:s*, s:s*}", "title", field->label,
                                             "x-hint", field->hint, "x-placeholder",
                                             field->placeholder, "x-example", field->example));
    if (field->choice_labels)
        set(schema, "x-choice-labels", strings(field->choice_labels));
    if (group)
        set(schema, "x-group",
            json_pack("{s:i, s:s, s:s*, s:s*}", "order", group->order, "title", group->title,
                      "page", group->page, "hint", group->hint));
    if (field->order)
        set(schema, "x-order", json_integer(field->order));
    return schema;
}

static json_t *table_schema(json_t *schemas, const struct field *table, enum use use);

static json_t *value_schema(json_t *schemas, const struct field *field, enum use use)
{
    json_t *schema, *item;

    switch (field->type) {
    case FIELD_TYPE_STRING:
        return bounded("string", "minLength", "maxLength", field, use);
    case FIELD_TYPE_ID:
        return json_pack("{s:s, s:i, s:i}", "type", "string", "minLength", 1, "maxLength",
                         FIELD_ID_MAX);
    case FIELD_TYPE_ENUM:
        return json_pack("{s:s, s:o}", "type", "string", "enum", strings(field->choices));
    case FIELD_TYPE_TIME:
        return json_pack("{s:s, s:s}", "type", "string", "format", "date-time");
    case FIELD_TYPE_BOOL:
        return json_pack("{s:s}", "type", "boolean");
    case FIELD_TYPE_INT:
        return bounded("integer", "minimum", "maximum", field, use);
    case FIELD_TYPE_NUMBER:
        return bounded("number", "minimum", "maximum", field, use);
    case FIELD_TYPE_OBJECT:
        return table_schema(schemas, field->fields, use);
    case FIELD_TYPE_LIST:
        schema = bounded("array", "minItems", "maxItems", field, use);
        set(schema, "items", value_schema(schemas, field->item, use == PATCH ? INPUT : use));
        return schema;
    case FIELD_TYPE_MAP:
        schema = bounded("object", "minProperties", "maxProperties", field, use);
        item = value_schema(schemas, field->item, use);
        set(schema, "additionalProperties", use == PATCH ? or_null(item) : item);
        return schema;
    default:
        return json_object();
    }
}

static json_t *with_default(json_t *schema, const struct field *field)
{
    if (field->fallback)
        set(schema, "default", json_loads(field->fallback, JSON_DECODE_ANY, NULL));
    return schema;
}

static json_t *member_schema(json_t *schemas, const struct field *field, enum use use)
{
    json_t *schema = value_schema(schemas, field, use);

    if (use == OUTPUT ? field->flags & FIELD_NULLABLE : !(field->flags & FIELD_REQUIRED))
        schema = or_null(schema);
    doc_set_text(schema, "description", field->help);
    if (field->flags & FIELD_WRITE_ONLY)
        set(schema, "writeOnly", json_true());
    if (field->flags & FIELD_READ_ONLY)
        set(schema, "readOnly", json_true());
    return use == INPUT ? with_labels(with_default(schema, field), field) : schema;
}

static json_t *object_schema(json_t *schemas, const struct field *table, enum use use)
{
    json_t *properties = json_object(), *required = json_array();

    FIELD_EACH (at, table) {
        unsigned flags = at.field.flags;

        if (flags & (use == OUTPUT ? FIELD_WRITE_ONLY : FIELD_READ_ONLY))
            continue;
        set(properties, at.field.name, member_schema(schemas, &at.field, use));
        if (use == OUTPUT ? !(flags & (FIELD_OPTIONAL | FIELD_ADMIN_ONLY))
                          : use == INPUT && flags & FIELD_REQUIRED)
            json_array_append_new(required, json_string(at.field.name));
    }
    return json_pack("{s:s, s:o, s:o}", "type", "object", "properties", properties, "required",
                     required);
}

/* A table with a name goes into the components, once. */
static json_t *table_schema(json_t *schemas, const struct field *table, enum use use)
{
    const struct field *end = table;
    AUTO_FREE char *name = NULL;

    while (end->type != FIELD_TYPE_END)
        end++;
    if (!end->name)
        return object_schema(schemas, table, use);
    name = mem_printf("%s%s", end->name, use_suffixes[use]);
    if (!json_object_get(schemas, name))
        set(schemas, name, object_schema(schemas, table, use));
    return reference("schemas", name);
}

static json_t *parameter(json_t *schemas, const struct field *field, const char *place)
{
    return json_pack("{s:s, s:s, s:s, s:b, s:o}", "name", field->name, "in", place, "description",
                     field->help, "required", (field->flags & FIELD_REQUIRED) != 0, "schema",
                     with_default(value_schema(schemas, field, INPUT), field));
}

static void add_path_parameters(json_t *schemas, const char *pattern, json_t *list)
{
    for (const char *at = pattern; (at = strchr(at, '{'));) {
        size_t length = strcspn(++at, ".}");
        AUTO_FREE char *name = mem_strndup(at, length);
        struct field field = FIELD(name, ID, "An id, percent-encoded.", .flags = FIELD_REQUIRED);

        if (at[length] == '.') {
            field.type = FIELD_TYPE_STRING;
            field.help = "The rest of the path. It may contain \"/\", and may be empty.";
        }
        json_array_append_new(list, parameter(schemas, &field, "path"));
    }
}

static json_t *parameters(json_t *schemas, const struct route *route)
{
    json_t *list = json_array();

    add_path_parameters(schemas, route->pattern, list);
    FIELD_EACH (at, route->query)
        json_array_append_new(list, parameter(schemas, &at.field, "query"));
    FIELD_EACH (at, route->paged ? page_fields : NULL)
        json_array_append_new(list, parameter(schemas, &at.field, "query"));
    FIELD_EACH (at, route->headers)
        json_array_append_new(list, parameter(schemas, &at.field, "header"));
    FIELD_EACH (at, route->open ? NULL : caller_headers)
        json_array_append_new(list, reference("parameters", at.field.name));
    return list;
}

static json_t *reply_content(json_t *schemas, const struct route *route)
{
    json_t *content = json_object();

    if (route->reply) {
        json_t *schema = table_schema(schemas, route->reply, OUTPUT);

        if (route->paged)
            schema =
                json_pack("{s:s, s:{s:{s:s, s:o}, s:{s:[s, s]}}, s:[s, s]}", "type", "object",
                          "properties", "items", "type", "array", "items", schema, "next_cursor",
                          "type", "string", "null", "required", "items", "next_cursor");
        set(content, "application/json", json_pack("{s:o}", "schema", schema));
    }
    for (const char *const *type = route->media; type && *type; type++)
        set(content, *type, json_object());
    return content;
}

static json_t *responses(json_t *schemas, const struct route *route)
{
    json_t *all = json_object();

    for (size_t i = 0; i < COUNT_OF(route->statuses) && (i == 0 || route->statuses[i]); i++) {
        int status = route->statuses[i] ? route->statuses[i] : MHD_HTTP_OK;
        json_t *response =
            json_pack("{s:s}", "description", MHD_get_reason_phrase_for((unsigned)status));
        char code[16];

        if (status / 100 == 2 && status != MHD_HTTP_NO_CONTENT)
            set(response, "content", reply_content(schemas, route));
        snprintf(code, sizeof(code), "%d", status);
        set(all, code, response);
    }
    set(all, "default", reference("responses", "Problem"));
    return all;
}

static json_t *roles(const struct route *route)
{
    json_t *names = json_array();

    for (unsigned bit = 0; caller_roles[bit]; bit++)
        if ((route->roles | ROLE_SYSTEM_ADMIN) & 1U << bit)
            json_array_append_new(names, json_string(caller_roles[bit]));
    return names;
}

static json_t *operation(json_t *schemas, const struct route *route)
{
    enum use use = text_equal(route->method, "PATCH") || route->is_draft ? PATCH : INPUT;
    json_t *made =
        json_pack("{s:s*, s:s*, s:o, s:o}", "operationId", route->name, "summary", route->summary,
                  "parameters", parameters(schemas, route), "responses", responses(schemas, route));

    if (route->open)
        set(made, "security", json_array());
    else
        set(made, "x-roles", roles(route));
    if (route->begin || route->body || route->any_body)
        set(made, "requestBody", json_pack("{s:{}}", "content"));
    if (route->any_body)
        set(doc_get(made, "requestBody.content"), "application/json",
            json_pack("{s:{s:s}}", "schema", "type", "object"));
    if (route->body)
        set(doc_get(made, "requestBody.content"), "application/json",
            json_pack("{s:o}", "schema", table_schema(schemas, route->body, use)));
    if (route->begin)
        set(doc_get(made, "requestBody.content"), "application/octet-stream", json_object());
    return made;
}

static void add_route(json_t *paths, json_t *schemas, const struct route *route)
{
    int length = (int)strlen(route->pattern) - (int)strlen("...}");
    AUTO_FREE char *path = text_ends(route->pattern, "...}")
                               ? mem_printf("%.*s}", length, route->pattern)
                               : mem_strdup(route->pattern);
    AUTO_FREE char *method = mem_strndup(route->method, strlen(route->method));

    for (char *at = method; *at; at++)
        *at = (char)(*at - 'A' + 'a');
    if (!json_object_get(paths, path))
        set(paths, path, json_object());
    set(json_object_get(paths, path), method, operation(schemas, route));
}

static json_t *components(json_t *schemas)
{
    json_t *headers = json_object();
    json_t *problem = json_pack("{s:s, s:{s:{s:o}}}", "description", "An RFC 9457 problem.",
                                "content", "application/problem+json", "schema",
                                table_schema(schemas, reply_problem_fields, OUTPUT));

    FIELD_EACH (at, caller_headers)
        set(headers, at.field.name, parameter(schemas, &at.field, "header"));
    return json_pack("{s:{s:{s:s, s:s}}, s:o, s:{s:o}, s:o}", "securitySchemes", "key", "type",
                     "http", "scheme", "bearer", "parameters", headers, "responses", "Problem",
                     problem, "schemas", schemas);
}

json_t *openapi_schema(const struct field *table)
{
    json_t *schemas = json_object(), *schema = object_schema(schemas, table, INPUT);

    set(schema, "components", json_pack("{s:o}", "schemas", schemas));
    return schema;
}

json_t *openapi_document(const struct route *const *tables, const char *version)
{
    json_t *paths = json_object(), *schemas = json_object();

    for (; *tables; tables++)
        for (const struct route *route = *tables; route->method; route++)
            if (!route->dialect) /* its protocol has a description of its own */
                add_route(paths, schemas, route);
    return json_pack("{s:s, s:{s:s, s:s, s:s}, s:[{s:[]}], s:o, s:o}", "openapi", "3.1.0", "info",
                     "title", "Alcove", "version", version, "description",
                     "A sandboxed computer for every AI-chat conversation. `x-roles` lists the "
                     "roles that may call an operation. The lengths of strings count UTF-8 bytes.",
                     "security", "key", "paths", paths, "components", components(schemas));
}
