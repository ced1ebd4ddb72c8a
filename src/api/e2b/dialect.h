/* How each group of E2B's routes knows its caller, and words its errors. */
#pragma once

#include "alcove/http/handler/reply.h"
#include "alcove/http/handler/reply_stream.h"
#include "alcove/service/e2b/e2b_sandbox.h"
#include "alcove/service/e2b/guest_fs.h"

#define DIALECT_NOT_SUPPORTED "not_supported"
#define DIALECT_USER "user" /* of the sandbox, where a call names none */
#define DIALECT_HOME "/home/user"

/* By a key. */
extern const struct route_dialect dialect_control;
#define DIALECT_CONTROL .roles = ROLE_ANY, .dialect = &dialect_control
#define DIALECT_OWNER DIALECT_CONTROL, .target = ROUTE_OWN_SANDBOX
/* By the access token; the second has Connect's errors. */
extern const struct route_dialect dialect_sandbox, dialect_connect;
/* By that, or by a signature in the query, of a read with GET and of a write otherwise. */
extern const struct route_dialect dialect_signed;
/* By either token. */
extern const struct route_dialect dialect_traffic;
/* One of those four, for work in the sandbox. */
#define DIALECT_IN_SANDBOX(name) .dialect = &dialect_##name, .target = ROUTE_TOKEN_SANDBOX

/* A call about a file in the request's sandbox. */
struct guest_fs_call dialect_fs_call(struct request *request, const char *action, const char *user,
                                     const char *path);
/* Streams until the key is revoked, the sandbox is gone or the daemon stops. Gives 0. */
int dialect_reply_stream(struct request *request, struct reply_stream_params params);
/* A stream's message, in ASCII: Python's SDK also splits lines at U+2028. The caller frees it. */
char *dialect_print(const json_t *message);
/* The user of the sandbox that a call names. It lasts as long as the request. */
const char *dialect_user(const struct request *request, struct error *err);

json_t *dialect_connect_error(const struct error *err);
/* A field's `check` that accepts only an empty value. */
int dialect_check_unsupported(json_t **value, struct error *err);

/* The query of a listing: `limit` and `nextToken`. */
extern const struct field dialect_page_fields[];
/* Shows each of the rows, of which one more than `limit` was asked for. Takes them over. */
int dialect_reply_page(struct request *request, json_t *rows,
                       json_t *(*show)(json_t *row, struct error *), struct error *err);
