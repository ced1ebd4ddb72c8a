/*
 * A keeper lives as long as its sandbox, as root on the host and the parent of its init. It holds
 * the sandbox's id range, image, disk and cgroup. The server's end of the channel is the only
 * handle on the sandbox: when that closes, the keeper takes everything down.
 */
#include "root/launcher/workers.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "root/disk/disk.h"
#include "root/isolation/cpu_weight.h"
#include "root/isolation/disk_mount.h"
#include "root/isolation/enter.h"
#include "root/isolation/mounts.h"
#include "root/isolation/network.h"
#include "root/isolation/userns.h"
#include "root/launcher/layer.h"
#include "root/launcher/request.h"
#include "root/launcher/skill_mounts.h"

#define INIT_WAIT_MS 60000
#define SYNC_EVERY_MS 10000

struct keeper {
    const struct launcher_job *job;
    uid_t root_id;
    pid_t init;
    int init_fd;
    int user_namespace;
    int control;
    int image_lock;
    struct disk_mount storage;
    struct skill_mounts skills;
    struct network_sockets network;
    struct cgroup group;
    struct cpu_weight weight;
    int64_t sync_at;        /* monotonic, or CLOCK_NEVER */
    uint64_t synced_cpu_us; /* what its processes had used when that was last done */
    bool frozen;
    bool layers_dropped;
};

static int spawn_init(struct keeper *keeper, struct error *err)
{
    struct enter_plan plan = {.job = keeper->job};
    AUTO_FD int theirs = -1;

    if (userns_claim_range(keeper->job->shared->ranges, &keeper->root_id, err) < 0 ||
        msg_pair(&keeper->control, &theirs, err) < 0)
        return -1;
    plan.control = theirs;
    plan.keeper_end = keeper->control;
    keeper->init =
        userns_spawn(keeper->job->parent_userns, keeper->root_id, enter_sandbox, &plan, err);
    if (keeper->init < 0)
        return -1;
    keeper->init_fd = pidfd_open(keeper->init, 0);
    return keeper->init_fd < 0 ? error_errno(err, "watch init") : 0;
}

/* Early, so that a new one is on its way to the drive by the time that it is mounted. */
static int open_disk(struct keeper *keeper, struct error *err)
{
    const struct wire_launcher_request *request = &keeper->job->request;

    keeper->storage.disk = (request->new_disk ? disk_create : disk_open)(
        keeper->job->shared->disks, request->disk, request->limits.disk_mb, err);
    return keeper->storage.disk;
}

static int make_mounts(struct keeper *keeper, struct mounts *mounts, struct error *err)
{
    const struct launcher_job *job = keeper->job;
    AUTO_FREE char *path = mem_printf("/proc/%d/ns/user", keeper->init);
    const char *layer = *job->request.packages ? job->request.packages : NULL;
    AUTO_FD int lower = -1, packages = -1, storage = -1;

    keeper->user_namespace = open(path, O_RDONLY | O_CLOEXEC);
    if (keeper->user_namespace < 0)
        return error_errno(err, "open the sandbox's user namespace");
    if ((lower = mounts_image(job, keeper->user_namespace, &keeper->image_lock, err)) < 0 ||
        (layer && (packages = layer_mount_packages(layer, keeper->user_namespace, err)) < 0) ||
        (storage = disk_mount_open(&keeper->storage, job->request.limits.disk_mb,
                                   keeper->user_namespace, err)) < 0 ||
        skill_mounts_drop_stale(job->shared, storage, err) < 0)
        return -1;
    keeper->skills = (struct skill_mounts){keeper->user_namespace, keeper->root_id, false};
    return mounts_build(&(struct mounts_plan){layer ? layer : job->request.image, lower, packages,
                                              storage, keeper->root_id,
                                              wire_cpu_count(&job->request.limits)},
                        mounts, err);
}

static int receive_report(struct keeper *keeper, struct msg_fds *fds, int64_t deadline,
                          struct error *err)
{
    struct wire_reply reply;

    /* A peer that exits with unread messages shows as a reset first, and its report after that. */
    if (msg_receive(keeper->control, &reply, sizeof(reply), fds, deadline, err) < 0 &&
        msg_receive(keeper->control, &reply, sizeof(reply), fds, 0, err) < 0)
        return error_wrap(err, "wait for init");
    *err = reply.error;
    return reply.outcome == WIRE_DONE ? 0 : -1;
}

