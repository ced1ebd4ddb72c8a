#include "alcove/service/install/skill_add.h"

#include "alcove/net/url.h"
#include "alcove/service/lifecycle/make_room.h"
#include "alcove/service/network/url_download.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/skill/archive/path.h"
#include "alcove/skill/bundle/form.h"
#include "alcove/skill/bundle/skill_url.h"
#include "alcove/skill/metadata/warning.h"

#define MAX_AT_ONCE 16
#define MAX_HANDOFF_BYTES (64 << 10)

const struct field skill_add_query_fields[] = {
    FIELD("skill", STRING, "Where the source has several skills: the name or path of one.",
          .min = 1, .max = PATH_MAX_BYTES, .flags = FIELD_PRINTABLE),
    FIELD("name_encoding", STRING,
          "The character set of a zip's names, such as `GBK`, where the zip does not state it.",
          .min = 1, .max = 40, .flags = FIELD_PRINTABLE),
    FIELD_END,
};

const struct field skill_add_fields[] = {
    FIELD(
        "url", STRING,
        "In place of a form, a public link: a repository, folder or SKILL.md on GitHub or GitLab, "
        "a page of ClawHub or skills.sh, or an archive.",
        .min = 1, .max = URL_MAX_LENGTH),
    FIELD_INCLUDE(skill_add_query_fields),
    FIELD_INCLUDE(form_fields),
    FIELD_END_AS("SkillSource"),
};

/* `label` is what the version records as its source. */
static json_t *add_chosen(struct skill_addition *addition, struct source *source,
                          const struct skill_select_params *params, const char *label,
                          struct error *err)
{
    struct service *service = addition->service;
    __attribute__((cleanup(skill_select_release))) struct skill_choice choice = {0};
    AUTO(bundle_free) struct bundle *bundle = NULL;
    AUTO_JSON json_t *manifest = NULL, *added = NULL;
    int64_t serial;

    /* For a while it takes its room twice: in the spool, and in the archive. */
    if (skill_select_make(source, params, &choice, addition->choices, err) < 0 ||
        !(bundle = bundle_gather(source, &choice, err)) ||
        make_room(service, addition->caller->workspace, bundle->size, err) < 0 ||
        capacity_keep_reserve(service, 2 * bundle->size, err) < 0 ||
        !(manifest = bundle_read(bundle, choice.folder_name, err)) ||
        (serial = skill_store_bundle(addition, bundle, manifest, label, err)) < 0 ||
        !(added = skill_load_serial(service->db, serial, err)))
        return NULL;
    return field_show(skill_fields, added, caller_view(addition->caller));
}

static json_t *add_form(struct skill_addition *addition, struct source *source, const json_t *form,
                        struct error *err)
{
    AUTO_JSON json_t *files = form_write(form, err);

    if (!files)
        return NULL;
    DOC_EACH_MEMBER (path, text, files)
        if (source_add(source, path, json_string_value(text), json_string_length(text), err) < 0)
            return NULL;
    if (archive_index_finish(&source->index, source->warnings, err) < 0)
        return NULL;
    return add_chosen(addition, source, &(struct skill_select_params){0}, "form", err);
}

/* Gives the file from the first of the places that exists, and points *found at that one. */
static int download_first(struct service *service, const json_t *places, const json_t **found,
                          struct error *err)
{
    struct url_download download = {.service = service, .max_bytes = SOURCE_MAX_BYTES};
    size_t i;

    json_array_foreach (places, i, *found) {
        struct fetch_result result = {0};
        int file = url_download(&download, doc_text(*found, "url"), &result, err);

        if (file >= 0 || result.status != 404)
            return file;
    }
    return error_wrap(err, "There is nothing at the link, or it is not public");
}

static json_t *read_handoff(int file, struct error *err)
{
    AUTO_BUF struct buf text = BUF_INIT(MAX_HANDOFF_BYTES);
    AUTO_JSON json_t *handoff = lseek(file, 0, SEEK_SET) == 0 && buf_read_fd(&text, file, err) == 0
                                    ? doc_parse(buf_text(&text), text.length, err)
                                    : NULL;

    return skill_url_read_handoff(handoff, err);
}

static json_t *add_link(struct skill_addition *addition, struct source *source, const char *link,
                        struct error *err)
{
    AUTO_JSON json_t *origin = skill_url_read(link, err), *elsewhere = NULL;
    const json_t *place = NULL;
    AUTO_FD int file =
        origin ? download_first(addition->service, doc_get(origin, "places"), &place, err) : -1;
    struct skill_select_params params;

    if (file >= 0 && doc_bool(origin, "registry") && !source_is_archive(file)) {
        elsewhere = read_handoff(file, err);
        scope_close(&file);
        file = elsewhere ? download_first(addition->service, elsewhere, &place, err) : -1;
    }
    if (file < 0 || source_open(source, file, addition->name_encoding, err) < 0)
        return NULL;
    if (!source_is_archive(file))
        warning_add(source->warnings, "lone_file",
                    "The link gave SKILL.md alone, without any files that lie beside it.");
    params = (struct skill_select_params){.top = doc_text(place, "top"),
                                          .folder = doc_text(place, "folder"),
                                          .skill = addition->skill ? addition->skill
                                                                   : doc_text(place, "skill"),
                                          .label = doc_text(place, "label")};
    return add_chosen(addition, source, &params, doc_text(origin, "label"), err);
}

static int check_one_source(const json_t *input, struct error *err)
{
    if (!doc_get(input, "url") && !doc_get(input, "name"))
        return error_field(err, "name", "send a zip, a link as `url`, or a form with a `name`");
    FIELD_EACH (at, doc_get(input, "url") ? form_fields : skill_add_query_fields)
        if (doc_get(input, at.field.name))
            return error_field(err, at.field.name, "%s does not go with a %s", at.field.name,
                               doc_get(input, "url") ? "link" : "form");
    return 0;
}

static json_t *add(struct skill_addition *addition, struct source *source, const json_t *input,
                   int fd, struct error *err)
{
    struct skill_select_params params = {.skill = addition->skill};
    const char *link = doc_text(input, "url");

    if (input && check_one_source(input, err) < 0)
        return NULL;
    if (input)
        return link ? add_link(addition, source, link, err)
                    : add_form(addition, source, input, err);
    if (source_open(source, fd, addition->name_encoding, err) < 0)
        return NULL;
    return add_chosen(addition, source, &params, "upload", err);
}

json_t *skill_add(struct skill_addition *addition, const json_t *input, int fd, struct error *err)
{
    struct source *source = NULL;
    json_t *added = NULL;

    if (++addition->service->additions > MAX_AT_ONCE)
        error_fill(err, ERROR_BUSY, "too_many_additions",
                   "%d skills are being added already; try again", MAX_AT_ONCE);
    else if ((source = source_new(addition->service->data_dir, err)))
        added = add(addition, source, input, fd, err);
    source_free(source);
    addition->service->additions--;
    return added;
}
