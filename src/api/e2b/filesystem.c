/* The service filesystem.Filesystem: everything about files but their bytes. */
#include <ctype.h>
#include <inttypes.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/e2b/watcher.h"
#include "api/e2b/connect.h"
#include "api/e2b/dialect.h"

#define PATH_FIELD(name)                                                              \
    FIELD(name, STRING, "Absolute, or in the user's home.", .max = GUEST_FS_PATH_MAX, \
          .fallback = "\"\"")

static const struct field path_fields[] = {PATH_FIELD("path"), FIELD_END};
static const struct field move_fields[] = {PATH_FIELD("source"), PATH_FIELD("destination"),
                                           FIELD_END};

static const struct field list_fields[] = {
    PATH_FIELD("path"),
    FIELD("depth", INT, "How many levels to list.", .max = UINT32_MAX),
    FIELD_END,
};

static const struct field watch_fields[] = {
    PATH_FIELD("path"),
    FIELD("recursive", BOOL, "Its folders too."),
    FIELD("includeEntry", BOOL, "Describe what has changed."),
    FIELD("allowNetworkMounts", BOOL, "A sandbox has none."),
    FIELD_END,
};

static const struct field watcher_fields[] = {
    FIELD("watcherId", ID, "From CreateWatcher.", .flags = FIELD_REQUIRED),
    FIELD_END,
};

static const char *type_name(const char *type)
{
    if (text_equal(type, "link"))
        return "FILE_TYPE_SYMLINK";
    return text_equal(type, "folder") ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE";
}

static json_t *format_permissions(const json_t *entry)
{
    char text[] = "-rwxrwxrwx";

    if (doc_get(entry, "target"))
        text[0] = 'L';
    else if (text_equal(doc_text(entry, "type"), "folder"))
        text[0] = 'd';
    for (unsigned bit = 0; bit < 9; bit++)
        if (!(doc_int(entry, "mode") & 1 << bit))
            text[9 - bit] = '-';
    return json_string(text);
}

static json_t *show_entry(const json_t *entry)
{
    const char *path = doc_text(entry, "path");
    json_t *target = doc_get(entry, "target");

    if (!entry)
        return NULL;
    return json_pack("{s:s, s:s, s:s, s:o, s:I, s:o, s:O, s:O, s:o, s:O*, s:o*, s:O*}", "name",
                     text_equal(path, "/") ? path : text_last_part(path), "type",
                     type_name(doc_text(entry, "type")), "path", path, "size",
                     json_sprintf("%" PRId64, doc_int(entry, "size")), "mode",
                     (json_int_t)doc_int(entry, "mode"), "permissions", format_permissions(entry),
                     "owner", doc_get(entry, "owner"), "group", doc_get(entry, "group"),
                     "modifiedTime", doc_time(doc_int(entry, "modified_ms")), "symlinkTarget",
                     target, "isSymlink", target ? json_true() : NULL, "metadata",
                     json_object_size(doc_get(entry, "metadata")) ? doc_get(entry, "metadata")
                                                                  : NULL);
}