/* Where init has already failed, its report says more than the failure to send would. */
static int start_init(struct keeper *keeper, const struct msg_fds *parts,
                      const struct msg_fds *setup_fds, struct error *err)
{
    struct wire_setup setup = {keeper->job->shared->cgroups.unified, USERNS_RUN_CAPABILITIES};
    int64_t deadline = clock_mono_ms() + INIT_WAIT_MS;
    struct wire_reply reply = {0};
    struct msg_fds sockets = {0};

    if (msg_send(keeper->control, &reply, sizeof(reply), parts, deadline, err) == 0)
        msg_send(keeper->control, &setup, sizeof(setup), setup_fds, deadline, err);
    if (receive_report(keeper, &sockets, deadline, err) < 0)
        return -1;
    keeper->network = (struct network_sockets){sockets.fd[0], sockets.fd[1], sockets.fd[2]};
    return receive_report(keeper, NULL, deadline, err);
}

static int launch(struct keeper *keeper, struct error *err)
{
    const struct launcher_job *job = keeper->job;
    AUTO_FDS struct msg_fds setup = {WIRE_FD_GROUPS, {dup(job->shared->filter), -1}};
    struct mounts mounts = {.scripts_writable = -1};
    int result;

    if (spawn_init(keeper, err) < 0 || open_disk(keeper, err) < 0 ||
        cgroup_create(&keeper->group, &job->shared->cgroups, getpid(), &job->request.limits, err) <
            0 ||
        cgroup_delegate(&keeper->group, keeper->root_id, &setup, err) < 0)
        return -1;
    result = make_mounts(keeper, &mounts, err);
    setup.fd[WIRE_FD_SCRIPTS] = mounts.scripts_writable;
    keeper->layers_dropped = mounts.layers_dropped;
    if (result == 0)
        result = start_init(keeper, &mounts.parts, &setup, err);
    msg_close_fds(&mounts.parts);
    return result;
}

static void end_processes(struct keeper *keeper)
{
    struct error err;

    scope_close(&keeper->control);
    if (keeper->init <= 0)
        return;
    kill(keeper->init, SIGKILL);
    /* On v1 nothing dies while it is frozen. Removing the group thaws the runs' own groups. */
    if (keeper->frozen && cgroup_thaw(&keeper->group, &err) < 0)
        log_error("keeper: %s", err.detail);
    if (cgroup_remove(&keeper->job->shared->cgroups, getpid(), &err) < 0)
        log_error("keeper: %s", err.detail);
    /* Init is reaped only after every process of its namespace. */
    waitpid(keeper->init, NULL, 0);
    keeper->init = 0;
}

/* For slow work, so that requests are served meanwhile. The launcher reaps it. */
static pid_t fork_sibling(const struct keeper *keeper)
{
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL);

    if (pid == 0)
        close(keeper->job->channel);
    return pid;
}

static int start_sync(const struct keeper *keeper, bool thorough, int channel, struct error *err)
{
    pid_t pid = fork_sibling(keeper);
    struct wire_reply reply = {0};

    if (pid != 0)
        return pid < 0 ? error_errno(err, "start to sync the sandbox's disk") : 0;
    if ((thorough ? disk_mount_sync : disk_mount_sync_names)(&keeper->storage, &reply.error) < 0)
        reply.outcome = WIRE_FAILED;
    if (channel >= 0)
        msg_send(channel, &reply, sizeof(reply), NULL, 0, err);
    else if (reply.outcome == WIRE_FAILED)
        log_error("keeper: %s", reply.error.detail);
    _exit(0);
}

/* Processes that have not run have written nothing. What the server writes, it has synced. */
static void sync_if_used(struct keeper *keeper)
{
    struct wire_usage usage = {.cpu_us = UINT64_MAX, .processes = 1};
    struct error err;

    cgroup_usage(&keeper->group, true, &usage, &err);
    if (usage.cpu_us != keeper->synced_cpu_us && start_sync(keeper, true, -1, &err) < 0 &&
        disk_mount_sync(&keeper->storage, &err) < 0)
        log_error("keeper: %s", err.detail);
    keeper->synced_cpu_us = usage.cpu_us;
    keeper->sync_at =
        usage.processes && !keeper->frozen ? clock_mono_ms() + SYNC_EVERY_MS : CLOCK_NEVER;
}

