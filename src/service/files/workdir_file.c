#include "alcove/service/files/workdir_file.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "alcove/base/folder_alias.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/base/workdir_path.h"
#include "alcove/service/lifecycle/make_room.h"
#include "service/lifecycle/lifecycle.h"
#include "service/slots/durable.h"
#include "service/slots/monitor.h"
#include <sys/param.h>

#define PATH_MAX_BYTES 4000
#define ATTEMPTS 3

const struct field workdir_file_fields[] = {
    FIELD("name", STRING, "The last part of its path."),
    FIELD("path", STRING, "Its path under /workspace.", .max = 8192),
    FIELD("type", ENUM, "A link is listed as itself.",
          .choices = FIELD_CHOICES("file", "folder", "link", "other")),
    FIELD("size", INT, "Its length in bytes."),
    FIELD("modified_at", TIME, "When it was last written."),
    FIELD_END_AS("File"),
};

char *workdir_file_clean_path(const char *path, struct error *err)
{
    AUTO_BUF struct buf clean = BUF_INIT(PATH_MAX_BYTES);
    AUTO_FREE char *copy = mem_strdup(path);

    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        if (text_equal(part, "..") || strlen(part) > NAME_MAX)
            return error_null(error_field(
                err, "path", "path must have no \"..\", and no name over %d bytes", NAME_MAX));
        if (*part && !text_equal(part, "."))
            buf_printf(&clean, "%s%s", clean.length ? "/" : "", part);
    }
    if (clean.overflow)
        return error_null(
            error_field(err, "path", "path must have at most %d bytes", PATH_MAX_BYTES));
    return buf_take(&clean);
}

static bool is_in(const char *path, const char *folder)
{
    return text_starts(path, folder) && (!path[strlen(folder)] || path[strlen(folder)] == '/');
}

char *workdir_file_resolve_path(const char *path, struct error *err)
{
    if (*path != '/')
        return workdir_file_clean_path(path, err);
    if (is_in(path, "/workspace"))
        return workdir_file_clean_path(path + strlen("/workspace"), err);
    return error_null(
        error_field(err, "path", "path must be under /workspace; copy the file there first"));
}

char *workdir_file_resolve_for_model(const char *path, struct error *err)
{
    AUTO_FREE char *clean = workdir_file_clean_path(path, err), *absolute = NULL, *real = NULL;

    if (!clean || *path != '/')
        return TAKE(clean);
    absolute = mem_printf("/%s", clean);
    real = folder_alias_resolve(absolute);
    if (is_in(real, WORKDIR_PATH_TMP))
        return TAKE(real);
    if (is_in(real, "/workspace"))
        return workdir_file_resolve_path(real, err);
    return error_null(error_field(err, "path",
                                  "path must be under /workspace, " WORKDIR_PATH_TMP
                                  ", " FOLDER_ALIAS_DATA
                                  " or /mnt/user-data; reach other files with code"));
}

struct workdir_file *workdir_file_new(struct service *service, const struct caller *caller,
                                      const struct conversation *conversation, const char *path,
                                      struct error *err)
{
    AUTO(workdir_file_free) struct workdir_file *file = NEW(struct workdir_file);

    file->path = mem_strdup(path);
    file->shown = workdir_path_shown(path);
    file->by_owner = conversation_is_owner(caller, conversation);
    file->by_non_owner = conversation_is_non_owner(caller, conversation);
    return lease_files(service, caller, conversation, &file->lease, err) < 0 ? NULL : TAKE(file);
}

void workdir_file_free(struct workdir_file *file)
{
    if (!file)
        return;
    searched_copy_free(file->copy);
    sandbox_file_close(file->file);
    lease_release(&file->lease);
    free(file->path);
    free(file->shown);
    free(file);
}

/* After a first step that failed: if the sandbox has just died or stopped, wakes it again. */
static int renew(struct lease *lease, int attempt, struct error *err)
{
    struct sandbox_slot *slot = lease->slot;
    AUTO_CONFIG struct config *config = NULL;
    struct lease fresh;

    if (attempt == ATTEMPTS || !text_equal(err->code, SANDBOX_GONE) ||
        lifecycle_last_config(slot_service(slot), slot_conversation(slot), &config, err) <= 0 ||
        lease_again(slot, config, LEASE_FILES, &fresh, err) < 0)
        return -1;
    lease_release(lease);
    *lease = fresh;
    return 0;
}

int workdir_file_open(struct workdir_file *file, struct error *err)
{
    const struct driver_ops *ops = file->lease.sandbox->ops;
    struct sandbox_entry entry;

    for (int attempt = 1;
         ops->file_open(file->lease.sandbox, file->path, &entry, &file->file, err) < 0; attempt++)
        if (renew(&file->lease, attempt, err) < 0)
            return -1;
    if (!file->file && !S_ISDIR(entry.mode))
        return error_set(err, ERROR_CONFLICT, "not_a_file", "%s is a pipe or a socket, not a file",
                         file->shown);
    file->size = entry.size;
    return file->file != NULL;
}

int workdir_file_check_download(struct workdir_file *file, struct error *err)
{
    struct secret_search_file source = secret_search_sandbox_file(file->file, file->size);

    if (!file->by_owner && searched_copy_check(&file->lease, source, &file->copy, err) < 0)
        return -1;
    if (file->copy)
        file->size = file->copy->size;
    return 0;
}

ssize_t workdir_file_read(struct workdir_file *file, void *bytes, size_t size, struct error *err)
{
    return file->copy ? searched_copy_read(file->copy, bytes, size, err)
                      : file->file->sandbox->ops->file_read(file->file, bytes, size, err);
}

