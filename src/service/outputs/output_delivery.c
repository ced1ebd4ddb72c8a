#include "alcove/service/outputs/output_delivery.h"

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
#define MOST_LOOKS (COLLECTION_MAX_SEEN / ARTIFACT_MAX_AT_ONCE + 1)

static struct collection of_lease(const struct lease *lease, enum collection_occasion occasion,
                                  const struct caller *caller)
{
    return (struct collection){.computer = lease->computer,
                               .sandbox = lease->sandbox,
                               .occasion = occasion,
                               .turn = caller->turn};
}

static int collect_for_run(const struct lease *lease, enum collection_occasion occasion,
                           struct author *author, json_t **items, struct error *err)
{
    AUTO_COLLECTION struct collection collection = of_lease(lease, occasion, &author->run->caller);
    const json_t *notice;
    size_t i;
    int result;

    collection.author = author;
    result = collection_run(&collection, err);
    json_array_foreach (collection.notices, i, notice)
        run_notice(author->run, doc_text(notice, "code"), "%s", doc_text(notice, "detail"));
    *items = TAKE(collection.items);
    return result;
}

/* What can't be stored now is no reason to refuse the run, and is tried again at its end. */
int delivery_before_run(const struct lease *lease, struct run *run, struct author *author,
                        struct error *err)
{
    AUTO_JSON json_t *items = NULL;

    author->run = run;
    if (collect_for_run(lease, COLLECTION_RUN_START, author, &items, err) == 0)
        return 0;
    return text_equal(err->code, SANDBOX_GONE) ? -1 : 0;
}

json_t *delivery_after_run(const struct lease *lease, struct author *author)
{
    json_t *items;
    struct error err;

    if (collect_for_run(lease, COLLECTION_RUN_END, author, &items, &err) < 0 &&
        !text_equal(err.code, SANDBOX_GONE) && err.kind != ERROR_GONE)
        run_notice(author->run, "artifact_skipped", "No artifacts were kept: %s", err.detail);
    author_release(author);
    return items;
}

void delivery_cancel_run(const struct lease *lease, struct author *author)
{
    if (author->run)
        collection_drop_author(lease->sandbox, author);
    author_release(author);
}

json_t *delivery_of_file(const struct lease *lease, const struct caller *caller, const char *path,
                         struct error *err)
{
    AUTO_COLLECTION struct collection collection = of_lease(lease, COLLECTION_TOOL, caller);

    if (!text_starts(path, ARTIFACT_FOLDER "/"))
        return json_array();
    collection.only = path + strlen(ARTIFACT_FOLDER "/");
    if (collection_run(&collection, err) < 0)
        return NULL;
    if (!*collection.failure.code)
        return TAKE(collection.items);
    *err = collection.failure;
    return NULL;
}

