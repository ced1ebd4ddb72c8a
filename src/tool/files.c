/* The tools for the files in /workspace and /tmp. */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/mask/mask.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/files/workdir_file.h"
#include "alcove/service/lifecycle/output_delivery.h"
#include "alcove/tool/image.h"
#include "tool/result_text.h"
#include "tool/secrets.h"
#include "tool/textfile.h"

#define FILE_MAX_MB 8
#define FILE_MAX ((size_t)FILE_MAX_MB << 20)
#define SHOWN_CHARS 20000
#define MOST_LISTED 300
#define IN_A_SANDBOX (TOOL_CODE | TOOL_CONVERSATION)

static const struct field path_fields[] = {
    FIELD("path", STRING, "A path in /workspace or /tmp.", .min = 1, .flags = FIELD_REQUIRED),
    FIELD_END,
};

static const struct field read_fields[] = {
    FIELD_INCLUDE(path_fields),
    FIELD("first_line", INT, "Where to begin, counted from 1.", .min = 1, .fallback = "1"),
    FIELD("lines", INT, "The most lines to read.", .min = 1, .fallback = "2000"),
    FIELD_INCLUDE(encoding_fields),
    FIELD_END,
};

static const struct field write_fields[] = {
    FIELD_INCLUDE(path_fields),
    FIELD("content", STRING, "The whole text.", .max = FILE_MAX, .flags = FIELD_REQUIRED),
    FIELD_INCLUDE(encoding_fields),
    FIELD_END,
};

static const struct field edit_fields[] = {
    FIELD_INCLUDE(path_fields),
    FIELD("old_text", STRING, "The exact text to replace.", .min = 1, .max = FILE_MAX,
          .flags = FIELD_REQUIRED),
    FIELD("new_text", STRING, "What takes its place.", .max = FILE_MAX, .flags = FIELD_REQUIRED),
    FIELD("replace_all", BOOL, "Replace it wherever it stands.", .fallback = "false"),
    FIELD_INCLUDE(encoding_fields),
    FIELD_END,
};

static const struct field list_fields[] = {
    FIELD("path", STRING, "A folder in /workspace or /tmp; by default, /workspace.",
          .fallback = "\"\""),
    FIELD("recursive", BOOL, "Also what its folders hold.", .fallback = "false"),
    FIELD_END,
};

static const struct field view_fields[] = {
    FIELD_INCLUDE(path_fields),
    FIELD("page", INT, "Of a PDF, a TIFF or an animation, counted from 1.", .min = 1,
          .max = 1000000, .fallback = "1"),
    FIELD_END,
};

static struct workdir_file *open_path(struct toolbox *toolbox, const json_t *arguments,
                                      struct error *err)
{
    AUTO_FREE char *path = workdir_file_resolve_for_model(doc_text(arguments, "path"), err);

    if (!path || tool_enter(toolbox, err) < 0)
        return NULL;
    return workdir_file_new(toolbox->service, toolbox->caller, toolbox->entered, path, err);
}

static int open_file(struct workdir_file *file, struct error *err)
{
    int is_file = workdir_file_open(file, err);

    return is_file ? is_file
                   : error_set(err, ERROR_CONFLICT, "is_a_folder", "%s is a folder", file->shown);
}

/* As much as `bytes` has room for. */
static int load(struct workdir_file *file, struct buf *bytes, struct error *err)
{
    char chunk[16384];
    ssize_t got = open_file(file, err);

    while (got > 0 && bytes->length < bytes->limit) {
        size_t room = bytes->limit - bytes->length;

        got = workdir_file_read(file, chunk, room < sizeof(chunk) ? room : sizeof(chunk), err);
        if (got > 0)
            buf_append(bytes, chunk, (size_t)got);
    }
    sandbox_file_close(TAKE(file->file));
    return got < 0 ? -1 : 0;
}

static int decode(const struct workdir_file *file, const struct buf *bytes, const json_t *arguments,
                  struct textfile *text, struct error *err)
{
    *text = (struct textfile){buf_text(bytes), bytes->length, .is_cut = file->size > FILE_MAX,
                              .named = doc_text(arguments, "encoding")};
    return textfile_decode(text, err);
}

