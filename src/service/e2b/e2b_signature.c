/* For SHA256_CTX, which is copied for each token. Copying an EVP_MD_CTX allocates. */
#define OPENSSL_API_COMPAT 10101

#include "alcove/service/e2b/e2b_signature.h"

#include <openssl/crypto.h>
#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/e2b/e2b_token.h"

/* Until then, the tokens of passes that have gone are tried in vain. */
#define RELOAD_MS 60000

struct signer {
    char token[PASS_TOKEN_SIZE];
};

struct signers {
    pthread_mutex_t lock; /* held through a search, so that strangers get one core at most */
    struct signer *all;
    size_t count;
    int64_t serial;    /* of the last row that was read */
    int64_t reload_at; /* monotonic */
};

struct signers *signer_new_registry(void)
{
    struct signers *signers = NEW(struct signers);

    pthread_mutex_init(&signers->lock, NULL);
    return signers;
}

void signer_free_registry(struct signers *signers)
{
    if (signers)
        free(signers->all);
    free(signers);
}

static int read_new(struct service *service, struct signers *signers, struct error *err)
{
    AUTO_JSON json_t *rows = NULL;
    const json_t *row;
    size_t i;

    if (clock_mono_ms() >= signers->reload_at) {
        signers->count = 0;
        signers->serial = 0;
        signers->reload_at = clock_mono_ms() + RELOAD_MS;
    }
    rows = db_rows(service->db, err,
                   "SELECT serial, pass FROM signers WHERE serial > ? ORDER BY serial",
                   signers->serial);
    if (json_array_size(rows))
        signers->all =
            mem_resize(signers->all, signers->count + json_array_size(rows), sizeof(struct signer));
    json_array_foreach (rows, i, row) {
        pass_token(service, doc_text(row, "pass"), PASS_ACCESS,
                   signers->all[signers->count++].token);
        signers->serial = doc_int(row, "serial");
    }
    return rows ? 0 : -1;
}

/* Leaves `found` empty if no token fits. */
static int search(struct service *service, const struct signature *signature, struct signer *found,
                  struct error *err)
{
    struct signers *signers = service->signers;
    const size_t after = strlen(signature->after);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX begun;
    LOCK(&signers->lock);

    if (read_new(service, signers, err) < 0)
        return -1;
    SHA256_Init(&begun);
    SHA256_Update(&begun, signature->before, strlen(signature->before));
    for (size_t i = signers->count; i-- > 0 && !*found->token;) {
        SHA256_CTX hash = begun;

        SHA256_Update(&hash, signers->all[i].token, PASS_TOKEN_SIZE - 1);
        SHA256_Update(&hash, signature->after, after);
        SHA256_Final(digest, &hash);
        if (CRYPTO_memcmp(digest, signature->digest, sizeof(digest)) == 0)
            *found = signers->all[i];
    }
    return 0;
}

int signer_find(struct service *service, const struct signature *signature, char rental[ID_SIZE],
                struct caller *caller, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    struct signer found = {""};

    if (search(service, signature, &found, err) < 0 ||
        (*found.token && db_row(service->db, &row, err,
                                "SELECT r.id FROM signers JOIN passes p ON p.id = pass"
                                " JOIN rentals r ON r.conversation = rental WHERE pass = ?",
                                DB_BYTES(found.token, ID_LENGTH)) < 0))
        return -1;
    if (!row)
        return pass_refuse(err);
    text_copy(rental, ID_SIZE, doc_text(row, "id"));
    return pass_check(service, rental, PASS_ACCESS, found.token, caller, err);
}