/* With no run to tell, its notices are for the next. Gives whether nothing is left. */
static int collect(struct collection collection, unsigned most_looks, struct error *err)
{
    for (unsigned looks = 1;; looks++) {
        AUTO_COLLECTION struct collection look = collection;

        if (collection_run(&look, err) < 0 || lifecycle_tell(look.computer, look.notices, err) < 0)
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

static bool collect_live(struct computer *computer, enum collection_occasion occasion,
                         const char *turn)
{
    struct collection collection = {
        .computer = computer, .sandbox = computer->sandbox, .occasion = occasion, .turn = turn};
    struct error err;
    int complete = collect(collection, 1, &err);

    if (complete < 0 && !text_equal(err.code, SANDBOX_GONE) && err.kind != ERROR_GONE)
        log_warn("deliver a sandbox's outputs: %s", err.detail);
    return complete > 0;
}

/* A paused sandbox on another host answers nothing. */
static bool is_within_reach(const struct computer *computer)
{
    struct sandbox *sandbox = computer->sandbox;

    return sandbox && computer->conversation && !(computer->paused && sandbox->is_distant) &&
           sandbox->ops->alive(sandbox);
}

static int note_delivered(const struct computer *computer, bool is_delivered, struct error *err)
{
    return db_exec(computer->service->db, err,
                   "UPDATE sandboxes SET outputs_delivered_in = ? WHERE conversation = ?",
                   is_delivered ? computer->service->boot : NULL, computer->conversation);
}

/* Gives 0 unless there is a disk that may have something undelivered. */
static int load_undelivered(const struct computer *computer, json_t **row, struct error *err)
{
    return db_row(computer->service->db, row, err,
                  "SELECT * FROM sandboxes WHERE conversation = ? AND disk IS NOT NULL"
                  " AND (state = 'running' OR outputs_delivered_in IS NOT ?)",
                  computer->conversation, computer->service->boot);
}

/* Gives whether no file can change any more. One on another host can't be read while frozen. */
static bool hold_still(struct computer *computer)
{
    struct sandbox *sandbox = computer->sandbox;
    bool is_idle = !computer_is_busy(computer);
    struct sandbox_usage usage;
    struct error unknown;

    if (sandbox->is_distant)
        return is_idle && sandbox->ops->usage(sandbox, false, &usage, &unknown) == 0 &&
               !usage.processes;
    return (computer->paused || sandbox->ops->pause(sandbox, &unknown) == 0) && is_idle;
}

static void come_to_rest(struct computer *computer, enum collection_occasion occasion, bool looks)
{
    bool is_still = looks && hold_still(computer);
    struct error err;

    if (!looks && computer->paused) /* what was noted at the pause holds */
        return;
    if (note_delivered(computer, looks && collect_live(computer, occasion, NULL) && is_still,
                       &err) < 0)
        log_warn("deliver a sandbox's outputs: %s", err.detail);
}

void delivery_before_pause(struct computer *computer)
{
    come_to_rest(computer, COLLECTION_PAUSE, is_within_reach(computer));
}

/* On another host code can drag a look out, and the stop may be what ends its way to the network.
 */
void delivery_before_stop(struct computer *computer)
{
    bool is_urgent =
        computer->sandbox->is_distant &&
        protect_is_on(computer->service->db, computer->conversation, &(struct error){0}) != 0;

    come_to_rest(computer, COLLECTION_LAST, !is_urgent && is_within_reach(computer));
}

static int collect_aside(struct collection collection, const json_t *row, unsigned most_looks,
                         struct error *err)
{
    struct computer *computer = collection.computer;
    AUTO(sandbox_release) struct sandbox *sandbox = NULL;
    AUTO_JSON json_t *config = NULL;
    struct error closing;
    int result = lifecycle_last_config(computer->service, computer->conversation, &config, err);

    if (result > 0)
        result = start_aside(computer, config, row, &sandbox, err);
    if (result <= 0)
        return result;
    collection.sandbox = sandbox;
    result = collect(collection, most_looks, err);
    if (sandbox->ops->close(sandbox, true, &closing) < 0)
        log_warn("end a sandbox: %s", closing.detail);
    return result > 0 ? note_delivered(computer, true, err) : result;
}

static int collect_everything(struct computer *computer, const json_t *row, struct error *err)
{
    struct collection collection = {.computer = computer,
                                    .sandbox = computer->sandbox,
                                    .occasion = COLLECTION_LAST,
                                    .spare_bytes = doc_int(row, "disk_bytes")};
    int complete = is_within_reach(computer) ? collect(collection, MOST_LOOKS, err) : 0;

    if (complete != 0)
        return complete;
    /* Programs can keep a file from being read, and end with their sandbox. */
    if (lifecycle_stop(computer, err) < 0)
        return -1;
    return collect_aside(collection, row, MOST_LOOKS, err);
}

/* A disk that can't be mended will never give its files, and must not be kept for ever. */
int delivery_before_loss(struct computer *computer, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found = load_undelivered(computer, &row, err);

    if (found <= 0)
        return found;
    if (collect_everything(computer, row, err) >= 0)
        return 0;
    if (!text_equal(err->code, "disk_damaged"))
        return error_wrap(err, "deliver the files in /workspace/" ARTIFACT_FOLDER " first");
    log_error("a disk goes with its outputs unread: %s", err->detail);
    return 0;
}

/* A sandbox that has stopped with files left, as when the daemon was killed, is opened aside. */
static void collect_for_turn(struct computer *computer, const char *turn)
{
    struct collection aside = {.computer = computer, .occasion = COLLECTION_LAST, .turn = turn};
    AUTO_JSON json_t *row = NULL;
    struct error err;
    int result = 0;
    COMPUTER_LOCK(computer);

    if (is_within_reach(computer))
        collect_live(computer, COLLECTION_TURN_END, turn);
    else if (computer->sandbox && !computer->sandbox->ops->alive(computer->sandbox))
        result = lifecycle_stop(computer, &err);
    if (result == 0 && !computer->sandbox && (result = load_undelivered(computer, &row, &err)) > 0)
        result = collect_aside(aside, row, 1, &err);
    if (result < 0)
        log_warn("deliver a sandbox's outputs: %s", err.detail);
}

json_t *delivery_at_turn_end(struct service *service, const json_t *conversation, const char *turn,
                             struct error *err)
{
    AUTO(computer_release)
    struct computer *computer = computer_hold(service, doc_text(conversation, "workspace"),
                                              doc_int(conversation, "serial"));
    AUTO_JSON json_t *items = json_array();
    AUTO_TX struct db *tx = NULL;

    collect_for_turn(computer, turn);
    if (!(tx = db_begin(service->db, err)) ||
        artifact_report(tx, conversation, ARTIFACT_OF_ANY, NULL, items, err) < 0 ||
        db_commit(tx, DB_FAST, err) < 0)
        return NULL;
    return TAKE(items);
}

struct listing_look {
    struct computer *computer;
    struct sandbox *sandbox;
};

/* NULL unless it is running, and no task is looking for a listing already. */
static struct sandbox *begin_listing_look(struct computer *computer)
{
    struct sandbox *sandbox;
    LOCK(&computer->service->computers->lock);

    sandbox = computer->sandbox;
    if (!sandbox || computer->paused || sandbox->outputs.is_being_listed)
        return NULL;
    sandbox->outputs.is_being_listed = true;
    return sandbox_hold(sandbox);
}

static void look_for_listing(void *argument)
{
    AUTO_FREE struct listing_look *look = argument;
    AUTO(computer_release) struct computer *computer = look->computer;
    AUTO(sandbox_release) struct sandbox *sandbox = look->sandbox;
    struct computers *all = computer->service->computers;

    computer_lock(computer);
    if (is_within_reach(computer))
        collect_live(computer, COLLECTION_LISTING, NULL);
    pthread_mutex_unlock(&computer->lock);

    LOCK(&all->lock);

    sandbox->outputs.is_being_listed = false;
    pthread_cond_broadcast(&sandbox->outputs.listed);
}

/* In a task, so that what is stored stays readable while a sandbox is slow or its host is away. */
void delivery_before_listing(struct service *service, int64_t conversation)
{
    AUTO(computer_release) struct computer *computer = computer_find(service, conversation);
    AUTO(sandbox_release) struct sandbox *sandbox = computer ? begin_listing_look(computer) : NULL;
    int64_t deadline = clock_mono_ms() + LISTING_WAIT_MS;
    struct listing_look *look;

    if (!sandbox)
        return;
    look = NEW(struct listing_look);
    *look = (struct listing_look){computer_hold_again(computer), sandbox_hold(sandbox)};
    if (task_start(service->tasks, look_for_listing, look, &(struct error){0}) < 0)
        look_for_listing(look);

    LOCK(&service->computers->lock);

    while (sandbox->outputs.is_being_listed &&
           clock_wait(&sandbox->outputs.listed, &service->computers->lock, deadline))
        continue;
}