static json_t *describe(const char *path, mode_t mode, uint64_t size, int64_t modified_ms)
{
    const char *type = S_ISREG(mode)   ? "file"
                       : S_ISDIR(mode) ? "folder"
                       : S_ISLNK(mode) ? "link"
                                       : "other";

    return json_pack("{s:o, s:o, s:s, s:I, s:o}", "name", doc_string(text_last_part(path)), "path",
                     doc_string(path), "type", type, "size", (json_int_t)size, "modified_at",
                     doc_time(modified_ms));
}

/* A cursor is the name in hex, since names need not be text. That keeps their order. */
static void add_entry(json_t *rows, const char *folder, const struct sandbox_entry *entry,
                      const char *after)
{
    char cursor[2 * NAME_MAX + 1];
    AUTO_FREE char *path = NULL;
    json_t *row;

    id_hex(entry->name, strnlen(entry->name, NAME_MAX), cursor);
    if (strcmp(cursor, after) <= 0)
        return;
    path = mem_printf("%s%s%s", folder, *folder ? "/" : "", entry->name);
    row = describe(path, entry->mode, S_ISDIR(entry->mode) ? 0 : entry->size,
                   entry->modified_ns / 1000000);
    doc_set_text(row, "cursor", cursor);
    json_array_append_new(rows, row);
}

json_t *workdir_file_list(struct workdir_file *file, const struct page *page, struct error *err)
{
    struct sandbox *sandbox = file->lease.sandbox;
    AUTO_LISTING struct sandbox_listing listing = {0};
    json_t *rows;

    if (sandbox->ops->list(sandbox, file->path, SANDBOX_LIST_FOLDER, WORKDIR_FILE_MAX_LISTED,
                           &listing, err) < 0)
        return NULL;
    if (listing.truncated)
        return error_null(
            error_set(err, ERROR_CONFLICT, "folder_too_large",
                      "/workspace/%s has more than %d entries; list it with code instead",
                      file->path, WORKDIR_FILE_MAX_LISTED));
    rows = json_array();
    for (size_t i = 0; i < listing.count && json_array_size(rows) < (size_t)page->fetch; i++)
        add_entry(rows, file->path, &listing.entries[i], page->after);
    return rows;
}

static int refuse_top(const struct workdir_file *file, struct error *err)
{
    return *file->path ? 0 : error_field(err, "path", "path must name something in /workspace");
}

static int create(struct workdir_file *file, uint64_t length, struct error *err)
{
    const struct sandbox_slot *slot = file->lease.slot;
    struct sandbox *sandbox = file->lease.sandbox;
    struct sandbox_usage usage;

    if (refuse_top(file, err) < 0 || sandbox->ops->usage(sandbox, false, &usage, err) < 0)
        return -1;
    if (length > usage.disk_free_bytes + usage.disk_used_bytes)
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "the file is larger than the sandbox's disk; raise resources.disk_mb");
    if (length > usage.disk_free_bytes)
        return error_set(err, ERROR_NO_SPACE, "disk_full",
                         "the sandbox's disk has only %.1f MB free; delete files or raise "
                         "resources.disk_mb",
                         (double)usage.disk_free_bytes / (1 << 20));
    if (make_room(slot_service(slot), slot_workspace(slot), (int64_t)length, err) < 0)
        return -1;
    file->file = sandbox->ops->file_create(sandbox, err);
    return file->file ? 0 : -1;
}

int workdir_file_create(struct workdir_file *file, int64_t length, struct error *err)
{
    const struct sandbox_slot *slot = file->lease.slot;

    if (file->by_non_owner &&
        conversation_note_non_owner(slot_db(slot), slot_conversation(slot), err) < 0)
        return -1;
    for (int attempt = 1; create(file, (uint64_t)MAX(length, 0), err) < 0; attempt++)
        if (renew(&file->lease, attempt, err) < 0)
            return -1;
    return 0;
}

int workdir_file_write(struct workdir_file *file, const void *bytes, size_t length,
                       struct error *err)
{
    file->size += length;
    return file->lease.sandbox->ops->file_write(file->file, bytes, length, err);
}

json_t *workdir_file_commit(struct workdir_file *file, struct error *err)
{
    if (file->lease.sandbox->ops->file_commit(file->file, file->path, err) < 0 ||
        durable_sync(file->lease.slot, file->lease.sandbox, err) < 0)
        return NULL;
    sandbox_file_close(TAKE(file->file));
    return describe(file->path, S_IFREG, file->size, clock_wall_ms());
}

int workdir_file_remove(struct workdir_file *file, bool recursive, struct error *err)
{
    struct sandbox *sandbox = file->lease.sandbox;

    if (refuse_top(file, err) < 0 ||
        sandbox->ops->remove(sandbox, file->path, recursive, err) < 0 ||
        durable_sync(file->lease.slot, sandbox, err) < 0)
        return -1;

    SLOT_LOCK(file->lease.slot);

    monitor_trim(file->lease.slot);
    return 0;
}

static int write_blob(void *data, const void *bytes, size_t length, struct error *err)
{
    struct blob *blob = data;

    return blob->ops->write(blob, bytes, length, err);
}

int workdir_file_copy_out(struct sandbox_file *file, uint64_t size, struct blob *blob,
                          struct error *err)
{
    AUTO(mask_unref) struct mask *mask = sandbox_mask(file->sandbox);

    if (secret_search_copy(secret_search_sandbox_file(file, size), mask, write_blob, blob, err) < 0)
        return -1;
    return blob->ops->finish(blob, err);
}
