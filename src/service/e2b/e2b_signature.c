#include "alcove/service/e2b/e2b_signature.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/sha256.h"
#include "alcove/crypto/token.h"
#include "alcove/service/e2b/e2b_token.h"

/* Until then, the tokens that have gone are tried in vain. */
#define RELOAD_MS 60000

struct e2b_signer {
    char token[E2B_TOKEN_SIZE];
};

static int read_new(struct service *service, struct e2b_signers *signers, struct error *err)
{
    AUTO_JSON json_t *rows = NULL;

    if (clock_mono_ms() >= signers->reload_at) {
        signers->count = 0;
        signers->serial = 0;
        signers->reload_at = clock_mono_ms() + RELOAD_MS;
    }
    rows = db_rows(service->db, err,
                   "SELECT serial, pass FROM signers WHERE serial > ? ORDER BY serial",
                   signers->serial);
    if (json_array_size(rows))
        signers->all = mem_resize(signers->all, signers->count + json_array_size(rows),
                                  sizeof(struct e2b_signer));
    DOC_EACH (row, rows) {
        e2b_token_format(service, doc_text(row, "pass"), E2B_TOKEN_ACCESS,
                         signers->all[signers->count++].token);
        signers->serial = doc_int(row, "serial");
    }
    return rows ? 0 : -1;
}

/* Leaves `found` empty if no token fits. */
static int search(struct service *service, const struct e2b_signature *signature,
                  struct e2b_signer *found, struct error *err)
{
    struct e2b_signers *signers = &service->signers;
    const size_t after = strlen(signature->after);
    unsigned char digest[SHA256_BYTES];
    struct sha256 begun = sha256_begin();
    LOCK(&signers->lock);

    if (read_new(service, signers, err) < 0)
        return -1;

    sha256_add(&begun, signature->before, strlen(signature->before));
    for (size_t i = signers->count; i-- > 0 && !*found->token;) {
        struct sha256 hash = begun;

        sha256_add(&hash, signers->all[i].token, E2B_TOKEN_SIZE - 1);
        sha256_add(&hash, signature->after, after);
        sha256_end(&hash, digest);
        if (token_equal(digest, signature->digest, sizeof(digest)))
            *found = signers->all[i];
    }
    return 0;
}

int e2b_signature_find(struct service *service, const struct e2b_signature *signature,
                       char id[ID_SIZE], struct caller *caller, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    struct e2b_signer found = {""};

    if (search(service, signature, &found, err) < 0 ||
        (*found.token && db_row(service->db, &row, err,
                                "SELECT r.id FROM signers JOIN passes p ON p.id = pass"
                                " JOIN rentals r ON r.conversation = rental WHERE pass = ?",
                                DB_BYTES(found.token, ID_LENGTH)) < 0))
        return -1;
    if (!row)
        return e2b_token_refuse(err);
    text_copy(id, ID_SIZE, doc_text(row, "id"));
    return e2b_token_check(service, id, E2B_TOKEN_ACCESS, found.token, caller, err);
}
