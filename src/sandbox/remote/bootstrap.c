#include "sandbox/remote/bootstrap.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "sandbox/guest_programs.h"
#include "sandbox/node/node_egress.h"
#include "sandbox/wire_codec.h"

/* Gives whether it has the rules. */
static int read_back(struct remote_sandbox *box, const json_t *rules, struct error *err)
{
    AUTO_JSON json_t *facts = control_api_describe(box->node, box->access.name, err);

    if (!facts)
        return -1;
    if (!box->sandbox.resources)
        box->sandbox.resources =
            json_pack("{s:f, s:f, s:f}", "cpu_cores", doc_number(facts, "cpuCount"), "memory_mb",
                      doc_number(facts, "memoryMB"), "disk_mb", doc_number(facts, "diskSizeMB"));
    return node_egress_are_in_force(rules, doc_get(facts, "network"));
}

int bootstrap_set_network(struct remote_sandbox *box, const json_t *rules, bool made_with,
                          struct error *err)
{
    bool reports = doc_bool(box->node->connection, "confirm_network");
    int in_force = read_back(box, rules, err);

    if (in_force == 0 && !made_with)
        in_force = control_api_set_network(box->node, box->access.name, rules, err) < 0
                       ? -1
                       : read_back(box, rules, err);
    if (in_force == 0 && reports)
        return error_set(err, ERROR_UPSTREAM, NODE_REFUSED,
                         "the service does not report the network rules that the sandbox was "
                         "given, so it may have ignored them (connection.confirm_network)");
    return in_force < 0 ? -1 : 0;
}

int bootstrap_keep_or_close(struct remote_sandbox *box, const json_t *rules, struct error *err)
{
    AUTO_JSON json_t *closed = node_egress_closed();
    int in_force = read_back(box, rules ? rules : closed, err);

    if (in_force != 0)
        return in_force;
    /* A service that can't is refused later, wherever more is wanted of it than files. */
    if (control_api_set_network(box->node, box->access.name, closed, err) < 0 &&
        err->kind == ERROR_UNAVAILABLE)
        return -1;
    return 0;
}

static void read_environment(struct remote_sandbox *box, const struct buf *lines)
{
    static const char *const variables[] = {WIRE_VARIABLES};

    box->environment = json_pack("{s:s}", "PATH", "/usr/local/bin:/usr/bin:/bin");
    for (size_t at = 0; at < lines->length; at += strlen(lines->data + at) + 1)
        wire_codec_set_variable(box->environment, lines->data + at);
    json_object_del(box->environment, "PWD");
    json_object_del(box->environment, "OLDPWD");
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        wire_codec_set_variable(box->environment, variables[i]);
}

static int greet(struct remote_sandbox *box, const char *path, struct error *err)
{
    AUTO_FREE char *line = mem_printf("chmod 700 %s && exec %s", path, path);
    AUTO(agent_link_free) struct agent_link *tether = agent_link_new(box->node, line);
    AUTO_CALL struct agent_link_call call = AGENT_LINK_CALL(.request.op = NODE_AGENT_HELLO);

    if (agent_link_attach(tether, &box->access, err) < 0 || agent_link_ask(tether, &call, err) < 0)
        return -1;
    read_environment(box, &call.answer);
    if (call.reply.has_skills) /* perhaps others than it is to have now */
        TEXT_COPY(box->sandbox.skills_shown, "?");
    box->tether = TAKE(tether);
    return 0;
}

static int upload(struct remote_sandbox *box, const char *path, struct error *err)
{
    struct envd envd = {box->node, box->access, -1};
    struct guest_programs_file agent = guest_programs_agent();

    return envd_upload(&envd, path, agent.bytes, agent.length, err);
}

int bootstrap_start_agent(struct remote_sandbox *box, bool may_be_there, struct error *err)
{
    const char *build = box->node->remote->agent;
    AUTO_FREE char *on_disk = mem_printf(NODE_AGENT_HOME "/agent-%s", build);
    AUTO_FREE char *in_memory = mem_printf(NODE_AGENT_SPARE_HOME "/agent-%s", build);
    const char *path = on_disk;
    int placed;

    if (may_be_there && greet(box, path, err) == 0)
        return 0;
    placed = upload(box, path, err);
    if (placed == 0 && may_be_there) /* its disk may be full */
        placed = upload(box, path = in_memory, err);
    if (placed > 0 && greet(box, path, err) == 0)
        return 0;
    /* Starting all over again would end the same way. */
    if (text_equal(err->code, SANDBOX_GONE))
        TEXT_COPY(err->code, NODE_UNAVAILABLE);
    return error_wrap(err, "start Alcove's agent in the sandbox");
}
