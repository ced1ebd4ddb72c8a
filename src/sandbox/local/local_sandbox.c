#include "sandbox/local/local_sandbox.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <sys/param.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "sandbox/local/local_egress.h"
#include "sandbox/local/local_files.h"
#include "sandbox/local/local_spawn.h"
#include "sandbox/wire_codec.h"

#define ENVIRONMENT_MAX 65536
#define DISK_WAIT_MS (30 * 60 * 1000) /* for what checks, copies or flushes a whole disk */

static int ask(int socket, const void *request, size_t size, int extra, struct error *err)
{
    AUTO_FD int ours = -1, theirs = -1;

    if (msg_pair(&ours, &theirs, err) < 0 ||
        msg_send(socket, request, size, extra < 0 ? MSG_FDS(theirs) : MSG_FDS(theirs, extra),
                 clock_mono_ms() + LOCAL_SANDBOX_WAIT_MS, err) < 0)
        return -1;
    return TAKE_FD(ours);
}

int local_sandbox_ask_launcher(const struct local *local,
                               const struct wire_launcher_request *request, struct error *err)
{
    int channel = ask(local->launcher->socket, request, sizeof(*request), -1, err);

    return channel < 0 ? error_wrap(err, "ask the launcher") : channel;
}

int local_sandbox_call_launcher(const struct local *local,
                                const struct wire_launcher_request *request,
                                struct wire_reply *reply, struct error *err)
{
    AUTO_FD int channel = local_sandbox_ask_launcher(local, request, err);

    if (channel < 0)
        return -1;
    return local_sandbox_receive(channel, reply, NULL, clock_mono_ms() + DISK_WAIT_MS, err);
}

int local_sandbox_ask_init(struct local_sandbox *instance, const struct wire_guest_request *request,
                           int extra, struct error *err)
{
    int channel = ask(instance->control, request, sizeof(*request), extra, err);

    return channel < 0 ? local_sandbox_failed(instance, err) : channel;
}

int local_sandbox_receive(int channel, struct wire_reply *reply, struct msg_fds *fds,
                          int64_t deadline_ms, struct error *err)
{
    int result = msg_receive(channel, reply, sizeof(*reply), fds, deadline_ms, err);

    /* A peer that closes with messages unread shows as gone first, and its last word after that. */
    if (result < 0 && err->errnum == EPIPE)
        result = msg_receive(channel, reply, sizeof(*reply), fds, 0, err);
    if (result < 0 || reply->outcome != WIRE_FAILED)
        return result;
    *err = reply->error;
    error_sanitize(err);
    err->errnum = 0; /* so that it is not taken for a failure of the channel */
    return -1;
}

int local_sandbox_call_init(struct local_sandbox *instance,
                            const struct wire_guest_request *request, int extra,
                            struct wire_reply *reply, struct msg_fds *returned, struct error *err)
{
    AUTO_FD int channel = local_sandbox_ask_init(instance, request, extra, err);

    if (channel < 0)
        return -1;
    if (local_sandbox_receive(channel, reply, returned, clock_mono_ms() + LOCAL_SANDBOX_WAIT_MS,
                              err) < 0)
        return local_sandbox_failed(instance, err);
    return 0;
}

int local_sandbox_failed(struct local_sandbox *instance, struct error *err)
{
    if (err->errnum == ETIMEDOUT || err->errnum == EBADMSG) {
        log_warn("giving up the sandbox on the disk %s, whose init or keeper %s",
                 instance->sandbox.disk,
                 err->errnum == ETIMEDOUT ? "did not answer in time" : "gave a wrong answer");
        instance->dead = true;
    } else if (err->errnum != EPIPE) {
        return -1;
    }
    return sandbox_gone(err);
}

