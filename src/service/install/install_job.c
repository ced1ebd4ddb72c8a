#include "alcove/service/install/install_job.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "service/core/task.h"
#include "service/core/wakeup.h"

#define MOST_IN_STAGE 4
#define QUEUE_CHECK_MS 500
#define PAUSE_CHECK_MS 50
#define LINE_MAX_BYTES 8192
#define WANTED " WHERE serial = ? AND attempt = ? AND status = 'installing'"

int install_job_recover(struct db *db, struct error *err)
{
    return db_exec(db, err,
                   "UPDATE installations SET status = 'failed', ended_at = ?,"
                   " reason = 'the daemon ended meanwhile; install it again'"
                   " WHERE status = 'installing'",
                   clock_wall_ms());
}

int install_job_check_room(struct service *service, size_t more, struct error *err)
{
    LOCK(&service->install_jobs_lock);

    for (const struct install_job *other = service->install_jobs; other; other = other->next)
        more++;
    if (more > INSTALL_JOB_MAX)
        return error_set(err, ERROR_BUSY, "too_many_installs",
                         "at most %d installs can wait or go on at once; try again later",
                         INSTALL_JOB_MAX);
    return service_check_serving(service, err);
}

struct install_job *install_job_find(struct service *service, const char *id)
{
    LOCK(&service->install_jobs_lock);

    for (struct install_job *job = service->install_jobs; job; job = job->next)
        if (text_equal(job->id, id)) {
            job->refs++;
            return job;
        }
    return NULL;
}

void install_job_unref(struct install_job *job)
{
    if (!job)
        return;
    LOCK(&job->service->install_jobs_lock);

    if (--job->refs > 0)
        return;
    buf_release(&job->log.text);
    json_decref(job->document);
    free(job);
}

bool install_job_await(struct install_job *job, int64_t deadline_ms)
{
    struct lock *lock = &job->service->install_jobs_lock;
    LOCK(lock);

    while (!job->ended && lock_wait(&job->changed, lock, deadline_ms))
        continue;
    return job->ended;
}

int install_job_follow(struct install_job *job, uint64_t *position, int64_t deadline_ms,
                       json_t **text)
{
    struct lock *lock = &job->service->install_jobs_lock;
    LOCK(lock);

    while (!(*text = capture_follow(&job->log, position))) {
        if (job->ended)
            return 0;
        if (!lock_wait(&job->changed, lock, deadline_ms))
            break;
    }
    return 1;
}

json_t *install_job_read_log(struct install_job *job)
{
    LOCK(&job->service->install_jobs_lock);
    bool cut;

    return capture_cut(&job->log, CAPTURE_MAX, &cut);
}

void install_job_log_output(struct install_job *job, const char *bytes, size_t length)
{
    LOCK(&job->service->install_jobs_lock);

    for (size_t at = 0; at < length; at += CAPTURE_CHUNK)
        capture_add(&job->log, bytes + at,
                    length - at < CAPTURE_CHUNK ? length - at : CAPTURE_CHUNK);
    pthread_cond_broadcast(&job->changed);
}

void install_job_log(struct install_job *job, const char *format, ...)
{
    char text[LINE_MAX_BYTES];
    AUTO_FREE char *line = NULL;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    line = mem_printf("==> %s\n", text);
    install_job_log_output(job, line, strlen(line));
}

static int unwanted(struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "install_stopped", "it was stopped");
}

int install_job_check(const struct install_job *job, struct error *err)
{
    int found = !job->installation
                    ? 1
                    : db_exists(job->service->db, err, "SELECT 1 FROM installations" WANTED,
                                job->installation, job->id);

    if (found <= 0)
        return found < 0 ? -1 : unwanted(err);
    return service_check_serving(job->service, err);
}

int install_job_pause(const struct install_job *job, int64_t duration_ms, struct error *err)
{
    int64_t deadline = clock_mono_ms() + duration_ms;

    while (install_job_check(job, err) == 0) {
        int64_t left = deadline - clock_mono_ms();

        if (left <= 0)
            return 0;
        clock_sleep_ms(left < PAUSE_CHECK_MS ? left : PAUSE_CHECK_MS);
    }
    return -1;
}

