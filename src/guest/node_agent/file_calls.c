/*
 * Calls on files. Init's own code does them (guest/folders/folders.h), and answers on a socket, at
 * once or from a child. The agent passes that answer on, and keeps any descriptor that came with
 * it.
 */
#include <string.h>
#include <sys/socket.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "guest/files.h"
#include "guest/node_agent/node_agent.h"

struct pending_call {
    struct pending_call *next;
    uint32_t id;
    int socket;
    bool reads; /* the file that it gives */
};

struct handle {
    struct handle *next;
    uint32_t id;
    int fd;
};

static struct handle **find(struct node_agent *agent, uint32_t id)
{
    struct handle **link = &agent->handles;

    while (*link && (*link)->id != id)
        link = &(*link)->next;
    return link;
}

static int fd_of(struct node_agent *agent, uint32_t id)
{
    const struct handle *handle = *find(agent, id);

    return handle ? handle->fd : -1;
}

static void close_handle(struct node_agent *agent, uint32_t id)
{
    struct handle **link = find(agent, id), *handle = *link;

    if (!handle)
        return;
    *link = handle->next;
    close(handle->fd);
    free(handle);
}

static int reply_with_bytes(struct node_agent *agent, uint32_t id, const struct wire_reply *reply,
                            uint32_t file, struct error *err)
{
    static char chunk[NODE_AGENT_CHUNK];
    size_t filled = 0;

    for (ssize_t got = 1; got && filled < sizeof(chunk); filled += (size_t)got)
        if ((got = read(fd_of(agent, file), chunk + filled, sizeof(chunk) - filled)) < 0)
            return error_errno(err, "read a file of the sandbox");
    if (filled < sizeof(chunk))
        close_handle(agent, file);
    node_agent_reply(agent, id, reply, chunk, filled);
    return 0;
}

/* Gives the socket on which it is to be answered. */
static int begin(const struct node_agent_call *call, int *ours, struct error *err)
{
    size_t count = 0;
    int theirs;

    for (const struct pending_call *pending = call->agent->pending_calls; pending;
         pending = pending->next)
        count++;
    if (count >= NODE_AGENT_MOST_WATCHED)
        return error_set(err, ERROR_BUSY, "too_many_calls", "the sandbox is busy with other files");
    return msg_pair(ours, &theirs, err) < 0 ? -1 : theirs;
}

static int await(const struct node_agent_call *call, int socket, bool reads)
{
    struct pending_call *pending = NEW(struct pending_call);

    *pending = (struct pending_call){call->agent->pending_calls, call->id, socket, reads};
    call->agent->pending_calls = pending;
    return 0;
}

int file_calls_start(const struct node_agent_call *call, struct error *err)
{
    const struct node_agent_request *asked = &call->request;
    struct wire_guest_request request = {asked->number, asked->recursive, asked->most, 0, ""};
    struct files_call files = {&call->agent->guest, &request, -1,
                               fd_of(call->agent, asked->target)};
    AUTO_FD int ours = -1, theirs = -1;

    if (!folders_takes(request.op) || call->length >= sizeof(request.path))
        return error_internal(err, "the call on a file is malformed");
    memcpy(request.path, call->body, call->length);
    if (files.file >= 0 && fsync(files.file) < 0)
        return error_errno(err, "write %s to the sandbox's disk", request.path);
    files.channel = theirs = begin(call, &ours, err);
    if (theirs < 0 || folders_handle(&call->agent->folders, &files, err) < 0)
        return -1;
    return await(call, TAKE_FD(ours), request.op != WIRE_FILE_CREATE);
}

int file_calls_arrange(const struct node_agent_call *call, struct error *err)
{
    const struct node_agent_request *asked = &call->request;
    struct wire_guest_request request = {asked->number, asked->recursive, asked->most,
                                         asked->process.tag, ""};
    struct node_agent *agent = call->agent;
    AUTO_FD int ours = -1, theirs = -1, text = -1;

    if (!folders_takes(request.op))
        return error_internal(err, "the call on the folders is malformed");
    if ((text = fs_sealed("text", call->body, call->length, err)) < 0 ||
        (theirs = begin(call, &ours, err)) < 0 ||
        folders_handle(&agent->folders, &(struct files_call){&agent->guest, &request, theirs, text},
                       err) < 0)
        return -1;
    return await(call, TAKE_FD(ours), true);
}

int file_calls_sync(const struct node_agent_call *call, struct error *err)
{
    AUTO_FD int ours = -1, theirs = begin(call, &ours, err);
    pid_t child = theirs < 0 ? -1 : fork();

    if (theirs < 0)
        return -1;
    /* At the limit on processes, the agent does it itself. */
    if (child <= 0) {
        if (syncfs(call->agent->guest.workdir) < 0 && error_errno(err, "write the disk") < 0)
            guest_refuse(theirs, err);
        else
            guest_reply(theirs, &(struct wire_reply){0}, NULL);
    }
    if (child == 0)
        _exit(0);
    return await(call, TAKE_FD(ours), false);
}

int file_calls_read(const struct node_agent_call *call, struct error *err)
{
    return reply_with_bytes(call->agent, call->id, &(struct wire_reply){0}, call->request.target,
                            err);
}

int file_calls_write(const struct node_agent_call *call, struct error *err)
{
    if (fs_write_all(fd_of(call->agent, call->request.target), call->body, call->length, err) == 0)
        return node_agent_done(call, NULL, 0);
    return err->kind == ERROR_NO_SPACE ? error_set(err, ERROR_NO_SPACE, "disk_full", WIRE_DISK_FULL)
                                       : -1;
}

int file_calls_close(const struct node_agent_call *call, struct error *err)
{
    (void)err;
    close_handle(call->agent, call->request.target);
    return node_agent_done(call, NULL, 0);
}

static int pass_on(struct node_agent *agent, const struct pending_call *pending, struct error *err)
{
    AUTO_FDS struct msg_fds fds = {0};
    struct wire_reply reply;

    if (msg_receive(pending->socket, &reply, sizeof(reply), &fds, 0, err) < 0)
        return error_wrap(err, "the call on a file was cut short");
    if (fds.count) {
        struct handle *handle = NEW(struct handle);

        *handle = (struct handle){agent->handles, pending->id, fds.fd[--fds.count]};
        agent->handles = handle;
        lseek(handle->fd, 0, SEEK_SET);
        if (pending->reads)
            return reply_with_bytes(agent, pending->id, &reply, pending->id, err);
    }
    node_agent_reply(agent, pending->id, &reply, NULL, 0);
    return 0;
}

size_t file_calls_watch(const struct node_agent *agent, struct pollfd *watched)
{
    size_t count = 0;

    for (const struct pending_call *pending = agent->pending_calls; pending;
         pending = pending->next)
        watched[count++] = (struct pollfd){pending->socket, POLLIN, 0};
    return count;
}

void file_calls_advance(struct node_agent *agent)
{
    for (struct pending_call **link = &agent->pending_calls, *pending; (pending = *link);) {
        struct wire_reply refusal = {.outcome = WIRE_FAILED};

        if (poll(&(struct pollfd){pending->socket, POLLIN, 0}, 1, 0) <= 0) {
            link = &pending->next;
            continue;
        }
        if (pass_on(agent, pending, &refusal.error) < 0) {
            close_handle(agent, pending->id);
            node_agent_reply(agent, pending->id, &refusal, NULL, 0);
        }
        *link = pending->next;
        close(pending->socket);
        free(pending);
    }
}
