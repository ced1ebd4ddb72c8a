/* The agent's side of each run: its pipes or terminal, its script, and its subreaper. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/language.h"
#include "alcove/base/mem.h"
#include "alcove/base/pipes.h"
#include "alcove/base/text.h"
#include "guest/files.h"
#include "guest/login.h"
#include "guest/node_agent/node_agent.h"
#include "guest/observe.h"
#include "guest/skills.h"

#define KILL_WAIT_MS 5000
#define MOST_RUNS (NODE_AGENT_MOST_WATCHED / 3) /* with those whose children live on */
#define VMSTAT_MAX 65536

struct agent_run {
    struct agent_run *next;
    uint32_t id;
    uint64_t tag;
    int subreaper; /* -1 once nothing of the run is left */
    pid_t subreaper_pid, first_pid;
    int terminal;  /* its master, or -1 */
    int drains[2]; /* the output pipes, so that children which outlive it can go on printing */
    bool exited, left_children, forgotten;
    uint64_t memory_kills; /* the kernel's count when it started */
    char script[64];
};

static uint64_t count_memory_kills(void)
{
    AUTO_BUF struct buf text = BUF_INIT(VMSTAT_MAX);
    const char *line;

    fs_read_file(AT_FDCWD, "/proc/vmstat", &text, &(struct error){0});
    line = strstr(buf_text(&text), "\noom_kill ");
    return line ? strtoull(strchr(line, ' '), NULL, 10) : 0;
}

static void free_run(struct agent_run *run)
{
    scope_close(&run->subreaper);
    scope_close(&run->terminal);
    scope_close(&run->drains[0]);
    scope_close(&run->drains[1]);
    free(run);
}

DEFINE_AUTO(struct agent_run *, free_run);

static int admit(const struct node_agent *agent, struct error *err)
{
    size_t all = 0, going = 0;

    for (const struct agent_run *run = agent->runs; run; run = run->next, all++)
        going += !run->forgotten;
    if (going >= WIRE_MAX_PROCESSES || all >= MOST_RUNS)
        return error_set(err, ERROR_BUSY, "too_many_runs", "the sandbox has %zu runs going", all);
    return 0;
}

/* Code may have removed the starters, or filled the place. What needs none must still start. */
static int place_script(const struct guest *guest, struct agent_run *run,
                        const struct program *program, struct error *err)
{
    AUTO_FD int folder = fs_make_path(NODE_AGENT_SCRIPTS, 0755, err);

    language_place_starters(folder, &(struct error){0});
    if (guest->skills_are_copies)
        skills_place_path_finders(folder, &(struct error){0});
    if (!*program->script_name)
        return 0;
    if (folder < 0 || fs_create(folder, program->script_name, 0444, program->script,
                                program->script_length, err) < 0)
        return -1;
    TEXT_COPY(run->script, program->script_name);
    return 0;
}

static void remove_script(struct agent_run *run)
{
    AUTO_FREE char *path = mem_printf(NODE_AGENT_SCRIPTS "/%s", run->script);

    if (*run->script)
        unlink(path);
}

/* `ours` gets the ends for the input, the output and the errors. */
static int connect_run(struct agent_run *run, const struct wire_process_request *request,
                       struct msg_fds *ours, struct msg_fds *theirs, struct error *err)
{
    for (int i = WIRE_FD_STDIN; i <= WIRE_FD_STDERR; i++) {
        ours->fd[ours->count] = -1;
        if (pipes_add(i == WIRE_FD_STDIN, &ours->fd[ours->count++], theirs, err) < 0)
            return -1;
    }
    if (!request->columns) {
        run->drains[0] = fcntl(ours->fd[1], F_DUPFD_CLOEXEC, 0);
        run->drains[1] = fcntl(ours->fd[2], F_DUPFD_CLOEXEC, 0);
        return 0;
    }
    if ((run->terminal = login_open_terminal(request, theirs, err)) < 0)
        return -1;
    if (fcntl(run->terminal, F_SETFL, O_NONBLOCK) < 0 ||
        dup3(run->terminal, ours->fd[0], O_CLOEXEC) < 0 ||
        dup3(run->terminal, ours->fd[1], O_CLOEXEC) < 0)
        return error_errno(err, "set a terminal up");
    return 0;
}

