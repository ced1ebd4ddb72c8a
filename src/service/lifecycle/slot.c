#include "alcove/service/lifecycle/slot.h"

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/daemon/scheduler.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/monitor.h"

struct computers *computer_new_registry(void)
{
    struct computers *all = NEW(struct computers);

    pthread_mutex_init(&all->lock, NULL);
    pthread_cond_init(&all->freed, NULL);
    return all;
}

static struct computer **bucket_of(struct service *service, int64_t conversation)
{
    return &service->computers->buckets[(uint64_t)conversation % COMPUTER_BUCKETS];
}

static struct computer *look_up(struct service *service, int64_t conversation)
{
    struct computer *computer = conversation ? *bucket_of(service, conversation) : NULL;

    while (computer && computer->conversation != conversation)
        computer = computer->next;
    return computer;
}

struct computer *computer_hold(struct service *service, const char *workspace, int64_t conversation)
{
    LOCK(&service->computers->lock);
    struct computer *computer = look_up(service, conversation);

    if (!computer) {
        computer = NEW(struct computer);
        *computer = (struct computer){.service = service,
                                      .conversation = conversation,
                                      .copy_lock = PTHREAD_MUTEX_INITIALIZER,
                                      .editing = PTHREAD_MUTEX_INITIALIZER,
                                      .lock = PTHREAD_MUTEX_INITIALIZER,
                                      .next = *bucket_of(service, conversation)};
        computer_note_call(computer);
        TEXT_COPY(computer->workspace, workspace);
        *bucket_of(service, conversation) = computer;
    }
    computer->holders++;
    return computer;
}

struct computer *computer_hold_again(struct computer *computer)
{
    LOCK(&computer->service->computers->lock);

    computer->holders++;
    return computer;
}

struct computer *computer_find(struct service *service, int64_t conversation)
{
    LOCK(&service->computers->lock);
    struct computer *computer = look_up(service, conversation);

    if (computer)
        computer->holders++;
    return computer;
}

void computer_release(struct computer *computer)
{
    if (!computer)
        return;

    LOCK(&computer->service->computers->lock);
    struct computer **link = bucket_of(computer->service, computer->conversation);

    if (--computer->holders > 0 || computer->sandbox)
        return;
    while (*link != computer)
        link = &(*link)->next;
    *link = computer->next;
    json_decref(computer->image);
    free(computer->meter);
    free(computer);
}

pthread_mutex_t *computer_lock(struct computer *computer)
{
    computer->waiting++;
    pthread_mutex_lock(&computer->lock);
    computer->waiting--;
    return &computer->lock;
}

struct sandbox *computer_hold_sandbox(struct computer *computer)
{
    LOCK(&computer->service->computers->lock);

    return computer->sandbox ? sandbox_hold(computer->sandbox) : NULL;
}

struct computer **computer_hold_all(struct service *service)
{
    struct computer **held;
    size_t count = 0;
    LOCK(&service->computers->lock);

    COMPUTER_EACH (computer, service->computers)
        count++;
    held = mem_zero(count + 1, sizeof(struct computer *));
    COMPUTER_EACH (computer, service->computers) {
        computer->holders++;
        held[--count] = computer;
    }
    return held;
}

void computer_release_all(struct computer **all)
{
    for (struct computer **at = all; *at; at++)
        computer_release(*at);
    free(all);
}

json_t *computer_live_config(struct service *service, int64_t conversation)
{
    LOCK(&service->computers->lock);
    const struct computer *computer = look_up(service, conversation);

    return computer ? json_incref(computer->config) : NULL;
}

/* Gives whether it is running, in which case its row gets the time when that ends. */
static bool touch_in_memory(struct service *service, int64_t conversation)
{
    LOCK(&service->computers->lock);
    struct computer *computer = look_up(service, conversation);

    if (computer) {
        computer_note_call(computer);
        janitor_expect_idle(computer); /* its programs are measured before the old deadline */
    }
    return computer && computer->sandbox && !computer->paused;
}

