/* The parts of the agent. Each handler answers its call, unless it fails. */
#pragma once

#include "alcove/mux/mux.h"
#include "alcove/node_agent.h"
#include "guest/folders/folders.h"
#include "guest/program.h"

#define NODE_AGENT_MOST_WATCHED 4096 /* descriptors of runs and calls on files */

struct node_agent {
    struct mux mux;
    struct guest guest;
    struct folders folders;
    int lock;
    int tools[NODE_AGENT_TOOLS];
    struct agent_run *runs;
    struct pending_call *pending_calls;
    struct handle *handles;
    uint64_t memory_kills;
    uint32_t drops;
    uint64_t foreign_ports[(UINT16_MAX + 1) / 64]; /* those of the service's own programs */
};

struct node_agent_call {
    struct node_agent *agent;
    uint32_t id;
    struct node_agent_request request;
    const char *body;
    size_t length;
};

void node_agent_reply(struct node_agent *agent, uint32_t id, const struct wire_reply *reply,
                      const void *body, size_t length);
/* Answers with no more than this body. Gives 0. */
int node_agent_done(const struct node_agent_call *call, const void *body, size_t length);

/* The watch functions give how many entries they filled. The others never wait. */
size_t file_calls_watch(const struct node_agent *agent, struct pollfd *watched);
void file_calls_advance(struct node_agent *agent);
size_t agent_runs_watch(const struct node_agent *agent, struct pollfd *watched);
void agent_runs_advance(struct node_agent *agent);

int file_calls_start(const struct node_agent_call *call, struct error *err);
int file_calls_arrange(const struct node_agent_call *call, struct error *err);
int file_calls_sync(const struct node_agent_call *call, struct error *err);
int file_calls_read(const struct node_agent_call *call, struct error *err);
int file_calls_write(const struct node_agent_call *call, struct error *err);
int file_calls_close(const struct node_agent_call *call, struct error *err);

/* Whether a process of any run is left. */
bool agent_runs_any_alive(const struct node_agent *agent);
int agent_runs_start(const struct node_agent_call *call, struct error *err);
int agent_runs_control(const struct node_agent_call *call, struct error *err);
int agent_runs_observe(const struct node_agent_call *call, struct error *err);
int agent_runs_kill(const struct node_agent_call *call, struct error *err);

int load_measure(const struct node_agent_call *call, struct error *err);

void ports_note_foreign(struct node_agent *agent);
int ports_list(const struct node_agent_call *call, struct error *err);
int ports_connect(const struct node_agent_call *call, struct error *err);

int skill_copies_keep(const struct node_agent_call *call, struct error *err);
int skill_copies_note(const struct node_agent_call *call, struct error *err);

/*
 * Becomes the parent of one run and of all that the run orphans, and lives as long as any of them.
 * On `socket` it takes wire_process_requests, and tells of the start and the exit. When that
 * closes, it kills them all. `output` has the reading ends of the run's pipes, or -1 for a
 * terminal.
 */
_Noreturn void subreaper_run(const struct program *program,
                             const struct wire_process_request *request, const struct msg_fds *fds,
                             int socket, int lock, const int output[2]);
