#include "alcove/skill/archive/source.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <locale.h>
#include <string.h>
#include <sys/param.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/skill/archive/path.h"
#include "alcove/skill/metadata/skill_text.h"
#include "alcove/skill/metadata/warning.h"
#include "skill/archive/decoder.h"
#include "skill/metadata/front_matter.h"
#include "skill/metadata/skillmd.h"

#define CHUNK_BYTES (64 << 10)
/* libarchive keeps in memory all that it reads for a header: at first, a zip's whole index. */
#define MAX_INDEX_BYTES (48 << 20)
#define MAX_HEADER_BYTES (4 << 20)
/* In a zip, LZMA and its like can take as much memory as the file is long. */
#define MAX_ODDLY_ZIPPED_MB 64
#define MAX_HEADERS (2 * ARCHIVE_INDEX_MAX_ENTRIES)

#define EMPTY_ZIP "PK\5\6"

#define damaged(err, ...) error_set(err, ERROR_INVALID, "invalid_archive", __VA_ARGS__)

/* Exactly one decoder is chosen, so archives within archives are never opened. */
static const struct format {
    size_t at;
    const char *magic;
    bool zip;
    int filter;
} formats[] = {
    {0, "PK\3\4", true, ARCHIVE_FILTER_NONE},
    {0, EMPTY_ZIP, true, ARCHIVE_FILTER_NONE},
    {0, "PK\7\10", true, ARCHIVE_FILTER_NONE},
    {257, "ustar", false, ARCHIVE_FILTER_NONE},
    {0, "\x1f\x8b", false, ARCHIVE_FILTER_GZIP},
    {0, "BZh", false, ARCHIVE_FILTER_BZIP2},
    {0, "\3757zXZ", false, ARCHIVE_FILTER_XZ},
    {0, "\x28\xb5\x2f\xfd", false, ARCHIVE_FILTER_ZSTD},
};

/* One pass over the archive. */
struct pass {
    struct source *source;
    const struct format *format;
    struct decoder *decoder;
    struct archive *archive;
    struct archive_entry *header;
    locale_t locale, outer_locale;
    size_t headers;
    int64_t read, read_limit, unpacked;
};

struct source *source_new(int dir, struct error *err)
{
    int spool = openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    struct source *source;

    if (spool < 0)
        return error_null(error_errno(err, "make a file to unpack into"));
    source = NEW(struct source);
    *source = (struct source){.warnings = json_array(), .archive = -1, .spool = spool};
    return source;
}

void source_free(struct source *source)
{
    if (!source)
        return;
    archive_index_release(&source->index);
    json_decref(source->warnings);
    scope_close(&source->archive);
    scope_close(&source->spool);
    free(source->charset);
    free(source);
}

static const struct format *format_of(int fd)
{
    char head[512] = {0};

    if (pread(fd, head, sizeof(head) - 1, 0) < 0)
        return NULL;
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++)
        if (text_starts(head + format->at, format->magic))
            return format;
    return NULL;
}

bool source_is_archive(int fd)
{
    return format_of(fd) != NULL;
}

static la_ssize_t read_archive(struct archive *archive, void *data, const void **bytes)
{
    struct pass *pass = data;
    struct error err;
    ssize_t got = decoder_read(pass->decoder, bytes, &err);

    if (got < 0)
        archive_set_error(archive, EIO, "%s", err.detail);
    else if ((pass->read += got) > pass->read_limit)
        archive_set_error(archive, EFBIG, "its list of files is too long");
    else
        return got;
    return -1;
}

static la_int64_t seek_archive(struct archive *archive, void *data, la_int64_t offset, int whence)
{
    off_t reached = lseek(((struct pass *)data)->source->archive, offset, whence);

    (void)archive;
    return reached < 0 ? ARCHIVE_FATAL : reached;
}

static int read_failed(const struct pass *pass, struct error *err)
{
    const char *reason = archive_error_string(pass->archive);

    return damaged(err, "the archive is cut short, damaged or of an unusual kind (%.300s)",
                   reason ? reason : "no more is known");
}

static void end_pass(struct pass *pass)
{
    archive_read_free(pass->archive);
    decoder_free(pass->decoder);
    if (pass->locale) {
        uselocale(pass->outer_locale);
        freelocale(pass->locale);
    }
    free(pass);
}
DEFINE_AUTO(struct pass *, end_pass);

