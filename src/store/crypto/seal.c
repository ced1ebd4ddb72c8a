#include "store/crypto/seal.h"

#include <openssl/evp.h>
#include <string.h>

#include "alcove/base/id.h"
#include "alcove/base/mem.h"

#define NONCE_BYTES 12
#define TAG_BYTES 16
#define OVERHEAD (sizeof(struct seal_place) + NONCE_BYTES + TAG_BYTES)

DEFINE_AUTO(EVP_CIPHER_CTX *, EVP_CIPHER_CTX_free);

/* The parts of "data", with `length` bytes of text. */
struct parts {
    unsigned char *place, *nonce, *text, *tag;
    size_t length;
};

static struct parts divide(unsigned char *data, size_t size)
{
    unsigned char *nonce = data + sizeof(struct seal_place);

    return (struct parts){data, nonce, nonce + NONCE_BYTES, data + size - TAG_BYTES,
                          size - OVERHEAD};
}

/* In place. Encrypting writes the tag, and decrypting checks it. */
static bool run_cipher(const struct master_key *key, struct parts parts, bool encrypt)
{
    AUTO(EVP_CIPHER_CTX_free) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int done;

    return cipher &&
           EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key->bytes, parts.nonce, encrypt) &&
           EVP_CipherUpdate(cipher, NULL, &done, parts.place, sizeof(struct seal_place)) &&
           EVP_CipherUpdate(cipher, parts.text, &done, parts.text, (int)parts.length) &&
           (encrypt || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_BYTES, parts.tag)) &&
           EVP_CipherFinal_ex(cipher, parts.tag, &done) > 0 &&
           (!encrypt || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_BYTES, parts.tag));
}

json_t *seal_close(const struct master_key *key, const struct seal_place *place,
                   const json_t *value)
{
    size_t size = json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) + OVERHEAD;
    AUTO_FREE unsigned char *data = mem_zero(size, 1);
    AUTO_FREE char *digits = mem_zero(2 * size + 1, 1);
    struct parts parts = divide(data, size);

    memcpy(parts.place, place, sizeof(*place));
    id_random(parts.nonce, NONCE_BYTES);
    json_dumpb(value, (char *)parts.text, parts.length, JSON_COMPACT | JSON_ENCODE_ANY);
    if (!run_cipher(key, parts, true))
        abort(); /* out of memory */
    id_hex(data, size, digits);
    return json_pack("{s:s, s:s}", "sealed_by", key->id, "data", digits);
}

json_t *seal_open(const struct master_key *key, const json_t *sealed, struct seal_place *place)
{
    const char *digits = doc_text(sealed, "data");
    size_t size = digits ? strlen(digits) / 2 : 0;
    AUTO_FREE unsigned char *data = mem_zero(size + 1, 1);
    json_t *value = NULL;
    struct parts parts;

    if (size <= OVERHEAD || !OPENSSL_hexstr2buf_ex(data, size, NULL, digits, '\0'))
        return NULL;
    parts = divide(data, size);
    memcpy(place, parts.place, sizeof(*place));
    if (run_cipher(key, parts, false))
        value =
            json_loadb((char *)parts.text, parts.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    explicit_bzero(data, size);
    return value;
}

const char *seal_key_id(const json_t *sealed)
{
    return doc_text(sealed, "sealed_by");
}
