/*
 * Every run comes from a spare: a child of init that has confined itself and waits for a program,
 * usually since before the request. A plain spare is a fork of init. A warm one is a fork of the
 * warm interpreter, which has entered the sandbox. From there on, the two are alike.
 */
#include "guest/init/process.h"
#include "guest/files.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "guest/init/group.h"
#include "guest/login.h"
#include "guest/program.h"

#define SPARE_WAIT_MS 10000
#define SPARE_IDLE_MS 60000 /* after the last run, so that an idle sandbox holds no process */
#define KILL_SLOWEST_MS 1000
#define SWEEP_DELAY_MS 500
#define STATUS_MAX 16384

enum state {
    PREPARING, /* a spare is on its way */
    IDLE,      /* waiting for WIRE_START; with `spare` open, the spare is too */
    RUNNING,
    REAPED,  /* the first process has ended, and the server has not been told */
    FINISHED /* only children may be left */
};

struct process {
    struct process *next;
    enum state state;
    int channel;
    int spare;
    pid_t pid;
    unsigned group; /* 0 once it is removed */
    uint64_t tag;
    int64_t killing_since; /* or 0 */
    int64_t spare_deadline;
    char script[64];
    struct wire_reply exit;
};

static bool is_dying(const struct process *process)
{
    return process->killing_since && process->group;
}

static void start_killing(struct process *process)
{
    process->killing_since = clock_mono_ms();
    process->exit.exited.killed = process->state == RUNNING;
    if (process->pid > 0)
        kill(process->pid, SIGKILL); /* it may not have joined its group yet */
}

static void close_channel(struct process *process)
{
    scope_close(&process->channel);
    scope_close(&process->spare);
    if (process->state < REAPED)
        start_killing(process);
    if (process->state < RUNNING)
        process->state = FINISHED;
}

/* Without a spare, which is then no error, the run starts cold. */
static void end_preparing(struct process *process, pid_t spare)
{
    process->state = IDLE;
    process->pid = spare;
    if (spare == 0)
        scope_close(&process->spare);
    guest_reply(process->channel, &(struct wire_reply){WIRE_READY, .warm = spare > 0}, NULL);
}

static void request_spare(const struct guest *guest, struct process *process)
{
    AUTO_FDS struct msg_fds joins = {0};
    struct error err;

    process->state = PREPARING;
    process->spare_deadline = clock_mono_ms() + SPARE_WAIT_MS;
    if (group_open_joins(guest, process->group, &joins, &err) < 0 ||
        msg_send(process->spare, "", 1, &joins, 0, &err) < 0)
        end_preparing(process, 0);
}

static void accept_spare(struct process *process)
{
    struct error err;
    int32_t pid;

    if (msg_receive(process->spare, &pid, sizeof(pid), NULL, 0, &err) < 0 || pid <= 1)
        pid = 0;
    end_preparing(process, pid);
}

static int fork_spare(const struct guest *guest, struct process *process, struct error *err)
{
    AUTO_FD int ours = -1, theirs = -1;
    pid_t pid;

    if (msg_pair(&ours, &theirs, err) < 0 || (pid = group_fork(guest, process->group, err)) < 0)
        return -1;
    if (pid == 0)
        program_await(guest, theirs);
    process->pid = pid;
    process->spare = TAKE_FD(ours);
    return 0;
}

static int admit(struct process_table *table, struct error *err)
{
    size_t channels = 0;

    for (const struct process *process = table->first; process; process = process->next)
        channels += process->channel >= 0;
    if (channels >= WIRE_MAX_PROCESSES)
        return error_set(err, ERROR_BUSY, "too_many_runs", "the sandbox has %d runs going",
                         WIRE_MAX_PROCESSES);
    if (++table->next_group == 0)
        table->next_group = 1;
    return group_create(table->guest, table->next_group, err);
}

void process_open(struct process_table *table, int channel, int spare)
{
    struct process *process;
    struct error err;

    if (admit(table, &err) < 0) {
        guest_refuse(channel, &err);
        scope_close(&channel);
        scope_close(&spare);
        return;
    }
    process = NEW(struct process);
    *process = (struct process){.next = table->first,
                                .state = IDLE,
                                .channel = channel,
                                .spare = spare,
                                .group = table->next_group,
                                .exit.outcome = WIRE_EXITED};
    table->first = process;
    if (spare >= 0)
        request_spare(table->guest, process);
    else
        fork_spare(table->guest, process, &err); /* or else start() tries again, and reports */
}

static int place_script(const struct guest *guest, struct process *process,
                        const struct program *program, struct error *err)
{
    if (!*program->script_name)
        return 0;
    if (fs_create(guest->scripts, program->script_name, 0444, program->script,
                  program->script_length, err) < 0)
        return -1;
    TEXT_COPY(process->script, program->script_name);
    return 0;
}

