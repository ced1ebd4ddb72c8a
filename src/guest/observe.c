/* proc(5) describes each file that is read here. */
#include "guest/observe.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/listeners.h"
#include "alcove/base/mem.h"
#include "guest/tcp_table.h"

#define MOST_MS 500
#define MOST_SOCKETS 1024
#define MOST_SEARCHED 8192 /* processes of the whole sandbox */
/* What guest/warm_life.py leaves for a moment, to free a run's memory. It is no program of the run.
 */
#define FREEING_MEMORY " (alcove-exit) "
#define TEXT_MAX 4096
#define SYSCALL_ARGUMENTS 6
/* A longer wait is taken to be endless. Servers wake for housekeeping: gunicorn's after 15 s. */
#define MOST_SLEEP_MS 30000
#define MOST_POLL_MS 12000
/* Node waits with this call, and every program of it has a timer of 8 s for its garbage. */
#define MOST_EPOLL_PWAIT_MS 6500

/* By their numbers in proc(5). */
enum stat_field {
    STAT_PARENT = 4,
    STAT_FIRST_TIME = 14, /* its own and its ended children's, in user and kernel mode */
    STAT_LAST_TIME = 17,
    STAT_RESIDENT = 24
};

struct status {
    char state;
    bool is_freeing_memory;
    uint64_t fields[STAT_RESIDENT + 1];
};

struct search {
    struct observation seen;
    int64_t deadline;
    size_t socket_count;
    ino_t sockets[MOST_SOCKETS];
    struct listeners listeners;
};

/* The system calls that wait for a time, and the argument that says how long. */
static const struct timed_call {
    long number;
    size_t argument;
    enum {
        MILLISECONDS,
        TIMESPEC,
        TIMEVAL
    } form;
    bool polls;
} timed_calls[] = {
    {SYS_nanosleep, 0, TIMESPEC, false},   {SYS_clock_nanosleep, 2, TIMESPEC, false},
    {SYS_futex, 3, TIMESPEC, false},       {SYS_rt_sigtimedwait, 2, TIMESPEC, false},
    {SYS_ppoll, 2, TIMESPEC, true},        {SYS_pselect6, 4, TIMESPEC, true},
    {SYS_epoll_pwait2, 3, TIMESPEC, true}, {SYS_epoll_pwait, 3, MILLISECONDS, true},
#ifdef SYS_poll
    {SYS_poll, 2, MILLISECONDS, true},     {SYS_epoll_wait, 3, MILLISECONDS, true},
    {SYS_select, 4, TIMEVAL, true},
#endif
};

/* `name` is a process's or a thread's folder. False if that has gone. */
static bool read_status(int folder, const char *name, struct status *status)
{
    AUTO_FREE char *path = mem_printf("%s/stat", name);
    AUTO_BUF struct buf text = BUF_INIT(TEXT_MAX);
    char *at;

    if (fs_read_file(folder, path, &text, &(struct error){0}) < 0 ||
        !(at = strrchr(buf_text(&text), ')')) || strlen(at) < strlen(") S"))
        return false;
    status->state = at[2];
    status->is_freeing_memory = strstr(buf_text(&text), FREEING_MEMORY) != NULL;
    at += strlen(") S");
    for (size_t i = STAT_PARENT; i < COUNT_OF(status->fields); i++)
        status->fields[i] = strtoull(at, &at, 10);
    return true;
}

static bool includes(const struct observe_processes *processes, pid_t pid)
{
    for (size_t i = 0; i < processes->count; i++)
        if (processes->pids[i] == pid)
            return true;
    return false;
}