static int begin_pass(struct pass *pass, struct source *source, struct error *err)
{
    struct archive *archive = pass->archive = archive_read_new();

    pass->source = source;
    pass->format = format_of(source->archive);
    /* libarchive gives names in the character set of the thread's locale. */
    pass->locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!archive || !pass->format || !pass->locale || lseek(source->archive, 0, SEEK_SET) < 0)
        return error_errno(err, "prepare to read an archive");
    pass->outer_locale = uselocale(pass->locale);
    if (pass->format->zip)
        archive_read_support_format_zip_seekable(archive);
    else
        archive_read_support_format_tar(archive);
    if (pass->format->zip && source->charset &&
        archive_read_set_format_option(archive, "zip", "hdrcharset", source->charset) != ARCHIVE_OK)
        return error_field(err, "name_encoding",
                           "name_encoding must be a character set, such as GBK or CP932");
    pass->decoder = decoder_new(source->archive, pass->format->filter);
    pass->read_limit = MAX_INDEX_BYTES;
    if (!pass->format->filter)
        archive_read_set_seek_callback(archive, seek_archive);
    archive_read_set_read_callback(archive, read_archive);
    archive_read_set_callback_data(archive, pass);
    return archive_read_open1(archive) == ARCHIVE_OK ? 0 : read_failed(pass, err);
}

/* Gives 1 with the next header, or 0 at the end. A warning is about a name's character set. */
static int advance(struct pass *pass, struct error *err)
{
    int status = pass->headers ? archive_read_data_skip(pass->archive) : ARCHIVE_OK;
    int64_t size;

    if (status == ARCHIVE_FATAL)
        return read_failed(pass, err);
    pass->read_limit = pass->read + (pass->format->zip ? MAX_INDEX_BYTES : MAX_HEADER_BYTES);
    status = archive_read_next_header(pass->archive, &pass->header);
    pass->read_limit = INT64_MAX;
    if (status == ARCHIVE_EOF)
        return 0;
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
        return read_failed(pass, err);
    size = archive_entry_size(pass->header);
    if (++pass->headers > MAX_HEADERS)
        return error_set(err, ERROR_TOO_LARGE, "too_large", "the archive has more than %d entries",
                         MAX_HEADERS);
    /* A tar's headers are compressed too, and can be of any length. */
    if (size < 0 || size > SOURCE_MAX_UNPACKED - pass->unpacked ||
        (pass->format->filter && pass->read > SOURCE_MAX_UNPACKED))
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "the archive unpacks to more than %lld MB, and a skill may have 512 MB",
                         SOURCE_MAX_UNPACKED >> 20);
    pass->unpacked += size;
    return 1;
}

/* A zip that does not say that its names are UTF-8 has them in code page 437, by its standard. */
static char *decode_name(const struct pass *pass, const char *name)
{
    char *decoded;

    if (!name || text_valid(name, strlen(name)))
        return name ? skill_text_compose(name) : NULL;
    decoded = skill_text_convert(pass->format->zip ? "CP437" : "Windows-1252", name, strlen(name));
    warning_add(pass->source->warnings, "name_encoding",
                "The archive does not say how its names are encoded, and one was read as "
                "\"%.300s\". If that is wrong, add the zip again with name_encoding.",
                decoded);
    return decoded;
}

/*
 * A hard link names its file from the top, and is kept like a symbolic one. Gives 0 for one to
 * itself, which is how GNU tar stores a file that it was given twice.
 */
static int read_target(const struct pass *pass, struct archive_index_entry *entry, char **target,
                       struct error *err)
{
    AUTO_FREE char *hard = decode_name(pass, archive_entry_hardlink(pass->header));
    AUTO_FREE char *clean = hard ? path_clean(hard, err) : NULL;

    if (hard && !clean)
        return error_wrap(err, "the link \"%.300s\"", entry->path);
    if (text_equal(clean, entry->path))
        return 0;
    *target = clean ? path_between(entry->path, clean)
                    : decode_name(pass, archive_entry_symlink(pass->header));
    if (*target && strlen(*target) > PATH_MAX_BYTES)
        return path_refuse(err, "the link \"%.300s\" is too long", entry->path);
    entry->target = *target;
    entry->special = !*target && archive_entry_filetype(pass->header) != AE_IFREG;
    return 1;
}

static int list_entry(struct pass *pass, struct error *err)
{
    AUTO_FREE char *name = decode_name(pass, archive_entry_pathname(pass->header));
    AUTO_FREE char *path = name ? path_clean(name, err) : NULL, *target = NULL;
    struct archive_index_entry entry = {.path = path,
                                        .executable = archive_entry_perm(pass->header) & 0100,
                                        .size = archive_entry_size(pass->header),
                                        .ordinal = pass->headers,
                                        .position = -1};
    int found;

    if (!name)
        return damaged(err, "a name in the archive is not in the character set that is stated");
    if (!path)
        return -1;
    if (!*path || archive_entry_filetype(pass->header) == AE_IFDIR || text_ends(name, "/") ||
        text_ends(name, "\\") || path_is_junk(path))
        return 0;
    if (archive_entry_is_encrypted(pass->header))
        return damaged(err, "the archive needs a password; zip the skill without one");
    found = read_target(pass, &entry, &target, err);
    return found <= 0 ? found : archive_index_add(&pass->source->index, entry, err);
}

