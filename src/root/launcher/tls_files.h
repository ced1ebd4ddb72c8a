/*
 * Opens tls.certificate and tls.key for the server, which may not. It is a process that stays root,
 * with no capability but to read files. Its two paths are fixed when it starts, and a request holds
 * only a number that is sent back. So a server that was taken over gets from it nothing but the
 * next certificate.
 */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "alcove/http/handler/tls.h"

struct porter {
    pid_t pid;
    int socket; /* -1 without TLS */
    unsigned asked;
};

/* As root, before any thread or secret exists. Without TLS in the options it does nothing. */
int porter_start(struct porter *porter, const json_t *options, struct error *err);
struct tls_identity *porter_fetch(struct porter *porter, struct error *err);
void porter_stop(struct porter *porter);

/* What porter_fetch() would give, for a caller who can open the files itself. */
struct tls_identity *porter_fetch_unaided(const json_t *options, struct error *err);
