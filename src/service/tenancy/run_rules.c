#include "alcove/service/tenancy/run_rules.h"

#include "alcove/base/text.h"

#define OFF "code_execution_off"
#define NO_SANDBOX "no_sandbox"

static struct run_rules_decision refuse(const char *code, const char *changed_by,
                                        const char *reason)
{
    return (struct run_rules_decision){.code = code, .reason = reason, .changed_by = changed_by};
}

static struct run_rules_decision use(const struct run_rules_facts *facts, const char *config)
{
    if (text_equal(config, RUN_RULES_SYSTEM_DEFAULT) && !facts->system_default_on)
        return refuse(
            NO_SANDBOX, "system_admin",
            "this would run on the system default configuration, which is turned off; a "
            "system administrator can turn it on or add a configuration to the workspace");
    return (struct run_rules_decision){.config = config};
}

static struct run_rules_decision choose(const struct run_rules_facts *facts)
{
    const char *of_agent =
        facts->agent_config.id ? facts->agent_config.id : RUN_RULES_SYSTEM_DEFAULT;

    if (facts->pinned.id && !facts->pinned.exists)
        return refuse(NO_SANDBOX, "member",
                      "the configuration that this conversation started with was deleted; start a "
                      "new conversation");
    if (facts->pinned.id)
        return use(facts, facts->pinned.id);
    if (facts->agent.id && facts->requested.id && !text_equal(facts->requested.id, of_agent))
        return refuse(
            NO_SANDBOX, "workspace_admin",
            "an agent runs only on the configuration chosen for it; leave `config` out, or "
            "have a workspace administrator choose it for the agent");
    if (facts->agent.id)
        return use(facts, of_agent);
    if (facts->requested.id && !facts->requested.exists)
        return refuse(NO_SANDBOX, "system_admin",
                      "the workspace has no such configuration; name another, or have a system "
                      "administrator add it");
    if (facts->requested.id)
        return use(facts, facts->requested.id);
    return use(facts, facts->oldest_config ? facts->oldest_config : RUN_RULES_SYSTEM_DEFAULT);
}

static struct run_rules_decision choose_for_agent(const struct run_rules_facts *facts)
{
    if (!facts->agent.exists)
        return refuse(NO_SANDBOX, "workspace_admin",
                      "the agent does not exist, or was deleted; name one that a workspace "
                      "administrator has made");
    if (facts->agent_config.id && !facts->agent_config.exists)
        return refuse(NO_SANDBOX, "workspace_admin",
                      "the agent's configuration was deleted; a workspace administrator can choose "
                      "another for it");
    if (!facts->agent_config.id && !facts->agents_fall_back)
        return refuse(NO_SANDBOX, "workspace_admin",
                      "no configuration is chosen for the agent; a workspace administrator can "
                      "choose one");
    return choose(facts);
}

bool run_rules_permitted(const struct run_rules_facts *facts)
{
    return facts->override == RUN_RULES_INHERIT ? facts->company_on
                                                : facts->override == RUN_RULES_FORCE_ON;
}

struct run_rules_decision run_rules_decide(const struct run_rules_facts *facts)
{
    if (!run_rules_permitted(facts))
        return refuse(OFF, "system_admin",
                      "the system administrators have turned code off for this workspace; only "
                      "they can turn it on");
    if (!facts->workspace_on)
        return refuse(OFF, "workspace_admin",
                      "code is turned off in this workspace's features; a workspace administrator "
                      "can turn it on");
    if (!facts->conversation_on)
        return refuse(OFF, "member",
                      "code is turned off for this conversation; set its run_code to true");
    if (!facts->channel_allowed)
        return refuse(
            "channel_not_allowed", "workspace_admin",
            "this channel may not run code here; a workspace administrator can add it to "
            "code_channels (a back end that sends no Alcove-User is on the channel `api`)");
    return facts->agent.id ? choose_for_agent(facts) : choose(facts);
}
