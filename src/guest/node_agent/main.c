/*
 * Does init's work in a sandbox of another service, which starts it as an ordinary command. Unlike
 * init it is no safer than the code beside it, so nothing that protects anyone may depend on it.
 * It has one thread and no timer.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "guest/files.h"
#include "guest/node_agent/node_agent.h"

#define TAKEOVER_MS 10000
#define WIRE_AHEAD (256U << 10)

void node_agent_reply(struct node_agent *agent, uint32_t id, const struct wire_reply *reply,
                      const void *body, size_t length)
{
    if (id)
        mux_send(&agent->mux, id, reply, sizeof(*reply), body, length);
}

int node_agent_done(const struct node_agent_call *call, const void *body, size_t length)
{
    node_agent_reply(call->agent, call->id, &(struct wire_reply){0}, body, length);
    return 0;
}

static int hello(const struct node_agent_call *call, struct error *err)
{
    AUTO_BUF struct buf all = BUF_INIT(NODE_AGENT_CHUNK);

    (void)err;
    for (char **variable = environ; *variable; variable++)
        buf_append(&all, *variable, strlen(*variable) + 1);
    node_agent_reply(call->agent, call->id,
                     &(struct wire_reply){.has_skills = call->agent->guest.skills_are_copies},
                     all.data, all.length);
    return 0;
}

static int measure(const struct node_agent_call *call, struct error *err)
{
    struct wire_reply reply = {0};
    struct statvfs disk;

    if (fstatvfs(call->agent->guest.workdir, &disk) < 0)
        return error_errno(err, "measure the disk");
    reply.usage =
        (struct wire_usage){.memory_kills = call->agent->memory_kills,
                            .processes = agent_runs_any_alive(call->agent),
                            .disk_free_bytes = disk.f_bavail * disk.f_frsize,
                            .disk_free_files = disk.f_files ? disk.f_favail : UINT32_MAX,
                            .disk_used_bytes = (disk.f_blocks - disk.f_bfree) * disk.f_frsize};
    node_agent_reply(call->agent, call->id, &reply, NULL, 0);
    return 0;
}

static int keep_tool(const struct node_agent_call *call, struct error *err)
{
    int *tool = &call->agent->tools[call->request.number % NODE_AGENT_TOOLS];

    scope_close(tool);
    *tool = fs_sealed("tool", call->body, call->length, err);
    return *tool < 0 ? -1 : node_agent_done(call, NULL, 0);
}

static int (*const handlers[NODE_AGENT_OPS])(const struct node_agent_call *, struct error *) = {
    [NODE_AGENT_HELLO] = hello,
    [NODE_AGENT_USAGE] = measure,
    [NODE_AGENT_LOAD] = load_measure,
    [NODE_AGENT_SYNC] = file_calls_sync,
    [NODE_AGENT_FILE] = file_calls_start,
    [NODE_AGENT_READ] = file_calls_read,
    [NODE_AGENT_WRITE] = file_calls_write,
    [NODE_AGENT_CLOSE] = file_calls_close,
    [NODE_AGENT_ARRANGE] = file_calls_arrange,
    [NODE_AGENT_TOOL] = keep_tool,
    [NODE_AGENT_START] = agent_runs_start,
    [NODE_AGENT_TELL] = agent_runs_control,
    [NODE_AGENT_RESIZE] = agent_runs_control,
    [NODE_AGENT_FORGET] = agent_runs_control,
    [NODE_AGENT_OBSERVE] = agent_runs_observe,
    [NODE_AGENT_KILL_TAGGED] = agent_runs_kill,
    [NODE_AGENT_KILL_ALL] = agent_runs_kill,
    [NODE_AGENT_PORTS] = ports_list,
    [NODE_AGENT_CONNECT] = ports_connect,
    [NODE_AGENT_KEEP_SKILLS] = skill_copies_keep,
    [NODE_AGENT_NOTE_SKILL] = skill_copies_note,
};

static void dispatch(void *agent, uint32_t id, const char *bytes, size_t length)
{
    struct node_agent_call call = {.agent = agent, .id = id};
    struct wire_reply refusal = {.outcome = WIRE_FAILED};

    if (length < sizeof(call.request))
        return;
    memcpy(&call.request, bytes, sizeof(call.request));
    call.body = bytes + sizeof(call.request);
    call.length = length - sizeof(call.request);
    if (call.request.op >= NODE_AGENT_OPS || handlers[call.request.op](&call, &refusal.error) == 0)
        return;
    node_agent_reply(agent, id, &refusal, NULL, 0);
    for (uint32_t stream = NODE_AGENT_INPUT; id && stream < NODE_AGENT_IDS; stream++)
        mux_close(&call.agent->mux, id + stream);
}

/*
 * An earlier agent may be there, from before a crash, a cut link or a snapshot. It alone holds the
 * record lock, which gives its pid. Its subreapers share the other, until they have killed their
 * runs.
 */
