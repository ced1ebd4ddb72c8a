#include "alcove/service/lifecycle/output_delivery.h"

#include <string.h>

#include "alcove/base/folder_alias.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/lifecycle/make_room.h"
#include "alcove/service/outputs/artifact.h"
#include "alcove/service/slots/capacity.h"
#include "service/core/task.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/slot_start.h"
#include "service/outputs/output_scan.h"
#include "service/outputs/run_folders.h"
#include <sys/param.h>

#define LISTING_WAIT_MS 5000
#define MAX_PASSES (OUTPUT_SCAN_MAX_SEEN / ARTIFACT_MAX_AT_ONCE + 1)

/* Making room stops other sandboxes, so a sandbox that is itself being stopped makes none. */
static int find_room(const struct output_scan *scan, int64_t bytes, struct error *err)
{
    if (scan->trigger < OUTPUT_SCAN_LISTING)
        return (scan->nearby ? make_room : make_room_for_blob)(scan->service, scan->workspace,
                                                               bytes, err);
    if (capacity_keep_reserve(scan->service, bytes, err) < 0)
        return -1;
    return capacity_check_share(scan->service, scan->workspace,
                                (int64_t)scan->taken_bytes + bytes - scan->spare_bytes, err);
}

static struct output_scan new_scan(struct sandbox_slot *slot, struct sandbox *sandbox,
                                   enum output_scan_trigger trigger, const char *turn)
{
    return (struct output_scan){.service = slot_service(slot),
                                .workspace = slot_workspace(slot),
                                .conversation = slot_conversation(slot),
                                .used_at = slot_last_use(slot),
                                .find_room = find_room,
                                .sandbox = sandbox,
                                .trigger = trigger,
                                .turn = turn};
}

static int scan_for_run(const struct lease *lease, enum output_scan_trigger trigger,
                        struct output_writer *writer, json_t **items, struct error *err)
{
    AUTO_OUTPUT_SCAN struct output_scan scan =
        new_scan(lease->slot, lease->sandbox, trigger, writer->run->caller.turn);
    int result;

    scan.writer = writer;
    result = output_scan_run(&scan, err);
    DOC_EACH (notice, scan.notices)
        run_notice(writer->run, doc_text(notice, "code"), "%s", doc_text(notice, "detail"));
    *items = TAKE(scan.items);
    return result;
}

/* What can't be stored now is no reason to refuse the run, and is tried again at its end. */
int output_delivery_before_run(const struct lease *lease, struct run *run,
                               struct output_writer *writer, struct error *err)
{
    AUTO_JSON json_t *items = NULL;

    writer->run = run;
    if (scan_for_run(lease, OUTPUT_SCAN_RUN_START, writer, &items, err) < 0 &&
        text_equal(err->code, SANDBOX_GONE))
        return -1;
    writer->began = run_folders_before(lease->sandbox, run);
    return 0;
}

json_t *output_delivery_after_run(const struct lease *lease, struct output_writer *writer)
{
    json_t *items;
    struct error err;

    if (scan_for_run(lease, OUTPUT_SCAN_RUN_END, writer, &items, &err) < 0 &&
        !text_equal(err.code, SANDBOX_GONE) && err.kind != ERROR_GONE)
        run_notice(writer->run, "artifact_skipped", "No artifacts were kept: %s", err.detail);
    run_folders_after(lease->sandbox, writer->run, writer->began, items);
    output_writer_release(writer);
    return items;
}

void output_delivery_cancel_run(const struct lease *lease, struct output_writer *writer)
{
    if (writer->run)
        output_scan_drop_writer(lease->sandbox, writer);
    output_writer_release(writer);
}

json_t *output_delivery_of_file(const struct lease *lease, const struct caller *caller,
                                const char *path, struct error *err)
{
    AUTO_OUTPUT_SCAN struct output_scan scan =
        new_scan(lease->slot, lease->sandbox, OUTPUT_SCAN_TOOL, caller->turn);

    if (text_starts(path, ARTIFACT_FOLDER "/"))
        scan.only = path + strlen(ARTIFACT_FOLDER "/");
    else if (folder_alias_in_data(path))
        scan.only = path;
    else
        return json_array();
    if (output_scan_run(&scan, err) < 0)
        return NULL;
    if (!*scan.failure.code)
        return TAKE(scan.items);
    *err = scan.failure;
    return NULL;
}

