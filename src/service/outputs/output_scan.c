/*
 * A file's stamp is its inode, size and times. No program can set the time of the last change, so
 * a file whose stamp has been dealt with is not read. The sandbox remembers those stamps, and a
 * scan that finds no other touches neither a file nor the database.
 *
 * A file is whole if nothing had it open for writing, and its stamp is the same after the copy.
 */
#include "service/outputs/output_scan.h"

#include <string.h>

#include "alcove/base/folder_alias.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/core/media_type.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/outputs/artifact.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/outputs/output_file.h"
#include "service/secrets/secret_set.h"

#define IN_FOLDERS "/workspace/" ARTIFACT_FOLDER " and " FOLDER_ALIAS_DATA
#define QUIET_MS 5000
#define MAX_SEARCH_MS 5000
#define MAX_COMPARED_BYTES (UINT64_C(4) << 30)

enum outcome {
    LEFT,    /* for a later scan */
    EXCESS,  /* the same, since one scan takes no more */
    KNOWN,   /* the record has it as it is */
    SAME,    /* only its stamp is new */
    REFUSED, /* it can be no artifact */
    COPIED
};

struct candidate {
    const struct sandbox_entry *entry;
    const struct run *run; /* that wrote it, if that is known */
    enum outcome outcome;
    struct output_history_version version;
    struct blob *blob;
    json_t *item;
    char *failure;
};

struct pass {
    struct output_scan *scan;
    struct service *service;
    int64_t conversation;
    struct sandbox_outputs *outputs;
    struct sandbox_listing listing;
    struct candidate *candidates;
    size_t count;
    size_t unchanged, copied, excess;
    uint64_t compared_bytes;
    int64_t began;
    bool has_absent;          /* a file has gone, or may have */
    struct conversation *row; /* with `turn`; NULL for a one-shot */
};

static void pass_release(struct pass *pass)
{
    for (struct candidate *at = pass->candidates; at < pass->candidates + pass->count; at++) {
        json_decref(at->version.name);
        json_decref(at->item);
        blob_close(at->blob);
        free(at->failure);
    }
    free(pass->candidates);
    sandbox_listing_release(&pass->listing);
    conversation_free(pass->row);
    mask_unref(TAKE(pass->scan->mask));
}

/* Code may have removed the folder, or put something else in its place. */
static int list(struct sandbox *sandbox, enum sandbox_listing_kind kind,
                struct sandbox_listing *listing, struct error *err)
{
    sandbox_listing_release(listing);
    if (sandbox->ops->list(sandbox, ARTIFACT_FOLDER, kind, OUTPUT_SCAN_MAX_SEEN, listing, err) == 0)
        return 0;
    return err->kind == ERROR_NOT_FOUND || err->kind == ERROR_CONFLICT ? 0 : -1;
}

/* A one-shot's sandbox ends with its run. */
static bool is_last(const struct pass *pass)
{
    return pass->scan->trigger == OUTPUT_SCAN_LAST || !pass->conversation;
}

static bool is_due(const struct output_scan *scan, const struct sandbox_entry *entry,
                   const struct output_writer *writer)
{
    switch (scan->trigger) {
    case OUTPUT_SCAN_TOOL:
        return text_equal(entry->name, scan->only);
    case OUTPUT_SCAN_RUN_END:
        return !writer || writer == scan->writer;
    case OUTPUT_SCAN_TURN_END:
        return !writer || !output_writer_is_foreground(writer);
    default:
        return !writer || scan->trigger >= OUTPUT_SCAN_PAUSE;
    }
}

static void consider(struct pass *pass, const struct sandbox_entry *entry)
{
    const struct output_scan *scan = pass->scan;
    struct output_writer_guess guess = {0};

    if (scan->trigger != OUTPUT_SCAN_TOOL)
        guess = output_writer_guess(pass->outputs->writers, scan->writer, entry);
    if (!is_due(scan, entry, guess.writer)) {
        if (guess.writer)
            guess.writer->is_awaited = true;
        return;
    }
    if (!pass->candidates)
        pass->candidates = mem_zero(pass->listing.count, sizeof(*pass->candidates));
    pass->candidates[pass->count++] = (struct candidate){
        .entry = entry, .run = guess.writer && !guess.is_tied ? guess.writer->run : NULL};
}