/* Code may have signalled it. One that is killed can still be sent to, for some milliseconds. */
static bool is_usable(pid_t spare)
{
    AUTO_BUF struct buf status = BUF_INIT(STATUS_MAX);
    AUTO_FREE char *path = mem_printf("/proc/%d/status", spare);
    struct error gone;

    return fs_read_file(AT_FDCWD, path, &status, &gone) == 0 &&
           strstr(buf_text(&status), "\nShdPnd:\t0000000000000000\n") &&
           !strstr(buf_text(&status), "\nState:\tT");
}

static int hand_to_spare(const struct guest *guest, struct process *process,
                         const struct wire_process_request *request, const struct msg_fds *fds,
                         struct error *err)
{
    AUTO_FD int spare = TAKE_FD(process->spare), fresh = -1;

    if (spare >= 0 && is_usable(process->pid) &&
        msg_send(spare, request, sizeof(*request), fds, 0, err) == 0)
        return 0;
    if (process->pid > 0)
        kill(process->pid, SIGKILL);
    if (fork_spare(guest, process, err) < 0)
        return -1;
    fresh = TAKE_FD(process->spare);
    return msg_send(fresh, request, sizeof(*request), fds, 0, err);
}

static int start(const struct guest *guest, struct process *process,
                 const struct wire_process_request *request, struct msg_fds *fds, struct error *err)
{
    AUTO_PROGRAM struct program program = {0};
    AUTO_FD int master = -1;

    if (process->state != IDLE || fds->count < WIRE_START_FDS)
        return error_internal(err, "init was asked to start a process out of turn");
    /* Code may have removed them. On a full disk the run must start all the same. */
    files_make_folders(guest);
    if (program_read(fds->fd[WIRE_FD_PROGRAM], &program, err) < 0 ||
        place_script(guest, process, &program, err) < 0 ||
        (request->columns && (master = login_open_terminal(request, fds, err)) < 0))
        return -1;
    guest_reply(process->channel, &(struct wire_reply){WIRE_STARTING, .number = process->group},
                NULL);
    if (hand_to_spare(guest, process, request, fds, err) < 0)
        return -1;
    process->state = RUNNING;
    if (request->announce)
        guest_reply(process->channel, &(struct wire_reply){WIRE_STARTED, .pid = process->pid},
                    master < 0 ? NULL : MSG_FDS(master));
    return 0;
}

static void read_drain(struct process_table *table, int pipe)
{
    /* Standard output is /dev/null. */
    ssize_t moved = splice(pipe, NULL, STDOUT_FILENO, NULL, 1 << 20, SPLICE_F_NONBLOCK);

    table->drops += moved > 0;
    /* A pipe that can't be read stays ready, and would keep init busy for good. */
    if (moved > 0 || (moved < 0 && errno == EAGAIN))
        return;
    for (size_t i = 0; i < table->drain_count; i++)
        if (table->drains[i] == pipe) {
            table->drains[i] = table->drains[--table->drain_count];
            close(pipe);
            return;
        }
}

static void read_channel(struct process_table *table, struct process *process)
{
    struct wire_process_request request;
    AUTO_FDS struct msg_fds fds = {0};
    struct error err;

    if (msg_receive(process->channel, &request, sizeof(request), &fds, 0, &err) < 0) {
        close_channel(process);
    } else if (request.op == WIRE_KILL && process->state >= RUNNING) {
        start_killing(process);
    } else if (request.op == WIRE_SIGNAL && process->state == RUNNING) {
        kill(process->pid, request.signal);
    } else if (request.op == WIRE_DRAIN) {
        /* A child that outlives its run can go on printing. Past the limit it gets SIGPIPE. */
        while (fds.count && table->drain_count < PROCESS_MAX_DRAINS)
            table->drains[table->drain_count++] = fds.fd[--fds.count];
    } else if (request.op == WIRE_START) {
        request.user[sizeof(request.user) - 1] = '\0';
        process->tag = request.tag;
        table->spares_until = clock_mono_ms() + SPARE_IDLE_MS;
        if (start(table->guest, process, &request, &fds, &err) < 0) {
            guest_refuse(process->channel, &err);
            close_channel(process);
        }
    }
}

void process_kill_tagged(struct process_table *table, uint64_t tag)
{
    for (struct process *process = table->first; process; process = process->next)
        if (process->state >= RUNNING && process->tag == tag && process->group) {
            start_killing(process);
            group_kill(table->guest, process->group); /* before the server is answered */
        }
}

struct observation process_observe(const struct process_table *table, uint64_t number)
{
    struct observe_processes processes = {0};

    for (const struct process *process = table->first; process; process = process->next)
        if (process->group && process->group == number) {
            processes.first = process->pid;
            group_list(table->guest, process->group, &processes);
        }
    return observe(&processes);
}

