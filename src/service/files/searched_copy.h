/* A sandbox's file on its way to somebody other than the conversation's owner. */
#pragma once

#include "alcove/service/lifecycle/lease.h"
#include "alcove/service/secrets/secret_search.h"

/* What was searched is what is sent, however the file changes meanwhile. */
struct download {
    int fd;
    uint64_t size;
    struct computer *computer; /* whose workspace is charged for it */
    uint64_t charged;
};

/*
 * Where the sandbox was given secrets, reads the file into *copy, and fails as
 * secret_search_copy() does. Elsewhere it reads nothing, and leaves *copy alone.
 */
int download_check(const struct lease *lease, struct secret_search_file file,
                   struct download **copy, struct error *err);
ssize_t download_read(struct download *copy, void *bytes, size_t size, struct error *err);
void download_free(struct download *copy);
DEFINE_AUTO(struct download *, download_free);
