/*
 * Previews: each port of each conversation has the host name PORT-LABEL.DOMAIN, and whoever knows
 * that may connect. The label is the conversation and the port, encrypted with a key outside the
 * database. So nothing is stored, and one address tells nothing about another.
 */
#pragma once

#include "alcove/service/run.h"
#include "alcove/service/visit.h"

struct preview_name {
    uint16_t port;
    char label[ID_SIZE];
};

extern const struct field preview_fields[];

/* DOMAIN, with the port at which people reach the daemon if that must be given. Caller frees it. */
char *preview_authority(const struct service *service);
/* "http" or "https", as people reach the daemon. */
const char *preview_scheme(const struct service *service);

/* A list of preview_fields, without waking the sandbox. Empty while they would be refused. */
json_t *preview_list(struct service *service, int64_t conversation, struct error *err);
/* Sets a run's `ports` to what listens now. */
void preview_note_ports(struct run *run);

/* Whether a Host header has the form of a preview's. */
bool preview_parse(const struct service *service, const char *authority, struct preview_name *name);
/* Gives the conversation, or -1. What is forged or withdrawn is not found. */
int64_t preview_resolve(struct service *service, const struct preview_name *name,
                        struct error *err);

struct preview {
    struct visit visit;
    int64_t generation; /* of the conversation's addresses, when it began */
    int64_t confirmed_at;
};

/* Connects, unless the conversation is protected or may run no code. End it with visit_end(). */
int preview_begin(struct service *service, int64_t conversation, uint16_t port,
                  struct preview *preview, struct error *err);
/*
 * Whether it may go on. Call it between reading from the sandbox and passing that on: protection
 * counts at once, and all else within a second.
 */
int preview_confirm(struct preview *preview, struct error *err);