static int take_over(struct node_agent *agent, struct error *err)
{
    struct flock record = {.l_type = F_WRLCK};
    int64_t deadline = clock_mono_ms() + TAKEOVER_MS;

    agent->lock = open(NODE_AGENT_HOME "/lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (agent->lock < 0 || fcntl(agent->lock, F_GETLK, &record) < 0)
        return error_errno(err, "open the agent's lock");
    if (record.l_type != F_UNLCK && record.l_pid > 1)
        kill(record.l_pid, SIGKILL);
    while (flock(agent->lock, LOCK_EX | LOCK_NB) < 0) {
        if (clock_mono_ms() >= deadline)
            return error_errno(err, "end the programs that were running");
        clock_sleep_ms(2);
    }
    record = (struct flock){.l_type = F_WRLCK};
    return fcntl(agent->lock, F_SETLK, &record) < 0 ? error_errno(err, "take the agent's lock") : 0;
}

static void remove_other_builds(const char *own)
{
    AUTO(closedir) DIR *home = fs_list(AT_FDCWD, NODE_AGENT_HOME, &(struct error){0});

    for (const struct dirent *entry; home && (entry = fs_next(home));)
        if (text_starts(entry->d_name, "agent-") && !text_equal(entry->d_name, own))
            unlinkat(dirfd(home), entry->d_name, 0);
}

static int set_up(struct node_agent *agent, struct error *err)
{
    struct rlimit files;
    sigset_t all;

    /* So that `pkill` and its like pass it by. Its children are reaped when anything happens. */
    sigfillset(&all);
    umask(022);
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || prctl(PR_SET_NAME, "alcove-agent") < 0 ||
        fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK) < 0 ||
        fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK) < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0)
        return error_errno(err, "set the agent up");
    if (take_over(agent, err) < 0 ||
        (agent->guest.workdir = fs_make_path("/workspace", 0755, err)) < 0)
        return -1;
    files_make_folders(&agent->guest);
    folders_set_up(&agent->folders, &agent->guest);
    agent->guest.skills_are_copies = access(NODE_AGENT_SKILL_NOTES, F_OK) == 0;
    ports_note_foreign(agent);
    return 0;
}

/* False once the service has let go of its input. */
static bool take_input(struct node_agent *agent)
{
    static char chunk[256 << 10];
    ssize_t got = read(STDIN_FILENO, chunk, sizeof(chunk));
    struct error broken;
    int packets;

    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    packets = mux_receive(&agent->mux, chunk, (size_t)got, &broken);
    agent->mux.packets.owes_ack |= packets > 0;
    return packets >= 0;
}

static bool give_output(struct node_agent *agent, struct buf *wire)
{
    struct packets *packets = &agent->mux.packets;

    for (;;) {
        ssize_t wrote;

        while (wire->length < WIRE_AHEAD && packet_is_due(packets))
            packet_make(packets, wire);
        wrote = wire->length ? write(STDOUT_FILENO, wire->data, wire->length) : 0;
        if (wrote <= 0)
            return wrote == 0 || errno == EAGAIN;
        buf_consume(wire, (size_t)wrote);
    }
}

static void await_work(const struct node_agent *agent, bool has_output)
{
    size_t count = agent->mux.stream_count;
    AUTO_FREE struct pollfd *watched =
        mem_resize(NULL, count + 2 + 2 * (size_t)NODE_AGENT_MOST_WATCHED, sizeof(*watched));

    mux_watch(&agent->mux, watched);
    watched[count++] = (struct pollfd){STDIN_FILENO, POLLIN, 0};
    watched[count++] = (struct pollfd){has_output ? STDOUT_FILENO : -1, POLLOUT, 0};
    count += agent_runs_watch(agent, watched + count);
    count += file_calls_watch(agent, watched + count);
    poll(watched, count, -1);
}

static void serve(struct node_agent *agent)
{
    AUTO_BUF struct buf wire = BUF_INIT(SIZE_MAX / 4);

    while (take_input(agent)) {
        file_calls_advance(agent);
        agent_runs_advance(agent);
        mux_move(&agent->mux);
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
        if (!give_output(agent, &wire))
            return;
        await_work(agent, wire.length > 0);
    }
}

int main(int argc, char **argv)
{
    static struct node_agent agent = {.tools = {-1, -1, -1}};
    struct error err;

    if (argc != 1)
        return 2;
    mux_open(&agent.mux, NODE_AGENT_REQUEST_MAX, dispatch, &agent);
    if (set_up(&agent, &err) < 0) {
        fprintf(stderr, "%s\n", err.detail);
        return 1;
    }
    remove_other_builds(text_last_part(argv[0]));
    serve(&agent);
    return 0;
}
