#include "alcove/service/execution/run_job.h"

#include <signal.h>
#include <string.h>

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/sandbox/context.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/execution/run_context.h"
#include "alcove/service/execution/run_show.h"
#include "alcove/service/execution/run_store.h"
#include "alcove/service/execution/turn.h"
#include "alcove/service/lifecycle/output_delivery.h"
#include "alcove/service/network/preview_address.h"
#include "alcove/service/outputs/artifact.h"
#include "alcove/service/runs/console.h"
#include "service/execution/run_io.h"
#include "service/lifecycle/protect.h"
#include "service/lifecycle/secret_inject.h"
#include "service/slots/durable.h"

#define START_ATTEMPTS 3
#define NEARLY_FULL_BYTES (2U << 20) /* a write can fail with that much free */
#define NO_SPACE "o space left on device"
#define NOTABLE_THROTTLING_MS 100
#define LAST_WORDS_CHARS 200 /* of each stream, at up to four bytes each in a notice */
#define OWN_TURN_TAG (UINT64_C(1) << 62)

void run_job_free(struct run_job *job)
{
    if (!job)
        return;
    output_delivery_cancel_run(&job->lease, &job->writer);
    lease_release(&job->lease);
    run_request_release_plan(&job->plan);
    config_unref(job->config);
    json_decref(job->skill);
    json_decref(job->early_artifacts);
    free(job->sandbox_user);
    conversation_free(job->conversation);
    run_unregister(job->run);
    run_unref(job->run);
    free(job);
}

/* Processes are tagged with their turn, so that they can be ended with it. */
static uint64_t tag_of(const struct run *run)
{
    return run->turn ? (uint64_t)run->turn : OWN_TURN_TAG | (uint64_t)run->audit;
}

/* All that it leaves is killed at its end. */
static bool is_own_turn(const struct run_job *job)
{
    return !job->run->turn && !job->own_shell && job->lease.config->end_processes_with_turn;
}

static int take_lease(struct run_job *job, struct error *err)
{
    const struct run *run = job->run;

    if (job->throwaway)
        return lease_again(job->throwaway, job->config, LEASE_RUN, &job->lease, err);
    return lease_take(run->service, run->caller.workspace, run->conversation, job->config,
                      LEASE_RUN, &job->lease, err);
}

/* The configuration's variables, then the secrets, then the run's own. A trial gets no secret. */
static json_t *gather_variables(struct run_job *job, struct error *err)
{
    struct run *run = job->run;
    AUTO_JSON json_t *environment = json_object(), *secrets = NULL;
    struct secret_inject_params params = {&run->caller, job->skill, environment, NULL};

    json_object_update(environment, job->lease.config->env);
    json_object_update(environment, doc_get(run->body, "env"));
    if (!job->throwaway && !(secrets = secret_inject_variables(&job->lease, &params, err)))
        return NULL;
    json_object_update(environment, secrets);
    json_object_update(environment, doc_get(run->body, "env"));
    run_set_mask(run, sandbox_mask(job->lease.sandbox));
    return TAKE(environment);
}

static int launch(struct run_job *job, const struct sandbox_program *program, struct error *err)
{
    if (doc_get(job->run->body, "context"))
        return run_context_start(job, program, err);
    return job->lease.sandbox->ops->spawn(job->lease.sandbox, program, &job->process, err);
}

/* A turn ends under the slot's lock, so it either finds the process, or is found to be over. */
static int launch_within_turn(struct run_job *job, const struct sandbox_program *program,
                              struct error *err)
{
    SLOT_LOCK(job->lease.slot);

    if (protect_check_turn(job->run->service->db, job->run->turn, err) < 0 ||
        protect_reconcile(job->lease.slot, err) < 0)
        return -1;
    return launch(job, program, err);
}

