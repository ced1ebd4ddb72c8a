#include "alcove/skill/bundle/skill_select.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/skill/archive/path.h"
#include "alcove/skill/metadata/skill_text.h"
#include "alcove/skill/metadata/warning.h"
#include "skill/metadata/skillmd.h"

#define OFFERED_CHARS 300
#define MAX_COMPARED_BYTES (64 << 20)

#define no_skill(err, ...) error_set(err, ERROR_INVALID, "no_skill", __VA_ARGS__)

struct search {
    struct source *source;
    const struct skill_select_params *params;
    const char *top;
    json_t *found; /* by folder, the path of its SKILL.md */
};

void skill_select_release(struct skill_choice *choice)
{
    free(choice->folder);
    free(choice->folder_name);
}

char *skill_select_read_text(const struct source *source, const struct archive_index_entry *file,
                             json_t *warnings, struct error *err)
{
    AUTO_BUF struct buf bytes = BUF_INIT(SKILLMD_MAX_BYTES);

    if (file->size > SKILLMD_MAX_BYTES)
        return error_null(error_set(err, ERROR_TOO_LARGE, "too_large",
                                    "SKILL.md may have at most %u MB", SKILLMD_MAX_BYTES >> 20));
    if (source_read(source, file->position, file->size, &bytes, err) < 0)
        return NULL;
    return skill_text_decode(buf_text(&bytes), bytes.length, warnings);
}

/* From the top of the repository or archive. */
static const char *shown_path(const struct search *search, const char *folder)
{
    const char *path = path_beneath(search->top, folder);

    return !path ? folder : *path ? path : ".";
}

static const char *folder_name(const struct search *search, const char *folder)
{
    const char *label = search->params->top ? search->params->top : search->params->label;

    return !text_equal(folder, search->top) ? text_last_part(folder) : label ? label : "";
}

/* SKILL.md wins over its other spellings, none of which could be given its name. */
static int find_all(struct search *search, struct error *err)
{
    const struct archive_index *index = &search->source->index;
    const char *within = search->params->folder ? search->params->folder : "";
    AUTO_FREE char *path = path_join(search->top, within),
                   *real = archive_index_resolve(index, path, err);
    struct archive_index_range range;

    if (!real)
        return -1;
    range = archive_index_beneath(index, real);
    for (const struct archive_index_entry *entry = range.first; entry < range.end; entry++) {
        AUTO_FREE char *folder = path_is_manifest(entry->path) ? path_folder(entry->path) : NULL;

        if (folder && !path_is_vendored(path_beneath(real, folder)) &&
            (!json_object_get(search->found, folder) ||
             text_equal(text_last_part(entry->path), PATH_MANIFEST)))
            doc_set_text(search->found, folder, entry->path);
    }
    if (json_object_size(search->found))
        return 0;
    if (*within)
        return no_skill(err, "there is no SKILL.md in the folder \"%.300s\"", within);
    return no_skill(err, "there is no SKILL.md among the %zu files, of which one is \"%.300s\"",
                    index->count, index->entries->path);
}

static bool is_nested(const struct search *search, const char *folder)
{
    AUTO_FREE char *outer = mem_strdup(folder);

    while (*outer) {
        char *slash = strrchr(outer, '/');

        *(slash ? slash : outer) = '\0';
        if (json_object_get(search->found, outer))
            return true;
    }
    return false;
}

/* The folder that `params` names by its path. Without a `skill` in it, the only one that is in no
 * other. */
static const char *find_evident(const struct search *search)
{
    AUTO_FREE char *wanted =
        search->params->skill ? path_clean(search->params->skill, &(struct error){0}) : NULL;
    const char *evident = NULL;
    size_t count = 0;

    DOC_EACH_MEMBER (folder, path, search->found) {
        if (search->params->skill ? text_equal(wanted, path_beneath(search->top, folder))
                                  : !is_nested(search, folder)) {
            evident = folder;
            count++;
        }
    }
    return count == 1 ? evident : NULL;
}

/* The file behind a SKILL.md, if it can be read at all. */
static struct archive_index_entry *file_at(const struct search *search, const json_t *path)
{
    const struct archive_index *index = &search->source->index;
    AUTO_FREE char *real =
        archive_index_resolve(index, json_string_value(path), &(struct error){0});
    struct archive_index_entry *file = real ? archive_index_find(index, real) : NULL;

    return file && !file->special && file->size <= SKILLMD_MAX_BYTES ? file : NULL;
}

