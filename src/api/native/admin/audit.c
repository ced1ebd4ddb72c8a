/* The audit shows what everyone's commands were, so it is for system administrators alone. */
#include "alcove/base/text.h"
#include "alcove/service/admin/audit_export.h"
#include "alcove/service/admin/audit_read.h"
#include "api/native/native.h"

#define JSONL_TYPE "application/x-ndjson"
#define CSV_TYPE "text/csv"

static const struct field workspace_filter[] = {
    FIELD("workspace", ID, "Only this workspace's, even if it has been deleted."),
    FIELD_END,
};

static const struct field export_query[] = {
    FIELD("format", ENUM, "JSON Lines or CSV.", .choices = FIELD_CHOICES("jsonl", "csv"),
          .fallback = "\"jsonl\""),
    FIELD_INCLUDE(audit_read_filter_fields),
    FIELD_END,
};

#define COMPANY_WIDE(table) \
    ((const struct field[]){FIELD_INCLUDE(workspace_filter), FIELD_INCLUDE(table), FIELD_END})

static json_t *filter_of(struct request *request)
{
    json_object_update(request->query, request->params);
    return request->query;
}

static int list_records(struct request *request, struct error *err)
{
    return reply_page(request,
                      audit_read_records(request->db, filter_of(request), &request->page, err));
}

static int list_usage(struct request *request, struct error *err)
{
    return reply_page(request,
                      audit_read_usage(request->db, filter_of(request), &request->page, err));
}

static ssize_t read_export(void *export, void *bytes, size_t size, struct error *err)
{
    return audit_export_read(export, bytes, size, err);
}

static void close_export(void *export)
{
    audit_export_close(export);
}

static int export_records(struct request *request, struct error *err)
{
    bool csv = text_equal(doc_text(request->query, "format"), "csv");
    struct audit_export *export = audit_export_open(request->db, filter_of(request),
                                                    csv ? AUDIT_EXPORT_CSV : AUDIT_EXPORT_JSONL);
    struct reply_download download = {.media_type = csv ? CSV_TYPE "; charset=utf-8" : JSONL_TYPE,
                                      .name = csv ? "audit.csv" : "audit.jsonl",
                                      .length = REPLY_UNKNOWN_LENGTH};

    (void)err;
    return reply_download(request, download,
                          (struct reply_source){export, read_export, close_export});
}

const struct route audit_routes[] = {
    {"GET", NATIVE_W "/audit", "listAudit", "List a workspace's audit records, newest first",
     .query = audit_read_filter_fields, .reply = audit_read_record_fields, .paged = true,
     .handler = list_records},
    {"GET", NATIVE_W "/audit/export", "exportAudit", "Download a workspace's audit records",
     .query = export_query, .media = FIELD_CHOICES(JSONL_TYPE, CSV_TYPE),
     .handler = export_records},
    {"GET", NATIVE_W "/usage", "listUsage", "Total a workspace's commands",
     .query = audit_read_usage_filter_fields, .reply = audit_read_usage_fields, .paged = true,
     .handler = list_usage},

    {"GET", "/v1/audit", "listCompanyAudit", "List all audit records, newest first",
     .query = COMPANY_WIDE(audit_read_filter_fields), .reply = audit_read_record_fields,
     .paged = true, .handler = list_records},
    {"GET", "/v1/audit/export", "exportCompanyAudit", "Download all audit records",
     .query = COMPANY_WIDE(export_query), .media = FIELD_CHOICES(JSONL_TYPE, CSV_TYPE),
     .handler = export_records},
    {"GET", "/v1/usage", "listCompanyUsage", "Total every workspace's commands",
     .query = COMPANY_WIDE(audit_read_usage_filter_fields), .reply = audit_read_usage_fields,
     .paged = true, .handler = list_usage},
    {0},
};
