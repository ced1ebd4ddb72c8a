/* Reading one file of /workspace/outputs out of the sandbox, for output_scan.c. */
#pragma once

#include "service/outputs/output_history.h"
#include "service/outputs/output_scan.h"

/* What the files of one collection share. */
struct outfile_reader {
    const struct collection *collection;
    struct mask *mask;
    uint64_t taken_bytes;
    bool nearby; /* blobs go to this host, and the object store is not waited for */
};

/*
 * These set the version's digest. A failure below ERROR_INTERNAL is for as long as the file stays
 * as it is: it is too large, holds a secret, or is no regular file.
 */
int outfile_hash(const struct outfile_reader *reader, const char *name,
                 struct delivered_version *version, struct error *err);
struct blob *outfile_store(struct outfile_reader *reader, const char *name,
                           struct delivered_version *version, struct error *err);
/* For a one-shot: gives its bytes in base64. */
json_t *outfile_encode(struct outfile_reader *reader, const char *name,
                       struct delivered_version *version, struct error *err);
