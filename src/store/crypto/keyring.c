#include "alcove/store/crypto/keyring.h"

#include <openssl/crypto.h>
#include <string.h>

#include "alcove/base/fs.h"
#include "alcove/base/id.h"
#include "alcove/base/text.h"
#include "alcove/crypto/token.h"

#define FILE_MAX 4096
#define DIGITS (2 * (size_t)KEYRING_KEY_BYTES)
#define BLANKS " \t\r\n"

void keyring_wipe(struct keyring *ring)
{
    explicit_bzero(ring, sizeof(*ring));
}

static void derive_id(struct master_key *key)
{
    static const unsigned char label[] = "Alcove master key id";
    unsigned char digest[SHA256_BYTES];

    token_mac(key->bytes, label, sizeof(label), digest);
    id_hex(digest, KEYRING_ID_SIZE / 2, key->id);
}

static bool parse(char *text, struct keyring *ring)
{
    char *rest = NULL;

    text += text_bom_length(text);
    for (char *word = strtok_r(text, BLANKS, &rest); word; word = strtok_r(NULL, BLANKS, &rest)) {
        struct master_key *key = &ring->keys[ring->count];

        if (ring->count == KEYRING_MAX || strlen(word) != DIGITS ||
            !OPENSSL_hexstr2buf_ex(key->bytes, sizeof(key->bytes), NULL, word, '\0'))
            return false;
        derive_id(key);
        ring->count++;
    }
    return true;
}

int keyring_read(int dir, struct keyring *ring, struct error *err)
{
    AUTO_BUF struct buf text = {.limit = FILE_MAX, .secret = true};

    ring->count = 0;
    if (fs_read_file(dir, KEYRING_FILE, &text, err) < 0)
        return err->errnum == ENOENT ? 0 : -1;
    if (text.length && !parse(text.data, ring))
        return error_set(err, ERROR_CONFLICT, "master_key_wrong",
                         KEYRING_FILE " is damaged: it must have up to %d lines of %zu hex digits",
                         KEYRING_MAX, DIGITS);
    return 0;
}

int keyring_write(int dir, const struct keyring *ring, struct error *err)
{
    char text[KEYRING_MAX * (DIGITS + 1)];
    int status;

    for (size_t i = 0; i < ring->count; i++) {
        char *line = text + i * (DIGITS + 1);

        id_hex(ring->keys[i].bytes, KEYRING_KEY_BYTES, line);
        line[DIGITS] = '\n';
    }
    status = fs_replace(dir, KEYRING_FILE, 0600, text, ring->count * (DIGITS + 1), err);
    explicit_bzero(text, sizeof(text));
    return status;
}

const struct master_key *keyring_generate(struct keyring *ring)
{
    struct master_key *key;

    ring->count += ring->count < KEYRING_MAX;
    key = &ring->keys[ring->count - 1];
    id_random(key->bytes, sizeof(key->bytes));
    derive_id(key);
    return key;
}

const struct master_key *keyring_find(const struct keyring *ring, const char *id)
{
    for (size_t i = 0; i < ring->count; i++)
        if (text_equal(ring->keys[i].id, id))
            return &ring->keys[i];
    return NULL;
}
