/* Archives: skills with their links, and outputs that are searched for secrets. Skills' forms. */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "alcove/base/fs.h"
#include "alcove/service/secrets/secret_search.h"
#include "alcove/skill/archive/path.h"
#include "alcove/skill/bundle/bundle.h"
#include "alcove/skill/bundle/form.h"
#include "alcove/skill/metadata/skill_text.h"
#include "fuzz.h"
#include "skill/metadata/skillmd.h"

#define MOST_ENTRIES 40
#define MOST_LAYERS 4
#define SECRET "the-value-of-a-secret"

static void require_inside(const char *path)
{
    struct error err;
    AUTO_FREE char *clean = path_clean(path, &err);

    REQUIRE(text_equal(clean, path));
}

/* Unpacking it writes nothing twice, nothing through a link, and nothing outside its folder. */
static void require_safe(const struct bundle *bundle)
{
    bool has_manifest = false;

    for (const struct bundle_file *file = bundle->files; file < bundle->files + bundle->count;
         file++) {
        REQUIRE(*file->path);
        require_inside(file->path);
        if (file->link)
            require_inside(file->link);
        has_manifest |= text_equal(file->path, PATH_MANIFEST) && !file->link;
        for (size_t i = 0; i < bundle->count && i < MOST_ENTRIES; i++)
            REQUIRE(&bundle->files[i] == file || !path_beneath(bundle->files[i].path, file->path));
    }
    REQUIRE(has_manifest);
}

static void add(int archive, const char *wished)
{
    struct error err;
    AUTO_FD int spools = fs_open_dir(AT_FDCWD, P_tmpdir, &err);
    AUTO(source_free) struct source *source = source_new(spools, &err);
    __attribute__((cleanup(skill_select_release))) struct skill_choice choice = {0};
    AUTO(bundle_free) struct bundle *bundle = NULL;
    AUTO_JSON json_t *offers = json_array(), *manifest = NULL;

    REQUIRE(source && lseek(archive, 0, SEEK_SET) == 0);
    if (source_open(source, archive, NULL, &err) < 0 ||
        skill_select_make(source, &(struct skill_select_params){.skill = wished}, &choice, offers,
                          &err) < 0 ||
        !(bundle = bundle_gather(source, &choice, &err))) {
        fuzz_require_refusal(&err);
        return;
    }
    manifest = bundle_read(bundle, choice.folder_name, &err);
    if (manifest)
        require_safe(bundle);
    else
        fuzz_require_refusal(&err);
}

/* "f", "l" or "h", a path, a newline, and the contents or the link's target. */
static void write_entry(struct archive *archive, struct input described)
{
    uint8_t kind = fuzz_byte(&described);
    AUTO_FREE char *path = fuzz_text(fuzz_until(&described, '\n')), *target = fuzz_text(described);
    struct archive_entry *entry = archive_entry_new();

    archive_entry_copy_pathname(entry, path);
    archive_entry_set_mode(entry, (kind == 'l' ? AE_IFLNK : AE_IFREG) | 0644);
    if (kind == 'l')
        archive_entry_copy_symlink(entry, target);
    else if (kind == 'h')
        archive_entry_copy_hardlink(entry, target);
    else
        archive_entry_set_size(entry, (la_int64_t)described.length);
    if (*path && archive_write_header(archive, entry) >= ARCHIVE_WARN)
        archive_write_data(archive, described.bytes, (size_t)archive_entry_size(entry));
    archive_entry_free(entry);
}

/* A format, a line with the skill that is wished for, and entries with a NUL between them. */
static void check_archive(struct input input)
{
    AUTO_FD int file = memfd_create("archive", MFD_CLOEXEC);
    struct archive *archive = archive_write_new();
    bool zip = fuzz_byte(&input) == 'z';
    AUTO_FREE char *wished = fuzz_line(&input);

    archive_write_set_format(archive, zip ? ARCHIVE_FORMAT_ZIP : ARCHIVE_FORMAT_TAR_GNUTAR);
    if (zip)
        archive_write_zip_set_compression_store(archive);
    REQUIRE(archive_write_open_fd(archive, file) == ARCHIVE_OK);
    for (int i = 0; i < MOST_ENTRIES && input.length; i++)
        write_entry(archive, fuzz_until(&input, '\0'));
    archive_write_free(archive);
    add(file, *wished ? wished : NULL);
}

static json_t *fill_in(struct input *input, const char *const *names)
{
    json_t *object = json_object();

    for (; *names; names++) {
        AUTO_FREE char *text = fuzz_text(fuzz_until(input, '\0'));

        doc_set_text(object, *names, text);
    }
    return object;
}

