/*
 * The server's end of the link to one agent (node_agent.h). One thread listens to the agent's
 * output and another sends it input. A connection that breaks is made again, and no byte is lost or
 * repeated. After the node's patience of silence the tether is lost for good, and all fails with
 * SANDBOX_GONE.
 */
#pragma once

#include "alcove/node_agent.h"
#include "sandbox/node/envd.h"

struct tether_call {
    struct agent_request request;
    const void *body;
    size_t length;
    /* Descriptors for its streams, which the tether takes; begin it with TETHER_CALL. */
    int streams[AGENT_IDS];
    bool unanswered; /* nothing waits for it */

    uint32_t id;
    struct wire_reply reply;
    struct buf answer; /* the reply's body */
};

#define TETHER_CALL(...) ((struct tether_call){.streams = {-1, -1, -1, -1}, __VA_ARGS__})
void tether_call_release(struct tether_call *call);
#define AUTO_CALL __attribute__((cleanup(tether_call_release)))

/* `line` starts the agent. Nothing is sent before tether_attach(). */
struct tether *tether_new(struct node *node, const char *line);
void tether_free(struct tether *tether);
DEFINE_AUTO(struct tether *, tether_free);

/* These two are called in turn, and by one thread at a time. In between, requests queue up. */
int tether_attach(struct tether *tether, const struct plane_access *access, struct error *err);
void tether_detach(struct tether *tether);
/* Loses it on purpose. */
void tether_cut(struct tether *tether);
/* Fails, with the cause, once it is lost. */
int tether_check(struct tether *tether, struct error *err);

/* Fails also if the agent refuses. */
int tether_ask(struct tether *tether, struct tether_call *call, struct error *err);
/* Waits for nothing, and may be in vain. */
void tether_tell(struct tether *tether, struct agent_request request);

/*
 * Sends AGENT_START. It fails only if nothing has run: without an answer, the run counts as
 * started. `ended`, an eventfd that stays the caller's until tether_forget(), is signalled once all
 * the output was written and the exit is known, or the tether is lost.
 */
int tether_start(struct tether *tether, struct tether_call *call, int ended, struct error *err);
/* These find a run by its `ended`. The first gives its request's id. */
uint32_t tether_find(struct tether *tether, int ended);
int tether_exit(struct tether *tether, int ended, struct wire_reply *exit, struct error *err);
void tether_forget(struct tether *tether, int ended);