static size_t depth_of(const char *path)
{
    const char *in_data = folder_alias_in_data(path);
    size_t depth = 0;

    for (path = in_data ? in_data : path; *path; path++)
        depth += *path == '/';
    return depth;
}

/* What a run has just written comes before what earlier ones left, and then the shallow. */
static int compare_candidates(const void *a, const void *b)
{
    const struct candidate *one = a, *other = b;
    size_t depth = depth_of(one->entry->name), other_depth = depth_of(other->entry->name);

    if (!one->run != !other->run)
        return one->run ? -1 : 1;
    if (depth != other_depth)
        return depth < other_depth ? -1 : 1;
    return strcmp(one->entry->name, other->entry->name);
}

static void choose(struct pass *pass)
{
    const struct sandbox_listing *seen = &pass->outputs->seen;
    size_t still_there = 0;

    free(TAKE(pass->candidates));
    pass->count = pass->unchanged = 0;
    for (size_t i = 0; i < pass->listing.count; i++) {
        const struct sandbox_entry *entry = &pass->listing.entries[i];
        const struct sandbox_entry *old = sandbox_listing_find(seen, entry->name);

        still_there += old != NULL;
        if (old && sandbox_entry_equal(old, entry))
            pass->unchanged++;
        else
            consider(pass, entry);
    }
    pass->has_absent = !pass->outputs->is_seen || still_there < seen->count;
    if (pass->count)
        qsort(pass->candidates, pass->count, sizeof(*pass->candidates), compare_candidates);
}

/* A sandbox that was started for its files alone has not been given a mask. */
static int load_mask(struct pass *pass, struct error *err)
{
    struct caller nobody = {0};
    AUTO_JSON json_t *secrets = NULL;

    if ((pass->scan->mask = sandbox_mask(pass->scan->sandbox)) ||
        pass->scan->trigger < OUTPUT_SCAN_LISTING)
        return 0;
    TEXT_COPY(nobody.workspace, pass->scan->workspace);
    secrets = secret_set_load_quotable(pass->service->db, &nobody, pass->row,
                                       pass->row ? pass->row->config.id : NULL, err);
    if (!secrets)
        return -1;
    pass->scan->mask = secret_set_mask_quotable(pass->service, &nobody, pass->row, secrets);
    return 0;
}

static int prepare(struct pass *pass, struct error *err)
{
    json_t *row = NULL;
    int found =
        !pass->conversation
            ? 1
            : db_row(pass->service->db, &row, err,
                     "SELECT *, (SELECT id FROM turns INDEXED BY open_turns WHERE conversation = ?1"
                     " AND open ORDER BY used_at DESC, serial DESC LIMIT 1) AS turn"
                     " FROM conversations WHERE serial = ?1",
                     pass->conversation);

    if (row)
        found = conversation_from_row(found, row, &pass->row, err);
    if (found <= 0)
        return found < 0 ? -1 : conversation_gone(err);

    pass->scan->nearby = pass->scan->trigger >= OUTPUT_SCAN_LISTING;
    return load_mask(pass, err);
}

static const char *turn_of(const struct pass *pass, const struct run *run)
{
    const char *turn = run ? run->caller.turn : pass->scan->turn;

    if (!turn)
        return pass->row ? doc_text(pass->row->row, "turn") : NULL;
    return *turn ? turn : NULL;
}

static int copy(struct pass *pass, struct candidate *candidate, struct error *err)
{
    const char *name = candidate->entry->name;
    const struct run *run = candidate->run;
    json_t *content = NULL;

    if (pass->conversation)
        candidate->blob = output_file_store(pass->scan, name, &candidate->version, err);
    else
        content = output_file_encode(pass->scan, name, &candidate->version, err);
    if (!candidate->blob && !content)
        return -1;
    candidate->item =
        artifact_new(pass->row, json_string_value(candidate->version.name), media_type_of(name),
                     candidate->version.size, run ? run->id : NULL, turn_of(pass, run));
    if (content)
        json_object_set_new(candidate->item, "content_base64", content);
    return COPIED;
}

