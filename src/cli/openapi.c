#include <stdio.h>

#include "alcove/api/routes.h"
#include "alcove/base/text.h"
#include "cli/cli.h"

int cli_openapi(int argc, char **argv, struct error *err)
{
    AUTO_JSON json_t *document = api_openapi();

    if (argc == 2 && text_equal(argv[1], "--help"))
        return puts("Usage: alcove openapi\n\nPrints the API's OpenAPI document.");
    if (argc > 1)
        return error_set(err, ERROR_INVALID, CLI_USAGE, "it takes no arguments");
    if (json_dumpf(document, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(15)) < 0 ||
        putchar('\n') == EOF || fflush(stdout) == EOF)
        return error_errno(err, "write the document");
    return 0;
}