/* The launcher gives the warm interpreter the same. */
static int read_image(struct local_sandbox *instance, struct error *err)
{
    static const char *const variables[] = {WIRE_VARIABLES};
    static const char *const thread_variables[] = {WIRE_THREAD_VARIABLES};
    AUTO_FREE char *path = mem_printf("images/%s", instance->spec.image);
    AUTO_FD int image = fs_open_dir(instance->local->launcher->templates, path, err);
    AUTO_BUF struct buf lines = BUF_INIT(ENVIRONMENT_MAX);

    if (image < 0 || fs_read_file(image, "env", &lines, err) < 0)
        return error_wrap(err, "read the template");
    for (char *rest = lines.data, *line; (line = strsep(&rest, "\n"));)
        wire_codec_set_variable(instance->environment, line);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        wire_codec_set_variable(instance->environment, variables[i]);
    for (size_t i = 0; i < COUNT_OF(thread_variables); i++)
        json_object_set_new(instance->environment, thread_variables[i],
                            json_sprintf("%u", wire_cpu_count(&instance->spec.limits)));
    instance->can_be_warm = faccessat(image, "warm", F_OK, 0) == 0;
    return 0;
}

static int launch(struct local_sandbox *instance, bool new_disk, struct error *err)
{
    struct wire_launcher_request request = {
        .op = WIRE_LAUNCH, .new_disk = new_disk, .limits = instance->spec.limits};
    AUTO_FDS struct msg_fds fds = {0};
    struct wire_reply reply;

    TEXT_COPY(request.image, instance->spec.image);
    TEXT_COPY(request.packages, instance->spec.packages);
    TEXT_COPY(request.disk, instance->sandbox.disk);
    instance->keeper = local_sandbox_ask_launcher(instance->local, &request, err);
    if (instance->keeper < 0 || local_sandbox_receive(instance->keeper, &reply, &fds,
                                                      clock_mono_ms() + DISK_WAIT_MS, err) < 0)
        return error_wrap(err, "start a sandbox");
    if (fds.count != WIRE_SANDBOX_FDS)
        return error_internal(err, "the launcher gave an incomplete sandbox");
    instance->control = TAKE_FD(fds.fd[WIRE_FD_CONTROL]);
    instance->init = TAKE_FD(fds.fd[WIRE_FD_INIT]);
    instance->listener = TAKE_FD(fds.fd[WIRE_FD_LISTENER]);
    instance->resolver = TAKE_FD(fds.fd[WIRE_FD_RESOLVER]);
    instance->sandbox.packages_lost = reply.launched.layers_dropped;
    return 0;
}