/* Only the run in which the file was opened is told, and not each one while a log stays open. */
static int leave_open_file(const struct pass *pass, const struct candidate *candidate)
{
    const struct output_scan *scan = pass->scan;
    const char *name = candidate->entry->name;
    AUTO_FREE char *path = artifact_path(name);
    const struct sandbox_entry *old;

    if (scan->trigger != OUTPUT_SCAN_RUN_END || !candidate->run)
        return LEFT;
    old = sandbox_listing_find(&scan->writer->before, name);
    if (!old || sandbox_listing_has(&pass->outputs->seen, old))
        notice_add(scan->notices, "artifact_waiting",
                   "%s is still open for writing. The user gets it once it is closed.", path);
    return LEFT;
}

/* Clients poll the list, and a program that was left running may append to a file for hours. */
static bool is_still_changing(const struct pass *pass, const struct sandbox_entry *entry)
{
    int64_t changed_at = entry->changed_ns / 1000000;

    return pass->scan->trigger == OUTPUT_SCAN_LISTING && changed_at > pass->scan->used_at &&
           changed_at > clock_wall_ms() - QUIET_MS;
}

/* Gives KNOWN or SAME if it is one of these versions, and LEFT if it is not. */
static int recognise(struct pass *pass, struct candidate *candidate, json_t *versions,
                     struct error *err)
{
    struct output_history_version *version = &candidate->version;
    bool same_size = false;
    int same;

    DOC_EACH (row, versions) {
        same_size |= (uint64_t)doc_int(row, "size") == version->size;
        if (text_equal(doc_text(row, "stamp"), version->stamp)) {
            TEXT_COPY(version->digest, doc_text(row, "digest"));
            return json_array_size(versions) == 1 ? KNOWN : SAME;
        }
    }
    if (!same_size || candidate->entry->is_being_written)
        return LEFT;
    if (pass->compared_bytes > MAX_COMPARED_BYTES)
        return EXCESS;
    pass->compared_bytes += version->size;
    if (output_file_hash(pass->scan, candidate->entry->name, version, err) < 0 ||
        (same = output_history_has_digest(pass->service, versions, version, err)) < 0)
        return -1;
    return same ? SAME : LEFT;
}

/* A small archive can take seconds to search for secrets, and that time is the server's. */
static bool is_full(const struct pass *pass)
{
    return pass->copied == ARTIFACT_MAX_AT_ONCE ||
           (pass->copied && mask_is_given(pass->scan->mask) &&
            clock_mono_ms() - pass->began > MAX_SEARCH_MS);
}

static int examine(struct pass *pass, struct candidate *candidate, struct error *err)
{
    AUTO_JSON json_t *versions = NULL;
    int outcome;

    candidate->version = output_history_version_of(candidate->entry, pass->scan->mask);
    if (pass->conversation &&
        !(versions =
              output_history_load(pass->service->db, pass->conversation, &candidate->version, err)))
        return -1;
    if ((outcome = recognise(pass, candidate, versions, err)) != LEFT)
        return outcome;
    if (candidate->entry->is_being_written)
        return leave_open_file(pass, candidate);
    if (json_array_size(versions) && is_still_changing(pass, candidate->entry))
        return LEFT;
    if (is_full(pass))
        return EXCESS;
    pass->copied++;
    return copy(pass, candidate, err);
}

static void tell_skipped(const struct pass *pass, const struct candidate *candidate)
{
    AUTO_FREE char *path = artifact_path(json_string_value(candidate->version.name));

    notice_add(pass->scan->notices, "artifact_skipped", "%s was not kept as an artifact: %s", path,
               candidate->failure);
}

/* What is no fault of the file is tried again, so only a run's own reply tells of it. */
static enum outcome note_failure(struct pass *pass, struct candidate *candidate,
                                 const struct error *cause)
{
    struct output_scan *scan = pass->scan;
    bool for_good = cause->kind < ERROR_BUSY && !text_equal(cause->code, "file_locked");

    candidate->failure = mask_text(pass->scan->mask, cause->detail);
    *candidate->version.digest = '\0';
    if (!for_good && scan->trigger == OUTPUT_SCAN_RUN_END)
        tell_skipped(pass, candidate);
    if (!for_good || !*scan->failure.code)
        scan->failure = *cause;
    return for_good ? REFUSED : LEFT;
}