static const char *skip_lines(const char *at, int64_t count)
{
    for (; *at && count > 0; count--) {
        at += strcspn(at, "\n");
        at += *at != '\0';
    }
    return at;
}

static int64_t count_lines(const char *at, const char *end)
{
    int64_t count = 0;

    for (; at < end; count++)
        at = skip_lines(at, 1);
    return count;
}

static void show_lines(const char *text, int64_t first, int64_t lines, struct buf *out)
{
    const char *start = skip_lines(text, first - 1), *end = skip_lines(start, lines);
    size_t length = text_head(start, (size_t)(end - start), SHOWN_CHARS);
    const char *last_end = start + length < end ? memrchr(start, '\n', length) : NULL;
    int64_t total = count_lines(text, text + strlen(text)), last;

    if (last_end)
        length = (size_t)(last_end + 1 - start);
    last = first - 1 + count_lines(start, start + length);
    buf_append(out, start, length);
    if (start + length < end && !last_end)
        buf_printf(out, "\n[This line goes on past %d characters; read it with code.]\n",
                   SHOWN_CHARS);
    if (length == 0)
        buf_printf(out, "[The file has %" PRId64 " lines.]\n", total);
    else if (last < total)
        buf_printf(out, "[Lines %" PRId64 " to %" PRId64 " of %" PRId64 ".]\n", first, last, total);
}

static int read_file(struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
                     struct error *err)
{
    AUTO(workdir_file_free) struct workdir_file *file = open_path(toolbox, arguments, err);
    AUTO(mask_unref) struct mask *mask = NULL;
    AUTO_TEXTFILE struct textfile text = {0};
    AUTO_BUF struct buf bytes = BUF_INIT(FILE_MAX);
    AUTO_FREE char *masked = NULL;

    if (!file || load(file, &bytes, err) < 0)
        return -1;
    mask = sandbox_mask(file->lease.sandbox);
    secrets_mask_bytes(mask, &bytes, file->size > FILE_MAX);
    if (decode(file, &bytes, arguments, &text, err) < 0 ||
        !(masked = secrets_mask_text(mask, &text, err)))
        return -1;
    show_lines(masked, doc_int(arguments, "first_line"), doc_int(arguments, "lines"),
               &result->text);
    if (file->size > FILE_MAX)
        buf_printf(&result->text, "[That counts only the file's first %d MB.]\n", FILE_MAX_MB);
    return 0;
}

static int store(struct workdir_file *file, const char *bytes, size_t length, struct error *err)
{
    AUTO_JSON json_t *saved = NULL;

    file->size = 0;
    if (workdir_file_create(file, (int64_t)length, err) < 0 ||
        workdir_file_write(file, bytes, length, err) < 0)
        return -1;
    saved = workdir_file_commit(file, err);
    return saved ? 0 : -1;
}

static int store_audited(const struct toolbox *toolbox, struct workdir_file *file,
                         const char *bytes, size_t length, struct error *err)
{
    AUTO(mask_unref) struct mask *mask = sandbox_mask(file->lease.sandbox);
    AUTO_FREE char *masked = mask_text(mask, file->shown);
    int64_t record = 0;
    struct audit_file write = {.caller = toolbox->caller,
                               .conversation = toolbox->conversation,
                               .interface = toolbox->interface,
                               .action = "file.write",
                               .target = masked,
                               .record = &record};

    if (audit_file(toolbox->service->db, &write, err) < 0)
        return -1;
    if (store(file, bytes, length, err) == 0)
        return 0;
    audit_fail(toolbox->service->db, record, err->code);
    return -1;
}

static int save(struct toolbox *toolbox, struct workdir_file *file, const char *bytes,
                size_t length, struct tool_result *result, struct error *err)
{
    AUTO_JSON json_t *artifacts = NULL;

    if (store_audited(toolbox, file, bytes, length, err) < 0)
        return -1;
    buf_puts(&result->text, "Saved ");
    result_text_of_name("", file->shown, &result->text);
    buf_puts(&result->text, ".\n");
    artifacts = output_delivery_of_file(&file->lease, toolbox->caller, file->path, err);
    if (!artifacts)
        buf_printf(&result->text, "[It could not be given to the user: %s]\n", err->detail);
    result_text_of_artifacts(artifacts, &result->text);
    json_array_extend(result->artifacts, artifacts);
    return 0;
}

