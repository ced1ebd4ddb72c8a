/* Where a request comes from. */
#pragma once

#include "alcove/http/handler/request.h"
#include "alcove/net/address.h"

/*
 * The connection's other end. If that is one of http.trusted_proxies, the last address in
 * X-Forwarded-For that is not: what stands before it is the client's own claim.
 */
struct address client_addr_of(const struct request *request);
