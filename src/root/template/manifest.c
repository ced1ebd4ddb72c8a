#include "root/template/manifest.h"

#include <jansson.h>
#include <string.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define FILE_NAME "manifest.json"
#define MAX_FILE_SIZE (64 * 1024)

void manifest_set_source(struct manifest *manifest, const char *kind, const char *path)
{
    const char *file = basename(path);
    AUTO_FREE char *source =
        text_printable(file, strlen(file)) ? mem_printf("%s %s", kind, file) : mem_strdup(kind);

    TEXT_COPY(manifest->source, source);
}

int manifest_write(int image, const struct manifest *manifest, struct error *err)
{
    json_auto_t *json = json_pack(
        "{si ss ss sI ss ss?}", "format", MANIFEST_FORMAT, "name", manifest->name, "created_at",
        manifest->created_at, "size_bytes", (json_int_t)manifest->size_bytes, "source",
        manifest->source, "recipe_hash", *manifest->recipe_hash ? manifest->recipe_hash : NULL);
    AUTO_FREE char *text = json_dumps(json, JSON_INDENT(2));
    AUTO_FREE char *contents = NULL;

    if (!text)
        return error_internal(err, "the manifest can't be written as JSON");
    contents = mem_printf("%s\n", text);
    return fs_create(image, FILE_NAME, 0644, contents, strlen(contents), err);
}

int manifest_read(const struct cache *cache, const char *id, struct manifest *manifest,
                  struct error *err)
{
    AUTO_FREE char *path = mem_printf("%s/" FILE_NAME, id);
    AUTO_BUF struct buf contents = BUF_INIT(MAX_FILE_SIZE);
    json_auto_t *json = NULL;
    const char *name, *created_at, *source;
    json_int_t size_bytes;
    json_t *hash;
    int format;

    if (fs_read_file(cache->images, path, &contents, err) < 0)
        return -1;
    json = json_loads(buf_text(&contents), 0, NULL);
    if (json_unpack(json, "{si ss ss sI ss so}", "format", &format, "name", &name, "created_at",
                    &created_at, "size_bytes", &size_bytes, "source", &source, "recipe_hash",
                    &hash) < 0 ||
        format != MANIFEST_FORMAT)
        return error_set(err, ERROR_UNPROCESSABLE, "invalid_template",
                         "%s is damaged, or from a later version of Alcove", path);
    *manifest = (struct manifest){.size_bytes = size_bytes};
    TEXT_COPY(manifest->name, name);
    TEXT_COPY(manifest->created_at, created_at);
    TEXT_COPY(manifest->source, source);
    TEXT_COPY(manifest->recipe_hash, json_is_string(hash) ? json_string_value(hash) : "");
    return 0;
}
