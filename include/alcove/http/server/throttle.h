/*
 * What follows a wrong credential. Only the refusal is ever delayed, so whoever shares an address
 * with a guesser is served as usual.
 */
#pragma once

#include "alcove/http/handler/request.h"

struct throttle;

/* The caller frees it. */
struct throttle *throttle_new(void);

/* Counts the failure if it is a wrong credential, and gives how long its reply must wait. */
int64_t throttle_count_failure(const struct request *request, const struct error *failure);
/* Audits a refused sign-in `by` "key" or "link", unless there have been too many of late. */
void throttle_audit_sign_in(const struct request *request, const char *by,
                            const struct error *failure);
