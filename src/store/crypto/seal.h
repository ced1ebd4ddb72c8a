/*
 * One JSON value, encrypted with AES-256-GCM. Its sealed form is
 *
 *     {"sealed_by": the master key's id, "data": hex of place, nonce, ciphertext and tag}
 *
 * The place is a hash of where the value belongs, and is authenticated with it. Since the sealed
 * form carries it, a rotation can encrypt a value anew without knowing whose it is.
 */
#pragma once

#include "alcove/schema/doc.h"
#include "alcove/store/crypto/keyring.h"

struct seal_place {
    unsigned char hash[32];
};

json_t *seal_close(const struct master_key *key, const struct seal_place *place,
                   const json_t *value);
/* NULL unless the key made it, and it is unchanged. The caller checks *place. */
json_t *seal_open(const struct master_key *key, const json_t *sealed, struct seal_place *place);
/* NULL for what is not a sealed value. */
const char *seal_key_id(const json_t *sealed);
