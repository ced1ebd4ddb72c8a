#include <string.h>

#include "alcove/base/text.h"
#include "alcove/skill/archive/path.h"
#include "alcove/skill/bundle/bundle.h"
#include "alcove/skill/metadata/script.h"
#include "alcove/skill/metadata/warning.h"
#include "skill/archive/submodules.h"
#include "skill/metadata/scan.h"
#include "skill/metadata/skillmd.h"

#define HEAD_BYTES 256
#define MAX_SCRIPT_BYTES \
    (2 << 20) /* a larger one is generated, and is neither mended nor scanned */
#define MAX_LISTED_SCRIPTS 500

static int replace(struct bundle *bundle, struct bundle_file *file, const char *text,
                   struct error *err)
{
    int64_t size = (int64_t)strlen(text);

    bundle->size += size - file->size;
    file->size = size;
    file->spooled = source_store(bundle->source, text, (size_t)size, err);
    return file->spooled < 0 ? -1 : 0;
}

static json_t *read_manifest(struct bundle *bundle, const char *folder_name, struct error *err)
{
    struct bundle_file *file = bundle->files;
    AUTO_FREE char *text = NULL;

    while (!text_equal(file->path, PATH_MANIFEST))
        file++;
    text = skill_select_read_text(bundle->source, file->origin, bundle->source->warnings, err);
    if (!text || replace(bundle, file, text, err) < 0)
        return NULL;
    return skillmd_read(text, folder_name, bundle->source->warnings, err);
}

static int read_script(struct bundle *bundle, struct bundle_file *file,
                       const struct language *language, json_t *suggested, struct error *err)
{
    AUTO_BUF struct buf text = BUF_INIT(MAX_SCRIPT_BYTES);

    if (source_read(bundle->source, file->spooled, file->size, &text, err) < 0)
        return -1;
    if (script_mend(&text)) {
        warning_add(bundle->source->warnings, "line_endings",
                    "%.300s lost its CRLF or byte-order mark, so that it runs on Linux.",
                    file->path);
        if (replace(bundle, file, buf_text(&text), err) < 0)
            return -1;
    }
    if (language == &languages[LANGUAGE_BASH])
        scan_shell(buf_text(&text), file->path, suggested);
    scan_code(buf_text(&text), file->path, suggested);
    return 0;
}

/* Modes go by contents: Windows keeps none, and some file systems call everything executable. */
static int read_file(struct bundle *bundle, struct bundle_file *file, json_t *manifest,
                     struct error *err)
{
    AUTO_BUF struct buf head = BUF_INIT(HEAD_BYTES);
    json_t *scripts = doc_get(manifest, "scripts");
    struct script_kind kind;

    if (source_read(bundle->source, file->spooled, file->size, &head, err) < 0)
        return -1;
    if (text_starts(buf_text(&head), "version https://git-lfs"))
        warning_add(bundle->source->warnings, "left_out",
                    "%.300s is only a pointer to a file in Git LFS.", file->path);
    kind = script_kind_of(file->path, buf_text(&head));
    file->executable = kind.suffix || text_starts(buf_text(&head), "\177ELF") ||
                       (file->origin->executable && strchr(file->path, '/') &&
                        !strchr(text_last_part(file->path), '.'));
    if (!kind.suffix || path_is_vendored(file->path))
        return 0;
    if (json_array_size(scripts) < MAX_LISTED_SCRIPTS &&
        !text_equal(text_last_part(file->path), "__init__.py"))
        json_array_append_new(
            scripts, script_describe(file->path, kind.language, doc_get(manifest, "front_matter")));
    if (file->size > MAX_SCRIPT_BYTES)
        return 0;
    return read_script(bundle, file, kind.language, doc_get(manifest, "suggested_keys"), err);
}

json_t *bundle_read(struct bundle *bundle, const char *folder_name, struct error *err)
{
    struct bundle_file *const end = bundle->files + bundle->count;
    AUTO_JSON json_t *manifest = NULL;

    submodules_want(bundle->source, bundle->folder);
    if (source_load(bundle->source, err) < 0 ||
        submodules_warn(bundle->source, bundle->folder, err) < 0)
        return NULL;
    for (struct bundle_file *file = bundle->files; file < end; file++)
        file->spooled = file->origin->position;
    if (!(manifest = read_manifest(bundle, folder_name, err)))
        return NULL;
    json_object_set_new(manifest, "scripts", json_array());
    json_object_set_new(manifest, "suggested_keys", json_array());
    for (struct bundle_file *file = bundle->files; file < end; file++)
        if (!file->link && read_file(bundle, file, manifest, err) < 0)
            return NULL;
    scan_prose(doc_text(manifest, "instructions"), PATH_MANIFEST,
               doc_get(manifest, "suggested_keys"));
    return TAKE(manifest);
}
