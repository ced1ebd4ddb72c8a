#include "alcove/service/admin/audit_export.h"

#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/admin/audit_read.h"

/* No reader is held between batches, so a slow download keeps nobody waiting. */
#define BATCH 500
#define RECORD_MAX_BYTES ((size_t)64 << 20)

struct audit_export {
    struct db *db;
    json_t *filter;
    enum audit_export_format format;
    struct page page;
    json_t *batch;
    size_t next; /* in the batch */
    struct buf line;
};

/* What makes a spreadsheet take a cell for a formula; some read the full-width forms too. */
static bool looks_like_formula(const char *text)
{
    static const char *const signs[] = {"=",  "+",  "-",  "@",  "\t", "\r",
                                        "\n", "＝", "＋", "－", "＠"};

    text += strspn(text, " ");
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (text_starts(text, signs[i]))
            return true;
    return false;
}

static void add_cell(struct buf *line, const json_t *value)
{
    AUTO_FREE char *printed = json_is_string(value) ? NULL : doc_print(value);
    const char *text = printed ? printed : json_string_value(value);

    if (json_is_number(value)) {
        buf_puts(line, text);
        return;
    }
    buf_puts(line, looks_like_formula(text) ? "\"'" : "\"");
    for (const char *quote; (quote = strchr(text, '"')); text = quote + 1) {
        buf_append(line, text, (size_t)(quote - text));
        buf_puts(line, "\"\"");
    }
    buf_puts(line, text);
    buf_puts(line, "\"");
}

/* Without a record, the heading. */
static void add_csv_row(struct buf *line, const json_t *record)
{
    const char *separator = "";

    FIELD_EACH (at, audit_read_record_fields) {
        buf_puts(line, separator);
        separator = ",";
        if (!record)
            buf_puts(line, at.field.name);
        else if (doc_get(record, at.field.name))
            add_cell(line, doc_get(record, at.field.name));
    }
    buf_puts(line, "\r\n");
}

struct audit_export *audit_export_open(struct db *db, json_t *filter,
                                       enum audit_export_format format)
{
    struct audit_export *export = NEW(struct audit_export);

    *export = (struct audit_export){.db = db,
                                    .filter = json_incref(filter),
                                    .format = format,
                                    .page = {.before_number = INT64_MAX, .fetch = BATCH},
                                    .line = BUF_INIT(RECORD_MAX_BYTES)};
    if (format == AUDIT_EXPORT_CSV) {
        buf_puts(&export->line, TEXT_BOM); /* without which Excel assumes a code page */
        add_csv_row(&export->line, NULL);
    }
    return export;
}

/* Gives 0 when there is none left. */
static int add_record(struct audit_export *export, struct error *err)
{
    json_t *record;

    if (!export->batch || export->next == BATCH) {
        json_decref(export->batch);
        export->batch = audit_read_records(export->db, export->filter, &export->page, err);
        export->next = 0;
        if (!export->batch)
            return -1;
    }
    record = json_array_get(export->batch, export->next);
    if (!record)
        return 0;
    export->next++;
    page_advance(&export->page, doc_text(record, "cursor"));
    json_object_del(record, "cursor");
    if (export->format == AUDIT_EXPORT_CSV) {
        add_csv_row(&export->line, record);
    } else {
        AUTO_FREE char *text = doc_print(record);

        buf_printf(&export->line, "%s\n", text);
    }
    return export->line.overflow ? error_internal(err, "an audit record is too large") : 1;
}

ssize_t audit_export_read(struct audit_export *export, void *bytes, size_t size, struct error *err)
{
    int more = 1;

    while (more > 0 && export->line.length < size)
        more = add_record(export, err);
    if (more < 0)
        return -1;
    if (size > export->line.length)
        size = export->line.length;
    memcpy(bytes, buf_text(&export->line), size);
    buf_consume(&export->line, size);
    return (ssize_t)size;
}

void audit_export_close(struct audit_export *export)
{
    if (!export)
        return;
    json_decref(export->filter);
    json_decref(export->batch);
    buf_release(&export->line);
    free(export);
}
