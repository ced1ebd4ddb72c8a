#include "sandbox/remote/bootstrap.h"

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "sandbox/guest_programs.h"
#include "sandbox/node/node_egress.h"
#include "sandbox/wire_codec.h"

/* Gives whether it has the rules. */
static int read_back(struct remote_sandbox *instance, const json_t *rules, struct error *err)
{
    AUTO_JSON json_t *facts = control_api_describe(instance->node, instance->access.name, err);

    if (!facts)
        return -1;
    if (!instance->sandbox.resources)
        instance->sandbox.resources =
            json_pack("{s:f, s:f, s:f}", "cpu_cores", doc_number(facts, "cpuCount"), "memory_mb",
                      doc_number(facts, "memoryMB"), "disk_mb", doc_number(facts, "diskSizeMB"));
    return node_egress_are_in_force(rules, doc_get(facts, "network"));
}

int bootstrap_set_network(struct remote_sandbox *instance, const json_t *rules, bool made_with,
                          struct error *err)
{
    bool reports = doc_bool(instance->node->connection, "confirm_network");
    int in_force = read_back(instance, rules, err);

    if (in_force == 0 && !made_with)
        in_force = control_api_set_network(instance->node, instance->access.name, rules, err) < 0
                       ? -1
                       : read_back(instance, rules, err);
    if (in_force == 0 && reports)
        return error_set(err, ERROR_UPSTREAM, NODE_REFUSED,
                         "the service does not report the network rules that the sandbox was "
                         "given, so it may have ignored them (connection.confirm_network)");
    return in_force < 0 ? -1 : 0;
}

int bootstrap_keep_or_close(struct remote_sandbox *instance, const json_t *rules, struct error *err)
{
    AUTO_JSON json_t *closed = node_egress_closed();
    int in_force = read_back(instance, rules ? rules : closed, err);

    if (in_force != 0)
        return in_force;
    /* A service that can't is refused later, wherever more is wanted of it than files. */
    if (control_api_set_network(instance->node, instance->access.name, closed, err) < 0 &&
        err->kind == ERROR_UNAVAILABLE)
        return -1;
    return 0;
}

static void read_environment(struct remote_sandbox *instance, const struct buf *lines)
{
    static const char *const variables[] = {WIRE_VARIABLES};

    instance->environment = json_pack("{s:s}", "PATH", "/usr/local/bin:/usr/bin:/bin");
    for (size_t at = 0; at < lines->length; at += strlen(lines->data + at) + 1)
        wire_codec_set_variable(instance->environment, lines->data + at);
    json_object_del(instance->environment, "PWD");
    json_object_del(instance->environment, "OLDPWD");
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        wire_codec_set_variable(instance->environment, variables[i]);
}

static int connect_agent(struct remote_sandbox *instance, const char *path, struct error *err)
{
    AUTO_FREE char *line = mem_printf("chmod 700 %s && exec %s", path, path);
    AUTO(agent_link_free) struct agent_link *link = agent_link_new(instance->node, line);
    AUTO_CALL struct agent_link_call call = AGENT_LINK_CALL(.request.op = NODE_AGENT_HELLO);

    if (agent_link_attach(link, &instance->access, err) < 0 || agent_link_ask(link, &call, err) < 0)
        return -1;
    read_environment(instance, &call.answer);
    if (call.reply.has_skills) /* perhaps others than it is to have now */
        TEXT_COPY(instance->sandbox.skills_shown, "?");
    instance->link = TAKE(link);
    return 0;
}

int bootstrap_start_agent(struct remote_sandbox *instance, bool may_be_there, struct error *err)
{
    const char *build = instance->node->remote->node_agent_digest;
    AUTO_FREE char *on_disk = mem_printf(NODE_AGENT_HOME "/agent-%s", build);
    AUTO_FREE char *in_memory = mem_printf(NODE_AGENT_SPARE_HOME "/agent-%s", build);
    struct envd envd = {instance->node, instance->access, -1};
    struct guest_programs_file agent = guest_programs_node_agent();
    const char *path = on_disk;
    int placed;

    if (may_be_there && connect_agent(instance, path, err) == 0)
        return 0;
    placed = envd_upload(&envd, path, agent.bytes, agent.length, err);
    if (placed == 0 && may_be_there) /* its disk may be full */
        placed = envd_upload(&envd, path = in_memory, agent.bytes, agent.length, err);
    if (placed > 0 && connect_agent(instance, path, err) == 0)
        return 0;
    /* Starting all over again would end the same way. */
    if (text_equal(err->code, SANDBOX_GONE))
        TEXT_COPY(err->code, NODE_UNAVAILABLE);
    return error_wrap(err, "start Alcove's agent in the sandbox");
}