static int try_start(struct run_job *job, struct error *err)
{
    struct run *run = job->run;
    struct sandbox_program program = job->plan.program;
    AUTO_JSON json_t *environment = NULL;
    struct sandbox *sandbox;

    if (take_lease(job, err) < 0 || !(environment = gather_variables(job, err)))
        return -1;
    sandbox = job->lease.sandbox;
    if ((!job->own_shell && output_delivery_before_run(&job->lease, run, &job->writer, err) < 0) ||
        sandbox->ops->usage(sandbox, false, &job->usage_before, err) < 0)
        return -1;
    job->stamp_before = durable_stamp(sandbox);
    if (job->plan.skill_folder)
        doc_set_text(environment, "SKILL_DIR", job->plan.skill_folder);
    program.environment = environment;
    program.tag = tag_of(run);
    program.user = job->sandbox_user;
    program.wants_pid = run->console != NULL;
    if (run->console)
        program.terminal = console_shape(run->console).terminal;
    if (sandbox->ops->network_cursor)
        job->network_cursor = sandbox->ops->network_cursor(sandbox);
    job->started_at = clock_mono_ms();
    if (run->turn && job->lease.config->end_processes_with_turn)
        return launch_within_turn(job, &program, err);
    return launch(job, &program, err);
}

static void pass_notices_on(struct run_job *job)
{
    struct sandbox_slot *slot = job->lease.slot;
    AUTO_JSON json_t *notices = NULL;

    slot_lock(slot);
    notices = slot_take_notices(slot);
    slot_unlock(slot);
    DOC_EACH (notice, notices)
        run_notice(job->run, doc_text(notice, "code"), "%s", doc_text(notice, "detail"));
}

int run_job_start(struct run_job *job, struct error *err)
{
    /* The next lease rebuilds a sandbox that has died. */
    for (int attempt = 1; try_start(job, err) < 0; attempt++) {
        output_delivery_cancel_run(&job->lease, &job->writer);
        lease_release(&job->lease);
        if (attempt == START_ATTEMPTS || !text_equal(err->code, SANDBOX_GONE))
            return -1;
    }
    if (!job->own_shell) /* they are for the model */
        pass_notices_on(job);
    if (job->cell || (is_own_turn(job) && !job->run->in_background))
        job->awaits_servers = false;
    if (job->run->in_background)
        lease_change(&job->lease, job->own_shell ? LEASE_FILES : LEASE_IDLE);
    if (job->run->console)
        console_attach(job->run->console, job->process.pid, job->run->wake_fd);
    return 0;
}

/* Gives whether the memory limit killed anything. The limits are the whole sandbox's. */
static bool notice_limits(const struct run_job *job, int64_t duration_ms)
{
    struct sandbox *sandbox = job->lease.sandbox;
    const json_t *limits =
        sandbox->resources ? sandbox->resources : job->lease.config->resources.doc;
    const struct sandbox_usage *before = &job->usage_before;
    struct sandbox_usage now;
    struct run *run = job->run;
    const struct buf *errors = &run->output[1].text;
    struct error gone;
    int64_t throttled_ms;

    if (sandbox->ops->usage(sandbox, false, &now, &gone) < 0)
        return false;
    throttled_ms = (int64_t)(now.throttled_us - before->throttled_us) / 1000;
    if (now.memory_kills > before->memory_kills)
        run_notice(run, "memory_limit",
                   "A process was killed because the sandbox reached its %g MB of memory "
                   "(resources.memory_mb). Work on less data at a time.",
                   now.memory_mb ? now.memory_mb : doc_number(limits, "memory_mb"));
    if (now.refused_forks > before->refused_forks)
        run_notice(run, "process_limit",
                   "A process or thread could not start because the sandbox reached its limit of "
                   "%g (resources.processes).",
                   doc_number(limits, "processes"));
    if (now.disk_free_bytes < NEARLY_FULL_BYTES || !now.disk_free_files ||
        memmem(buf_text(errors), errors->length, NO_SPACE, strlen(NO_SPACE)))
        run_notice(run, "disk_full",
                   "The sandbox ran out of space. Its disk has %g MB (resources.disk_mb), of which "
                   "%g MB are free now; delete files to make room.",
                   now.disk_mb ? now.disk_mb : doc_number(limits, "disk_mb"),
                   (double)(now.disk_free_bytes >> 20));
    if (throttled_ms >= NOTABLE_THROTTLING_MS && throttled_ms >= duration_ms / 4)
        run_notice(run, "cpu_limit",
                   "The run was slowed by the sandbox's limit of %g CPU cores "
                   "(resources.cpu_cores); more threads or processes won't make it faster.",
                   doc_number(limits, "cpu_cores"));
    return now.memory_kills > before->memory_kills;
}