/*
 * The text that is to be replaced, for its form. Where there is none, `old` has only what is named.
 * Text in an unknown encoding is not turned into UTF-8 unasked.
 */
static int load_form(struct workdir_file *file, const json_t *arguments, struct buf *bytes,
                     struct textfile *old, struct error *err)
{
    const char *named = doc_text(arguments, "encoding");

    if (load(file, bytes, err) == 0 && decode(file, bytes, arguments, old, err) == 0)
        return 0;
    if (!named && text_equal(err->code, TEXTFILE_WRONG_ENCODING))
        return error_set(err, ERROR_CONFLICT, TEXTFILE_WRONG_ENCODING,
                         "the file that is there is not UTF-8; name its `encoding` to keep that, "
                         "such as windows-1252, gbk or shift_jis, or name utf-8 to change it");
    textfile_release(old);
    *old = (struct textfile){.named = named};
    return err->kind < ERROR_BUSY ? 0 : -1;
}

/* Saving would put a copy in the link's place, and leave the file that was meant as it is. */
static int refuse_link(const struct workdir_file *file, struct error *err)
{
    struct sandbox *sandbox = file->lease.sandbox;
    const char *name = text_last_part(file->path);
    AUTO_FREE char *folder =
        mem_strndup(file->path, name == file->path ? 0 : (size_t)(name - file->path) - 1);
    AUTO_LISTING struct sandbox_listing listing = {0};
    const struct sandbox_entry *entry;

    if (sandbox->ops->list(sandbox, folder, SANDBOX_LIST_FOLDER, WORKDIR_FILE_MAX_LISTED, &listing,
                           err) < 0)
        return err->kind < ERROR_BUSY ? 0 : -1; /* saving makes the folder, or says why not */
    entry = sandbox_listing_find(&listing, name);
    if (entry && S_ISLNK(entry->mode))
        return error_set(err, ERROR_CONFLICT, "is_a_link",
                         "this is a symbolic link; name the file that it leads to");
    if (!entry && listing.truncated)
        return error_set(err, ERROR_CONFLICT, "folder_too_large",
                         "the folder has more than %d entries; change the file with code",
                         WORKDIR_FILE_MAX_LISTED);
    return 0;
}

static int write_file(struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
                      struct error *err)
{
    AUTO(workdir_file_free) struct workdir_file *file = open_path(toolbox, arguments, err);
    AUTO_BUF struct buf before = BUF_INIT(FILE_MAX), after = BUF_INIT(4 * FILE_MAX);
    AUTO_TEXTFILE struct textfile old = {0};

    if (!file)
        return -1;

    /* A model sends several calls at once, and none may undo another. */
    LOCK(slot_edit_lock(file->lease.slot));

    if (refuse_link(file, err) < 0 || load_form(file, arguments, &before, &old, err) < 0 ||
        textfile_rewrite(&old, doc_text(arguments, "content"), &after, err) < 0)
        return -1;
    return save(toolbox, file, buf_text(&after), after.length, result, err);
}

static int edit_file(struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
                     struct error *err)
{
    AUTO(workdir_file_free) struct workdir_file *file = open_path(toolbox, arguments, err);
    AUTO_BUF struct buf before = BUF_INIT(FILE_MAX), after = BUF_INIT(4 * FILE_MAX);
    AUTO_TEXTFILE struct textfile text = {0};
    AUTO(mask_unref) struct mask *mask = NULL;
    struct textfile_edit edit = {doc_text(arguments, "old_text"), doc_text(arguments, "new_text"),
                                 doc_bool(arguments, "replace_all")};
    int count;

    if (!file)
        return -1;

    LOCK(slot_edit_lock(file->lease.slot));

    if (load(file, &before, err) < 0 || refuse_link(file, err) < 0 ||
        decode(file, &before, arguments, &text, err) < 0)
        return -1;
    mask = sandbox_mask(file->lease.sandbox);
    if (secrets_check_editable(mask, &text, err) < 0)
        return -1;
    if (text.is_cut)
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "the file has more than %d MB; change it with code", FILE_MAX_MB);
    count = textfile_replace(&text, &edit, &after, err);
    if (count < 0)
        return -1;
    buf_printf(&result->text, "Replaced it in %d place%s. ", count, count == 1 ? "" : "s");
    return save(toolbox, file, buf_text(&after), after.length, result, err);
}