/* With no run to tell, its notices are for the next. Gives whether nothing is left. */
static int scan_repeatedly(struct sandbox_slot *slot, struct output_scan scan, unsigned max_passes,
                           struct error *err)
{
    for (unsigned passes = 1;; passes++) {
        AUTO_OUTPUT_SCAN struct output_scan pass = scan;

        if (output_scan_run(&pass, err) < 0 || slot_add_notices(slot, pass.notices, err) < 0)
            return -1;
        if (pass.is_complete)
            return 1;
        if (pass.failure.kind >= ERROR_BUSY) {
            *err = pass.failure;
            return -1;
        }
        if (!pass.is_over_limit || passes == max_passes)
            return 0;
        scan.spare_bytes = MAX(pass.spare_bytes, 0);
    }
}

static bool scan_live(struct sandbox_slot *slot, enum output_scan_trigger trigger, const char *turn)
{
    struct output_scan scan = new_scan(slot, slot_sandbox(slot), trigger, turn);
    struct error err;
    int complete = scan_repeatedly(slot, scan, 1, &err);

    if (complete < 0 && !text_equal(err.code, SANDBOX_GONE) && err.kind != ERROR_GONE)
        log_warn("deliver a sandbox's outputs: %s", err.detail);
    return complete > 0;
}

/* A paused sandbox on another host answers nothing. */
static bool is_reachable(const struct sandbox_slot *slot)
{
    struct sandbox *sandbox = slot_sandbox(slot);

    return sandbox && slot_conversation(slot) && !(slot_is_paused(slot) && sandbox->is_distant) &&
           sandbox->ops->alive(sandbox);
}

static int note_delivered(const struct sandbox_slot *slot, bool is_delivered, struct error *err)
{
    return sandbox_row_set_outputs_delivered(slot_db(slot), slot_conversation(slot),
                                             is_delivered ? slot_service(slot)->boot : NULL, err);
}

/* Gives 0 unless there is a disk that may have something undelivered. */
static int load_undelivered(const struct sandbox_slot *slot, struct sandbox_row *row,
                            struct error *err)
{
    struct service *service = slot_service(slot);

    if (sandbox_row_load(service->db, slot_conversation(slot), row, err) < 0)
        return -1;
    return row->disk && (text_equal(row->state, "running") ||
                         !text_equal(row->outputs_delivered_in, service->boot));
}

/* Gives whether no file can change any more. One on another host can't be read while frozen. */
static bool freeze(struct sandbox_slot *slot)
{
    struct sandbox *sandbox = slot_sandbox(slot);
    bool is_idle = !slot_is_busy(slot);
    struct sandbox_usage usage;
    struct error unknown;

    if (sandbox->is_distant)
        return is_idle && sandbox->ops->usage(sandbox, false, &usage, &unknown) == 0 &&
               !usage.processes;
    return (slot_is_paused(slot) || sandbox->ops->pause(sandbox, &unknown) == 0) && is_idle;
}

static void scan_before_rest(struct sandbox_slot *slot, enum output_scan_trigger trigger,
                             bool may_scan)
{
    bool is_still = may_scan && freeze(slot);
    struct error err;

    if (!may_scan && slot_is_paused(slot)) /* what was noted at the pause holds */
        return;
    if (note_delivered(slot, may_scan && scan_live(slot, trigger, NULL) && is_still, &err) < 0)
        log_warn("deliver a sandbox's outputs: %s", err.detail);
}

void output_delivery_before_pause(struct sandbox_slot *slot)
{
    scan_before_rest(slot, OUTPUT_SCAN_PAUSE, is_reachable(slot));
}

/* On another host code can drag a scan out, and the stop may be what ends its way to the network.
 */
void output_delivery_before_stop(struct sandbox_slot *slot)
{
    bool is_urgent =
        slot_sandbox(slot)->is_distant &&
        conversation_is_protected(slot_db(slot), slot_conversation(slot), &(struct error){0}) != 0;

    scan_before_rest(slot, OUTPUT_SCAN_LAST, !is_urgent && is_reachable(slot));
}

static int scan_offline(struct sandbox_slot *slot, struct output_scan scan,
                        const struct sandbox_row *row, unsigned max_passes, struct error *err)
{
    AUTO_CONFIG struct config *config = NULL;
    int result = lifecycle_last_config(slot_service(slot), slot_conversation(slot), &config, err);

    if (result > 0)
        result = slot_start_offline(slot, config, row, &scan.sandbox, err);
    if (result <= 0)
        return result;

    result = scan_repeatedly(slot, scan, max_passes, err);
    sandbox_discard(scan.sandbox, true);
    return result > 0 ? note_delivered(slot, true, err) : result;
}

static int scan_everything(struct sandbox_slot *slot, const struct sandbox_row *row,
                           struct error *err)
{
    struct output_scan scan = new_scan(slot, slot_sandbox(slot), OUTPUT_SCAN_LAST, NULL);
    int complete;

