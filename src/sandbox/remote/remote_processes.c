/* A remote sandbox's processes. */
#include "sandbox/remote/remote_sandbox.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include "sandbox/guest_programs.h"
#include "sandbox/wire_codec.h"

static enum node_agent_tool tool_for(const struct sandbox_program *program)
{
    if (!program->helper)
        return NODE_AGENT_NO_TOOL;
    return program->helper == SANDBOX_FS_HELPER ? NODE_AGENT_FS_HELPER : NODE_AGENT_ARCHIVE;
}

static int upload_tool(struct remote_sandbox *instance, enum node_agent_tool tool,
                       struct error *err)
{
    struct guest_programs_file file =
        tool == NODE_AGENT_FS_HELPER ? guest_programs_fs_helper() : guest_programs_archive();
    AUTO_CALL struct agent_link_call call =
        AGENT_LINK_CALL(.request = {NODE_AGENT_TOOL, .number = tool}, .body = file.bytes,
                        .length = file.length);

    if (tool == NODE_AGENT_NO_TOOL || instance->has_tool[tool])
        return 0;
    if (agent_link_ask(instance->link, &call, err) < 0)
        return -1;
    instance->has_tool[tool] = true;
    return 0;
}

static int make_pipes(struct sandbox_process *process, struct agent_link_call *call,
                      struct error *err)
{
    int *const callers[NODE_AGENT_IDS] = {NULL, &process->input, &process->output[0],
                                          &process->output[1]};

    for (int i = NODE_AGENT_INPUT;
         i < (call->request.process.columns ? NODE_AGENT_ERRORS : NODE_AGENT_IDS); i++) {
        int ends[2];

        if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
            return error_errno(err, "make a pipe");
        *callers[i] = ends[i == NODE_AGENT_INPUT];
        call->streams[i] = ends[i != NODE_AGENT_INPUT];
    }
    process->ended = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    return process->ended < 0 ? error_errno(err, "make a descriptor") : 0;
}

static int start(struct remote_sandbox *instance, const struct sandbox_program *program,
                 struct sandbox_process *process, struct error *err)
{
    AUTO_BUF struct buf bytes = {.limit = WIRE_PROGRAM_MAX, .secret = true};
    AUTO_CALL struct agent_link_call call =
        AGENT_LINK_CALL(.request = {NODE_AGENT_START, .number = tool_for(program)});

    if (wire_codec_program(program, instance->environment, NODE_AGENT_SCRIPTS, &bytes, err) < 0 ||
        wire_codec_start(program, &call.request.process, err) < 0 ||
        upload_tool(instance, tool_for(program), err) < 0 || make_pipes(process, &call, err) < 0)
        return -1;
    call.body = bytes.data;
    call.length = bytes.length;
    if (agent_link_start(instance->link, &call, process->ended, err) < 0)
        return -1;
    process->pid = call.reply.outcome == WIRE_STARTED ? call.reply.pid : 0;
    process->number = call.id;
    return 0;
}

int remote_processes_spawn(struct sandbox *sandbox, const struct sandbox_program *program,
                           struct sandbox_process *process, struct error *err)
{
    *process = SANDBOX_PROCESS_INIT;
    if (start(remote_sandbox_of(sandbox), program, process, err) == 0)
        return 0;
    remote_processes_forget(sandbox, process);
    return -1;
}

void remote_processes_kill(struct sandbox *sandbox, struct sandbox_process *process)
{
    agent_link_tell_run(remote_sandbox_of(sandbox)->link, process->ended, NODE_AGENT_TELL,
                        (struct wire_process_request){.op = WIRE_KILL});
}

void remote_processes_signal(struct sandbox *sandbox, struct sandbox_process *process, int number)
{
    agent_link_tell_run(remote_sandbox_of(sandbox)->link, process->ended, NODE_AGENT_TELL,
                        (struct wire_process_request){.op = WIRE_SIGNAL, .signal = number});
}

void remote_processes_resize(struct sandbox *sandbox, struct sandbox_process *process,
                             struct sandbox_window window)
{
    agent_link_tell_run(
        remote_sandbox_of(sandbox)->link, process->ended, NODE_AGENT_RESIZE,
        (struct wire_process_request){.columns = window.columns, .rows = window.rows});
}

int remote_processes_observe(struct sandbox *sandbox, const struct sandbox_process *process,
                             struct observation *seen, struct error *err)
{
    AUTO_CALL struct agent_link_call call =
        AGENT_LINK_CALL(.request = {NODE_AGENT_OBSERVE, .target = process->number});
    struct remote_sandbox *instance = remote_sandbox_of(sandbox);

    if (instance->paused)
        return error_internal(err, "the sandbox is paused");
    if (agent_link_ask(instance->link, &call, err) < 0)
        return -1;
    *seen = call.reply.observation;
    return 0;
}

int remote_processes_wait(struct sandbox *sandbox, struct sandbox_process *process,
                          struct sandbox_exit *exit, struct error *err)
{
    struct wire_reply reply;

    if (agent_link_exit(remote_sandbox_of(sandbox)->link, process->ended, &reply, err) < 0)
        return -1;
    *exit = wire_codec_exit(&reply);
    return 0;
}

void remote_processes_forget(struct sandbox *sandbox, struct sandbox_process *process)
{
    agent_link_forget(remote_sandbox_of(sandbox)->link, process->ended);
    sandbox_process_close(process);
}
