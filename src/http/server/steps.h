/* The steps that server.c takes each request through. */
#pragma once

#include "http/handler/exchange.h"

/* access_log.c: what is noted of each request: its id, its metrics, and its line in the log. */
#define ACCESS_LOG_ID_HEADER "X-Request-Id"

/* Once the headers have come. Until access_log_end(), log_request() gives the id on this thread. */
void access_log_begin(const struct exchange *exchange);
void access_log_end(const struct exchange *exchange);

/* dispatch.c: from its headers, through its body, to its handler. */
int dispatch_begin(struct exchange *exchange, const struct route *const *tables, const char *method,
                   const char *path, struct error *err);
int dispatch_receive(struct exchange *exchange, const char *bytes, size_t length,
                     struct error *err);
int dispatch_finish(struct exchange *exchange, struct error *err);

/*
 * head_check.c: refuses a head that the daemon, a proxy and the client might each read differently.
 *
 * libmicrohttpd 1.0 refuses a NUL and a folded line itself. Before that, it ends a target or a
 * value at a NUL and renames a folded header: "DELETE /a<NUL>/b" would delete /a, and Alcove-User
 * could go unseen. The version that counts is the one that is loaded, since all have one soname.
 */
int head_check(const struct exchange *exchange, struct error *err);
/* Whether the library can be told to refuse those, with MHD_OPTION_STRICT_FOR_CLIENT. */
bool head_check_library_is_strict(void);

/* admin_audit.c: runs the handler, with a record if an administrator uses other people's files. */
int admin_audit_handle(struct request *request, struct error *err);

/* mhd_response.c: turns what a handler left in its exchange into libmicrohttpd's reply. */
enum MHD_Result mhd_response_queue(struct exchange *exchange);