static int sync_and_trim(struct keeper *keeper, struct error *err)
{
    if (disk_mount_sync_and_trim(&keeper->storage, err) < 0)
        return -1;
    return fsync(keeper->job->shared->disks) < 0 ? error_errno(err, "save the disk's name") : 0;
}

struct keeper_call {
    struct keeper *keeper;
    struct wire_keeper_request request;
    struct wire_reply reply;
    struct msg_fds given, returned;
};

static int on_usage(struct keeper_call *call, struct error *err)
{
    struct keeper *keeper = call->keeper;
    struct wire_usage *usage = &call->reply.usage;
    struct statvfs disk;

    if (fstatvfs(keeper->storage.top, &disk) < 0)
        return error_errno(err, "examine the sandbox's disk");
    usage->disk_free_bytes = disk.f_bavail * disk.f_frsize;
    usage->disk_used_bytes = (disk.f_blocks - disk.f_bfree) * disk.f_frsize;
    usage->disk_free_files = disk.f_ffree;
    usage->limits = keeper->group.limits;
    usage->limits.disk_mb = keeper->storage.size_mb;
    if (cgroup_usage(&keeper->group, call->request.thorough, usage, err) < 0)
        return -1;
    if (!call->request.thorough)
        return cpu_weight_restore(&keeper->weight, &keeper->group, err);
    /* Nothing more is going to be written, so there is no use in waiting. */
    if (!usage->processes && !keeper->storage.is_expendable)
        keeper->sync_at = 0;
    if (cgroup_cached(&keeper->group, &usage->cached_bytes, err) < 0)
        return -1;
    return cpu_weight_update(&keeper->weight, &keeper->group, usage->cpu_us, err);
}

static int on_freeze(struct keeper_call *call, struct error *err)
{
    if (cgroup_freeze(&call->keeper->group, err) < 0)
        return -1;
    call->keeper->frozen = true;
    return 0;
}

static int on_thaw(struct keeper_call *call, struct error *err)
{
    if (cgroup_thaw(&call->keeper->group, err) < 0)
        return -1;
    call->keeper->frozen = false;
    return 0;
}

static int on_mount_skills(struct keeper_call *call, struct error *err)
{
    int mounted;

    if (call->given.count != 1)
        return error_internal(err, "the keeper was given no list of skills");
    mounted =
        skill_mounts_make(&call->keeper->skills, call->given.fd[0], &call->reply.lost_skills, err);
    if (mounted >= 0)
        call->returned = *MSG_FDS(mounted);
    return mounted;
}

static int on_sync(struct keeper_call *call, struct error *err)
{
    if (call->given.count != 1 || !request_is_channel(call->given.fd[0]))
        return error_internal(err, "the keeper was given no channel");
    return start_sync(call->keeper, call->request.thorough, call->given.fd[0], err);
}

static int on_expendable(struct keeper_call *call, struct error *err)
{
    (void)err;
    disk_mount_set_expendable(&call->keeper->storage);
    call->keeper->sync_at = CLOCK_NEVER;
    if (fork_sibling(call->keeper) == 0) {
        disk_mount_stop_flushing(&call->keeper->storage);
        _exit(0);
    }
    return 0;
}

static int on_set_limits(struct keeper_call *call, struct error *err)
{
    if (!request_limits_valid(&call->request.limits))
        return error_internal(err, "the keeper was given limits out of range");
    disk_mount_grow(&call->keeper->storage, call->request.limits.disk_mb);
    return cgroup_limit(&call->keeper->group, &call->request.limits, err);
}

/* The file system is never frozen: a crash would leave it so, and its loop device with it. */
static int on_flush(struct keeper_call *call, struct error *err)
{
    struct keeper *keeper = call->keeper;
    bool freezes = call->request.thorough && !keeper->frozen;
    struct error thawing;
    int result;

    if (freezes && on_freeze(call, err) < 0)
        return -1;
    result = sync_and_trim(keeper, err);
    call->reply.stamp = keeper->storage.trimmed_stamp;
    return freezes && on_thaw(call, result < 0 ? &thawing : err) < 0 ? -1 : result;
}

static int on_stop(struct keeper_call *call, struct error *err)
{
    int result;

    end_processes(call->keeper);
    result = sync_and_trim(call->keeper, err);
    disk_mount_close(&call->keeper->storage);
    return result;
}