/* The texts of a form, with a NUL between them. Its SKILL.md says what the form did. */
static void check_form(struct input input)
{
    AUTO_JSON json_t *given = fill_in(&input, FIELD_CHOICES("name", "description", "instructions"));
    AUTO_JSON json_t *valid = NULL, *form = NULL, *files = NULL, *manifest = NULL;
    const char *description = doc_text(given, "description");
    AUTO_FREE char *meant = skill_text_trim(description, strlen(description));
    struct error err;

    if (input.length)
        json_object_set_new(
            given, "scripts",
            json_pack("[o]", fill_in(&input, FIELD_CHOICES("name", "code", "description"))));
    if (!(valid = field_apply(form_fields, FIELD_PUT, NULL, given, &err)) ||
        !(files = form_write(form = field_show(form_fields, valid, FIELD_VIEW_INTERNAL), &err))) {
        fuzz_require_refusal(&err);
        return;
    }
    manifest =
        skillmd_read(json_string_value(json_object_get(files, PATH_MANIFEST)), "", NULL, &err);
    REQUIRE(text_equal(doc_text(manifest, "description"), meant));
    REQUIRE(json_object_size(doc_get(manifest, "front_matter.metadata.alcove.scripts")) ==
            json_array_size(doc_get(form, "scripts")));
}

static la_ssize_t keep_packed(struct archive *archive, void *packed, const void *bytes, size_t size)
{
    (void)archive;
    buf_append(packed, bytes, size);
    return (la_ssize_t)size;
}

/* Makes the file the member of a zip ("z"), a gzip ("g") or a tar. */
static void pack(struct buf *file, uint8_t kind)
{
    AUTO_BUF struct buf member = *file;
    struct archive *archive = archive_write_new();
    struct archive_entry *entry = archive_entry_new();

    *file = FUZZ_BUF;
    archive_write_set_format(archive, kind == 'z'   ? ARCHIVE_FORMAT_ZIP
                                      : kind == 'g' ? ARCHIVE_FORMAT_RAW
                                                    : ARCHIVE_FORMAT_TAR_USTAR);
    if (kind == 'g')
        archive_write_add_filter_gzip(archive);
    archive_write_set_bytes_per_block(archive, 0);
    REQUIRE(archive_write_open(archive, file, NULL, keep_packed, NULL) == ARCHIVE_OK);
    archive_entry_copy_pathname(entry, "member");
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)member.length);
    archive_write_header(archive, entry);
    archive_write_data(archive, member.data, member.length);
    archive_entry_free(entry);
    archive_write_free(archive);
}

static ssize_t read_piece(void *rest, void *bytes, size_t size, struct error *err)
{
    struct input piece = fuzz_piece(rest, size < 100 ? size : 100);

    (void)err;
    memcpy(bytes, piece.bytes, piece.length);
    return (ssize_t)piece.length;
}

static int keep_piece(void *copy, const void *bytes, size_t length, struct error *err)
{
    (void)err;
    return buf_append(copy, bytes, length);
}

/* A line of layers, a line that is packed in them, and damage: two bytes of place, and a byte. */
static void check_search(struct input input)
{
    struct input layers = fuzz_until(&input, '\n'), text = fuzz_until(&input, '\n');
    bool must_find = !input.length && memmem(text.bytes, text.length, SECRET, strlen(SECRET));
    AUTO_BUF struct buf file = FUZZ_BUF, copy = FUZZ_BUF;
    AUTO(mask_unref) struct mask *mask = mask_new();
    struct error err;

    buf_puts(&file, "\n");
    buf_append(&file, text.bytes, text.length);
    for (int i = 0; i < MOST_LAYERS && layers.length; i++)
        pack(&file, fuzz_byte(&layers));
    for (uint16_t at; input.length;) {
        fuzz_take(&input, &at, sizeof(at));
        file.data[at % file.length] = (char)fuzz_byte(&input);
    }
    mask_add(mask, "KEY", SECRET, true);
    mask_set_given(mask);
    input = (struct input){file.data, file.length};
    if (secret_search_copy((struct secret_search_file){&input, read_piece, file.length}, mask,
                           keep_piece, &copy, &err) < 0)
        fuzz_require_refusal(&err);
    else
        REQUIRE(!must_find && fuzz_same(&file, &copy));
}

const struct fuzz_part fuzz_parts[] = {
    {'a', check_archive}, {'f', check_form}, {'s', check_search}, {0}};