struct local_sandbox *local_sandbox_launch(struct local *local, const struct spec *spec,
                                           const char *disk, struct error *err)
{
    struct local_sandbox *instance = NEW(struct local_sandbox);

    *instance =
        (struct local_sandbox){.sandbox = sandbox_make(local->driver.ops, false),
                               .local = local,
                               .spec = *spec,
                               .environment = json_object(),
                               .control = -1,
                               .init = -1,
                               .listener = -1,
                               .resolver = -1,
                               .keeper_lock = LOCK_INIT(LOCK_KEEPER),
                               .keeper = -1,
                               .diagnostics_lock = LOCK_INIT(LOCK_DIAGNOSTICS),
                               .diagnostics = -1,
                               .lock = LOCK_INIT(LOCK_LOCAL_SANDBOX),
                               .spares = {-1, -1},
                               .disk_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    TEXT_COPY(instance->sandbox.image, spec->image);
    if (disk)
        TEXT_COPY(instance->sandbox.disk, disk);
    else
        id_new_in(local->id_prefix, instance->sandbox.disk);
    if (read_image(instance, err) < 0 || launch(instance, !disk, err) < 0) {
        local_sandbox_free(&instance->sandbox);
        return NULL;
    }
    return instance;
}

int local_sandbox_call_keeper(struct local_sandbox *instance,
                              const struct wire_keeper_request *request,
                              const struct msg_fds *given, struct wire_reply *reply,
                              struct msg_fds *returned, struct error *err)
{
    LOCK(&instance->keeper_lock);
    int64_t deadline =
        clock_mono_ms() + (request->op >= WIRE_SET_LIMITS ? DISK_WAIT_MS : LOCAL_SANDBOX_WAIT_MS);

    /* A keeper signs off with a message that would be taken for an answer. */
    if (instance->keeper_stopped)
        return sandbox_gone(err);
    instance->keeper_stopped = request->op >= WIRE_STOP;
    if (msg_send(instance->keeper, request, sizeof(*request), given, deadline, err) == 0 &&
        local_sandbox_receive(instance->keeper, reply, returned, deadline, err) == 0)
        return 0;
    instance->stop_failed = request->op == WIRE_STOP;
    /* A late reply would be taken for the next one's. This also makes the keeper clean up. */
    if (err->errnum) {
        instance->dead = true;
        shutdown(instance->keeper, SHUT_RDWR);
    }
    return local_sandbox_failed(instance, err);
}

static int tell_keeper(struct sandbox *sandbox, enum wire_keeper_op op, struct error *err)
{
    struct wire_reply reply;

    return local_sandbox_call_keeper(local_sandbox_of(sandbox),
                                     &(struct wire_keeper_request){.op = op}, NULL, &reply, NULL,
                                     err);
}

int local_sandbox_close(struct sandbox *sandbox, bool keep_disk, struct error *err)
{
    struct local_sandbox *instance = local_sandbox_of(sandbox);

    instance->dead = true;
    local_sandbox_lock_disk(instance, true);
    local_files_revoke_all(instance);
    local_sandbox_unlock_disk(instance);
    if (tell_keeper(sandbox, keep_disk ? WIRE_STOP : WIRE_DISCARD, err) == 0)
        return 0;
    return keep_disk ? -1 : sandbox->ops->delete_disk(&instance->local->driver, sandbox->disk, err);
}

void local_sandbox_free(struct sandbox *sandbox)
{
    struct local_sandbox *instance = local_sandbox_of(sandbox);

    local_spawn_drop_spares(instance);
    local_egress_release(instance);
    scope_close(&instance->diagnostics);
    scope_close(&instance->control);
    scope_close(&instance->init);
    scope_close(&instance->keeper);
    json_decref(instance->environment);
    free(instance);
}

bool local_sandbox_alive(struct sandbox *sandbox)
{
    struct local_sandbox *instance = local_sandbox_of(sandbox);
    /* With no events asked for, only a hang-up shows. */
    struct pollfd ends[] = {{.fd = instance->control}, {.fd = instance->keeper}};

    return !instance->dead && poll(ends, COUNT_OF(ends), 0) <= 0;
}

int local_sandbox_pause(struct sandbox *sandbox, struct error *err)
{
    local_spawn_drop_spares(local_sandbox_of(sandbox));
    if (tell_keeper(sandbox, WIRE_FREEZE, err) < 0)
        return -1;
    local_sandbox_of(sandbox)->paused = true;
    return 0;
}

int local_sandbox_resume(struct sandbox *sandbox, struct error *err)
{
    if (tell_keeper(sandbox, WIRE_THAW, err) < 0)
        return -1;
    local_sandbox_of(sandbox)->paused = false;
    return 0;
}

/* After a failed write the disk needs repair, which it gets when the sandbox is started again. */
static int fail_to_write(struct local_sandbox *instance, struct error *err)
{
    instance->dead |= err->kind == ERROR_NO_SPACE;
    if (instance->stop_failed)
        return error_set(err, ERROR_NO_SPACE, "no_space",
                         "the sandbox was stopped, and its files could not be written to its disk");
    return -1;
}

static int sync_disk(struct sandbox *sandbox, bool thorough, struct error *err)
{
    const struct wire_keeper_request request = {.op = WIRE_SYNC, .thorough = thorough};
    struct local_sandbox *instance = local_sandbox_of(sandbox);
    AUTO_FD int ours = -1, theirs = -1;
    struct wire_reply reply;

    if (msg_pair(&ours, &theirs, err) < 0)
        return -1;
    if (local_sandbox_call_keeper(instance, &request, MSG_FDS(theirs), &reply, NULL, err) < 0)
        return fail_to_write(instance, err);
    scope_close(&theirs);
    if (local_sandbox_receive(ours, &reply, NULL, clock_mono_ms() + DISK_WAIT_MS, err) == 0)
        return 0;
    return err->errnum ? local_sandbox_failed(instance, err) : fail_to_write(instance, err);
}

int local_sandbox_sync(struct sandbox *sandbox, struct error *err)
{
    return sync_disk(sandbox, true, err);
}

int local_sandbox_sync_names(struct sandbox *sandbox, struct error *err)
{
    return sync_disk(sandbox, false, err);
}

/* The keeper serves nothing else while it flushes, so most is written before. */
int local_sandbox_flush_and_stamp(struct local_sandbox *instance, bool frozen, int64_t *stamp,
                                  struct error *err)
{
    const struct wire_keeper_request request = {.op = WIRE_FLUSH, .thorough = frozen};
    struct wire_reply reply = {0};
    int result;

    if (local_sandbox_sync(&instance->sandbox, err) < 0)
        return -1;
    instance->flushing++;
    result = local_sandbox_call_keeper(instance, &request, NULL, &reply, NULL, err);
    instance->flushing--;
    if (result < 0)
        return fail_to_write(instance, err);
    *stamp = reply.stamp;
    return 0;
}

int local_sandbox_flush(struct sandbox *sandbox, struct error *err)
{
    return local_sandbox_flush_and_stamp(local_sandbox_of(sandbox), false, &(int64_t){0}, err);
}

void local_sandbox_make_expendable(struct local_sandbox *instance)
{
    static const struct wire_keeper_request request = {.op = WIRE_EXPENDABLE, .unanswered = true};
    struct error gone; /* which the next call finds */
    LOCK(&instance->keeper_lock);

    msg_send(instance->keeper, &request, sizeof(request), NULL, 0, &gone);
}

struct wire_limits local_sandbox_limits_of(const struct config *config)
{
    return (struct wire_limits){.cpu_milli = (uint32_t)lround(config->resources.cpu_cores * 1000),
                                .memory_mb = (uint32_t)config->resources.memory_mb,
                                .processes = (uint32_t)config->resources.processes,
                                .disk_mb = (uint32_t)config->resources.disk_mb};
}

int local_sandbox_set_resources(struct sandbox *sandbox, const struct config *config,
                                struct error *err)
{
    const struct wire_keeper_request request = {.op = WIRE_SET_LIMITS,
                                                .limits = local_sandbox_limits_of(config)};
    struct wire_reply reply;

    return local_sandbox_call_keeper(local_sandbox_of(sandbox), &request, NULL, &reply, NULL, err);
}

bool local_sandbox_is_flushing(struct sandbox *sandbox)
{
    return local_sandbox_of(sandbox)->flushing > 0;
}

int local_sandbox_usage(struct sandbox *sandbox, bool thorough, struct sandbox_usage *usage,
                        struct error *err)
{
    struct wire_reply reply = {0};
    struct wire_keeper_request request = {.op = WIRE_USAGE, .thorough = thorough};
    const struct wire_usage *reported = &reply.usage;

    if (local_sandbox_call_keeper(local_sandbox_of(sandbox), &request, NULL, &reply, NULL, err) < 0)
        return -1;
    *usage =
        (struct sandbox_usage){.cpu_us = reported->cpu_us,
                               .throttled_us = reported->throttled_us,
                               .memory_bytes = reported->memory_bytes,
                               .cached_bytes = MIN(reported->cached_bytes, reported->memory_bytes),
                               .memory_kills = reported->memory_kills,
                               .processes = reported->processes,
                               .refused_forks = reported->refused_forks,
                               .disk_free_bytes = reported->disk_free_bytes,
                               .disk_free_files = reported->disk_free_files,
                               .disk_used_bytes = reported->disk_used_bytes,
                               .memory_mb = reported->limits.memory_mb,
                               .disk_mb = reported->limits.disk_mb};
    return 0;
}

/* The cgroup counts spares as processes, so init is asked. It answers while they are frozen too. */
int local_sandbox_activity(struct sandbox *sandbox, struct sandbox_activity *activity,
                           struct error *err)
{
    static const struct wire_guest_request request = {.op = WIRE_COUNT_PROGRAMS};
    struct sandbox_usage usage;
    struct wire_reply reply;

    if (local_sandbox_call_init(local_sandbox_of(sandbox), &request, -1, &reply, NULL, err) < 0 ||
        local_sandbox_usage(sandbox, true, &usage, err) < 0)
        return -1;
    *activity = (struct sandbox_activity){usage.cpu_us, reply.usage.processes > 0};
    return 0;
}

struct local_sandbox *local_sandbox_lock_disk(struct local_sandbox *instance, bool exclusive)
{
    lock_note_take(&instance->disk_lock, LOCK_LOCAL_DISK);
    (exclusive ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&instance->disk_lock);
    return instance;
}

void local_sandbox_unlock_disk(struct local_sandbox *instance)
{
    lock_note_release(&instance->disk_lock);
    pthread_rwlock_unlock(&instance->disk_lock);
}