static enum run_status decide_status(struct run_job *job, enum run_status stopped_as,
                                     const struct sandbox_exit *exit)
{
    int64_t duration_ms = clock_mono_ms() - job->started_at - job->awaited_ms;
    struct run *run = job->run;
    bool memory_kill = notice_limits(job, duration_ms);

    metrics_time(&run->service->metrics.run_times, duration_ms);
    run_note(run, "duration_ms", json_integer(duration_ms));
    if (exit->code >= 0)
        run_note(run, "exit_code", json_integer(exit->code));
    if (exit->signal)
        run_note(run, "signal", json_integer(exit->signal));
    if (exit->code >= 0 || exit->signal)
        run_note(run, "peak_memory_bytes", json_integer((json_int_t)exit->peak_memory_bytes));
    if (stopped_as == RUN_TIMED_OUT)
        run_notice(run, "timeout", "The run and all that it started were ended after %g s.",
                   (double)job->timeout_ms / 1000);
    if (stopped_as != RUN_RUNNING)
        return stopped_as;
    if (job->own_shell && exit->signal == SIGHUP)
        return RUN_CANCELLED;
    /* A shell reports a killed child as 128 plus the signal. */
    if (memory_kill && (exit->signal == SIGKILL || exit->code == 128 + SIGKILL))
        return RUN_OUT_OF_MEMORY;
    return exit->code == 0 ? RUN_SUCCEEDED : RUN_FAILED;
}

static void note_artifacts(const struct run_job *job, json_t *artifacts)
{
    json_t *all = json_array();

    json_array_extend(all, job->early_artifacts);
    json_array_extend(all, artifacts);
    run_note(job->run, "artifacts", all);
}

static int store(const struct run_job *job, enum run_status status, json_t *artifacts,
                 struct error *err)
{
    struct run *run = job->run;
    struct audit_result result = {.outcome = run_statuses[status],
                                  .exited = doc_get(run->record, "exit_code") != NULL,
                                  .exit_code = (int)doc_int(run->record, "exit_code"),
                                  .duration_ms = doc_int(run->record, "duration_ms")};
    AUTO_TX struct db *tx = db_begin(run->service->db, err);
    /* Nobody may ever read how a background run ended, so it gives no artifacts but its own. */
    enum artifact_audience scope = run->in_background ? ARTIFACT_OF_RUN : ARTIFACT_OF_NO_OTHER;
    int kept;

    if (!tx)
        return -1;
    if (artifacts && run->conversation) {
        if (artifact_report(tx, job->conversation, scope, run->id, artifacts, err) < 0)
            return -1;
        note_artifacts(job, artifacts);
    }
    result.artifacts = artifacts ? doc_get(run->record, "artifacts") : NULL;
    kept = run_store_update(tx, run, status, err);
    if (kept < 0 || (*run->caller.turn && turn_touch(tx, run->turn, err) < 0) ||
        (status != RUN_RUNNING && audit_finish(tx, run->audit, &result, err) < 0))
        return -1;
    if (!kept) /* its conversation has been deleted */
        run_note(run, "artifacts", json_array());
    return db_commit(tx, DB_FAST, err);
}

static void record(const struct run_job *job, enum run_status status, json_t *artifacts)
{
    struct run *run = job->run;
    struct error err;

    if (artifacts)
        note_artifacts(job, artifacts);
    if (store(job, status, artifacts, &err) == 0)
        return;
    log_error("record the run %s: %s", run->id, err.detail);
    run_notice(run, "not_recorded", "The result could not be stored: %s", err.detail);
}

static void add_notice(void *run, const char *code, const char *detail)
{
    run_notice(run, code, "%s", detail);
}

static void sync_files(const struct run_job *job)
{
    struct error err;

    if (durable_after_run(job->lease.slot, job->lease.sandbox, job->stamp_before, &err) < 0 &&
        !text_equal(err.code, SANDBOX_GONE))
        run_notice(
            job->run, "files_not_saved",
            "Files that were just written may be lost, and the sandbox's programs will end: %s",
            err.detail);
}

