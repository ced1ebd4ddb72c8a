#include "guest/folders/folders.h"

#include <fcntl.h>

#include "alcove/base/clock.h"
#include "alcove/base/folder_alias.h"
#include "alcove/base/fs.h"
#include "alcove/base/text.h"
#include "guest/folders/alias_links.h"
#include "guest/folders/data_folder.h"
#include "guest/folders/loans.h"
#include "guest/folders/run_text.h"
#include "guest/folders/unnamed_use.h"
#include "guest/folders/upload_copy.h"
#include "guest/folders/working_folder.h"
#include "guest/listing.h"

#define LOANS_MAX (1U << 20)
#define TICK_MS 11 /* by which a file's time can lag */

struct task {
    struct folders *folders;
    const struct files_call *call;
    const struct guest *guest;
    const struct wire_guest_request *request;
};

void folders_set_up(struct folders *folders, const struct guest *guest)
{
    folders->loans = BUF_INIT(LOANS_MAX);
    unnamed_use_watch();
    alias_links_make(guest);
}

static void show_data_folder(const struct task *task)
{
    typed_names_show(&task->folders->names, task->guest);
    alias_links_make(task->guest);
}

static void use_data_folder(const struct task *task)
{
    AUTO_FD int dir = data_folder_open(task->guest);

    if (dir >= 0)
        return;
    data_folder_make(task->guest, NULL);
    show_data_folder(task);
}

/*
 * What was saved among the uploads since the last look was meant for /mnt/data. That holds for one
 * more look after the link has changed, and for as long as a program stays in that folder.
 */
static void follow_unnamed_use(const struct task *task)
{
    struct folders *folders = task->folders;
    const struct data_folder_saves saves = {folders->looked_ns, &folders->known};
    AUTO_FD int data = -1, uploads = -1;

    folders->looked_ns = clock_file_ns();
    if (!unnamed_use_has_happened())
        return;
    data = data_folder_open(task->guest);
    uploads = upload_copy_open_folder(task->guest);
    if (data >= 0 && !working_folder_is_in_use(uploads))
        unnamed_use_forget();
    data_folder_make(task->guest, &saves);
    if (!data_folder_take(task->guest, &saves))
        folders->looked_ns = saves.since_ns; /* the disk may be full for now */
    else if (data < 0)
        show_data_folder(task);
}

static int done(const struct task *task)
{
    guest_reply(task->call->channel, &(struct wire_reply){0}, NULL);
    return 0;
}

static int open_file(const struct task *task, struct error *err)
{
    struct typed_names *names = &task->folders->names;

    if (names->any_hidden && typed_names_has(names, text_last_part(task->request->path)))
        typed_names_show(names, task->guest);
    return files_open(task->call, err);
}

static int create_file(const struct task *task, struct error *err)
{
    return files_create(task->call, err);
}

/* The server has its answer by now, but its next request waits for this. */
static void follow_change(const struct task *task)
{
    const char *path = task->request->path, *name = text_last_part(path);

    if (!text_starts(path, WIRE_UPLOADS "/") || name != path + strlen(WIRE_UPLOADS "/"))
        return;
    data_folder_update(task->guest, name);
    loans_renew(&task->folders->loans, task->guest);
}

static int commit_file(const struct task *task, struct error *err)
{
    if (files_commit(task->call, err) < 0)
        return -1;
    undelivered_note_put(&task->folders->known, task->call->file);
    follow_change(task);
    return 0;
}

/* Code may have removed an upload before the server does, and its copies go all the same. */
static int remove_file(const struct task *task, struct error *err)
{
    int result = files_remove(task->call, err);

    follow_change(task);
    return result;
}

static uint32_t count_entries(const struct buf *entries)
{
    uint32_t count = 0;

    for (struct listing_item item = {0}; listing_next(entries, &item);)
        count++;
    return count;
}

