#include "alcove/service/lifecycle/output_delivery.h"

#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/lifecycle/protect.h"
#include "alcove/service/outputs/artifact.h"
#include "service/core/task.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/slot_start.h"
#include "service/outputs/output_scan.h"

#define LISTING_WAIT_MS 5000
#define MOST_LOOKS (OUTPUT_SCAN_MAX_SEEN / ARTIFACT_MAX_AT_ONCE + 1)

static struct output_scan of_lease(const struct lease *lease, enum output_scan_occasion occasion,
                                   const struct caller *caller)
{
    return (struct output_scan){
        .slot = lease->slot, .sandbox = lease->sandbox, .occasion = occasion, .turn = caller->turn};
}

static int collect_for_run(const struct lease *lease, enum output_scan_occasion occasion,
                           struct output_writer *author, json_t **items, struct error *err)
{
    AUTO_OUTPUT_SCAN struct output_scan collection =
        of_lease(lease, occasion, &author->run->caller);
    const json_t *notice;
    size_t i;
    int result;

    collection.author = author;
    result = output_scan_run(&collection, err);
    json_array_foreach (collection.notices, i, notice)
        run_notice(author->run, doc_text(notice, "code"), "%s", doc_text(notice, "detail"));
    *items = TAKE(collection.items);
    return result;
}

/* What can't be stored now is no reason to refuse the run, and is tried again at its end. */
int output_delivery_before_run(const struct lease *lease, struct run *run,
                               struct output_writer *author, struct error *err)
{
    AUTO_JSON json_t *items = NULL;

    author->run = run;
    if (collect_for_run(lease, OUTPUT_SCAN_RUN_START, author, &items, err) == 0)
        return 0;
    return text_equal(err->code, SANDBOX_GONE) ? -1 : 0;
}

json_t *output_delivery_after_run(const struct lease *lease, struct output_writer *author)
{
    json_t *items;
    struct error err;

    if (collect_for_run(lease, OUTPUT_SCAN_RUN_END, author, &items, &err) < 0 &&
        !text_equal(err.code, SANDBOX_GONE) && err.kind != ERROR_GONE)
        run_notice(author->run, "artifact_skipped", "No artifacts were kept: %s", err.detail);
    output_writer_release(author);
    return items;
}

void output_delivery_cancel_run(const struct lease *lease, struct output_writer *author)
{
    if (author->run)
        output_scan_drop_writer(lease->sandbox, author);
    output_writer_release(author);
}

json_t *output_delivery_of_file(const struct lease *lease, const struct caller *caller,
                                const char *path, struct error *err)
{
    AUTO_OUTPUT_SCAN struct output_scan collection = of_lease(lease, OUTPUT_SCAN_TOOL, caller);

    if (!text_starts(path, ARTIFACT_FOLDER "/"))
        return json_array();
    collection.only = path + strlen(ARTIFACT_FOLDER "/");
    if (output_scan_run(&collection, err) < 0)
        return NULL;
    if (!*collection.failure.code)
        return TAKE(collection.items);
    *err = collection.failure;
    return NULL;
}

/* With no run to tell, its notices are for the next. Gives whether nothing is left. */
static int collect(struct output_scan collection, unsigned most_looks, struct error *err)
{
    for (unsigned looks = 1;; looks++) {
        AUTO_OUTPUT_SCAN struct output_scan look = collection;

        if (output_scan_run(&look, err) < 0 || slot_add_notices(look.slot, look.notices, err) < 0)
            return -1;
        if (look.is_complete)
            return 1;
        if (look.failure.kind >= ERROR_BUSY) {
            *err = look.failure;
            return -1;
        }
        if (!look.is_over_limit || looks == most_looks)
            return 0;
        collection.spare_bytes = look.spare_bytes > 0 ? look.spare_bytes : 0;
    }
}

static bool collect_live(struct sandbox_slot *slot, enum output_scan_occasion occasion,
                         const char *turn)
{
    struct output_scan collection = {
        .slot = slot, .sandbox = slot->sandbox, .occasion = occasion, .turn = turn};
    struct error err;
    int complete = collect(collection, 1, &err);

    if (complete < 0 && !text_equal(err.code, SANDBOX_GONE) && err.kind != ERROR_GONE)
        log_warn("deliver a sandbox's outputs: %s", err.detail);
    return complete > 0;
}