static void notice_network(struct run_job *job)
{
    struct sandbox *sandbox = job->lease.sandbox;

    if (sandbox->ops->network_notices)
        sandbox->ops->network_notices(sandbox, job->network_cursor, add_notice, job->run);
}

/* Its reply gets what an end would have given it, and the run goes on in the background. */
static void leave_serving(struct run_job *job, const struct observation *seen)
{
    struct run *run = job->run;
    AUTO_JSON json_t *artifacts = NULL;

    job->served_port = seen->port;
    notice_network(job);
    sync_files(job);
    artifacts = output_delivery_after_run(&job->lease, &job->writer);
    preview_address_note_ports(run);
    run_notice(run, "left_serving",
               "It only waits for requests on port %u, so it was left running in the background. "
               "To stop it, as before starting it again: `kill -- -%u`.",
               seen->port, seen->first_pid);
    run_note(run, "background", json_true());
    record(job, RUN_RUNNING, artifacts);
    job->early_artifacts = TAKE(artifacts);
    run->in_background = true;
    /* It fails only if the sandbox has gone, which ends the run. */
    output_delivery_before_run(&job->lease, run, &job->writer, &(struct error){0});
    lease_change(&job->lease, LEASE_IDLE);
    run_settle(run);
}

static const char *last_words(const json_t *texts, const char *stream)
{
    const char *text = json_string_value(doc_get(texts, stream));
    size_t length = strlen(text);

    return text + length - text_tail(text, length, LAST_WORDS_CHARS);
}

/* The model has had its reply, so the next run tells it, unless somebody stopped the program. */
static void tell_of_servers_end(const struct run_job *job, enum run_status status,
                                const struct sandbox_exit *exit)
{
    int number = exit->signal ? exit->signal : exit->code - 128;
    bool was_stopped = number == SIGTERM || number == SIGKILL || number == SIGINT;
    AUTO_JSON json_t *texts = NULL;
    AUTO_FREE char *detail = NULL;
    struct error err;

    if (status != RUN_SUCCEEDED && status != RUN_OUT_OF_MEMORY &&
        (status != RUN_FAILED || was_stopped))
        return;
    texts = run_show_texts(job->run);
    detail =
        mem_printf("The program that was left running on port %u has %s (exit code %d). The "
                   "end of its output:\n%s%s",
                   job->served_port, status == RUN_OUT_OF_MEMORY ? "run out of memory" : "ended",
                   number + 128, last_words(texts, "stdout"), last_words(texts, "stderr"));

    SLOT_LOCK(job->lease.slot);

    if (slot_add_notice(job->lease.slot, "server_ended", detail, &err) < 0)
        log_warn("note the end of the run %s: %s", job->run->id, err.detail);
}

static void end(struct run_job *job)
{
    struct sandbox *sandbox = job->lease.sandbox;
    AUTO_JSON json_t *artifacts = NULL;
    struct sandbox_exit exit;
    struct error gone; /* the sandbox, and then so are its processes */
    enum run_status status = run_io_end(TAKE(job->io), &exit);

    lease_change(&job->lease, LEASE_RUN);
    status = decide_status(job, status, &exit);
    notice_network(job);
    if (is_own_turn(job))
        sandbox->ops->kill_tagged(sandbox, tag_of(job->run), &gone);
    sync_files(job);
    if (!job->own_shell) {
        artifacts = output_delivery_after_run(&job->lease, &job->writer);
        preview_address_note_ports(job->run);
    }
    record(job, status, artifacts);
    if (job->served_port)
        tell_of_servers_end(job, status, &exit);
    if (job->cell)
        context_forget(TAKE(job->cell), &job->process);
    else
        sandbox->ops->forget(sandbox, &job->process);
    /* Before anyone hears of the end, so that their next call finds the sandbox idle. */
    lease_release(&job->lease);
    run_end(job->run, status);
}

bool run_job_finish(struct run_job *job)
{
    const struct observation *server;

    if (!job->io)
        job->io = run_io_begin(job);
    if ((server = run_io_follow(job->io)))
        leave_serving(job, server);
    else
        end(job);
    return !server;
}

void run_job_end_unstarted(struct run_job *job, enum run_status status)
{
    record(job, status, NULL);
    run_end(job->run, status);
}
