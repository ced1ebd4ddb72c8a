/* The parts of the agent. Each handler answers its call, unless it fails. */
#pragma once

#include "alcove/mux/mux.h"
#include "alcove/node_agent.h"
#include "guest/program.h"

#define AGENT_MOST_WATCHED 4096 /* descriptors of jobs and errands */

struct agent {
    struct mux mux;
    struct guest guest;
    int lock;
    int tools[AGENT_TOOLS];
    struct job *jobs;
    struct errand *errands;
    struct handle *handles;
    uint64_t memory_kills;
    uint32_t drops;
    uint64_t foreign_ports[(UINT16_MAX + 1) / 64]; /* those of the service's own programs */
};

struct agent_call {
    struct agent *agent;
    uint32_t id;
    struct agent_request request;
    const char *body;
    size_t length;
};

void agent_reply(struct agent *agent, uint32_t id, const struct wire_reply *reply, const void *body,
                 size_t length);
/* Answers with no more than this body. Gives 0. */
int agent_done(const struct agent_call *call, const void *body, size_t length);

/* The watch functions give how many entries they filled. The others never wait. */
size_t errand_watch(const struct agent *agent, struct pollfd *watched);
void errand_attend(struct agent *agent);
size_t job_watch(const struct agent *agent, struct pollfd *watched);
void job_attend(struct agent *agent);

int errand_file(const struct agent_call *call, struct error *err);
int errand_sync(const struct agent_call *call, struct error *err);
int errand_read(const struct agent_call *call, struct error *err);
int errand_write(const struct agent_call *call, struct error *err);
int errand_close(const struct agent_call *call, struct error *err);

/* Whether a process of any run is left. */
bool job_any_alive(const struct agent *agent);
int job_start(const struct agent_call *call, struct error *err);
int job_tell(const struct agent_call *call, struct error *err);
int job_resize(const struct agent_call *call, struct error *err);
int job_forget(const struct agent_call *call, struct error *err);
int job_kill(const struct agent_call *call, struct error *err);

int load_measure(const struct agent_call *call, struct error *err);

void ports_note_foreign(struct agent *agent);
int ports_list(const struct agent_call *call, struct error *err);
int ports_connect(const struct agent_call *call, struct error *err);

int copies_keep(const struct agent_call *call, struct error *err);
int copies_note(const struct agent_call *call, struct error *err);

/*
 * Becomes the parent of one run and of all that the run orphans, and lives as long as any of them.
 * On `socket` it takes wire_process_requests, and tells of the start and the exit. When that
 * closes, it kills them all. `output` has the reading ends of the run's pipes, or -1 for a
 * terminal.
 */
_Noreturn void shepherd_run(const struct program *program,
                            const struct wire_process_request *request, const struct msg_fds *fds,
                            int socket, int lock, const int output[2]);
