/*
 * How a browser shows its session. A whole sign-in is an HttpOnly cookie. An embedded panel's is a
 * bearer token that reaches one conversation, since a frame in another site can't count on cookies.
 */
#pragma once

#include "alcove/http/handler/request.h"

/* A page of another origin can send it only after a preflight, which the daemon never grants. */
#define SESSION_COOKIE_HEADER "Alcove-Page"

/* Refuses what a page of another origin, a preview's included, may have made the browser send. */
int session_cookie_check_same_origin(const struct request *request, struct error *err);

/* Fills in the caller and gives 1, or gives 0 if there is no session. `bearer` may be NULL. */
int session_cookie_authenticate(struct request *request, const char *bearer, struct error *err);

/* NULL removes it. */
void session_cookie_set(struct request *request, const char *secret);
