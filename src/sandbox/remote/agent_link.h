/*
 * The server's end of the link to one agent (node_agent.h). One thread listens to the agent's
 * output and another sends it input. A connection that breaks is made again, and no byte is lost or
 * repeated. After the node's timeout of silence the link is lost for good, and all fails with
 * SANDBOX_GONE.
 */
#pragma once

#include "alcove/node_agent.h"
#include "sandbox/node/envd.h"

struct agent_link_call {
    struct node_agent_request request;
    const void *body;
    size_t length;
    /* Descriptors for its streams, which the link takes; begin it with AGENT_LINK_CALL. */
    int streams[NODE_AGENT_IDS];
    bool unanswered; /* nothing waits for it */

    uint32_t id;
    struct wire_reply reply;
    struct buf answer; /* the reply's body */
};

#define AGENT_LINK_CALL(...) ((struct agent_link_call){.streams = {-1, -1, -1, -1}, __VA_ARGS__})
void agent_link_call_release(struct agent_link_call *call);
#define AUTO_CALL __attribute__((cleanup(agent_link_call_release)))

/* `line` starts the agent. Nothing is sent before agent_link_attach(). */
struct agent_link *agent_link_new(struct node *node, const char *line);
void agent_link_free(struct agent_link *link);
DEFINE_AUTO(struct agent_link *, agent_link_free);

/* These two are called in turn, and by one thread at a time. In between, requests queue up. */
int agent_link_attach(struct agent_link *link, const struct control_api_access *access,
                      struct error *err);
void agent_link_detach(struct agent_link *link);
/* Loses it on purpose. */
void agent_link_cut(struct agent_link *link);
/* Fails, with the cause, once it is lost. */
int agent_link_check(struct agent_link *link, struct error *err);

/* Fails also if the agent refuses. */
int agent_link_ask(struct agent_link *link, struct agent_link_call *call, struct error *err);
/* Waits for nothing, and may be in vain. */
void agent_link_tell(struct agent_link *link, struct node_agent_request request);

/*
 * Sends NODE_AGENT_START. It fails only if nothing has run: without an answer, the run counts as
 * started. `ended`, an eventfd that stays the caller's until agent_link_forget(), is signalled once
 * all the output was written and the exit is known, or the link is lost.
 */
int agent_link_start(struct agent_link *link, struct agent_link_call *call, int ended,
                     struct error *err);
/* These find a run by its `ended`. */
void agent_link_tell_run(struct agent_link *link, int ended, enum node_agent_op op,
                         struct wire_process_request details);
int agent_link_exit(struct agent_link *link, int ended, struct wire_reply *exit, struct error *err);
void agent_link_forget(struct agent_link *link, int ended);
