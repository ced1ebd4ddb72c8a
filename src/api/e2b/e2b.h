/* What E2B's SDKs call. docs/e2b.md says how its ideas map onto Alcove's. */
#pragma once

#include "alcove/http/handler/route.h"

/* With a key. */
extern const struct route e2b_sandbox_routes[], e2b_snapshot_routes[], e2b_template_routes[];
/* With nothing. */
extern const struct route e2b_unsupported_routes[];
/* With a sandbox's token. */
extern const struct route e2b_process_routes[], e2b_filesystem_routes[], e2b_content_routes[],
    e2b_code_routes[];
