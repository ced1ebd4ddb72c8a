/* Who may run code, and on which configuration: a decision from facts, with no look-ups. */
#pragma once

#include <stdbool.h>

#define RUN_RULES_SYSTEM_DEFAULT "system-default"

/* A configuration or agent that something names. `id` is NULL where nothing is named. */
struct run_rules_named {
    const char *id;
    bool exists; /* the very one that was named, not a later one with its id */
};

struct run_rules_facts {
    bool company_on;
    enum {
        RUN_RULES_INHERIT,
        RUN_RULES_FORCE_ON,
        RUN_RULES_FORCE_OFF
    } override;
    bool workspace_on;
    bool conversation_on;
    bool channel_allowed;

    bool system_default_on;
    bool agents_fall_back; /* to the system default, when none is chosen for them */
    struct run_rules_named agent, agent_config;
    struct run_rules_named pinned;    /* what the conversation started with */
    struct run_rules_named requested; /* what the call or the conversation asks for */
    const char *oldest_config;        /* of the workspace's own, or NULL */
};

/* Either `config` or the other three are set. They point to constants or into the facts. */
struct run_rules_decision {
    const char *config;
    const char *code;
    const char *reason;
    const char *changed_by; /* the least role that can lift the refusal */
};

/* Whether the system administrators let the workspace run code. */
bool run_rules_permitted(const struct run_rules_facts *facts);
struct run_rules_decision run_rules_decide(const struct run_rules_facts *facts);