static int on_discard(struct keeper_call *call, struct error *err)
{
    const struct launcher_job *job = call->keeper->job;
    int result = 0;

    if (unlinkat(job->shared->disks, job->request.disk, 0) < 0 && errno != ENOENT)
        result = error_errno(err, "delete the sandbox's disk");
    else if (!call->keeper->storage.is_expendable && disk_mount_is_large(&call->keeper->storage))
        disk_mount_stop_flushing(&call->keeper->storage);
    end_processes(call->keeper);
    disk_mount_close(&call->keeper->storage);
    return result;
}

static int on_save_layer(struct keeper_call *call, struct error *err)
{
    struct keeper *keeper = call->keeper;
    struct error discarding;
    int result;

    end_processes(keeper);
    result = layer_save(keeper->job, &call->request, keeper->storage.top, keeper->root_id,
                        &call->reply.layer_bytes, err);
    if (on_discard(call, &discarding) < 0)
        log_error("keeper: %s", discarding.detail);
    return result;
}

static int (*const handlers[WIRE_KEEPER_OPS])(struct keeper_call *call, struct error *err) = {
    [WIRE_USAGE] = on_usage,
    [WIRE_FREEZE] = on_freeze,
    [WIRE_THAW] = on_thaw,
    [WIRE_FLUSH] = on_flush,
    [WIRE_SYNC] = on_sync,
    [WIRE_EXPENDABLE] = on_expendable,
    [WIRE_SET_LIMITS] = on_set_limits,
    [WIRE_STOP] = on_stop,
    [WIRE_DISCARD] = on_discard,
    [WIRE_MOUNT_SKILLS] = on_mount_skills,
    [WIRE_SAVE_LAYER] = on_save_layer,
};

/* False when there is nothing more to serve. */
static bool serve_one(struct keeper *keeper)
{
    int channel = keeper->job->channel;
    struct keeper_call call = {.keeper = keeper};
    struct error err;
    int sent = 0;

    if (keeper->sync_at <= clock_mono_ms())
        sync_if_used(keeper);
    if (msg_receive(channel, &call.request, sizeof(call.request), &call.given, keeper->sync_at,
                    &err) < 0)
        return err.errnum == ETIMEDOUT;
    if (call.request.op >= WIRE_KEEPER_OPS)
        return false;
    /* A request comes before any process starts or is thawed. */
    if (keeper->sync_at == CLOCK_NEVER && !keeper->storage.is_expendable)
        keeper->sync_at = clock_mono_ms() + SYNC_EVERY_MS;
    if (handlers[call.request.op](&call, &call.reply.error) < 0)
        call.reply.outcome = WIRE_FAILED;
    /* So that the disk is free by the time the reply is read. */
    if (keeper->init == 0)
        scope_close(&keeper->storage.disk);
    if (!call.request.unanswered)
        sent =
            msg_send(channel, &call.reply, sizeof(call.reply), &call.returned, CLOCK_NEVER, &err);
    msg_close_fds(&call.given);
    msg_close_fds(&call.returned);
    return sent == 0 && keeper->init > 0;
}

static int send_launched(struct keeper *keeper, struct error *err)
{
    struct wire_reply reply = {.launched.layers_dropped = keeper->layers_dropped};
    AUTO_FD int control = TAKE_FD(keeper->control);
    AUTO_FD int listener = keeper->network.listener, resolver = keeper->network.resolver;

    return msg_send(keeper->job->channel, &reply, sizeof(reply),
                    MSG_FDS(control, keeper->init_fd, listener, resolver), CLOCK_NEVER, err);
}

int keeper_run(const struct launcher_job *job, struct error *err)
{
    struct keeper keeper = {.job = job,
                            .init_fd = -1,
                            .user_namespace = -1,
                            .control = -1,
                            .image_lock = -1,
                            .storage = DISK_MOUNT_NONE,
                            .sync_at = CLOCK_NEVER};
    struct error unsaved;
    int result;

    prctl(PR_SET_NAME, "alcove-keeper");
    result = launch(&keeper, err) < 0 ? -1 : send_launched(&keeper, err);
    while (result == 0 && serve_one(&keeper))
        continue;
    end_processes(&keeper);
    if (keeper.storage.top >= 0 && disk_mount_sync(&keeper.storage, &unsaved) < 0)
        log_error("keeper: %s", unsaved.detail);
    if (result < 0 && job->request.new_disk && keeper.storage.disk >= 0)
        unlinkat(job->shared->disks, job->request.disk, 0);
    disk_mount_close(&keeper.storage);
    return result;
}
