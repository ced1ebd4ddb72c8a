/*
 * A file's stamp is its inode, size and times. No program can set the time of the last change, so
 * a file whose stamp has been dealt with is not read. The sandbox remembers those stamps, and a
 * look that finds no other touches neither a file nor the database.
 *
 * A file is whole if nothing had it open for writing, and its stamp is the same after the copy.
 */
#include "service/outputs/output_scan.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/core/media_type.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/outputs/artifact.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/outputs/output_file.h"
#include "service/secrets/secret_set.h"

#define IN_FOLDER "/workspace/" ARTIFACT_FOLDER
#define QUIET_MS 5000
#define MOST_SEARCH_MS 5000
#define MOST_COMPARED_BYTES (UINT64_C(4) << 30)

enum outcome {
    LEFT,    /* for a later look */
    EXCESS,  /* the same, since one look takes no more */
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

struct look {
    struct output_scan *collection;
    struct service *service;
    int64_t conversation;
    struct sandbox_outputs *memory;
    struct sandbox_listing listing;
    struct candidate *candidates;
    size_t count;
    size_t unchanged, copied, excess;
    uint64_t compared_bytes;
    int64_t began;
    bool has_absent;          /* a file has gone, or may have */
    struct conversation *row; /* with `turn`; NULL for a one-shot */
    struct output_file_reader reader;
};

static void look_release(struct look *look)
{
    for (struct candidate *at = look->candidates; at < look->candidates + look->count; at++) {
        json_decref(at->version.name);
        json_decref(at->item);
        blob_close(at->blob);
        free(at->failure);
    }
    free(look->candidates);
    sandbox_listing_release(&look->listing);
    conversation_free(look->row);
    mask_unref(look->reader.mask);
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
static bool is_last(const struct look *look)
{
    return look->collection->occasion == OUTPUT_SCAN_LAST || !look->conversation;
}

static bool is_due(const struct output_scan *collection, const struct sandbox_entry *entry,
                   const struct output_writer *author)
{
    switch (collection->occasion) {
    case OUTPUT_SCAN_TOOL:
        return text_equal(entry->name, collection->only);
    case OUTPUT_SCAN_RUN_END:
        return !author || author == collection->author;
    case OUTPUT_SCAN_TURN_END:
        return !author || !output_writer_is_foreground(author);
    default:
        return !author || collection->occasion >= OUTPUT_SCAN_PAUSE;
    }
}

static void consider(struct look *look, const struct sandbox_entry *entry)
{
    const struct output_scan *collection = look->collection;
    struct output_writer_guess guess = {0};

    if (collection->occasion != OUTPUT_SCAN_TOOL)
        guess = output_writer_guess(look->memory->authors, collection->author, entry);
    if (!is_due(collection, entry, guess.author)) {
        if (guess.author)
            guess.author->is_awaited = true;
        return;
    }
    if (!look->candidates)
        look->candidates = mem_zero(look->listing.count, sizeof(*look->candidates));
    look->candidates[look->count++] = (struct candidate){
        .entry = entry, .run = guess.author && !guess.is_tied ? guess.author->run : NULL};
}

static size_t depth_of(const char *path)
{
    size_t depth = 0;

    for (; *path; path++)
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

static void choose(struct look *look)
{
    const struct sandbox_listing *seen = &look->memory->seen;
    size_t still_there = 0;

    free(TAKE(look->candidates));
    look->count = look->unchanged = 0;
    for (size_t i = 0; i < look->listing.count; i++) {
        const struct sandbox_entry *entry = &look->listing.entries[i];
        const struct sandbox_entry *old = sandbox_listing_find(seen, entry->name);

        still_there += old != NULL;
        if (old && sandbox_entry_equal(old, entry))
            look->unchanged++;
        else
            consider(look, entry);
    }
    look->has_absent = !look->memory->is_seen || still_there < seen->count;
    if (look->count)
        qsort(look->candidates, look->count, sizeof(*look->candidates), compare_candidates);
}

/* A sandbox that was started for its files alone has not been given a mask. */
static int load_mask(struct look *look, struct error *err)
{
    struct caller nobody = {0};
    AUTO_JSON json_t *secrets = NULL;

    if ((look->reader.mask = sandbox_mask(look->collection->sandbox)) ||
        look->collection->occasion < OUTPUT_SCAN_LISTING)
        return 0;
    TEXT_COPY(nobody.workspace, look->collection->workspace);
    secrets = secret_set_load_quotable(look->service->db, &nobody, look->row,
                                       look->row ? look->row->config.id : NULL, err);
    if (!secrets)
        return -1;
    look->reader.mask = secret_set_mask_quotable(look->service, &nobody, look->row, secrets);
    return 0;
}

static int prepare(struct look *look, struct error *err)
{
    json_t *row = NULL;
    int found =
        !look->conversation
            ? 1
            : db_row(look->service->db, &row, err,
                     "SELECT *, (SELECT id FROM turns INDEXED BY open_turns WHERE conversation = ?1"
                     " AND open ORDER BY used_at DESC, serial DESC LIMIT 1) AS turn"
                     " FROM conversations WHERE serial = ?1",
                     look->conversation);

    if (row)
        found = conversation_from_row(found, row, &look->row, err);
    if (found <= 0)
        return found < 0 ? -1 : conversation_gone(err);
    look->reader.collection = look->collection;
    look->reader.nearby = look->collection->occasion >= OUTPUT_SCAN_LISTING;
    return load_mask(look, err);
}

static const char *turn_of(const struct look *look, const struct run *run)
{
    const char *turn = run ? run->caller.turn : look->collection->turn;

    if (!turn)
        return look->row ? doc_text(look->row->row, "turn") : NULL;
    return *turn ? turn : NULL;
}

static int copy(struct look *look, struct candidate *candidate, struct error *err)
{
    const char *name = candidate->entry->name;
    const struct run *run = candidate->run;
    json_t *content = NULL;

    if (look->conversation)
        candidate->blob = output_file_store(&look->reader, name, &candidate->version, err);
    else
        content = output_file_encode(&look->reader, name, &candidate->version, err);
    if (!candidate->blob && !content)
        return -1;
    candidate->item =
        artifact_new(look->row, json_incref(candidate->version.name), media_type_of(name),
                     candidate->version.size, run ? run->id : NULL, turn_of(look, run));
    if (content)
        json_object_set_new(candidate->item, "content_base64", content);
    return COPIED;
}

/* Only the run in which the file was opened is told, and not each one while a log stays open. */
static int wait_for_writer(const struct look *look, const struct candidate *candidate)
{
    const struct output_scan *collection = look->collection;
    const char *name = candidate->entry->name;
    const struct sandbox_entry *old;

    if (collection->occasion != OUTPUT_SCAN_RUN_END || !candidate->run)
        return LEFT;
    old = sandbox_listing_find(&collection->author->before, name);
    if (!old || sandbox_listing_has(&look->memory->seen, old))
        notice_add(collection->notices, "artifact_waiting",
                   IN_FOLDER "/%s is still open for writing. The user gets it once it is closed.",
                   name);
    return LEFT;
}

/* Clients poll the list, and a program that was left running may append to a file for hours. */
static bool is_still_changing(const struct look *look, const struct sandbox_entry *entry)
{
    int64_t changed_at = entry->changed_ns / 1000000;

    return look->collection->occasion == OUTPUT_SCAN_LISTING &&
           changed_at > look->collection->used_at && changed_at > clock_wall_ms() - QUIET_MS;
}

/* Gives KNOWN or SAME if it is one of these versions, and LEFT if it is not. */
static int recognise(struct look *look, struct candidate *candidate, json_t *versions,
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
    if (look->compared_bytes > MOST_COMPARED_BYTES)
        return EXCESS;
    look->compared_bytes += version->size;
    if (output_file_hash(&look->reader, candidate->entry->name, version, err) < 0 ||
        (same = output_history_has_digest(look->service, versions, version, err)) < 0)
        return -1;
    return same ? SAME : LEFT;
}

/* A small archive can take seconds to search for secrets, and that time is the server's. */
static bool is_full(const struct look *look)
{
    return look->copied == ARTIFACT_MAX_AT_ONCE ||
           (look->copied && mask_is_given(look->reader.mask) &&
            clock_mono_ms() - look->began > MOST_SEARCH_MS);
}

static int examine(struct look *look, struct candidate *candidate, struct error *err)
{
    AUTO_JSON json_t *versions = NULL;
    int outcome;

    candidate->version = output_history_version_of(candidate->entry, look->reader.mask);
    if (look->conversation &&
        !(versions =
              output_history_load(look->service->db, look->conversation, &candidate->version, err)))
        return -1;
    if ((outcome = recognise(look, candidate, versions, err)) != LEFT)
        return outcome;
    if (candidate->entry->is_being_written)
        return wait_for_writer(look, candidate);
    if (json_array_size(versions) && is_still_changing(look, candidate->entry))
        return LEFT;
    if (is_full(look))
        return EXCESS;
    look->copied++;
    return copy(look, candidate, err);
}

static void tell_skipped(const struct look *look, const struct candidate *candidate)
{
    notice_add(look->collection->notices, "artifact_skipped",
               IN_FOLDER "/%s was not kept as an artifact: %s",
               json_string_value(candidate->version.name), candidate->failure);
}

/* What is no fault of the file is tried again, so only a run's own reply tells of it. */
static enum outcome explain(struct look *look, struct candidate *candidate,
                            const struct error *cause)
{
    struct output_scan *collection = look->collection;
    bool for_good = cause->kind < ERROR_BUSY && !text_equal(cause->code, "file_locked");

    candidate->failure = mask_text(look->reader.mask, cause->detail);
    *candidate->version.digest = '\0';
    if (!for_good && collection->occasion == OUTPUT_SCAN_RUN_END)
        tell_skipped(look, candidate);
    if (!for_good || !*collection->failure.code)
        collection->failure = *cause;
    return for_good ? REFUSED : LEFT;
}

static int examine_all(struct look *look, struct error *err)
{
    for (struct candidate *at = look->candidates; at < look->candidates + look->count; at++) {
        int outcome = examine(look, at, err);

        if (outcome < 0 && text_equal(err->code, SANDBOX_GONE))
            return -1;
        at->outcome = outcome < 0 ? explain(look, at, err) : (enum outcome)outcome;
        look->excess += at->outcome == EXCESS;
    }
    return 0;
}

static bool has_news(const struct look *look)
{
    for (size_t i = 0; i < look->count; i++)
        if (look->candidates[i].outcome > KNOWN)
            return true;
    return false;
}

static int leave_changed(struct look *look, struct error *err)
{
    AUTO_LISTING struct sandbox_listing after = {0};

    if (is_last(look) || !has_news(look))
        return 0;
    if (list(look->collection->sandbox, SANDBOX_LIST_OUTPUTS, &after, err) < 0)
        return -1;
    for (struct candidate *at = look->candidates; at < look->candidates + look->count; at++)
        if (at->outcome > KNOWN && !sandbox_listing_has(&after, at->entry))
            at->outcome = LEFT;
    return 0;
}

/* Not while another run goes on, which may be making the same files again. */
static bool forgets_absent(const struct look *look)
{
    const struct output_writer *first = look->memory->authors;

    return look->has_absent && !look->listing.truncated &&
           (!first || (first == look->collection->author && !first->next));
}

static int forget_absent(const struct look *look, struct db *tx, struct error *err)
{
    AUTO_JSON json_t *present = json_array();

    for (size_t i = 0; i < look->listing.count; i++) {
        struct output_history_version version =
            output_history_version_of(&look->listing.entries[i], look->reader.mask);

        json_array_append_new(present, json_string(version.path));
        json_array_append_new(present, version.name);
    }
    return output_history_forget_absent(tx, look->conversation, present, err);
}

static int record(struct look *look, struct error *err)
{
    enum output_scan_occasion occasion = look->collection->occasion;
    bool reported = occasion == OUTPUT_SCAN_RUN_END || occasion == OUTPUT_SCAN_TOOL, any = false;
    AUTO_TX struct db *tx = db_begin(look->service->db, err);
    struct candidate *end = look->candidates + look->count;

    if (!tx || (forgets_absent(look) && forget_absent(look, tx, err) < 0))
        return -1;
    for (const struct candidate *at = look->candidates; at < end; at++) {
        any |= at->outcome == COPIED;
        if ((at->outcome > KNOWN &&
             output_history_note(tx, look->conversation, &at->version, err) < 0) ||
            (at->outcome == COPIED &&
             artifact_insert(tx, look->conversation, at->item, at->version.path, at->blob->id,
                             reported, err) < 0))
            return -1;
    }
    if (db_commit(tx, any ? DB_DURABLE : DB_FAST, err) < 0)
        return -1;
    for (struct candidate *at = look->candidates; at < end; at++)
        if (at->outcome == COPIED)
            blob_keep(TAKE(at->blob));
    return 0;
}

/* A file that is left keeps the stamp that was last dealt with, or gets none. */
static void remember(struct look *look)
{
    struct sandbox_listing seen = sandbox_listing_copy(&look->listing);

    for (struct sandbox_entry *at = seen.entries; at < seen.entries + seen.count; at++) {
        const struct sandbox_entry *old = sandbox_listing_find(&look->memory->seen, at->name);
        char *name = at->name;

        *at = old ? *old : (struct sandbox_entry){0};
        at->name = name;
    }
    for (const struct candidate *at = look->candidates; at < look->candidates + look->count; at++) {
        struct sandbox_entry *entry = &seen.entries[at->entry - look->listing.entries];
        char *name = entry->name;

        if (at->outcome < KNOWN)
            continue;
        *entry = *at->entry;
        entry->name = name;
        look->unchanged++;
        if (at->outcome == REFUSED)
            tell_skipped(look, at);
        if (at->outcome == COPIED)
            json_array_append(look->collection->items, at->item);
    }
    sandbox_listing_release(&look->memory->seen);
    look->memory->seen = seen;
    look->memory->is_seen = true;
}

/* The first listing was made without the lock, so it only shows whether there is work. */
static int collect(struct look *look, struct error *err)
{
    const struct output_scan *collection = look->collection;
    bool is_awaited = collection->author && collection->author->is_awaited;

    choose(look);
    if (!look->count && !look->has_absent && !is_awaited)
        return 0;
    if (look->conversation && (look->count || look->memory->is_seen)) {
        if (list(collection->sandbox, is_last(look) ? SANDBOX_LIST_OUTPUTS : SANDBOX_LIST_WRITERS,
                 &look->listing, err) < 0) {
            look->count = 0;
            return -1;
        }
        choose(look);
    }
    if ((look->listing.count && prepare(look, err) < 0) || examine_all(look, err) < 0 ||
        leave_changed(look, err) < 0 ||
        (look->conversation && (has_news(look) || forgets_absent(look)) && record(look, err) < 0))
        return -1;
    remember(look);
    return 0;
}

static void tell_of_limits(const struct look *look)
{
    const struct output_scan *collection = look->collection;

    if (collection->occasion != OUTPUT_SCAN_RUN_END)
        return;
    if (look->listing.truncated)
        notice_add(collection->notices, "artifact_skipped",
                   IN_FOLDER " has more than %d entries, folders nested too deeply, or links that "
                             "are slow to follow, so the deepest were not looked at.",
                   OUTPUT_SCAN_MAX_SEEN);
    if (look->excess)
        notice_add(collection->notices, "artifact_skipped",
                   "Only %zu of the %zu new files in " IN_FOLDER " were kept as artifacts%s. Put "
                   "many files in a zip.",
                   look->copied, look->copied + look->excess,
                   look->conversation ? "; the rest follow with later calls" : "");
}

static void unlink_author(struct sandbox_outputs *memory, const struct output_writer *author)
{
    struct output_writer **link = &memory->authors;

    while (*link && *link != author)
        link = &(*link)->next;
    if (*link)
        *link = author->next;
}

int output_scan_run(struct output_scan *collection, struct error *err)
{
    struct sandbox_outputs *memory = &collection->sandbox->outputs;
    struct output_writer *author = collection->author;
    __attribute__((cleanup(look_release))) struct look look = {.collection = collection,
                                                               .service = collection->service,
                                                               .conversation =
                                                                   collection->conversation,
                                                               .memory = memory,
                                                               .began = clock_mono_ms()};
    int result = list(collection->sandbox, SANDBOX_LIST_OUTPUTS, &look.listing, err);
    LOCK(&memory->lock);

    collection->items = json_array();
    collection->notices = json_array();
    if (result == 0 && (result = collect(&look, err)) == 0) {
        tell_of_limits(&look);
        collection->is_complete = look.unchanged == look.listing.count;
        collection->is_over_limit = look.excess > 0;
        collection->spare_bytes -= (int64_t)look.reader.taken_bytes;
    } else {
        json_array_clear(collection->notices);
    }
    if (collection->occasion == OUTPUT_SCAN_RUN_END)
        unlink_author(memory, author);
    if (collection->occasion == OUTPUT_SCAN_RUN_START) {
        author->before = look.listing;
        look.listing = (struct sandbox_listing){0};
        author->next = memory->authors;
        memory->authors = author;
    }
    return result;
}

void output_scan_release(struct output_scan *collection)
{
    json_decref(TAKE(collection->items));
    json_decref(TAKE(collection->notices));
}

void output_scan_drop_writer(struct sandbox *sandbox, struct output_writer *author)
{
    LOCK(&sandbox->outputs.lock);

    unlink_author(&sandbox->outputs, author);
}
