/* The agent's side of each run: its pipes or terminal, its script, and its shepherd. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "alcove/base/clock.h"
#include "alcove/base/embed.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "guest/login.h"
#include "guest/node_agent/node_agent.h"

EMBED(python_starter, "src/guest/run.py");
EMBED(node_starter, "src/guest/run.cjs");

#define KILL_WAIT_MS 5000
#define MOST_JOBS (NODE_AGENT_MOST_WATCHED / 3) /* with those whose children live on */
#define VMSTAT_MAX 65536

struct job {
    struct job *next;
    uint32_t id;
    uint64_t tag;
    int shepherd;  /* -1 once nothing of the run is left */
    int terminal;  /* its master, or -1 */
    int drains[2]; /* the output pipes, so that children which outlive it can go on printing */
    bool exited, left_children, forgotten;
    uint64_t memory_kills; /* the kernel's count when it started */
    char script[64];
};

static uint64_t count_memory_kills(void)
{
    AUTO_BUF struct buf facts = BUF_INIT(VMSTAT_MAX);
    const char *line;

    fs_read_file(AT_FDCWD, "/proc/vmstat", &facts, &(struct error){0});
    line = strstr(buf_text(&facts), "\noom_kill ");
    return line ? strtoull(strchr(line, ' '), NULL, 10) : 0;
}

static void free_job(struct job *job)
{
    if (!job)
        return;
    scope_close(&job->shepherd);
    scope_close(&job->terminal);
    scope_close(&job->drains[0]);
    scope_close(&job->drains[1]);
    free(job);
}

DEFINE_AUTO(struct job *, free_job);

static int admit(const struct node_agent *agent, struct error *err)
{
    size_t all = 0, going = 0;

    for (const struct job *job = agent->jobs; job; job = job->next, all++)
        going += !job->forgotten;
    if (going >= WIRE_MAX_PROCESSES || all >= MOST_JOBS)
        return error_set(err, ERROR_BUSY, "too_many_runs", "the sandbox has %zu runs going", all);
    return 0;
}

/* Code may have removed the starters, or filled the place. What needs none must start all the same.
 */
static int place_script(struct job *job, const struct program *program, struct error *err)
{
    AUTO_FD int folder = fs_make_path(NODE_AGENT_SCRIPTS, 0755, err);
    struct error there_already;

    fs_create(folder, "run.py", 0444, python_starter, EMBED_SIZE(python_starter), &there_already);
    fs_create(folder, "run.cjs", 0444, node_starter, EMBED_SIZE(node_starter), &there_already);
    if (!*program->script_name)
        return 0;
    if (folder < 0 || fs_create(folder, program->script_name, 0444, program->script,
                                program->script_length, err) < 0)
        return -1;
    TEXT_COPY(job->script, program->script_name);
    return 0;
}

static void remove_script(struct job *job)
{
    AUTO_FREE char *path = mem_printf(NODE_AGENT_SCRIPTS "/%s", job->script);

    if (*job->script)
        unlink(path);
}

/* A run must be able to open its end again as /dev/stdout, whichever user it is. */
static int make_pipes(struct msg_fds *ours, struct msg_fds *theirs, struct error *err)
{
    for (int i = WIRE_FD_STDIN; i <= WIRE_FD_STDERR; i++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
            return error_errno(err, "make a pipe");
        ours->fd[ours->count++] = ends[i == WIRE_FD_STDIN];
        theirs->fd[theirs->count++] = ends[i != WIRE_FD_STDIN];
        if (fchmod(ends[0], 0666) < 0 || fcntl(ends[i == WIRE_FD_STDIN], F_SETFL, O_NONBLOCK) < 0)
            return error_errno(err, "set a pipe up");
    }
    return 0;
}