static int examine_all(struct pass *pass, struct error *err)
{
    for (struct candidate *at = pass->candidates; at < pass->candidates + pass->count; at++) {
        int outcome = examine(pass, at, err);

        if (outcome < 0 && text_equal(err->code, SANDBOX_GONE))
            return -1;
        at->outcome = outcome < 0 ? note_failure(pass, at, err) : (enum outcome)outcome;
        pass->excess += at->outcome == EXCESS;
    }
    return 0;
}

static bool has_changes(const struct pass *pass)
{
    for (size_t i = 0; i < pass->count; i++)
        if (pass->candidates[i].outcome > KNOWN)
            return true;
    return false;
}

static int leave_changed(struct pass *pass, struct error *err)
{
    AUTO_LISTING struct sandbox_listing after = {0};

    if (is_last(pass) || !has_changes(pass))
        return 0;
    if (list(pass->scan->sandbox, SANDBOX_LIST_OUTPUTS, &after, err) < 0)
        return -1;
    for (struct candidate *at = pass->candidates; at < pass->candidates + pass->count; at++)
        if (at->outcome > KNOWN && !sandbox_listing_has(&after, at->entry))
            at->outcome = LEFT;
    return 0;
}

/* Not while another run goes on, which may be making the same files again. */
static bool forgets_absent(const struct pass *pass)
{
    const struct output_writer *first = pass->outputs->writers;

    return pass->has_absent && !pass->listing.truncated &&
           (!first || (first == pass->scan->writer && !first->next));
}

static int forget_absent(const struct pass *pass, struct db *tx, struct error *err)
{
    AUTO_JSON json_t *present = json_array();

    for (size_t i = 0; i < pass->listing.count; i++) {
        struct output_history_version version =
            output_history_version_of(&pass->listing.entries[i], pass->scan->mask);

        json_array_append_new(present, json_string(version.path));
        json_array_append_new(present, version.name);
    }
    return output_history_forget_absent(tx, pass->conversation, present, err);
}

static int record(struct pass *pass, struct error *err)
{
    enum output_scan_trigger trigger = pass->scan->trigger;
    bool reported = trigger == OUTPUT_SCAN_RUN_END || trigger == OUTPUT_SCAN_TOOL, any = false;
    AUTO_TX struct db *tx = db_begin(pass->service->db, err);
    struct candidate *end = pass->candidates + pass->count;

    if (!tx || (forgets_absent(pass) && forget_absent(pass, tx, err) < 0))
        return -1;
    for (const struct candidate *at = pass->candidates; at < end; at++) {
        any |= at->outcome == COPIED;
        if ((at->outcome > KNOWN &&
             output_history_note(tx, pass->conversation, &at->version, err) < 0) ||
            (at->outcome == COPIED &&
             artifact_insert(tx, pass->conversation, at->item, at->version.path, at->blob->id,
                             reported, err) < 0))
            return -1;
    }
    if (db_commit(tx, any ? DB_DURABLE : DB_FAST, err) < 0)
        return -1;
    for (struct candidate *at = pass->candidates; at < end; at++)
        if (at->outcome == COPIED)
            blob_keep(TAKE(at->blob));
    return 0;
}

/* A file that is left keeps the stamp that was last dealt with, or gets none. */
static void remember(struct pass *pass)
{
    struct sandbox_listing seen = sandbox_listing_copy(&pass->listing);

    for (struct sandbox_entry *at = seen.entries; at < seen.entries + seen.count; at++) {
        const struct sandbox_entry *old = sandbox_listing_find(&pass->outputs->seen, at->name);
        char *name = at->name;

        *at = old ? *old : (struct sandbox_entry){0};
        at->name = name;
    }
    for (const struct candidate *at = pass->candidates; at < pass->candidates + pass->count; at++) {
        struct sandbox_entry *entry = &seen.entries[at->entry - pass->listing.entries];
        char *name = entry->name;

        if (at->outcome < KNOWN)
            continue;
        *entry = *at->entry;
        entry->name = name;
        pass->unchanged++;
        if (at->outcome == REFUSED)
            tell_skipped(pass, at);
        if (at->outcome == COPIED)
            json_array_append(pass->scan->items, at->item);
    }
    sandbox_listing_release(&pass->outputs->seen);
    pass->outputs->seen = seen;
    pass->outputs->is_seen = true;
}

