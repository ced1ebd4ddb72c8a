/* One request to an OpenAI-compatible endpoint. */
#pragma once

#include "alcove/egress/egress.h"
#include "alcove/net/url.h"
#include "alcove/service/core/service.h"

#define LLM_CLIENT_FAILED "model_failed"

struct llm_request {
    const json_t *model; /* from installer_load() */
    json_t *messages, *tools;
    int64_t timeout_ms;
    /* Cancels by failing. */
    int (*check)(void *data, struct error *err);
    void *data;

    /* What a failure calls for. */
    enum {
        LLM_CLIENT_GIVE_UP,
        LLM_CLIENT_RETRY,
        LLM_CLIENT_SHORTEN, /* the messages are too long for the model */
    } remedy;
    int64_t retry_after_s; /* -1 unless the endpoint said */
};

/*
 * Gives the assistant's message, fit to be sent back. It has text in `content`, or `tool_calls`, of
 * which each has an `id`, and a `function` with a `name` and a JSON object as text in `arguments`.
 * Neither it nor an error has the key in it.
 */
json_t *llm_client_request(struct service *service, struct llm_request *call, struct error *err);

/* Allows the host and port of an endpoint, which may be private, and nothing else. */
struct egress *llm_client_policy(const struct url *url, struct error *err);
