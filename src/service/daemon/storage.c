#include "alcove/service/daemon/storage.h"

#include <string.h>

#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/daemon/archive_dir_lock.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/store/blob/blob_folder.h"
#include "service/core/task.h"

#define IN_PREFIX "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-/"

static const char *const sections[] = {
    [BLOB_ROUTER_CURRENT] = "storage", [BLOB_ROUTER_PREVIOUS] = "storage.previous"};

static int check_prefix(json_t **value, struct error *err)
{
    const char *given = json_string_value(*value);
    AUTO_FREE char *path = mem_printf("/%s%s", given, !*given || text_ends(given, "/") ? "" : "/");

    if (path[strspn(path, IN_PREFIX)] || strstr(path, "//") || strstr(path, "/.") ||
        strlen(path) > 201)
        return error_field(err, "",
                           "must be a path such as alcove/live: under 200 letters, digits, \".\", "
                           "\"_\" and \"-\", with no part that is empty or begins with \".\"");
    json_decref(*value);
    *value = json_string(path + 1);
    return 0;
}

const struct field storage_fields[] = {
    FIELD_INCLUDE(s3_fields),
    FIELD("prefix", STRING, "The daemon makes a folder of its own below this.", .label = "Prefix",
          .fallback = "\"alcove/\"", .check = check_prefix),
    FIELD("buffer_mb", INT,
          "Memory for the files that are on their way, each of which takes up to 8 MB.",
          .label = "Buffer", .min = 16, .max = 65536, .fallback = "512"),
    FIELD("previous", OBJECT,
          "To leave a bucket, for another or for the local folders, name it here until the log "
          "says that it has been left.",
          .label = "Previous bucket", .fields = s3_fields),
    FIELD_END,
};

int storage_check_options(const json_t *options, struct error *err)
{
    AUTO_FREE char *current = NULL, *previous = NULL;

    for (size_t i = 0; i < BLOB_ROUTER_BUCKETS; i++)
        if (s3_check_options(doc_get(options, sections[i]), sections[i], err) < 0)
            return -1;
    current = s3_address_of(doc_get(options, sections[BLOB_ROUTER_CURRENT]));
    previous = s3_address_of(doc_get(options, sections[BLOB_ROUTER_PREVIOUS]));
    if (current && text_equal(current, previous))
        return error_field(err, "storage.previous",
                           "storage.previous must be another bucket than storage; a new prefix "
                           "needs none");
    return 0;
}

void storage_make_buckets(const json_t *options, const char *ca_pem,
                          struct s3 *buckets[BLOB_ROUTER_BUCKETS])
{
    for (size_t i = 0; i < BLOB_ROUTER_BUCKETS; i++)
        buckets[i] = s3_new(doc_get(options, sections[i]), ca_pem);
}

static int try_bucket(struct s3 *bucket, const char *prefix, struct error *err)
{
    AUTO_FREE char *key = NULL;
    char id[ID_SIZE], back[ID_SIZE], sum[S3_SUM_SIZE];
    struct error also;
    int found;

    id_new(id);
    key = mem_printf("%sdoctor-%s", prefix, id);
    if (s3_put(bucket, key, id, ID_LENGTH, sum, err) < 0)
        return error_wrap(err, "write");
    found = s3_get(bucket, key, back, ID_LENGTH, sum, err);
    if (found <= 0) {
        s3_delete(bucket, key, &also);
        return found ? error_wrap(err, "read") : error_internal(err, "it lost what was written");
    }
    if (s3_delete(bucket, key, err) < 0)
        return error_wrap(err, "delete %s", key);
    found = s3_get(bucket, key, back, ID_LENGTH, sum, err);
    if (found < 0)
        return error_wrap(err, "ask for a missing object, which needs the right to list");
    return found ? error_internal(err, "it still has what was deleted") : 0;
}

int storage_try(const json_t *options, const char *ca_pem, struct error *err)
{
    int count = 0;

    if (storage_check_options(options, err) < 0)
        return -1;
    for (size_t i = 0; i < BLOB_ROUTER_BUCKETS; i++) {
        AUTO(s3_free) struct s3 *bucket = s3_new(doc_get(options, sections[i]), ca_pem);

        if (!bucket)
            continue;
        if (try_bucket(bucket, doc_text(options, "storage.prefix"), err) < 0)
            return error_wrap(err, "%s", s3_address(bucket));
        count++;
    }
    return count;
}

static int keep_reserve(void *service, int64_t bytes, struct error *err)
{
    return capacity_keep_reserve(service, bytes, err);
}

/* Puts a blob router in front of the service's folders. */
static int open_router(struct service *service, struct error *err)
{
    const json_t *options = service->options;
    struct blob_router *router = NEW(struct blob_router);

    router->db = service->db;
    router->prefix = doc_text(options, "storage.prefix");
    router->late_put_ms = 2 * doc_duration_ms(options, "storage.timeout_s");
    router->stopping = &service->stopping;
    router->spare_bytes = doc_int(options, "storage.buffer_mb") << 20;
    storage_make_buckets(options, service->ca_pem, router->buckets);
    router->kinds[BLOB_ROUTER_BLOBS] = (struct blob_router_kind){
        .folder = service->blobs, .check_room = keep_reserve, .context = service};
    router->kinds[BLOB_ROUTER_WORKDIRS] = (struct blob_router_kind){
        .folder = service->archives,
        .check_room = doc_text(options, "workspace_dir") ? NULL : keep_reserve,
        .context = service};
    service->blobs = &router->kinds[BLOB_ROUTER_BLOBS].store;
    service->archives = &router->kinds[BLOB_ROUTER_WORKDIRS].store;
    return blob_router_start(router, err);
}

struct folders {
    const atomic_bool *stopping;
    struct blob_store *each[BLOB_ROUTER_KINDS];
};

static void add_checksums(void *argument)
{
    AUTO_FREE struct folders *folders = argument;
    struct error err;

    for (size_t i = 0; i < BLOB_ROUTER_KINDS; i++)
        if (blob_folder_add_checksums(folders->each[i], folders->stopping, &err) < 0)
            log_warn("work out checksums, which the next start tries again: %s", err.detail);
}

/* While the service's stores are still its folders. */
static int start_adding_checksums(struct service *service, struct error *err)
{
    struct folders *folders = NEW(struct folders);

    *folders = (struct folders){&service->stopping, {service->archives, service->blobs}};
    if (task_start(service->tasks, add_checksums, folders, err) == 0)
        return 0;
    free(folders);
    return -1;
}

int storage_open(struct service *service, int workspace_dir, struct error *err)
{
    const char *apart = doc_text(service->options, "workspace_dir");
    int blob_dir, has_claims;

    service->archives = blob_folder_open(workspace_dir, service->db);
    if (apart && (service->archive_dir_lock =
                      archive_dir_lock_folder(service->db, workspace_dir, apart, err)) < 0)
        return -1;
    blob_dir = fs_make_dir(service->data_dir, "blobs", 0700, err);
    if (blob_dir < 0)
        return -1;
    service->blobs = blob_folder_open(blob_dir, service->db);
    if (start_adding_checksums(service, err) < 0)
        return -1;
    has_claims = db_exists(service->db, err, "SELECT 1 FROM claims");
    if (has_claims < 0 || storage_check_options(service->options, err) < 0)
        return -1;
    return has_claims || doc_text(service->options, "storage.url") ? open_router(service, err) : 0;
}
