/* Reading one file of /workspace/outputs out of the sandbox, for output_scan.c. */
#pragma once

#include "service/outputs/output_history.h"
#include "service/outputs/output_scan.h"

/*
 * These set the version's digest. A failure below ERROR_INTERNAL is for as long as the file stays
 * as it is: it is too large, holds a secret, or is no regular file.
 */
int output_file_hash(const struct output_scan *scan, const char *name,
                     struct output_history_version *version, struct error *err);
struct blob *output_file_store(struct output_scan *scan, const char *name,
                               struct output_history_version *version, struct error *err);
/* For a one-shot: gives its bytes in base64. */
json_t *output_file_encode(struct output_scan *scan, const char *name,
                           struct output_history_version *version, struct error *err);