/* A paused sandbox on another host answers nothing. */
static bool is_within_reach(const struct sandbox_slot *slot)
{
    struct sandbox *sandbox = slot->sandbox;

    return sandbox && slot->conversation && !(slot->paused && sandbox->is_distant) &&
           sandbox->ops->alive(sandbox);
}

static int note_delivered(const struct sandbox_slot *slot, bool is_delivered, struct error *err)
{
    return db_exec(slot->service->db, err,
                   "UPDATE sandboxes SET outputs_delivered_in = ? WHERE conversation = ?",
                   is_delivered ? slot->service->boot : NULL, slot->conversation);
}

/* Gives 0 unless there is a disk that may have something undelivered. */
static int load_undelivered(const struct sandbox_slot *slot, json_t **row, struct error *err)
{
    return db_row(slot->service->db, row, err,
                  "SELECT * FROM sandboxes WHERE conversation = ? AND disk IS NOT NULL"
                  " AND (state = 'running' OR outputs_delivered_in IS NOT ?)",
                  slot->conversation, slot->service->boot);
}

/* Gives whether no file can change any more. One on another host can't be read while frozen. */
static bool hold_still(struct sandbox_slot *slot)
{
    struct sandbox *sandbox = slot->sandbox;
    bool is_idle = !slot_is_busy(slot);
    struct sandbox_usage usage;
    struct error unknown;

    if (sandbox->is_distant)
        return is_idle && sandbox->ops->usage(sandbox, false, &usage, &unknown) == 0 &&
               !usage.processes;
    return (slot->paused || sandbox->ops->pause(sandbox, &unknown) == 0) && is_idle;
}

static void come_to_rest(struct sandbox_slot *slot, enum output_scan_occasion occasion, bool looks)
{
    bool is_still = looks && hold_still(slot);
    struct error err;

    if (!looks && slot->paused) /* what was noted at the pause holds */
        return;
    if (note_delivered(slot, looks && collect_live(slot, occasion, NULL) && is_still, &err) < 0)
        log_warn("deliver a sandbox's outputs: %s", err.detail);
}

void output_delivery_before_pause(struct sandbox_slot *slot)
{
    come_to_rest(slot, OUTPUT_SCAN_PAUSE, is_within_reach(slot));
}

/* On another host code can drag a look out, and the stop may be what ends its way to the network.
 */
void output_delivery_before_stop(struct sandbox_slot *slot)
{
    bool is_urgent =
        slot->sandbox->is_distant &&
        conversation_is_protected(slot->service->db, slot->conversation, &(struct error){0}) != 0;

    come_to_rest(slot, OUTPUT_SCAN_LAST, !is_urgent && is_within_reach(slot));
}

static int collect_aside(struct output_scan collection, const json_t *row, unsigned most_looks,
                         struct error *err)
{
    struct sandbox_slot *slot = collection.slot;
    AUTO(sandbox_unref) struct sandbox *sandbox = NULL;
    AUTO_JSON json_t *config = NULL;
    struct error closing;
    int result = lifecycle_last_config(slot->service, slot->conversation, &config, err);

    if (result > 0)
        result = slot_start_offline(slot, config, row, &sandbox, err);
    if (result <= 0)
        return result;
    collection.sandbox = sandbox;
    result = collect(collection, most_looks, err);
    if (sandbox->ops->close(sandbox, true, &closing) < 0)
        log_warn("end a sandbox: %s", closing.detail);
    return result > 0 ? note_delivered(slot, true, err) : result;
}

static int collect_everything(struct sandbox_slot *slot, const json_t *row, struct error *err)
{
    struct output_scan collection = {.slot = slot,
                                     .sandbox = slot->sandbox,
                                     .occasion = OUTPUT_SCAN_LAST,
                                     .spare_bytes = doc_int(row, "disk_bytes")};
    int complete = is_within_reach(slot) ? collect(collection, MOST_LOOKS, err) : 0;

    if (complete != 0)
        return complete;
    /* Programs can keep a file from being read, and end with their sandbox. */
    if (lifecycle_stop(slot, err) < 0)
        return -1;
    return collect_aside(collection, row, MOST_LOOKS, err);
}

