/* One live sandbox on a node, and the driver's operations on it. */
#pragma once

#include "sandbox/remote/agent_link.h"
#include "sandbox/remote/node_store.h"

struct remote_sandbox {
    struct sandbox sandbox;
    struct node *node;
    struct agent_link *link;
    json_t *environment; /* the template's */
    json_t *rules;       /* its network, while that is not closed */
    char packages[ID_SIZE];
    bool temporary; /* it is deleted when it is closed, whatever is asked */
    atomic_bool has_tool[NODE_AGENT_TOOLS];

    struct lock lock; /* held through each change of state */
    struct control_api_access access;
    bool closed;
    bool network_closed;
    bool must_stop; /* its network could not be closed or changed */

    /* While it is paused, these answer in the agent's place. They change only while it is not. */
    atomic_bool paused;
    struct lock cache_lock;
    struct sandbox_usage usage;
    json_t *ports;
};

static inline struct remote_sandbox *remote_sandbox_of(struct sandbox *sandbox)
{
    return (struct remote_sandbox *)sandbox;
}

struct remote_sandbox_params {
    struct node *node;
    const char *template; /* or a snapshot */
    const char *image, *packages;
    json_t *rules;
    bool kept;
};

/* A new sandbox, with a new disk. Fails with CONTROL_API_NOT_FOUND if the template is not there. */
struct remote_sandbox *remote_sandbox_create(const struct remote_sandbox_params *params,
                                             struct error *err);
/* The sandbox of a row of `remote_items`, with whatever ran in it ended. With NULL `rules` its
 * network is closed, if the service can do that. */
struct remote_sandbox *remote_sandbox_reopen(struct node *node, const json_t *row, json_t *rules,
                                             struct error *err);
int remote_sandbox_snapshot(struct remote_sandbox *instance, struct node_store_entry entry,
                            char id[ID_SIZE], struct error *err);
/* A request that has no body, and whose answer has none. */
int remote_sandbox_ask(struct remote_sandbox *instance, enum node_agent_op op, struct error *err);

int remote_sandbox_close(struct sandbox *sandbox, bool keep_disk, struct error *err);
void remote_sandbox_free(struct sandbox *sandbox);
bool remote_sandbox_alive(struct sandbox *sandbox);
int remote_sandbox_pause(struct sandbox *sandbox, struct error *err);
int remote_sandbox_resume(struct sandbox *sandbox, struct error *err);
int remote_sandbox_flush(struct sandbox *sandbox, struct error *err);
int remote_sandbox_usage(struct sandbox *sandbox, bool thorough, struct sandbox_usage *usage,
                         struct error *err);
int remote_sandbox_activity(struct sandbox *sandbox, struct sandbox_activity *activity,
                            struct error *err);
int remote_sandbox_set_network_closed(struct sandbox *sandbox, bool closed, struct error *err);
int remote_sandbox_set_network(struct sandbox *sandbox, const json_t *network, struct error *err);
int remote_sandbox_kill_tagged(struct sandbox *sandbox, uint64_t tag, struct error *err);
json_t *remote_sandbox_ports(struct sandbox *sandbox, struct error *err);
int remote_sandbox_connect(struct sandbox *sandbox, uint16_t port, struct error *err);

/* Those on its processes. */
int remote_processes_spawn(struct sandbox *sandbox, const struct sandbox_program *program,
                           struct sandbox_process *process, struct error *err);
void remote_processes_kill(struct sandbox *sandbox, struct sandbox_process *process);
void remote_processes_signal(struct sandbox *sandbox, struct sandbox_process *process, int number);
void remote_processes_resize(struct sandbox *sandbox, struct sandbox_process *process,
                             struct sandbox_window window);
int remote_processes_observe(struct sandbox *sandbox, const struct sandbox_process *process,
                             struct observation *seen, struct error *err);
int remote_processes_wait(struct sandbox *sandbox, struct sandbox_process *process,
                          struct sandbox_exit *exit, struct error *err);
void remote_processes_forget(struct sandbox *sandbox, struct sandbox_process *process);

/* Those on its files, which travel in pieces of NODE_AGENT_CHUNK. */
int remote_files_open(struct sandbox *sandbox, const char *path, struct sandbox_entry *entry,
                      struct sandbox_file **file, struct error *err);
ssize_t remote_files_read(struct sandbox_file *file, void *bytes, size_t size, struct error *err);
struct sandbox_file *remote_files_create(struct sandbox *sandbox, struct error *err);
int remote_files_write(struct sandbox_file *file, const void *bytes, size_t length,
                       struct error *err);
int remote_files_commit(struct sandbox_file *file, const char *path, struct error *err);
void remote_files_close(struct sandbox_file *file);
int remote_files_remove(struct sandbox *sandbox, const char *path, bool recursive,
                        struct error *err);
int remote_files_list(struct sandbox *sandbox, const char *path, enum sandbox_listing_kind kind,
                      size_t most, struct sandbox_listing *listing, struct error *err);
int remote_files_arrange(struct sandbox *sandbox, const struct sandbox_arrangement *arrangement,
                         struct sandbox_listing *listing, struct error *err);
