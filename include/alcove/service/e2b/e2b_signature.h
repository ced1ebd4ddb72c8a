/*
 * Finding who signed a URL. E2B's SDKs put only a hash of the access token into it, and nothing
 * that a server gives them, so each token has to be tried. They are kept in memory for that.
 */
#pragma once

#include <openssl/sha.h>

#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"

/* The SHA-256 of `before`, a pass's access token and `after`. */
struct signature {
    const char *before, *after;
    unsigned char digest[SHA256_DIGEST_LENGTH];
};

struct signers *signer_new_registry(void);
void signer_free_registry(struct signers *signers);

/* Gives the rental's id and the caller, as pass_check() would for that token. */
int signer_find(struct service *service, const struct signature *signature, char rental[ID_SIZE],
                struct caller *caller, struct error *err);