/* A disk that can't be mended will never give its files, and must not be kept for ever. */
int output_delivery_before_loss(struct sandbox_slot *slot, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found = load_undelivered(slot, &row, err);

    if (found <= 0)
        return found;
    if (collect_everything(slot, row, err) >= 0)
        return 0;
    if (!text_equal(err->code, "disk_damaged"))
        return error_wrap(err, "deliver the files in /workspace/" ARTIFACT_FOLDER " first");
    log_error("a disk goes with its outputs unread: %s", err->detail);
    return 0;
}

/* A sandbox that has stopped with files left, as when the daemon was killed, is opened aside. */
static void collect_for_turn(struct sandbox_slot *slot, const char *turn)
{
    struct output_scan aside = {.slot = slot, .occasion = OUTPUT_SCAN_LAST, .turn = turn};
    AUTO_JSON json_t *row = NULL;
    struct error err;
    int result = 0;
    SLOT_LOCK(slot);

    if (is_within_reach(slot))
        collect_live(slot, OUTPUT_SCAN_TURN_END, turn);
    else if (slot->sandbox && !slot->sandbox->ops->alive(slot->sandbox))
        result = lifecycle_stop(slot, &err);
    if (result == 0 && !slot->sandbox && (result = load_undelivered(slot, &row, &err)) > 0)
        result = collect_aside(aside, row, 1, &err);
    if (result < 0)
        log_warn("deliver a sandbox's outputs: %s", err.detail);
}

json_t *output_delivery_at_turn_end(struct service *service, const json_t *conversation,
                                    const char *turn, struct error *err)
{
    AUTO(slot_unref)
    struct sandbox_slot *slot =
        slot_ref(service, doc_text(conversation, "workspace"), doc_int(conversation, "serial"));
    AUTO_JSON json_t *items = json_array();
    AUTO_TX struct db *tx = NULL;

    collect_for_turn(slot, turn);
    if (!(tx = db_begin(service->db, err)) ||
        artifact_report(tx, conversation, ARTIFACT_OF_ANY, NULL, items, err) < 0 ||
        db_commit(tx, DB_FAST, err) < 0)
        return NULL;
    return TAKE(items);
}

struct listing_look {
    struct sandbox_slot *slot;
    struct sandbox *sandbox;
};

/* NULL unless it is running, and no task is looking for a listing already. */
static struct sandbox *begin_listing_look(struct sandbox_slot *slot)
{
    struct sandbox *sandbox;
    LOCK(&slot->service->slots->lock);

    sandbox = slot->sandbox;
    if (!sandbox || slot->paused || sandbox->outputs.is_being_listed)
        return NULL;
    sandbox->outputs.is_being_listed = true;
    return sandbox_ref(sandbox);
}

static void look_for_listing(void *argument)
{
    AUTO_FREE struct listing_look *look = argument;
    AUTO(slot_unref) struct sandbox_slot *slot = look->slot;
    AUTO(sandbox_unref) struct sandbox *sandbox = look->sandbox;
    struct slot_registry *all = slot->service->slots;

    slot_lock(slot);
    if (is_within_reach(slot))
        collect_live(slot, OUTPUT_SCAN_LISTING, NULL);
    pthread_mutex_unlock(&slot->lock);

    LOCK(&all->lock);

    sandbox->outputs.is_being_listed = false;
    pthread_cond_broadcast(&sandbox->outputs.listed);
}

/* In a task, so that what is stored stays readable while a sandbox is slow or its host is away. */
void output_delivery_before_listing(struct service *service, int64_t conversation)
{
    AUTO(slot_unref) struct sandbox_slot *slot = slot_find(service, conversation);
    AUTO(sandbox_unref) struct sandbox *sandbox = slot ? begin_listing_look(slot) : NULL;
    int64_t deadline = clock_mono_ms() + LISTING_WAIT_MS;
    struct listing_look *look;

    if (!sandbox)
        return;
    look = NEW(struct listing_look);
    *look = (struct listing_look){slot_ref_again(slot), sandbox_ref(sandbox)};
    if (task_start(service->tasks, look_for_listing, look, &(struct error){0}) < 0)
        look_for_listing(look);

    LOCK(&service->slots->lock);

    while (sandbox->outputs.is_being_listed &&
           clock_wait(&sandbox->outputs.listed, &service->slots->lock, deadline))
        continue;
}
