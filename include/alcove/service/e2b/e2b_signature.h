/*
 * Finding who signed a URL. E2B's SDKs put only a hash of the access token into it, and nothing
 * that a server gives them, so each token has to be tried. They are kept in memory for that.
 */
#pragma once

#include <openssl/sha.h>

#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"

/* The SHA-256 of `before`, an access token and `after`. */
struct e2b_signature {
    const char *before, *after;
    unsigned char digest[SHA256_DIGEST_LENGTH];
};

/* Gives the E2B sandbox's id and the caller, as e2b_token_check() would for that token. */
int e2b_signature_find(struct service *service, const struct e2b_signature *signature,
                       char id[ID_SIZE], struct caller *caller, struct error *err);
