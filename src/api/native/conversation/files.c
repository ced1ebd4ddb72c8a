/* The files in a sandbox's /workspace. */
#include "alcove/base/text.h"
#include "alcove/service/core/media_type.h"
#include "alcove/service/files/workdir_file.h"
#include "api/native/conversation/conversations.h"

static const struct field delete_fields[] = {
    FIELD("recursive", BOOL, "Delete a folder with all that is in it.", .fallback = "false"),
    FIELD_END,
};

static struct workdir_file *open_path(struct request *request, struct error *err)
{
    bool creates = text_equal(request->route->method, "PUT");
    AUTO_FREE char *path = workdir_file_clean_path(request_param(request, "path"), err);

    if (!path || request_open_target(
                     request, creates ? ROUTE_USE_CONVERSATION : ROUTE_READ_CONVERSATION, err) < 0)
        return NULL;
    return workdir_file_new(request->service, &request->caller, request->conversation, path, err);
}

static ssize_t read_file(void *file, void *bytes, size_t size, struct error *err)
{
    return workdir_file_read(file, bytes, size, err);
}

static int write_file(void *file, const void *bytes, size_t length, struct error *err)
{
    return workdir_file_write(file, bytes, length, err);
}

static void release_file(void *file)
{
    workdir_file_free(file);
}

static int get_file(struct request *request, struct error *err)
{
    AUTO(workdir_file_free)
    struct workdir_file *file = open_path(request, err);
    struct reply_download download;
    int is_file = file ? workdir_file_open(file, err) : -1;

    if (is_file <= 0)
        return is_file < 0 ? -1 : reply_page(request, workdir_file_list(file, &request->page, err));
    if (workdir_file_check_download(file, err) < 0)
        return -1;
    download = (struct reply_download){media_type_of(file->path), text_last_part(file->path),
                                       (int64_t)file->size};
    return reply_download(request, download,
                          (struct reply_source){TAKE(file), read_file, release_file});
}

static int begin_put(struct request *request, struct error *err)
{
    AUTO(workdir_file_free)
    struct workdir_file *file = open_path(request, err);

    if (!file || workdir_file_create(file, request_length(request), err) < 0)
        return -1;
    request_receive(request, (struct request_sink){TAKE(file), write_file, release_file});
    return 0;
}

/* The route's target confirms that the caller still has access after the upload. */
static int put_file(struct request *request, struct error *err)
{
    return reply_json(request, 200, workdir_file_commit(request_received(request), err));
}

static int delete_file(struct request *request, struct error *err)
{
    AUTO(workdir_file_free)
    struct workdir_file *file = open_path(request, err);

    return file ? workdir_file_remove(file, doc_bool(request->query, "recursive"), err) : -1;
}

#define FILE_PATH NATIVE_C "/files/{path...}"

const struct route files_routes[] = {
    {"GET", FILE_PATH, "getFile", "Download a file under /workspace, or list a folder",
     .roles = ROLE_ANY, .reply = workdir_file_fields, .paged = true, .media = FIELD_CHOICES("*/*"),
     .handler = get_file},
    {"PUT", FILE_PATH, "putFile", "Write a file, and the folders that it needs", NATIVE_C_READ,
     .reply = workdir_file_fields, .begin = begin_put, .handler = put_file},
    {"DELETE", FILE_PATH, "deleteFile", "Delete a file or a folder", .roles = ROLE_ANY,
     .query = delete_fields, .statuses = {204}, .handler = delete_file},
    {0},
};
