/* A sandbox's file on its way to somebody other than the conversation's owner. */
#pragma once

#include "alcove/service/lifecycle/lease.h"
#include "alcove/service/secrets/secret_search.h"

/* What was searched is what is sent, however the file changes meanwhile. */
struct searched_copy {
    int fd;
    uint64_t size;
    struct sandbox_slot *slot; /* whose workspace is charged for it */
    uint64_t charged;
};

/*
 * Where the sandbox was given secrets, reads the file into *copy, and fails as
 * secret_search_copy() does. Elsewhere it reads nothing, and leaves *copy alone.
 */
int searched_copy_check(const struct lease *lease, struct secret_search_file file,
                        struct searched_copy **copy, struct error *err);
ssize_t searched_copy_read(struct searched_copy *copy, void *bytes, size_t size, struct error *err);
void searched_copy_free(struct searched_copy *copy);
DEFINE_AUTO(struct searched_copy *, searched_copy_free);