/* With the list's lock held. */
static bool has_room(const struct install_job *job, enum install_job_stage stage)
{
    unsigned there = 0;

    for (const struct install_job *other = job->service->install_jobs; other; other = other->next) {
        if (other->stage == stage && stage == INSTALL_JOB_PACKAGES && other->config == job->config)
            return false;
        there += other->stage == stage;
    }
    return there < MOST_IN_STAGE;
}

/* With the list's lock held. */
static void leave_stage(struct install_job *job)
{
    if (job->stage == INSTALL_JOB_WAITING)
        return;
    job->stage = INSTALL_JOB_WAITING;
    for (struct install_job *other = job->service->install_jobs; other; other = other->next)
        if (other->stage == INSTALL_JOB_WAITING)
            pthread_cond_broadcast(&other->changed);
}

static bool try_to_enter(struct install_job *job, enum install_job_stage stage, int64_t deadline_ms)
{
    struct lock *lock = &job->service->install_jobs_lock;
    LOCK(lock);

    leave_stage(job);
    while (!has_room(job, stage))
        if (!lock_wait(&job->changed, lock, deadline_ms))
            return false;
    job->stage = stage;
    return true;
}

int install_job_enter(struct install_job *job, enum install_job_stage stage, struct error *err)
{
    for (int tries = 0; !try_to_enter(job, stage, clock_mono_ms() + QUEUE_CHECK_MS); tries++) {
        if (install_job_check(job, err) < 0)
            return -1;
        if (tries == 0)
            install_job_log(job, "Waiting for other installs");
    }
    return install_job_check(job, err);
}

static int set_status(const struct install_job *job, struct db *db, const char *status,
                      const char *reason, struct error *err)
{
    return db_exec(db, err, "UPDATE installations SET status = ?, reason = ?, ended_at = ?" WANTED,
                   status, reason, clock_wall_ms(), job->installation, job->id);
}

int install_job_succeed(const struct install_job *job, struct db *tx, struct error *err)
{
    int changed = job->installation ? set_status(job, tx, "ready", NULL, err) : 1;

    return changed == 0 ? unwanted(err) : changed;
}

static int record_end(struct install_job *job, const char *reason, struct error *err)
{
    AUTO_JSON json_t *log = install_job_read_log(job);
    AUTO_TX struct db *tx = db_begin(job->service->db, err);

    if (!tx || (reason && set_status(job, tx, "failed", reason, err) < 0) ||
        db_exec(tx, err,
                "INSERT OR REPLACE INTO installation_logs"
                " SELECT serial, attempt, ? FROM installations WHERE serial = ? AND attempt = ?",
                DB_BYTES(json_string_value(log), json_string_length(log)), job->installation,
                job->id) < 0)
        return -1;
    return db_commit(tx, DB_FAST, err);
}

static void end(struct install_job *job, const struct error *failure)
{
    const char *reason = failure ? failure->detail : NULL;
    struct install_job **link = &job->service->install_jobs;
    struct error err;

    if (failure && job->service->stopping)
        reason = "the daemon ended meanwhile; install it again";
    install_job_log(job, "%s%s", reason ? "Failed: " : "Ready", reason ? reason : "");
    if (reason && !job->installation)
        log_warn("drop the system packages of an uninstalled skill: %s", reason);
    if (record_end(job, reason, &err) < 0)
        log_error("record an install: %s", err.detail);
    wakeup_all(job->service, 0); /* the skill set before may be unused now */
    lock_take(&job->service->install_jobs_lock);
    leave_stage(job);
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    job->ended = true;
    pthread_cond_broadcast(&job->changed);
    lock_release(&job->service->install_jobs_lock);
    install_job_unref(job);
}

static void work(void *argument)
{
    struct install_job *job = argument;
    struct error err;

    end(job, job->work(job, &err) < 0 ? &err : NULL);
}

void install_job_start(const struct install_job *wanted)
{
    struct install_job *job = NEW(struct install_job), **link = &wanted->service->install_jobs;
    struct error err;

    *job = *wanted;
    job->document = json_deep_copy(wanted->document);
    job->refs = 1;
    job->log = CAPTURE_INIT;
    pthread_cond_init(&job->changed, NULL);
    lock_take(&job->service->install_jobs_lock);
    while (*link)
        link = &(*link)->next;
    *link = job;
    lock_release(&job->service->install_jobs_lock);
    if (task_start(wanted->service->tasks, work, job, &err) < 0)
        end(job, &err);
}
