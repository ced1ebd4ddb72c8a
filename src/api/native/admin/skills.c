/* A workspace's catalogue of skills. */
#include <fcntl.h>
#include <string.h>
#include <strings.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/catalog/skill_store.h"
#include "alcove/service/core/media_type.h"
#include "alcove/service/install/skill_add.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/skill/metadata/skill_text.h"
#include "api/native/resources.h"

#define MAX_JSON_BYTES (4 << 20)

static const struct field add_headers[] = {
    FIELD("If-None-Match", STRING, "With `*`, go on only if there is no skill of its name."),
    FIELD_END,
};

static const struct field version_query_fields[] = {
    FIELD("version", INT, "By default the latest.", .min = 1),
    FIELD_END,
};

/* The body is told by how it begins, since plain curl calls every one a form. */
struct upload {
    struct service *service;
    int fd;
    int64_t size;
};

static int check_size(int64_t size, struct error *err)
{
    if (size > SOURCE_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "too_large", "an archive may have at most %lld MB",
                         SOURCE_MAX_BYTES >> 20);
    return 0;
}

static int write_upload(void *context, const void *bytes, size_t length, struct error *err)
{
    struct upload *upload = context;

    if (check_size(upload->size += (int64_t)length, err) < 0 ||
        capacity_keep_reserve(upload->service, (int64_t)length, err) < 0)
        return -1;
    return fs_write_all(upload->fd, bytes, length, err);
}

static void release_upload(void *context)
{
    close(((struct upload *)context)->fd);
    free(context);
}

static int begin_upload(struct request *request, struct error *err)
{
    const char *type = request_header(request, "Content-Type");
    struct upload *upload;
    int fd;

    if (type && strncasecmp(type, "multipart/", strlen("multipart/")) == 0)
        return error_field(
            err, "Content-Type",
            "send the zip itself as the body, as curl does with --data-binary @FILE");
    if (resources_must_be_new(request, err) < 0 || check_size(request_length(request), err) < 0)
        return -1;
    if ((fd = openat(request->service->data_dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)) < 0)
        return error_errno(err, "make a file for the upload");
    upload = NEW(struct upload);
    *upload = (struct upload){.service = request->service, .fd = fd};
    request_receive(request, (struct request_sink){upload, write_upload, release_upload});
    return 0;
}

static bool is_json(const struct upload *upload)
{
    char head[256] = {0};
    const char *start = head;

    if (pread(upload->fd, head, sizeof(head) - 1, 0) < 0 || source_is_archive(upload->fd))
        return false;
    start += text_bom_length(start);
    return !upload->size || start[strspn(start, " \t\r\n")] == '{';
}

static json_t *read_json(const struct upload *upload, struct error *err)
{
    AUTO_BUF struct buf body = BUF_INIT(MAX_JSON_BYTES);
    AUTO_JSON json_t *input = NULL;

    if (upload->size > MAX_JSON_BYTES)
        return error_null(error_set(err, ERROR_TOO_LARGE, "too_large",
                                    "a form may have at most %d MB; send a zip",
                                    MAX_JSON_BYTES >> 20));
    lseek(upload->fd, 0, SEEK_SET);
    if (buf_read_fd(&body, upload->fd, err) < 0 ||
        !(input = body.length ? doc_parse(body.data, body.length, err) : json_object()))
        return NULL;
    return field_complete(skill_add_fields, FIELD_PUT, input, err);
}

static json_t *add_described(const struct upload *upload, struct skill_addition *addition,
                             struct error *err)
{
    AUTO_JSON json_t *input = read_json(upload, err);

    if (doc_text(input, "skill"))
        addition->skill = doc_text(input, "skill");
    if (doc_text(input, "name_encoding"))
        addition->name_encoding = doc_text(input, "name_encoding");
    return input ? skill_add(addition, input, -1, err) : NULL;
}