/* The first listing was made without the lock, so it only shows whether there is work. */
static int run_pass(struct pass *pass, struct error *err)
{
    const struct output_scan *scan = pass->scan;
    bool is_awaited = scan->writer && scan->writer->is_awaited;

    choose(pass);
    if (!pass->count && !pass->has_absent && !is_awaited)
        return 0;
    if (pass->conversation && (pass->count || pass->outputs->is_seen)) {
        if (list(scan->sandbox, is_last(pass) ? SANDBOX_LIST_OUTPUTS : SANDBOX_LIST_WRITERS,
                 &pass->listing, err) < 0) {
            pass->count = 0;
            return -1;
        }
        choose(pass);
    }
    if ((pass->listing.count && prepare(pass, err) < 0) || examine_all(pass, err) < 0 ||
        leave_changed(pass, err) < 0 ||
        (pass->conversation && (has_changes(pass) || forgets_absent(pass)) &&
         record(pass, err) < 0))
        return -1;
    remember(pass);
    return 0;
}

static void tell_of_limits(const struct pass *pass)
{
    const struct output_scan *scan = pass->scan;

    if (scan->trigger != OUTPUT_SCAN_RUN_END)
        return;
    if (pass->listing.truncated)
        notice_add(scan->notices, "artifact_skipped",
                   IN_FOLDERS
                   " have more than %d entries, folders nested too deeply, or links that "
                   "are slow to follow, so the deepest were not looked at.",
                   OUTPUT_SCAN_MAX_SEEN);
    if (pass->excess)
        notice_add(scan->notices, "artifact_skipped",
                   "Only %zu of the %zu new files in " IN_FOLDERS " were kept as artifacts%s. Put "
                   "many files in a zip.",
                   pass->copied, pass->copied + pass->excess,
                   pass->conversation ? "; the rest follow with later calls" : "");
}

static void unlink_writer(struct sandbox_outputs *outputs, const struct output_writer *writer)
{
    struct output_writer **link = &outputs->writers;

    while (*link && *link != writer)
        link = &(*link)->next;
    if (*link)
        *link = writer->next;
}

int output_scan_run(struct output_scan *scan, struct error *err)
{
    struct sandbox_outputs *outputs = &scan->sandbox->outputs;
    struct output_writer *writer = scan->writer;
    __attribute__((cleanup(pass_release))) struct pass pass = {
        scan, scan->service, scan->conversation, outputs, .began = clock_mono_ms()};
    int result = list(scan->sandbox, SANDBOX_LIST_OUTPUTS, &pass.listing, err);
    LOCK(&outputs->lock);

    scan->items = json_array();
    scan->notices = json_array();
    if (result == 0 && (result = run_pass(&pass, err)) == 0) {
        tell_of_limits(&pass);
        scan->is_complete = pass.unchanged == pass.listing.count;
        scan->is_over_limit = pass.excess > 0;
        scan->spare_bytes -= (int64_t)scan->taken_bytes;
    } else {
        json_array_clear(scan->notices);
    }
    if (scan->trigger == OUTPUT_SCAN_RUN_END)
        unlink_writer(outputs, writer);
    if (scan->trigger == OUTPUT_SCAN_RUN_START) {
        writer->before = pass.listing;
        pass.listing = (struct sandbox_listing){0};
        writer->next = outputs->writers;
        outputs->writers = writer;
    }
    return result;
}

void output_scan_release(struct output_scan *scan)
{
    json_decref(TAKE(scan->items));
    json_decref(TAKE(scan->notices));
}

void output_scan_drop_writer(struct sandbox *sandbox, struct output_writer *writer)
{
    LOCK(&sandbox->outputs.lock);

    unlink_writer(&sandbox->outputs, writer);
}