static json_t *show_change(const json_t *change)
{
    AUTO_FREE char *type = mem_printf("EVENT_TYPE_%s", doc_text(change, "change"));

    for (char *at = type; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return json_pack("{s:O, s:s, s:o*}", "name", doc_get(change, "name"), "type", type, "entry",
                     show_entry(doc_get(change, "entry")));
}

static json_t *show_all(const char *name, const json_t *items, json_t *(*show)(const json_t *))
{
    json_t *shown = items ? json_array() : NULL;

    DOC_EACH (item, items)
        json_array_append_new(shown, show(item));
    return shown ? json_pack("{s:o}", name, shown) : NULL;
}

/* Its `user` is NULL after a failure. */
static struct guest_fs_call make_call(struct request *request, const char *action,
                                      const char *argument, struct error *err)
{
    const char *path = doc_text(request->body, text_equal(action, "move") ? "source" : "path");
    const char *user = dialect_user(request, err);
    struct guest_fs_call call = dialect_fs_call(request, action, user, path ? path : "");

    call.argument = argument;
    return call;
}

static json_t *call_fs(struct request *request, const char *action, const char *argument,
                       struct error *err)
{
    struct guest_fs_call call = make_call(request, action, argument, err);

    return call.user ? guest_fs_ask(&call, err) : NULL;
}

static int reply_with_entry(struct request *request, const char *action, const char *argument,
                            struct error *err)
{
    AUTO_JSON json_t *entries = call_fs(request, action, argument, err);

    if (!entries)
        return -1;
    return reply_json(request, 200,
                      json_pack("{s:o*}", "entry", show_entry(json_array_get(entries, 0))));
}

static int stat_path(struct request *request, struct error *err)
{
    return reply_with_entry(request, "stat", NULL, err);
}

static int make_folder(struct request *request, struct error *err)
{
    return reply_with_entry(request, "make", NULL, err);
}

static int move(struct request *request, struct error *err)
{
    return reply_with_entry(request, "move", doc_text(request->body, "destination"), err);
}

static int remove_path(struct request *request, struct error *err)
{
    if (!*doc_text(request->body, "path"))
        return error_field(err, "path", "path must not be empty");
    if (request_open_target(request, ROUTE_TOKEN_SANDBOX, err) < 0)
        return -1;
    return reply_with_entry(request, "remove", NULL, err);
}

static int list(struct request *request, struct error *err)
{
    AUTO_FREE char *depth = mem_printf("%" PRId64, doc_int(request->body, "depth"));
    AUTO_JSON json_t *entries = call_fs(request, "list", depth, err);

    return reply_json(request, 200, show_all("entries", entries, show_entry));
}

static struct guest_fs_call make_watch_call(struct request *request, struct error *err)
{
    return make_call(request, "watch", doc_bool(request->body, "recursive") ? "recursive" : NULL,
                     err);
}

struct watch {
    struct guest_fs *fs;
    bool entries;
};

static int next_change(void *context, int64_t deadline_ms, struct reply_stream_message *message,
                       struct error *err)
{
    const struct watch *watch = context;
    AUTO_JSON json_t *change = NULL;
    int status = guest_fs_change(watch->fs, deadline_ms, &change, err);

    if (!change)
        return status;
    if (!watch->entries)
        json_object_del(change, "entry");
    message->data = json_pack("{s:o}", "filesystem", show_change(change));
    return 1;
}

static void free_watch(void *context)
{
    struct watch *watch = context;

    guest_fs_free(watch->fs);
    free(watch);
}

static int watch_folder(struct request *request, struct error *err)
{
    AUTO_JSON json_t *folder = NULL;
    struct guest_fs_call call;
    struct guest_fs *fs;
    struct watch *watch;

    if (request_open_target(request, ROUTE_TOKEN_SANDBOX, err) < 0)
        return -1;
    call = make_watch_call(request, err);
    if (!call.user || !(fs = guest_fs_open(&call, &folder, err)))
        return -1;
    guest_fs_allow_idle(fs);
    watch = NEW(struct watch);
    *watch = (struct watch){fs, doc_bool(request->body, "includeEntry")};
    return dialect_reply_stream(
        request, (struct reply_stream_params){&connect_frames, watch, next_change, free_watch,
                                              .first = json_pack("{s:{}}", "start"),
                                              .keepalive = json_pack("{s:{}}", "keepalive")});
}

static int create_watcher(struct request *request, struct error *err)
{
    struct guest_fs_call call = make_watch_call(request, err);
    char id[ID_SIZE];

    if (!call.user || watcher_start(&call, doc_bool(request->body, "includeEntry"), id, err) < 0)
        return -1;
    return reply_json(request, 200, json_pack("{s:s}", "watcherId", id));
}

static int poll_watcher(struct request *request, struct error *err)
{
    AUTO_JSON json_t *changes =
        watcher_poll(request->service, request->sandbox->conversation.serial,
                     doc_text(request->body, "watcherId"), err);

    return reply_json(request, 200, show_all("events", changes, show_change));
}

static int remove_watcher(struct request *request, struct error *err)
{
    if (watcher_end(request->service, request->sandbox->conversation.serial,
                    doc_text(request->body, "watcherId"), err) < 0)
        return -1;
    return reply_json(request, 200, json_object());
}

#define SERVICE "/filesystem.Filesystem/"
#define METHOD(name) "POST", SERVICE name, DIALECT_IN_SANDBOX(connect)

const struct route e2b_filesystem_routes[] = {
    {METHOD("Stat"), .body = path_fields, .handler = stat_path},
    {METHOD("MakeDir"), .body = path_fields, .handler = make_folder},
    {METHOD("Move"), .body = move_fields, .handler = move},
    {"POST", SERVICE "Remove", .dialect = &dialect_connect, .body = path_fields,
     .handler = remove_path},
    {METHOD("ListDir"), .body = list_fields, .handler = list},
    {"POST", SERVICE "WatchDir", CONNECT_STREAMING(watch_fields, NULL, watch_folder)},
    {METHOD("CreateWatcher"), .body = watch_fields, .handler = create_watcher},
    {METHOD("GetWatcherEvents"), .body = watcher_fields, .handler = poll_watcher},
    {METHOD("RemoveWatcher"), .body = watcher_fields, .handler = remove_watcher},
    {0},
};