static void note_exit(struct process *process, int status, const struct rusage *usage)
{
    process->pid = 0;
    if (process->state == IDLE)
        close_channel(process);
    if (process->state != RUNNING)
        return;
    process->state = REAPED;
    process->exit.exited.status = status;
    process->exit.exited.peak_memory_bytes = (uint64_t)usage->ru_maxrss * 1024;
}

void process_reap(struct process_table *table)
{
    struct rusage usage;
    int status;

    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0;) {
        struct process *process = table->first;

        while (process && process->pid != pid)
            process = process->next;
        if (process)
            note_exit(process, status, &usage);
        else if (table->sweep_at == CLOCK_NEVER)
            table->sweep_at = clock_mono_ms() + SWEEP_DELAY_MS;
    }
}

static int watched_fd(const struct process *process)
{
    return process->state == PREPARING ? process->spare : process->channel;
}

/* Ever less often: what is frozen on v1 does not die until the sandbox is thawed. */
static int64_t next_kill(const struct process *process)
{
    int64_t now = clock_mono_ms(), pause = 2 + (now - process->killing_since) / 8;

    return now + (pause < KILL_SLOWEST_MS ? pause : KILL_SLOWEST_MS);
}

size_t process_watch(const struct process_table *table, struct pollfd *watched, int64_t *deadline)
{
    size_t count = 0;

    *deadline = table->sweep_at;
    for (const struct process *process = table->first; process; process = process->next) {
        int64_t due = process->state == PREPARING ? process->spare_deadline : CLOCK_NEVER;

        if (process->state == IDLE)
            due = table->spares_until;
        if (is_dying(process))
            due = next_kill(process);
        if (due < *deadline)
            *deadline = due;
        if (watched_fd(process) >= 0)
            watched[count++] = (struct pollfd){.fd = watched_fd(process), .events = POLLIN};
    }
    for (size_t i = 0; i < table->drain_count; i++)
        watched[count++] = (struct pollfd){.fd = table->drains[i], .events = POLLIN};
    return count;
}

static void remove_group(const struct guest *guest, struct process *process)
{
    if (process->group && group_remove(guest, process->group))
        process->group = 0;
}

size_t process_count(struct process_table *table)
{
    size_t count = 0;

    for (struct process *process = table->first; process; process = process->next) {
        if (process->state == FINISHED)
            remove_group(table->guest, process);
        count += process->state >= RUNNING && process->group && !is_dying(process);
    }
    return count;
}

static bool has_members(const struct guest *guest, const struct process *process)
{
    struct observe_processes processes = {0};

    if (process->group)
        group_list(guest, process->group, &processes);
    return processes.count > 0;
}

static void advance(const struct process_table *table, struct process *process, bool sweeping)
{
    const struct guest *guest = table->guest;

    if (process->state == PREPARING && clock_mono_ms() >= process->spare_deadline)
        end_preparing(process, 0);
    if (is_dying(process)) {
        group_kill(guest, process->group);
        remove_group(guest, process);
    }
    /* A run that is being killed has ended only when nothing of it is left. */
    if (process->state == REAPED && !is_dying(process)) {
        process->state = FINISHED;
        sweeping = true;
        process->exit.exited.drops = table->drops;
        process->exit.exited.left_children = has_members(guest, process);
        if (process->channel >= 0)
            guest_reply(process->channel, &process->exit, NULL);
    }
    if (process->state == FINISHED && *process->script) {
        unlinkat(guest->scripts, process->script, 0);
        *process->script = '\0';
    }
    if (process->state == FINISHED && sweeping)
        remove_group(guest, process);
}

static void handle_event(struct process_table *table, int fd)
{
    struct process *process = table->first;

    while (process && watched_fd(process) != fd)
        process = process->next;
    if (!process)
        read_drain(table, fd);
    else if (process->state == PREPARING)
        accept_spare(process);
    else
        read_channel(table, process);
}

void process_advance(struct process_table *table, const struct pollfd *watched, size_t count)
{
    bool sweeping = clock_mono_ms() >= table->sweep_at, idle;

    for (size_t i = 0; i < count; i++)
        if (watched[i].revents)
            handle_event(table, watched[i].fd);
    if (sweeping)
        table->sweep_at = CLOCK_NEVER;
    idle = clock_mono_ms() >= table->spares_until;
    if (idle)
        table->spares_until = CLOCK_NEVER;
    for (struct process **link = &table->first, *process; (process = *link);) {
        if (process->state == IDLE && idle)
            close_channel(process);
        advance(table, process, sweeping);
        if (process->state == FINISHED && process->channel < 0 && !process->group) {
            *link = process->next;
            free(process);
        } else {
            link = &process->next;
        }
    }
}