static int add_skill(struct request *request, struct error *err)
{
    const struct upload *upload = request_received(request);
    AUTO_JSON json_t *choices = json_array();
    struct skill_addition addition = {.service = request->service,
                                      .caller = &request->caller,
                                      .skill = doc_text(request->query, "skill"),
                                      .name_encoding = doc_text(request->query, "name_encoding"),
                                      .must_be_new =
                                          request_header(request, "If-None-Match") != NULL,
                                      .choices = choices};
    json_t *shown = is_json(upload) ? add_described(upload, &addition, err)
                                    : skill_add(&addition, NULL, upload->fd, err);

    if (json_array_size(choices))
        reply_problem_member(request, "choices", json_incref(choices));
    return reply_json(request, addition.created ? 201 : 200, shown);
}

static json_t *load_skill(const struct request *request, struct error *err)
{
    return skill_load(request->db, request->caller.workspace, request_param(request, "skill"),
                      doc_int(request->query, "version"), err);
}

static int list_versions(struct request *request, struct error *err)
{
    AUTO_JSON json_t *skill = load_skill(request, err);

    if (!skill)
        return -1;
    return reply_page(
        request, skill_list_versions(request->db, doc_int(skill, "skill"), &request->page, err));
}

static int list_files(struct request *request, struct error *err)
{
    AUTO_JSON json_t *skill = load_skill(request, err);

    if (!skill)
        return -1;
    return reply_page(request, skill_store_list_files(request->db, skill, &request->page, err));
}

struct download {
    struct blob *archive;
    int64_t left;
};

static ssize_t read_download(void *context, void *bytes, size_t size, struct error *err)
{
    struct download *download = context;
    size_t most = (int64_t)size < download->left ? size : (size_t)download->left;
    ssize_t got = most ? download->archive->ops->read(download->archive, bytes, most, err) : 0;

    download->left -= got;
    return got;
}

static void release_download(void *context)
{
    blob_close(((struct download *)context)->archive);
    free(context);
}

static int get_file(struct request *request, struct error *err)
{
    AUTO_JSON json_t *skill = load_skill(request, err);
    AUTO_FREE char *path = skill_text_compose(request_param(request, "path"));
    AUTO_FREE struct download *download = NEW(struct download);
    struct reply_download about = {media_type_of(path), text_last_part(path), 0};

    if (!skill || !(download->archive =
                        skill_store_open_file(request->service, skill, path, &about.length, err)))
        return -1;
    download->left = about.length;
    return reply_download(request, about,
                          (struct reply_source){TAKE(download), read_download, release_download});
}

#define SKILL NATIVE_W "/skills/{skill}"
#define MANAGERS (ROLE_WORKSPACE_ADMIN | ROLE_BACKEND)

const struct route skills_routes[] = {
    {"GET", NATIVE_W "/skills", "listSkills", "List the catalogue", .roles = ROLE_ANY,
     RESOURCES_LIST(skill_resource, skill_fields)},
    {"POST", NATIVE_W "/skills", "addSkill", "Add a skill from an archive, a link or a form",
     .roles = ROLE_WORKSPACE_ADMIN, .statuses = {200, 201}, .query = skill_add_query_fields,
     .headers = add_headers, .body = skill_add_fields, .reply = skill_fields, .begin = begin_upload,
     .handler = add_skill},
    {"GET", SKILL, "getSkill", "Read a skill", .roles = ROLE_ANY, .query = version_query_fields,
     RESOURCES_GET(skill_resource, skill_fields)},
    {"PATCH", SKILL, "patchSkill", "Declare a skill's keys", .roles = ROLE_WORKSPACE_ADMIN,
     RESOURCES_EDIT(skill_resource, skill_fields)},
    {"DELETE", SKILL, "deleteSkill", "Remove a skill that is installed nowhere",
     .roles = ROLE_WORKSPACE_ADMIN, RESOURCES_DELETE(skill_resource)},
    {"GET", SKILL "/versions", "listSkillVersions", "List a skill's versions, newest first",
     .roles = MANAGERS, .reply = skill_version_fields, .paged = true, .handler = list_versions},
    {"GET", SKILL "/files", "listSkillFiles", "List a skill's files", .roles = MANAGERS,
     .query = version_query_fields, .reply = skill_store_file_fields, .paged = true,
     .handler = list_files},
    {"GET", SKILL "/files/{path...}", "getSkillFile", "Download a file of a skill",
     .roles = MANAGERS, .query = version_query_fields, .media = FIELD_CHOICES("*/*"),
     .handler = get_file},
    {0},
};