static int list_files(const struct task *task, struct error *err)
{
    const struct wire_guest_request *request = task->request;
    const struct guest *guest = task->guest;
    AUTO_FD int data = request->recursive >= WIRE_LIST_OUTPUTS ? data_folder_open(guest) : -1;
    AUTO_BUF struct buf entries = BUF_INIT(LISTING_MAX);
    AUTO_FD int outputs = -1;
    bool whole;

    if (data < 0)
        return files_list(task->call, err);
    outputs = files_resolve(guest, guest->workdir, request->path, O_DIRECTORY);
    whole =
        outputs < 0 || listing_make(guest, outputs, request->recursive, request->most, &entries);
    whole &= data_folder_list(guest, data, request->recursive,
                              request->most - count_entries(&entries), &entries);
    return listing_reply(task->call->channel, &entries, whole, err);
}

static int name_uploads(const struct task *task, struct error *err)
{
    AUTO_BUF struct buf pairs = BUF_INIT(WIRE_ARRANGE_MAX);

    if (task->call->file >= 0 && buf_read_fd(&pairs, task->call->file, err) < 0)
        return -1;
    typed_names_set(&task->folders->names, task->guest, &pairs);
    loans_renew(&task->folders->loans, task->guest);
    return done(task);
}

static int before_run(const struct task *task, struct error *err)
{
    struct folders *folders = task->folders;
    uint32_t flags = task->request->recursive;
    AUTO_BUF struct buf all = {0};
    const char *text;

    if (run_text_read(task->guest, task->call->file, &all, err) < 0)
        return -1;
    text = buf_text(&all);
    if (run_text_uses_data_folder(text)) {
        use_data_folder(task);
        follow_unnamed_use(task); /* the search for its scripts may have been one */
    }
    if (alias_links_are_named(text)) {
        alias_links_make(task->guest); /* code may have removed one */
        alias_links_wrap_commands(text);
    }
    if (folders->names.pairs.length)
        typed_names_show_only(&folders->names, task->guest,
                              flags & WIRE_RUN_IS_ALONE && run_text_lists_folders(text) ? text
                                                                                        : NULL);
    if (flags & WIRE_RUN_BORROWS)
        loans_make(&folders->loans, task->guest, text);
    return done(task);
}

static int after_run(const struct task *task, struct error *err)
{
    const struct wire_guest_request *request = task->request;
    int64_t since_ns = (clock_wall_ms() - (int64_t)request->tag - TICK_MS) * 1000000;
    AUTO_BUF struct buf entries = BUF_INIT(LISTING_MAX);
    struct folders *folders = task->folders;

    undelivered_find(task->guest, &folders->known, since_ns, request->most, &entries);
    if (request->recursive & WIRE_RUN_IS_ALONE) {
        loans_take_back(&folders->loans, task->guest);
        if (folders->names.any_hidden)
            typed_names_show(&folders->names, task->guest);
    }
    return listing_reply(task->call->channel, &entries, true, err);
}

static int (*const handlers[WIRE_GUEST_OPS])(const struct task *, struct error *) = {
    [WIRE_FILE_OPEN] = open_file,     [WIRE_FILE_CREATE] = create_file,
    [WIRE_FILE_COMMIT] = commit_file, [WIRE_FILE_REMOVE] = remove_file,
    [WIRE_FILE_LIST] = list_files,    [WIRE_NAME_UPLOADS] = name_uploads,
    [WIRE_BEFORE_RUN] = before_run,   [WIRE_AFTER_RUN] = after_run,
};

bool folders_takes(uint32_t op)
{
    return op < WIRE_GUEST_OPS && handlers[op];
}

int folders_handle(struct folders *folders, const struct files_call *call, struct error *err)
{
    const struct task task = {folders, call, call->guest, call->request};
    const char *path = call->request->path;

    if (!folders->has_begun) {
        folders->has_begun = true;
        alias_links_make(call->guest);
        loans_take_back_old(call->guest);
        undelivered_note_uploads(&folders->known, call->guest);
        folders->looked_ns = clock_file_ns();
    }
    follow_unnamed_use(&task);
    if (text_equal(path, FOLDER_ALIAS_DATA_PLACE) || folder_alias_in_data(path))
        use_data_folder(&task);
    return handlers[call->request->op](&task, err);
}
