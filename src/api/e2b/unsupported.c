/* What E2B has and Alcove has not, or has in another way. Each says so, whatever is sent. */
#include "api/e2b/dialect.h"
#include "api/e2b/e2b.h"

static int explain(const struct request *request, struct error *err)
{
    return error_set(err, ERROR_INVALID, DIALECT_NOT_SUPPORTED, "%s; see docs/e2b.md",
                     request->route->summary);
}

static int refuse(struct request *request, struct error *err)
{
    return explain(request, err);
}

/* In place of any other error too, such as that of an unknown query. */
static json_t *unsupported_problem(const struct request *request, const struct error *err,
                                   int *status)
{
    struct error refusal;

    (void)err;
    explain(request, &refusal);
    return dialect_control.problem(request, &refusal, status);
}

static const struct route_dialect dialect = {.problem = unsupported_problem, .admit = refuse};

#define TEMPLATES                                                                           \
    "Building and tagging templates is not supported by Alcove: name a configuration or a " \
    "snapshot"
#define VOLUMES "Volumes are not supported by Alcove"
#define SECRETS "E2B's secrets are not supported by Alcove, which has its own"
#define REFUSE(method, path, why)                                            \
    {                                                                        \
        method, path, .summary = why, .dialect = &dialect, .handler = refuse \
    }

const struct route e2b_unsupported_routes[] = {
    REFUSE("GET", "/templates/{rest...}", TEMPLATES),
    REFUSE("POST", "/templates/{rest...}", TEMPLATES),
    REFUSE("DELETE", "/templates/tags", TEMPLATES),
    REFUSE("POST", "/v2/templates/{rest...}", TEMPLATES),
    REFUSE("POST", "/v3/templates", TEMPLATES),
    REFUSE("GET", "/volumes/{rest...}", VOLUMES),
    REFUSE("POST", "/volumes", VOLUMES),
    REFUSE("DELETE", "/volumes/{rest...}", VOLUMES),
    REFUSE("GET", "/secrets/{rest...}", SECRETS),
    REFUSE("POST", "/secrets/{rest...}", SECRETS),
    REFUSE("DELETE", "/secrets/{rest...}", SECRETS),
    {0},
};
