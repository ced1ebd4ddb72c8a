/* Who may run code, and on which configuration: a decision from facts, with no look-ups. */
#pragma once

#include <stdbool.h>

#define EXECUTION_SYSTEM_DEFAULT "system-default"

/* A configuration or agent that something names. `id` is NULL where nothing is named. */
struct execution_named {
    const char *id;
    bool exists; /* the very one that was named, not a later one with its id */
};

struct execution_facts {
    bool company_on;
    enum {
        EXECUTION_FOLLOW,
        EXECUTION_FORCE_ON,
        EXECUTION_FORCE_OFF
    } override;
    bool workspace_on;
    bool conversation_on;
    bool channel_allowed;

    bool system_default_on;
    bool agents_fall_back; /* to the system default, when none is chosen for them */
    struct execution_named agent, agent_config;
    struct execution_named pinned;    /* what the conversation started with */
    struct execution_named requested; /* what the call or the conversation asks for */
    const char *oldest_config;        /* of the workspace's own, or NULL */
};

/* Either `config` or the other three are set. They point to constants or into the facts. */
struct execution_decision {
    const char *config;
    const char *code;
    const char *reason;
    const char *changed_by; /* the least role that can lift the refusal */
};

/* Whether the system administrators let the workspace run code. */
bool execution_permitted(const struct execution_facts *facts);
struct execution_decision execution_decide(const struct execution_facts *facts);