void computer_touch(struct service *service, int64_t conversation)
{
    struct error err;

    if (!touch_in_memory(service, conversation) &&
        db_exec(service->db, &err, "UPDATE sandboxes SET used_at = ? WHERE conversation = ?",
                clock_wall_ms(), conversation) < 0)
        log_warn("note the use of a sandbox: %s", err.detail);
}

void computer_note_call(struct computer *computer)
{
    computer->used_at = computer->called_at = clock_wall_ms();
    computer->load = (struct computer_load){0};
}

void computer_note_pause(struct computer *computer, bool when_idle)
{
    LOCK(&computer->service->computers->lock);

    computer->paused_when_idle = computer->paused && when_idle;
}

void computer_note_desktop(struct computer *computer)
{
    computer_lock(computer);
    pthread_mutex_lock(&computer->service->computers->lock);
    computer->desktop_used |= computer->sandbox != NULL;
    janitor_expect_idle(computer);
    pthread_mutex_unlock(&computer->service->computers->lock);
    pthread_mutex_unlock(&computer->lock);
}

bool computer_is_paused(struct service *service, int64_t conversation)
{
    LOCK(&service->computers->lock);
    const struct computer *computer = look_up(service, conversation);

    return computer && computer->paused;
}

bool computer_is_busy(struct computer *computer)
{
    LOCK(&computer->service->computers->lock);

    return computer->busy > 0;
}

bool computer_is_in(const struct computer *computer, const char *workspace)
{
    return !workspace || text_equal(computer->workspace, workspace);
}

int64_t computer_memory_bytes(const struct computer *computer)
{
    return (int64_t)(computer->usage.memory_bytes - computer->usage.cached_bytes);
}

int64_t computer_last_use(struct computer *computer)
{
    LOCK(&computer->service->computers->lock);

    return computer->used_at;
}

int computer_refuse_during_run(struct computer *computer, struct error *err)
{
    LOCK(&computer->service->computers->lock);

    if (computer->foreground)
        return error_set(err, ERROR_CONFLICT, "conversation_busy",
                         "a run is going on; wait for it or cancel it first");
    return 0;
}

static void set(struct computer *computer, struct sandbox *sandbox, json_t *config, bool paused)
{
    AUTO(sandbox_release)
    struct sandbox *old = computer->sandbox == sandbox ? NULL : computer->sandbox;
    AUTO_JSON json_t *old_config = computer->config;
    LOCK(&computer->service->computers->lock);

    computer->sandbox = sandbox;
    computer->config = json_incref(config);
    computer->paused = paused;
    computer->paused_when_idle &= paused;
    computer->counted = sandbox != NULL;
    computer->retry_at = 0;
    if (sandbox) {
        janitor_expect_idle(computer);
        monitor_watch(computer);
    } else {
        computer->usage = (struct sandbox_usage){0};
        computer->unwritten_bytes = computer->slack_bytes = 0;
        computer->grew = computer->desktop_used = false;
        computer->measure_at = 0;
        pthread_cond_broadcast(&computer->service->computers->freed);
    }
}

void computer_set(struct computer *computer, struct sandbox *sandbox, json_t *config, bool paused)
{
    set(computer, sandbox, config, paused);
    if (paused)
        run_notice_pause_all(computer->service, computer->conversation);
}

static int find_conversation(const struct computer *computer, struct error *err)
{
    return db_int(computer->service->db, &(int64_t){0}, err,
                  "SELECT 1 FROM conversations WHERE serial = ?", computer->conversation);
}

int computer_blame_deletion(const struct computer *computer, struct error *err)
{
    if (computer->conversation && find_conversation(computer, &(struct error){0}) == 0)
        return conversation_gone(err);
    return -1;
}

void computer_end_deleted(struct service *service, int64_t conversation)
{
    AUTO(computer_release) struct computer *computer = computer_find(service, conversation);

    if (!computer)
        return;
    run_stop_all(service, conversation, RUN_CANCELLED);

    COMPUTER_LOCK(computer);

    lifecycle_end(computer, false);
}

int computer_drop_deleted(struct service *service, const char *workspace, struct error *err)
{
    janitor_expect_scrub(service);
    return run_stop_deleted(service, workspace, err);
}
