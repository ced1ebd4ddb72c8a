/* Where a preview's page may connect from its viewer's browser, and the headers that say so. */
#pragma once

#include "alcove/egress/egress_entry.h"
#include "alcove/http/handler/request.h"

#define PAGE_POLICY_MAX_HEADERS (28U << 10)

struct page_policy {
    struct service *service;
    int64_t conversation;
    bool is_open;                /* the conversation may reach any public host */
    struct egress_entries hosts; /* otherwise these, and its own ports */
    uint16_t port;               /* in the URLs of those; 0 for the usual one */
    json_t *headers;             /* by name */
};

/* For the answer to a request. Refuses a request whose answer would escape the policy. */
int page_policy_load(const struct request *request, int64_t conversation,
                     struct page_policy *policy, struct error *err);
void page_policy_release(struct page_policy *policy);
#define AUTO_PAGE_POLICY __attribute__((cleanup(page_policy_release)))