static int list_archive(struct source *source, int fd, const char *charset, struct error *err)
{
    AUTO(end_pass) struct pass *pass = NEW(struct pass);
    int more;

    if (text_equal(format_of(fd)->magic, EMPTY_ZIP))
        return 0;
    source->archive = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    source->charset = mem_strdup(charset);
    if (begin_pass(pass, source, err) < 0)
        return -1;
    while ((more = advance(pass, err)) > 0)
        if (list_entry(pass, err) < 0)
            return -1;
    return more;
}

/* Other text, such as a server's page of excuses, must not pass for a skill. */
static int take_lone_file(struct source *source, int fd, struct error *err)
{
    AUTO_BUF struct buf bytes = BUF_INIT(SKILLMD_MAX_BYTES);
    bool whole = lseek(fd, 0, SEEK_SET) == 0 && buf_read_fd(&bytes, fd, err) == 0;
    AUTO_FREE char *text = skill_text_decode(buf_text(&bytes), bytes.length, NULL);

    if (!whole || !front_matter_begins_document(text))
        return damaged(err, "this is neither a zip or tar archive, nor a SKILL.md of up to 1 MB "
                            "that begins with front matter or a heading");
    return source_add(source, PATH_MANIFEST, bytes.data, bytes.length, err);
}

int source_open(struct source *source, int fd, const char *charset, struct error *err)
{
    if ((source_is_archive(fd) ? list_archive(source, fd, charset, err)
                               : take_lone_file(source, fd, err)) < 0)
        return -1;
    return archive_index_finish(&source->index, source->warnings, err);
}

int64_t source_store(struct source *source, const char *bytes, size_t length, struct error *err)
{
    if (fs_write_all(source->spool, bytes, length, err) < 0)
        return error_wrap(err, "unpack the skill");
    source->spooled += (int64_t)length;
    return source->spooled - (int64_t)length;
}

int source_add(struct source *source, const char *path, const char *bytes, size_t length,
               struct error *err)
{
    struct archive_index_entry entry = {.path = (char *)path,
                                        .size = (int64_t)length,
                                        .ordinal = source->index.count,
                                        .position = source_store(source, bytes, length, err)};

    return entry.position < 0 ? -1 : archive_index_add(&source->index, entry, err);
}

static bool is_oddly_zipped(const struct pass *pass)
{
    const char *method = archive_format_name(pass->archive);

    return pass->format->zip && !text_ends(method, "(deflation)") &&
           !text_ends(method, "(uncompressed)");
}

/* The limits were held against the size in the header, so a file must keep to that. */
static int load_entry(struct pass *pass, struct archive_index_entry *entry, struct error *err)
{
    AUTO_FREE char *chunk = mem_resize(NULL, CHUNK_BYTES, 1);
    int64_t position = pass->source->spooled, left = entry->size;
    la_ssize_t got;

    if (left > (int64_t)MAX_ODDLY_ZIPPED_MB << 20 && is_oddly_zipped(pass))
        return damaged(err, "\"%.300s\" has more than %d MB, so it must be zipped with deflate",
                       entry->path, MAX_ODDLY_ZIPPED_MB);
    while ((got = archive_read_data(pass->archive, chunk, CHUNK_BYTES)) > 0 && (left -= got) >= 0)
        if (source_store(pass->source, chunk, (size_t)got, err) < 0)
            return -1;
    if (got < 0)
        return read_failed(pass, err);
    if (left)
        return damaged(err, "\"%.300s\" does not have the size that the archive states",
                       entry->path);
    entry->position = position;
    return 0;
}

static int by_ordinal(const void *one, const void *other)
{
    const struct archive_index_entry *const *a = one, *const *b = other;

    return ((*a)->ordinal > (*b)->ordinal) - ((*a)->ordinal < (*b)->ordinal);
}

int source_load(struct source *source, struct error *err)
{
    const size_t each = sizeof(struct archive_index_entry *);
    AUTO_FREE struct archive_index_entry **queue = mem_zero(source->index.count + 1, each);
    AUTO(end_pass) struct pass *pass = NEW(struct pass);
    size_t count = 0;

    for (size_t i = 0; i < source->index.count; i++)
        if (source->index.entries[i].wanted && source->index.entries[i].position < 0)
            queue[count++] = &source->index.entries[i];
    qsort(queue, count, each, by_ordinal);
    if (count && begin_pass(pass, source, err) < 0)
        return -1;
    for (size_t next = 0; next < count;) {
        int more = advance(pass, err);

        if (more <= 0)
            return more < 0 ? -1 : read_failed(pass, err);
        if (pass->headers == queue[next]->ordinal && load_entry(pass, queue[next++], err) < 0)
            return -1;
    }
    return 0;
}

int source_read(const struct source *source, int64_t position, int64_t size, struct buf *contents,
                struct error *err)
{
    size_t length = MIN((size_t)size, contents->limit - contents->length);
    AUTO_FREE char *bytes = mem_resize(NULL, length + 1, 1);

    if (pread(source->spool, bytes, length, position) != (ssize_t)length)
        return error_errno(err, "read an unpacked file");
    return buf_append(contents, bytes, length);
}
