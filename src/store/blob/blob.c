#include "alcove/store/blob/blob.h"

#include "alcove/base/mem.h"

#define CHUNK_BYTES (256U << 10)

int blob_check(struct blob *blob, const atomic_uint *waiting, struct error *err)
{
    AUTO_FREE char *chunk = mem_resize(NULL, CHUNK_BYTES, 1);
    ssize_t got;

    while ((got = blob->ops->read(blob, chunk, CHUNK_BYTES, err)) > 0)
        if (waiting && *waiting)
            return 0;
    return got < 0 ? -1 : 1;
}