static void add_entry(const struct mask *mask, const struct sandbox_entry *entry, struct buf *text)
{
    AUTO_FREE char *masked = mask_text(mask, entry->name);

    result_text_of_name("", masked, text);
    buf_puts(text, " ");
    if (S_ISREG(entry->mode))
        result_text_of_size((int64_t)entry->size, text);
    else
        buf_puts(text, S_ISDIR(entry->mode) ? "folder" : S_ISLNK(entry->mode) ? "link" : "other");
    buf_puts(text, "\n");
}

static int list_files(struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
                      struct error *err)
{
    AUTO(workdir_file_free) struct workdir_file *file = open_path(toolbox, arguments, err);
    struct sandbox *sandbox = file ? file->lease.sandbox : NULL;
    AUTO_LISTING struct sandbox_listing listing = {0};
    AUTO(mask_unref) struct mask *mask = NULL;

    if (!sandbox || sandbox->ops->list(sandbox, file->path,
                                       doc_bool(arguments, "recursive") ? SANDBOX_LIST_TREE
                                                                        : SANDBOX_LIST_FOLDER,
                                       MOST_LISTED, &listing, err) < 0)
        return -1;
    mask = sandbox_mask(sandbox);
    for (size_t i = 0; i < listing.count; i++)
        add_entry(mask, &listing.entries[i], &result->text);
    if (listing.truncated)
        buf_puts(&result->text, "[There are more. Name a folder, or use `find`.]\n");
    if (!listing.count)
        buf_puts(&result->text, "[The folder is empty.]\n");
    return 0;
}

static int advise(struct error *err)
{
    const struct error cause = *err;

    if (!text_equal(err->code, "not_an_image") && !text_equal(err->code, IMAGE_SCALER_UNABLE) &&
        err->kind != ERROR_TOO_LARGE)
        return -1;
    return error_set(
        err, cause.kind, cause.code,
        "%s. With code, make a PNG or JPEG of at most %u pixels a side and %g MB. For an "
        "office document, make a PDF; for a web page or a video, a screenshot or a frame",
        cause.detail, IMAGE_MAX_PIXELS, IMAGE_MAX_BYTES / 1e6);
}

static int view_image(struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
                      struct error *err)
{
    AUTO(workdir_file_free) struct workdir_file *file = open_path(toolbox, arguments, err);
    AUTO_IMAGE_SCALER struct image_scaler scaler = image_scaler_for(toolbox);
    AUTO(mask_unref) struct mask *mask = NULL;
    struct image_source source;

    if (!file || open_file(file, err) < 0)
        return -1;
    mask = sandbox_mask(file->lease.sandbox);
    source = (struct image_source){file->shown, secret_search_sandbox_file(file->file, file->size),
                                   mask, doc_int(arguments, "page"), IMAGE_MAX_BYTES};
    buf_puts(&result->text, "The image ");
    result_text_of_name("", file->shown, &result->text);
    buf_puts(&result->text, " is attached.\n");
    return image_attach(&scaler, &source, result, err) < 0 ? advise(err) : 0;
}

const struct tool file_tools[] = {
    {"read_file", "Read a text file, or some of its lines.", read_fields, IN_A_SANDBOX, true,
     .call = read_file},
    {"write_file",
     "Write a text file, and the folders that it needs. One in /workspace/outputs is given to the "
     "user.",
     write_fields, IN_A_SANDBOX, false, .call = write_file},
    {"edit_file", "Replace a piece of a text file. It must stand there once, or set replace_all.",
     edit_fields, IN_A_SANDBOX, false, .call = edit_file},
    {"list_files", "List a folder, with the files' sizes.", list_fields, IN_A_SANDBOX, true,
     .call = list_files},
    {"view_image",
     "Look at an image of any size, such as a photo or a chart that you made, or at a page of a "
     "PDF.",
     view_fields, IN_A_SANDBOX, true, .call = view_image},
    {0},
};
