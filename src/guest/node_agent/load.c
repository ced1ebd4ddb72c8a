/* The service gives the agent no cgroups, so processor time is summed over what /proc shows. */
#include <fcntl.h>
#include <string.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "guest/node_agent/node_agent.h"

#define STAT_MAX 4096
/* Of /proc/PID/stat, counted from 1: the name, and then utime, stime, cutime and cstime. */
#define NAME_FIELD 2
#define OWN_TIME_FIELD 14
#define CHILDREN_TIME_FIELD 16
#define LAST_TIME_FIELD 17

/* The agent's own time is left out, but not that of the runs that it has waited for. */
static uint64_t read_ticks(int proc, const char *pid)
{
    AUTO_FREE char *path = mem_printf("%s/stat", pid);
    AUTO_BUF struct buf text = BUF_INIT(STAT_MAX);
    int first = strtol(pid, NULL, 10) == getpid() ? CHILDREN_TIME_FIELD : OWN_TIME_FIELD;
    uint64_t ticks = 0;
    const char *at;

    fs_read_file(proc, path, &text, &(struct error){0});
    at = strrchr(buf_text(&text), ')');
    for (int field = NAME_FIELD + 1; at && field <= LAST_TIME_FIELD; field++)
        if ((at = strchr(at + 1, ' ')) && field >= first)
            ticks += strtoull(at, NULL, 10);
    return ticks;
}

int load_measure(const struct node_agent_call *call, struct error *err)
{
    AUTO(closedir) DIR *proc = fs_list(AT_FDCWD, "/proc", err);
    struct wire_reply reply = {.usage.processes = agent_runs_any_alive(call->agent)};
    uint64_t ticks = 0;

    if (!proc)
        return -1;
    for (const struct dirent *entry; (entry = fs_next(proc));)
        if (*entry->d_name >= '1' && *entry->d_name <= '9')
            ticks += read_ticks(dirfd(proc), entry->d_name);
    reply.usage.cpu_us = ticks * 1000000 / (uint64_t)sysconf(_SC_CLK_TCK);
    node_agent_reply(call->agent, call->id, &reply, NULL, 0);
    return 0;
}
