/*
 * A token lets its holder act in one E2B sandbox as the caller who was given it, for as long as
 * that caller's key is good. It is the id of a row of `passes`, signed by a key outside the
 * database.
 */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"
#include "alcove/service/e2b/e2b_sandbox.h"

#define E2B_TOKEN_DIGEST_SIZE 65
#define E2B_TOKEN_SIZE (ID_LENGTH + E2B_TOKEN_DIGEST_SIZE)
#define E2B_TOKEN_MAX_PER_SANDBOX 64

enum e2b_token_kind {
    E2B_TOKEN_ACCESS, /* commands, code and files */
    E2B_TOKEN_TRAFFIC /* ports, and the list of contexts */
};

/* The same caller always gets the same one. */
int e2b_token_issue(struct service *service, const struct caller *caller,
                    const struct e2b_sandbox *e2b, char id[ID_SIZE], struct error *err);
void e2b_token_format(const struct service *service, const char *id, enum e2b_token_kind kind,
                      char token[E2B_TOKEN_SIZE]);

/* Gives the caller. If the sandbox is gone, that is the error, whatever the token. */
int e2b_token_check(struct service *service, const char *e2b_id, enum e2b_token_kind kind,
                    const char *token, struct caller *caller, struct error *err);
/* For a token or a signature that is not valid. Gives -1. */
int e2b_token_refuse(struct error *err);

/* On what terms a visitor was let in to a port. */
struct e2b_token_entry {
    int64_t conversation;
    int64_t generation;         /* of its addresses */
    char token[E2B_TOKEN_SIZE]; /* empty if none was needed */
};

/*
 * For a preview whose label may be an E2B sandbox's id, with any traffic token. Gives 1 if the port
 * may be reached, and 0 if there is no such sandbox.
 */
int e2b_token_reach_port(struct service *service, const char *label, uint16_t port,
                         const char *token, struct e2b_token_entry *entry, struct error *err);

/* A keyed hash in hex, which differs for each purpose. */
void e2b_token_digest(const struct service *service, const char *purpose, const char *text,
                      char digest[E2B_TOKEN_DIGEST_SIZE]);