/* `ours` gets the ends for the input, the output and the errors. */
static int connect_job(struct job *job, const struct wire_process_request *request,
                       struct msg_fds *ours, struct msg_fds *theirs, struct error *err)
{
    if (make_pipes(ours, theirs, err) < 0)
        return -1;
    if (!request->columns) {
        job->drains[0] = fcntl(ours->fd[1], F_DUPFD_CLOEXEC, 0);
        job->drains[1] = fcntl(ours->fd[2], F_DUPFD_CLOEXEC, 0);
        return 0;
    }
    if ((job->terminal = login_open_terminal(request, theirs, err)) < 0)
        return -1;
    if (fcntl(job->terminal, F_SETFL, O_NONBLOCK) < 0 ||
        dup3(job->terminal, ours->fd[0], O_CLOEXEC) < 0 ||
        dup3(job->terminal, ours->fd[1], O_CLOEXEC) < 0)
        return error_errno(err, "set a terminal up");
    return 0;
}

static int launch(struct job *job, const struct node_agent_call *call, struct msg_fds *ours,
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
        connect_job(job, &request, ours, &theirs, err) < 0 ||
        msg_pair(&job->shepherd, &socket, err) < 0 || place_script(job, &program, err) < 0)
        return -1;
    if (tool >= 0 && (theirs.fd[theirs.count++] = fcntl(tool, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_errno(err, "pass the driver's program");
    pid = fork();
    if (pid == 0)
        subreaper_run(&program, &request, &theirs, socket, call->agent->lock, job->drains);
    if (pid > 0)
        return 0;
    remove_script(job);
    return error_set(err, ERROR_BUSY, "too_many_processes",
                     "the sandbox can start no more processes; stop it to end them all");
}

int job_start(const struct node_agent_call *call, struct error *err)
{
    AUTO(free_job) struct job *job = NEW(struct job);
    AUTO_FDS struct msg_fds ours = {0};
    struct node_agent *agent = call->agent;

    *job = (struct job){.next = agent->jobs,
                        .id = call->id,
                        .tag = call->request.process.tag,
                        .shepherd = -1,
                        .terminal = -1,
                        .drains = {-1, -1},
                        .memory_kills = count_memory_kills()};
    mkdirat(agent->guest.workspace, "uploads", 0755);
    mkdirat(agent->guest.workspace, "outputs", 0755);
    if (admit(agent, err) < 0 || launch(job, call, &ours, err) < 0)
        return -1;
    mux_add_sink(&agent->mux, call->id + NODE_AGENT_INPUT, ours.fd[0]);
    mux_add_source(&agent->mux, call->id + NODE_AGENT_OUTPUT, ours.fd[1]);
    mux_add_source(&agent->mux, call->id + NODE_AGENT_ERRORS, ours.fd[2]);
    ours.count = 0;
    agent->jobs = TAKE(job);
    return 0;
}

static struct job *find(const struct node_agent_call *call)
{
    struct job *job = call->agent->jobs;

    while (job && job->id != call->request.target)
        job = job->next;
    return job;
}

static void order(const struct job *job, const struct wire_process_request *request)
{
    if (job && job->shepherd >= 0)
        msg_send(job->shepherd, request, sizeof(*request), NULL, 0, &(struct error){0});
}

int job_tell(const struct node_agent_call *call, struct error *err)
{
    (void)err;
    order(find(call), &call->request.process);
    return node_agent_done(call, NULL, 0);
}

int job_resize(const struct node_agent_call *call, struct error *err)
{
    const struct wire_process_request *size = &call->request.process;
    const struct job *job = find(call);

    (void)err;
    if (job && job->terminal >= 0)
        ioctl(job->terminal, TIOCSWINSZ,
              &(struct winsize){.ws_row = size->rows, .ws_col = size->columns});
    return node_agent_done(call, NULL, 0);
}

int job_forget(const struct node_agent_call *call, struct error *err)
{
    struct job *job = find(call);

    (void)err;
    if (job && !job->exited)
        order(job, &(struct wire_process_request){.op = WIRE_KILL});
    if (job) {
        job->forgotten = true;
        scope_close(&job->terminal);
    }
    return node_agent_done(call, NULL, 0);
}

bool job_any_alive(const struct node_agent *agent)
{
    for (const struct job *job = agent->jobs; job; job = job->next)
        if (job->shepherd >= 0 && (!job->exited || job->left_children))
            return true;
    return false;
}

static bool is_meant(const struct node_agent_call *call, const struct job *job)
{
    return job->shepherd >= 0 &&
           (call->request.op == NODE_AGENT_KILL_ALL || job->tag == call->request.process.tag);
}

int job_kill(const struct node_agent_call *call, struct error *err)
{
    int64_t deadline = clock_mono_ms() + KILL_WAIT_MS;

    for (struct job *job = call->agent->jobs; job; job = job->next) {
        if (is_meant(call, job))
            order(job, &(struct wire_process_request){.op = WIRE_KILL});
        job->exited |= call->request.op == NODE_AGENT_KILL_ALL;
    }
    /* With no events asked for, only a hang-up shows. */
    for (const struct job *job = call->agent->jobs; job; job = job->next)
        if (is_meant(call, job) &&
            poll(&(struct pollfd){.fd = job->shepherd}, 1, clock_timeout(deadline)) <= 0)
            return error_internal(err, "the sandbox's processes would not end");
    return node_agent_done(call, NULL, 0);
}

/* The count may be the whole host's, so it is believed only of a run that died as such a one does.
 */
static bool ran_out_of_memory(const struct job *job, const struct wire_reply *exit)
{
    int status = exit->exited.status;
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;

    return number == SIGKILL && !exit->exited.killed && count_memory_kills() > job->memory_kills;
}

static void tell_end(struct node_agent *agent, struct job *job, struct wire_reply *reply)
{
    if (reply->outcome == WIRE_EXITED)
        reply->exited.drops = agent->drops;
    job->exited = true;
    job->left_children = reply->outcome == WIRE_EXITED && reply->exited.left_children;
    agent->memory_kills += reply->outcome == WIRE_EXITED && ran_out_of_memory(job, reply);
    remove_script(job);
    mux_close(&agent->mux, job->id + NODE_AGENT_INPUT);
    mux_finish(&agent->mux, job->id + NODE_AGENT_OUTPUT);
    mux_finish(&agent->mux, job->id + NODE_AGENT_ERRORS);
    node_agent_reply(agent, job->id, reply, NULL, 0);
}

static void hear_shepherd(struct node_agent *agent, struct job *job)
{
    struct wire_reply reply;
    struct error err;

    while (job->shepherd >= 0 && poll(&(struct pollfd){job->shepherd, POLLIN, 0}, 1, 0) > 0) {
        if (msg_receive(job->shepherd, &reply, sizeof(reply), NULL, 0, &err) < 0) {
            /* It ended with an order unread. What it said before that is still to come. */
            if (err.errnum == ECONNRESET)
                continue;
            scope_close(&job->shepherd);
            reply = (struct wire_reply){WIRE_EXITED, .exited.status = SIGKILL};
        }
        if (reply.outcome == WIRE_STARTED)
            node_agent_reply(agent, job->id, &reply, NULL, 0);
        else if (!job->exited)
            tell_end(agent, job, &reply);
    }
}

static bool needs_draining(const struct node_agent *agent, const struct job *job, uint32_t stream)
{
    return job->drains[stream] >= 0 && !mux_has(&agent->mux, job->id + NODE_AGENT_OUTPUT + stream);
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

size_t job_watch(const struct node_agent *agent, struct pollfd *watched)
{
    size_t count = 0;

    for (const struct job *job = agent->jobs; job; job = job->next) {
        watched[count++] = (struct pollfd){job->shepherd, POLLIN, 0};
        for (uint32_t i = 0; i < 2; i++)
            if (needs_draining(agent, job, i))
                watched[count++] = (struct pollfd){job->drains[i], POLLIN, 0};
    }
    return count;
}

void job_attend(struct node_agent *agent)
{
    for (struct job **link = &agent->jobs, *job; (job = *link);) {
        hear_shepherd(agent, job);
        for (uint32_t i = 0; i < 2; i++)
            if (needs_draining(agent, job, i))
                agent->drops += drain(&job->drains[i]) && job->left_children;
        if (job->forgotten && job->shepherd < 0) {
            *link = job->next;
            free_job(job);
        } else {
            link = &job->next;
        }
    }
}