    scan.spare_bytes = row->disk_bytes;
    complete = is_reachable(slot) ? scan_repeatedly(slot, scan, MAX_PASSES, err) : 0;

    if (complete != 0)
        return complete;
    /* Programs can keep a file from being read, and end with their sandbox. */
    if (lifecycle_stop(slot, err) < 0)
        return -1;
    return scan_offline(slot, scan, row, MAX_PASSES, err);
}

/* A disk that can't be mended will never give its files, and must not be kept for ever. */
int output_delivery_before_loss(struct sandbox_slot *slot, struct error *err)
{
    AUTO_SANDBOX_ROW struct sandbox_row row = {0};
    int found = load_undelivered(slot, &row, err);

    if (found <= 0)
        return found;
    if (scan_everything(slot, &row, err) >= 0)
        return 0;
    if (!text_equal(err->code, "disk_damaged"))
        return error_wrap(err, "deliver the files in /workspace/" ARTIFACT_FOLDER " first");
    log_error("a disk goes with its outputs unread: %s", err->detail);
    return 0;
}

/* A sandbox that has stopped with files left, as when the daemon was killed, is opened aside. */
static void scan_for_turn(struct sandbox_slot *slot, const char *turn)
{
    AUTO_SANDBOX_ROW struct sandbox_row row = {0};
    struct error err;
    int result = 0;
    SLOT_LOCK(slot);

    if (is_reachable(slot))
        scan_live(slot, OUTPUT_SCAN_TURN_END, turn);
    else if (slot_has_died(slot))
        result = lifecycle_stop(slot, &err);
    if (result == 0 && !slot_sandbox(slot) && (result = load_undelivered(slot, &row, &err)) > 0)
        result = scan_offline(slot, new_scan(slot, NULL, OUTPUT_SCAN_LAST, turn), &row, 1, &err);
    if (result < 0)
        log_warn("deliver a sandbox's outputs: %s", err.detail);
}

json_t *output_delivery_at_turn_end(struct service *service,
                                    const struct conversation *conversation, const char *turn,
                                    struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_ref_of(service, conversation);
    AUTO_JSON json_t *items = json_array();
    AUTO_TX struct db *tx = NULL;

    scan_for_turn(slot, turn);
    if (!(tx = db_begin(service->db, err)) ||
        artifact_report(tx, conversation, ARTIFACT_OF_ANY, NULL, items, err) < 0 ||
        db_commit(tx, DB_FAST, err) < 0)
        return NULL;
    return TAKE(items);
}

struct listing_task {
    struct sandbox_slot *slot;
    struct sandbox *sandbox;
};

/* For `is_being_listed` of every sandbox. */
static struct lock listing_lock = LOCK_INIT(LOCK_OUTPUT_LISTING);

/* False if a task is scanning for a listing already. */
static bool begin_listing_scan(struct sandbox *sandbox)
{
    LOCK(&listing_lock);
    bool was = sandbox->outputs.is_being_listed;

    sandbox->outputs.is_being_listed = true;
    return !was;
}

static void scan_for_listing(void *argument)
{
    AUTO_FREE struct listing_task *task = argument;
    AUTO_SLOT struct sandbox_slot *slot = task->slot;
    AUTO(sandbox_unref) struct sandbox *sandbox = task->sandbox;

    slot_lock(slot);
    if (is_reachable(slot))
        scan_live(slot, OUTPUT_SCAN_LISTING, NULL);
    slot_unlock(slot);

    LOCK(&listing_lock);

    sandbox->outputs.is_being_listed = false;
    pthread_cond_broadcast(&sandbox->outputs.listed);
}

/* In a task, so that what is stored stays readable while a sandbox is slow or its host is away. */
void output_delivery_before_listing(struct service *service, int64_t conversation)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_find(service, conversation);
    AUTO(sandbox_unref) struct sandbox *sandbox = slot ? slot_ref_sandbox(slot) : NULL;
    int64_t deadline = clock_mono_ms() + LISTING_WAIT_MS;
    struct listing_task *task;

    if (!sandbox || slot_is_conversation_paused(service, conversation) ||
        !begin_listing_scan(sandbox))
        return;
    task = NEW(struct listing_task);
    *task = (struct listing_task){slot_ref_again(slot), sandbox_ref(sandbox)};
    task_start_or_run(service->tasks, scan_for_listing, task);

    LOCK(&listing_lock);

    while (sandbox->outputs.is_being_listed &&
           lock_wait(&sandbox->outputs.listed, &listing_lock, deadline))
        continue;
}
