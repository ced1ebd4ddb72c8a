/* Prints an OpenAPI document of the routes that the daemon's own leaves out: MCP's and E2B's. */
#include "alcove/api/routes.h"
#include "alcove/http/server/openapi.h"

#define MOST_ROUTES 1000

int main(void)
{
    static struct route routes[MOST_ROUTES + 1];
    AUTO_JSON json_t *document = NULL;
    size_t count = 0;

    for (const struct route *const *table = api_routes; *table; table++) {
        for (const struct route *route = *table; route->method; route++) {
            if (!route->dialect)
                continue;
            if (count == MOST_ROUTES)
                return 1;
            routes[count] = *route;
            routes[count].open = route->dialect->admit != NULL; /* it reads no Alcove-User */
            routes[count++].dialect = NULL;
        }
    }
    document = openapi_document((const struct route *[]){routes, NULL}, "1");
    return json_dumpf(document, stdout, 0) < 0;
}