static int load_all(struct search *search, struct error *err)
{
    int64_t bytes = 0;

    DOC_EACH_MEMBER (folder, path, search->found) {
        struct archive_index_entry *file = file_at(search, path);

        if (file) {
            file->wanted = true;
            bytes += file->size;
        }
    }
    if (json_object_size(search->found) > SKILL_SELECT_MAX || bytes > MAX_COMPARED_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "the source has %zu skills, too many to offer; give the path of one as "
                         "`skill`, or link to its folder",
                         json_object_size(search->found));
    return source_load(search->source, err);
}

/* One that can't be read is offered too, and says what is wrong when it is chosen. */
static json_t *make_offer(const struct search *search, const char *folder, const json_t *path)
{
    const struct archive_index_entry *file = file_at(search, path);
    struct error why;
    AUTO_FREE char *text = file ? skill_select_read_text(search->source, file, NULL, &why) : NULL;
    AUTO_JSON json_t *manifest =
        text ? skillmd_read(text, folder_name(search, folder), NULL, &why) : NULL;
    AUTO_FREE char *name = skillmd_name(folder_name(search, folder));
    AUTO_FREE char *description =
        skill_text_line(manifest ? doc_text(manifest, "description") : "", OFFERED_CHARS);

    return json_pack("{s:s, s:s, s:s}", "name", manifest ? doc_text(manifest, "name") : name,
                     "path", shown_path(search, folder), "description", description);
}

enum fit {
    FIT_NONE,
    FIT_FOLDER,
    FIT_NAME_HIDDEN, /* repositories keep copies for each kind of agent, in .claude and the like */
    FIT_NAME,
};

static enum fit fit_of(const struct search *search, const char *folder, const json_t *offer)
{
    AUTO_FREE char *wanted = skillmd_name(search->params->skill);
    AUTO_FREE char *folders = skillmd_name(folder_name(search, folder));
    const char *path = doc_text(offer, "path");

    if (!text_equal(wanted, doc_text(offer, "name")))
        return text_equal(wanted, folders) ? FIT_FOLDER : FIT_NONE;
    return (path[0] == '.' && path[1]) || strstr(path, "/.") ? FIT_NAME_HIDDEN : FIT_NAME;
}

/* Leaves in `offers` those that fit best, or all of them if none does. */
static const char *find_by_name(const struct search *search, json_t *offers, struct error *err)
{
    const char *chosen = NULL;
    enum fit best = FIT_NONE;

    DOC_EACH_MEMBER (folder, path, search->found) {
        AUTO_JSON json_t *offer = make_offer(search, folder, path);
        enum fit fit = search->params->skill ? fit_of(search, folder, offer) : FIT_NONE;

        if (fit > best) {
            json_array_clear(offers);
            best = fit;
            chosen = folder;
        }
        if (fit == best)
            json_array_append(offers, offer);
    }
    if (chosen && json_array_size(offers) == 1) {
        json_array_clear(offers);
        return chosen;
    }
    if (search->params->skill && !chosen)
        error_fill(err, ERROR_CONFLICT, "skill_choice_required",
                   "the source has no skill \"%.300s\"; send it again with the name or path of one "
                   "of `choices` as `skill`",
                   search->params->skill);
    else
        error_fill(err, ERROR_CONFLICT, "skill_choice_required",
                   "the source has %zu skills%s; send it again with the name or path of one of "
                   "`choices` as `skill`",
                   json_array_size(offers), chosen ? " of that name" : "");
    return NULL;
}

static void mention_nested(const struct search *search, const char *chosen)
{
    DOC_EACH_MEMBER (folder, path, search->found)
        if (!text_equal(folder, chosen) && path_beneath(chosen, folder))
            warning_add(search->source->warnings, "nested_skill",
                        "It has another skill within it. To add that one, give \"%.400s\" as "
                        "`skill`.",
                        shown_path(search, folder));
}

int skill_select_make(struct source *source, const struct skill_select_params *params,
                      struct skill_choice *choice, json_t *offers, struct error *err)
{
    const char *first = source->index.entries->path, *folder;
    AUTO_FREE char *top =
        mem_strndup(first, params->top && strchr(first, '/') ? strcspn(first, "/") : 0);
    AUTO_JSON json_t *found = json_object();
    struct search search = {source, params, top, found};

    if (find_all(&search, err) < 0)
        return -1;
    folder = find_evident(&search);
    if (!folder && (load_all(&search, err) < 0 || !(folder = find_by_name(&search, offers, err))))
        return -1;
    mention_nested(&search, folder);
    choice->folder = mem_strdup(folder);
    choice->folder_name = mem_strdup(folder_name(&search, folder));
    choice->manifest =
        archive_index_find(&source->index, json_string_value(json_object_get(found, folder)));
    return 0;
}