void observe_find_descendants(pid_t ancestor, struct observe_processes *processes)
{
    AUTO(closedir) DIR *proc = fs_list(AT_FDCWD, "/proc", &(struct error){0});
    AUTO_FREE pid_t *pids = mem_zero(MOST_SEARCHED, sizeof(pid_t));
    AUTO_FREE pid_t *parents = mem_zero(MOST_SEARCHED, sizeof(pid_t));
    struct status status;
    size_t count = 0;

    for (const struct dirent *item; proc && count < MOST_SEARCHED && (item = fs_next(proc));)
        if ((pids[count] = (pid_t)strtol(item->d_name, NULL, 10)) > 0 &&
            read_status(dirfd(proc), item->d_name, &status))
            parents[count++] = (pid_t)status.fields[STAT_PARENT];
    for (size_t done = 0; done <= processes->count; done++)
        for (size_t i = 0; i < count && processes->count < OBSERVE_MAX_PROCESSES; i++)
            if (parents[i] == (done ? processes->pids[done - 1] : ancestor) &&
                !includes(processes, pids[i]))
                processes->pids[processes->count++] = pids[i];
}

/* Gives whether the call's time is a moment on that clock, and not a length. */
static bool find_clock(long number, const uint64_t *arguments, clockid_t *clock)
{
    if (number == SYS_futex) {
        *clock = arguments[1] & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
        return ((int)arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAIT;
    }
    *clock = (clockid_t)arguments[0];
    return number == SYS_clock_nanosleep && arguments[1] & TIMER_ABSTIME;
}

/* Gives 0 for a wait with no end, and -1 if it can't be read. */
static double read_wait_ms(int thread, const struct timed_call *call, const uint64_t *arguments)
{
    const uint64_t given = arguments[call->argument];
    AUTO_FD int memory = -1;
    struct timespec time, now = {0};
    clockid_t clock;

    if (call->form == MILLISECONDS || !given)
        return MAX((int)given, 0);
    if ((memory = openat(thread, "mem", O_RDONLY | O_CLOEXEC)) < 0 ||
        pread(memory, &time, sizeof(time), (off_t)given) != sizeof(time) ||
        (find_clock(call->number, arguments, &clock) && clock_gettime(clock, &now) < 0))
        return -1;
    return MAX(1, ((double)time.tv_sec - (double)now.tv_sec) * 1e3 +
                      ((double)time.tv_nsec - (double)now.tv_nsec) /
                          (call->form == TIMEVAL ? 1e3 : 1e6));
}

/* Whether the program may have something to do when that time is up. */
static bool is_awaited(const struct timed_call *call, double wait_ms)
{
    if (call->number == SYS_epoll_pwait)
        return wait_ms <= MOST_EPOLL_PWAIT_MS;
    return wait_ms <= (call->polls ? MOST_POLL_MS : MOST_SLEEP_MS);
}

static void note_wait(struct observation *seen, int thread, long number, const uint64_t *arguments)
{
    for (const struct timed_call *call = timed_calls; call < timed_calls + COUNT_OF(timed_calls);
         call++) {
        double wait_ms = call->number == number ? read_wait_ms(thread, call, arguments) : 0;
        uint32_t *longest = call->polls ? &seen->poll_ms : &seen->sleep_ms;

        if (wait_ms < 0)
            seen->unknown_waits++;
        else if (is_awaited(call, wait_ms))
            *longest = MAX(*longest, (uint32_t)wait_ms);
    }
    /* A sleep that a pause has interrupted goes on under this number, which hides its length. */
    seen->unknown_waits += number == SYS_restart_syscall;
}

static void observe_thread(struct observation *seen, int threads, const char *name)
{
    AUTO_FD int thread = openat(threads, name, O_DIRECTORY | O_CLOEXEC);
    AUTO_BUF struct buf call = BUF_INIT(TEXT_MAX);
    uint64_t arguments[SYSCALL_ARGUMENTS];
    struct status status;
    long number;
    char *at;

    if (!read_status(thread, ".", &status) || status.state == 'Z')
        return;
    if (status.state == 'R' || status.state == 'D') {
        seen->running++;
        return;
    }
    if (fs_read_file(thread, "syscall", &call, &(struct error){0}) < 0) {
        seen->unknown_waits++;
        return;
    }
    number = strtol(buf_text(&call), &at, 10);
    if (at == buf_text(&call)) { /* the word "running" */
        seen->running++;
        return;
    }
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        arguments[i] = strtoull(at, &at, 16);
    note_wait(seen, thread, number, arguments);
}

static bool has_time(const struct search *search)
{
    return clock_mono_ms() < search->deadline;
}

static void find_sockets(struct search *search, int process)
{
    AUTO(closedir) DIR *descriptors = fs_list(process, "fd", &(struct error){0});
    struct stat file;

    for (const struct dirent *item; descriptors && search->socket_count < MOST_SOCKETS &&
                                    has_time(search) && (item = fs_next(descriptors));)
        if (fstatat(dirfd(descriptors), item->d_name, &file, 0) == 0 && S_ISSOCK(file.st_mode))
            search->sockets[search->socket_count++] = file.st_ino;
}

/* Such as that of timeout(1). */
static bool has_posix_timer(int process)
{
    AUTO_FD int timers = openat(process, "timers", O_RDONLY | O_CLOEXEC);
    char byte;

    return timers >= 0 && read(timers, &byte, 1) == 1;
}

static void observe_process(struct search *search, pid_t pid)
{
    AUTO_FREE char *path = mem_printf("/proc/%d", pid);
    AUTO_FD int process = open(path, O_DIRECTORY | O_CLOEXEC);
    AUTO(closedir) DIR *threads = fs_list(process, "task", &(struct error){0});
    struct observation *seen = &search->seen;
    struct status status;
    uint32_t memory_kb;

    /* Its end may have set another going, which was looked at earlier or is not listed yet. */
    if (!threads || !read_status(process, ".", &status)) {
        seen->running++;
        return;
    }
    if (status.is_freeing_memory) {
        seen->processes--;
        return;
    }
    memory_kb = (uint32_t)(status.fields[STAT_RESIDENT] * (uint64_t)getpagesize() >> 10);
    seen->memory_kb += memory_kb;
    seen->largest_kb = MAX(seen->largest_kb, memory_kb);
    seen->newest_pid = MAX(seen->newest_pid, (uint32_t)pid);
    for (size_t i = STAT_FIRST_TIME; i <= STAT_LAST_TIME; i++)
        seen->cpu_ms += (uint32_t)(status.fields[i] * 1000 / (uint64_t)sysconf(_SC_CLK_TCK));
    seen->unknown_waits += has_posix_timer(process);
    for (const struct dirent *item; has_time(search) && (item = fs_next(threads));)
        observe_thread(seen, dirfd(threads), item->d_name);
    find_sockets(search, process);
}

static bool note_socket(const struct tcp_table_row *row, void *data)
{
    struct search *search = data;
    struct observation *seen = &search->seen;
    bool is_theirs = false;

    for (size_t i = 0; i < search->socket_count && !is_theirs; i++)
        is_theirs = search->sockets[i] == row->inode;
    if (row->state != TCP_LISTEN) {
        bool is_accepted = listeners_has(search->listeners.ports, row->port);

        seen->accepted += is_accepted || listeners_has(search->listeners.ports, row->remote_port);
        seen->dialled += is_theirs && !is_accepted &&
                         (row->state == TCP_ESTABLISHED || row->state == TCP_SYN_SENT);
    } else if (is_theirs) {
        listeners_add(&search->listeners, row->family, row->address, row->port);
        if (listeners_has(search->listeners.ports, row->port) &&
            (!seen->port || row->port < seen->port))
            seen->port = row->port;
    }
    return has_time(search);
}

struct observation observe(const struct observe_processes *processes)
{
    struct search search = {
        .seen = {.processes = (uint32_t)processes->count, .first_pid = (uint32_t)processes->first},
        .deadline = clock_mono_ms() + MOST_MS};

    for (size_t i = 0; i < processes->count && has_time(&search); i++)
        observe_process(&search, processes->pids[i]);
    if (search.socket_count)
        tcp_table_each(note_socket, &search);
    search.seen.unknown_waits += !has_time(&search) || processes->count == OBSERVE_MAX_PROCESSES;
    return search.seen;
}
