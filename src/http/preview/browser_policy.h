/* Where a preview's page may connect from its viewer's browser, and the headers that say so. */
#pragma once

#include "alcove/egress/egress_entry.h"
#include "alcove/http/handler/request.h"

#define BROWSER_POLICY_MAX_HEADERS (28U << 10)

struct browser_policy {
    struct service *service;
    int64_t conversation;
    bool is_open;                /* the conversation may reach any public host */
    struct egress_entries hosts; /* otherwise these, and its own ports */
    uint16_t port;               /* in the URLs of those; 0 for the usual one */
    json_t *headers;             /* by name */
};

/* For the response to a request. Refuses a request whose response would escape the policy. */
int browser_policy_load(const struct request *request, int64_t conversation,
                        struct browser_policy *policy, struct error *err);
void browser_policy_release(struct browser_policy *policy);
#define AUTO_BROWSER_POLICY __attribute__((cleanup(browser_policy_release)))
