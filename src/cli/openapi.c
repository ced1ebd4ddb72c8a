#include <stdio.h>

#include "alcove/api/routes.h"
#include "alcove/base/text.h"
#include "alcove/cli/cli.h"
#include "alcove/http/server/openapi.h"
#include "alcove/service/daemon/options.h"

static int print(int argc, char **argv, json_t *given, const char *what, struct error *err)
{
    AUTO_JSON json_t *document = given;

    if (argc == 2 && text_equal(argv[1], "--help"))
        return printf("Usage: alcove %s\n\nPrints %s.\n", argv[0], what);
    if (argc > 1)
        return error_set(err, ERROR_INVALID, CLI_USAGE, "it takes no arguments");
    if (json_dumpf(document, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(15)) < 0 ||
        putchar('\n') == EOF || fflush(stdout) == EOF)
        return error_errno(err, "write the document");
    return 0;
}

int cli_openapi(int argc, char **argv, struct error *err)
{
    return print(argc, argv, api_openapi(), "the API's OpenAPI document", err);
}

int cli_config_schema(int argc, char **argv, struct error *err)
{
    return print(argc, argv, openapi_schema(options_fields), "the configuration file's JSON Schema",
                 err);
}
