/* Documents and rows as C structures. */
#include "alcove/schema/field.h"

/* False if the value is of another type. */
static bool bind_value(const struct field *field, const json_t *doc, json_t *value, void *member)
{
    switch (field->member.type) {
    case FIELD_AS_TEXT:
        return (*(const char **)member = json_string_value(value));
    case FIELD_AS_BOOL:
        *(bool *)member = json_is_true(value);
        return json_is_boolean(value);
    case FIELD_AS_NUMBER:
        *(double *)member = json_number_value(value);
        return json_is_number(value);
    case FIELD_AS_INT:
        if (field->type == FIELD_TYPE_TIME && json_is_string(value))
            *(int64_t *)member = doc_time_ms(doc, field->name);
        else if (field->type == FIELD_TYPE_NUMBER && json_is_number(value))
            *(int64_t *)member = doc_duration_ms(doc, field->name);
        else if (field->type == FIELD_TYPE_INT && json_is_integer(value))
            *(int64_t *)member = json_integer_value(value);
        else
            return false;
        return true;
    default:
        *(json_t **)member = value;
        return field->type == FIELD_TYPE_ANY ||
               json_typeof(value) == (field->type == FIELD_TYPE_LIST ? JSON_ARRAY : JSON_OBJECT);
    }
}

int field_bind(const struct field *table, const json_t *doc, void *record, struct error *err)
{
    FIELD_EACH (at, table) {
        const struct field *field = &at.field;
        json_t *value = json_object_get(doc, field->name);

        if (value ? json_is_null(value) && (field->flags & FIELD_NULLABLE)
                  : field->flags & FIELD_OPTIONAL)
            continue;
        if (field->member.type &&
            (!value || !bind_value(field, doc, value, (char *)record + field->member.offset)))
            return error_internal(err, "the stored %s is missing or of a wrong type", field->name);
        if (field->type == FIELD_TYPE_OBJECT && field_bind(field->fields, value, record, err) < 0)
            return -1;
    }
    return 0;
}