static int launch(struct agent_run *run, const struct node_agent_call *call, struct msg_fds *ours,
                  struct error *err)
{
    AUTO_FDS struct msg_fds theirs = {1, {fs_sealed("program", call->body, call->length, err)}};
    int tool = call->agent->tools[call->request.number % NODE_AGENT_TOOLS];
    struct wire_process_request request = call->request.process;
    AUTO_PROGRAM struct program program = {0};
    AUTO_FD int socket = -1;
    pid_t pid;

    request.user[sizeof(request.user) - 1] = '\0';
    if (theirs.fd[0] < 0 || program_read(theirs.fd[0], &program, err) < 0 ||
        connect_run(run, &request, ours, &theirs, err) < 0 ||
        msg_pair(&run->subreaper, &socket, err) < 0 ||
        place_script(&call->agent->guest, run, &program, err) < 0)
        return -1;
    if (tool >= 0 && (theirs.fd[theirs.count++] = fcntl(tool, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_errno(err, "pass the driver's program");
    pid = run->subreaper_pid = fork();
    if (pid == 0)
        subreaper_run(&program, &request, &theirs, socket, call->agent->lock, run->drains);
    if (pid > 0)
        return 0;
    remove_script(run);
    return error_set(err, ERROR_BUSY, "too_many_processes",
                     "the sandbox can start no more processes; stop it to end them all");
}

int agent_runs_start(const struct node_agent_call *call, struct error *err)
{
    AUTO(free_run) struct agent_run *run = NEW(struct agent_run);
    AUTO_FDS struct msg_fds ours = {0};
    struct node_agent *agent = call->agent;

    *run = (struct agent_run){.next = agent->runs,
                              .id = call->id,
                              .tag = call->request.process.tag,
                              .subreaper = -1,
                              .terminal = -1,
                              .drains = {-1, -1},
                              .memory_kills = count_memory_kills()};
    files_make_folders(&agent->guest);
    if (admit(agent, err) < 0 || launch(run, call, &ours, err) < 0)
        return -1;
    mux_add_sink(&agent->mux, call->id + NODE_AGENT_INPUT, ours.fd[0]);
    mux_add_source(&agent->mux, call->id + NODE_AGENT_OUTPUT, ours.fd[1]);
    mux_add_source(&agent->mux, call->id + NODE_AGENT_ERRORS, ours.fd[2]);
    ours.count = 0;
    agent->runs = TAKE(run);
    return 0;
}

static void send_request(const struct agent_run *run, const struct wire_process_request *request)
{
    if (run->subreaper >= 0)
        msg_send(run->subreaper, request, sizeof(*request), NULL, 0, &(struct error){0});
}

static struct agent_run *find_target(const struct node_agent_call *call)
{
    struct agent_run *run = call->agent->runs;

    while (run && run->id != call->request.target)
        run = run->next;
    return run;
}

int agent_runs_observe(const struct node_agent_call *call, struct error *err)
{
    const struct agent_run *run = find_target(call);
    struct observe_processes processes = {.first = run && !run->exited ? run->first_pid : 0};

    (void)err;
    if (run && run->subreaper >= 0)
        observe_find_descendants(run->subreaper_pid, &processes);
    node_agent_reply(call->agent, call->id,
                     &(struct wire_reply){.observation = observe(&processes)}, NULL, 0);
    return 0;
}

int agent_runs_control(const struct node_agent_call *call, struct error *err)
{
    const struct wire_process_request *request = &call->request.process;
    const struct winsize size = {.ws_row = request->rows, .ws_col = request->columns};
    struct agent_run *run = find_target(call);

    (void)err;
    if (run && call->request.op == NODE_AGENT_TELL)
        send_request(run, request);
    if (run && call->request.op == NODE_AGENT_RESIZE && run->terminal >= 0)
        ioctl(run->terminal, TIOCSWINSZ, &size);
    if (run && call->request.op == NODE_AGENT_FORGET) {
        if (!run->exited)
            send_request(run, &(struct wire_process_request){.op = WIRE_KILL});
        run->forgotten = true;
        scope_close(&run->terminal);
    }
    return node_agent_done(call, NULL, 0);
}

bool agent_runs_any_alive(const struct node_agent *agent)
{
    for (const struct agent_run *run = agent->runs; run; run = run->next)
        if (run->subreaper >= 0 && (!run->exited || run->left_children))
            return true;
    return false;
}

static bool is_meant(const struct node_agent_call *call, const struct agent_run *run)
{
    return run->subreaper >= 0 &&
           (call->request.op == NODE_AGENT_KILL_ALL || run->tag == call->request.process.tag);
}

int agent_runs_kill(const struct node_agent_call *call, struct error *err)
{
    int64_t deadline = clock_mono_ms() + KILL_WAIT_MS;

    for (struct agent_run *run = call->agent->runs; run; run = run->next) {
        if (is_meant(call, run))
            send_request(run, &(struct wire_process_request){.op = WIRE_KILL});
        run->exited |= call->request.op == NODE_AGENT_KILL_ALL;
    }
    /* With no events asked for, only a hang-up shows. */
    for (const struct agent_run *run = call->agent->runs; run; run = run->next)
        if (is_meant(call, run) &&
            poll(&(struct pollfd){.fd = run->subreaper}, 1, clock_timeout(deadline)) <= 0)
            return error_internal(err, "the sandbox's processes would not end");
    return node_agent_done(call, NULL, 0);
}

/* The count may be the whole host's, so it is believed only of a run that died of SIGKILL. */
static bool ran_out_of_memory(const struct agent_run *run, const struct wire_reply *exit)
{
    int status = exit->exited.status;
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;

    return number == SIGKILL && !exit->exited.killed && count_memory_kills() > run->memory_kills;
}

static void report_exit(struct node_agent *agent, struct agent_run *run, struct wire_reply *reply)
{
    if (reply->outcome == WIRE_EXITED)
        reply->exited.drops = agent->drops;
    run->exited = true;
    run->left_children = reply->outcome == WIRE_EXITED && reply->exited.left_children;
    agent->memory_kills += reply->outcome == WIRE_EXITED && ran_out_of_memory(run, reply);
    remove_script(run);
    mux_close(&agent->mux, run->id + NODE_AGENT_INPUT);
    mux_finish(&agent->mux, run->id + NODE_AGENT_OUTPUT);
    mux_finish(&agent->mux, run->id + NODE_AGENT_ERRORS);
    node_agent_reply(agent, run->id, reply, NULL, 0);
}

static void read_subreaper(struct node_agent *agent, struct agent_run *run)
{
    struct wire_reply reply;
    struct error err;

    while (run->subreaper >= 0 && poll(&(struct pollfd){run->subreaper, POLLIN, 0}, 1, 0) > 0) {
        if (msg_receive(run->subreaper, &reply, sizeof(reply), NULL, 0, &err) < 0) {
            /* It ended with a request unread. What it said before that is still to come. */
            if (err.errnum == ECONNRESET)
                continue;
            scope_close(&run->subreaper);
            reply = (struct wire_reply){WIRE_EXITED, .exited.status = SIGKILL};
        }
        if (reply.outcome == WIRE_STARTED) {
            run->first_pid = reply.pid;
            node_agent_reply(agent, run->id, &reply, NULL, 0);
        } else if (!run->exited) {
            report_exit(agent, run, &reply);
        }
    }
}

static bool needs_draining(const struct node_agent *agent, const struct agent_run *run,
                           uint32_t stream)
{
    return run->drains[stream] >= 0 && !mux_has(&agent->mux, run->id + NODE_AGENT_OUTPUT + stream);
}

/* Gives whether there was something to throw away. */
static bool drain(int *pipe)
{
    char chunk[65536];
    ssize_t got = read(*pipe, chunk, sizeof(chunk));

    if (got == 0 || (got < 0 && errno != EAGAIN))
        scope_close(pipe);
    return got > 0;
}

size_t agent_runs_watch(const struct node_agent *agent, struct pollfd *watched)
{
    size_t count = 0;

    for (const struct agent_run *run = agent->runs; run; run = run->next) {
        watched[count++] = (struct pollfd){run->subreaper, POLLIN, 0};
        for (uint32_t i = 0; i < 2; i++)
            if (needs_draining(agent, run, i))
                watched[count++] = (struct pollfd){run->drains[i], POLLIN, 0};
    }
    return count;
}

void agent_runs_advance(struct node_agent *agent)
{
    for (struct agent_run **link = &agent->runs, *run; (run = *link);) {
        read_subreaper(agent, run);
        for (uint32_t i = 0; i < 2; i++)
            if (needs_draining(agent, run, i))
                agent->drops += drain(&run->drains[i]) && run->left_children;
        if (run->forgotten && run->subreaper < 0) {
            *link = run->next;
            free_run(run);
        } else {
            link = &run->next;
        }
    }
}
