#include "sandbox/remote/remote_processes.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include "sandbox/guest_programs.h"
#include "sandbox/wire_codec.h"

static enum agent_tool tool_for(const struct sandbox_program *program)
{
    if (program->language < SANDBOX_PACK)
        return AGENT_NO_TOOL;
    return program->language == SANDBOX_FILER ? AGENT_FILER : AGENT_ARCHIVE;
}

static int bring_tool(struct box *box, enum agent_tool tool, struct error *err)
{
    struct programs_file file = tool == AGENT_FILER ? programs_filer() : programs_archive();
    AUTO_CALL struct tether_call call = TETHER_CALL(.request = {AGENT_TOOL, .number = tool},
                                                    .body = file.bytes, .length = file.length);

    if (tool == AGENT_NO_TOOL || box->has_tool[tool])
        return 0;
    if (tether_ask(box->tether, &call, err) < 0)
        return -1;
    box->has_tool[tool] = true;
    return 0;
}

static int make_pipes(struct sandbox_process *process, struct tether_call *call, struct error *err)
{
    int *const callers[AGENT_IDS] = {NULL, &process->input, &process->output[0],
                                     &process->output[1]};

    for (int i = AGENT_INPUT; i < (call->request.process.columns ? AGENT_ERRORS : AGENT_IDS); i++) {
        int ends[2];

        if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
            return error_errno(err, "make a pipe");
        *callers[i] = ends[i == AGENT_INPUT];
        call->streams[i] = ends[i != AGENT_INPUT];
    }
    process->ended = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    return process->ended < 0 ? error_errno(err, "make a descriptor") : 0;
}

static int start(struct box *box, const struct sandbox_program *program,
                 struct sandbox_process *process, struct error *err)
{
    AUTO_BUF struct buf bytes = {.limit = WIRE_PROGRAM_MAX, .secret = true};
    AUTO_CALL struct tether_call call =
        TETHER_CALL(.request = {AGENT_START, .number = tool_for(program)});

    if (wired_program(program, box->environment, AGENT_SCRIPTS, &bytes, err) < 0 ||
        wired_start(program, &call.request.process, err) < 0 ||
        bring_tool(box, tool_for(program), err) < 0 || make_pipes(process, &call, err) < 0)
        return -1;
    call.body = bytes.data;
    call.length = bytes.length;
    if (tether_start(box->tether, &call, process->ended, err) < 0)
        return -1;
    process->pid = call.reply.outcome == WIRE_STARTED ? call.reply.pid : 0;
    return 0;
}

int work_spawn(struct sandbox *sandbox, const struct sandbox_program *program,
               struct sandbox_process *process, struct error *err)
{
    *process = (struct sandbox_process){.input = -1, .output = {-1, -1}, .ended = -1};
    if (start(box_of(sandbox), program, process, err) == 0)
        return 0;
    work_forget(sandbox, process);
    return -1;
}

static void tell(struct sandbox *sandbox, const struct sandbox_process *process, enum agent_op op,
                 struct wire_process_request details)
{
    struct tether *tether = box_of(sandbox)->tether;

    tether_tell(tether, (struct agent_request){op, tether_find(tether, process->ended),
                                               .process = details});
}

void work_kill(struct sandbox *sandbox, struct sandbox_process *process)
{
    tell(sandbox, process, AGENT_TELL, (struct wire_process_request){.op = WIRE_KILL});
}

void work_signal(struct sandbox *sandbox, struct sandbox_process *process, int number)
{
    tell(sandbox, process, AGENT_TELL,
         (struct wire_process_request){.op = WIRE_SIGNAL, .signal = number});
}

void work_resize(struct sandbox *sandbox, struct sandbox_process *process,
                 struct sandbox_window window)
{
    tell(sandbox, process, AGENT_RESIZE,
         (struct wire_process_request){.columns = window.columns, .rows = window.rows});
}

int work_wait(struct sandbox *sandbox, struct sandbox_process *process, struct sandbox_exit *exit,
              struct error *err)
{
    struct wire_reply reply;

    if (tether_exit(box_of(sandbox)->tether, process->ended, &reply, err) < 0)
        return -1;
    *exit = wired_exit(&reply);
    return 0;
}

void work_forget(struct sandbox *sandbox, struct sandbox_process *process)
{
    tether_forget(box_of(sandbox)->tether, process->ended);
    scope_close(&process->input);
    scope_close(&process->output[0]);
    scope_close(&process->output[1]);
    scope_close(&process->ended);
}

/* Gives false unless it is paused. */
static bool recall_activity(struct box *box, struct sandbox_activity *activity)
{
    LOCK(&box->memo_lock);

    if (box->paused)
        *activity = (struct sandbox_activity){.has_programs = box->usage.processes != 0};
    return box->paused;
}

int work_activity(struct sandbox *sandbox, struct sandbox_activity *activity, struct error *err)
{
    AUTO_CALL struct tether_call call = TETHER_CALL(.request.op = AGENT_LOAD);
    struct box *box = box_of(sandbox);

    if (recall_activity(box, activity))
        return 0;
    if (tether_ask(box->tether, &call, err) < 0)
        return -1;
    *activity = (struct sandbox_activity){call.reply.usage.cpu_us, call.reply.usage.processes != 0};
    return 0;
}
