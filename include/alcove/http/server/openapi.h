/* The OpenAPI 3.1 document, made from the route and field tables. */
#pragma once

#include "alcove/http/handler/route.h"

json_t *openapi_document(const struct route *const *tables, const char *version);
/* The JSON Schema of a table's input, with the components that it refers to. */
json_t *openapi_schema(const struct field *table);
