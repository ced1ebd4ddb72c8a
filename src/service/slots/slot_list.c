#include "alcove/service/slots/slot_list.h"
#include "service/slots/slot_private.h"

#include "alcove/service/slots/capacity.h"
#include "service/slots/monitor.h"

const struct field slot_list_sandbox_fields[] = {
    FIELD("workspace", ID, "Its workspace."),
    FIELD("conversation", ID, "Its conversation."),
    FIELD("user", ID, "That conversation's owner.", .flags = FIELD_NULLABLE),
    FIELD("config", ID, "Its configuration."),
    FIELD("state", ENUM, "With `none`, only its persistent workspace is left.",
          .choices = FIELD_CHOICES("none", "running", "paused", "stopped")),
    FIELD("cpu_ms", INT, "Processor time since it started; null unless it is live.",
          .flags = FIELD_NULLABLE),
    FIELD("memory_bytes", INT, "Memory in use, less cached files.", .flags = FIELD_NULLABLE),
    FIELD("processes", INT, "Processes and threads.", .flags = FIELD_NULLABLE),
    FIELD("disk_bytes", INT, "What its disk takes on the host."),
    FIELD("stored_bytes", INT, "With its snapshots, attachments, artifacts and saved workspace."),
    FIELD("saved_at", TIME, "When its persistent workspace was last copied.",
          .flags = FIELD_NULLABLE),
    FIELD("used_at", TIME, "When it was last used."),
    FIELD("expires_at", TIME, "When its disk goes.", .flags = FIELD_NULLABLE),
    FIELD_END_AS("Sandbox"),
};

static const struct field measure_fields[] = {
    FIELD("used", INT, "Now."),
    FIELD("limit", INT, "The most."),
    FIELD_END_AS("Measure"),
};

const struct field slot_list_capacity_fields[] = {
    FIELD("sandboxes", OBJECT, "Running or paused.", .fields = measure_fields),
    FIELD("memory_bytes", OBJECT, "What they use.", .fields = measure_fields),
    FIELD("disk_bytes", OBJECT, "All that is stored.", .fields = measure_fields),
    FIELD_END_AS("Capacity"),
};

/* One that is changing its state is shown as it was last measured. */
static void add_live(struct service *service, json_t *row)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_find(service, doc_int(row, "cursor"));

    if (!slot)
        return;
    monitor_measure(slot);

    LOCK(&service->slots->lock);

    if (!slot->sandbox)
        return;
    doc_set_int(row, "cpu_ms", slot->usage.cpu_us / 1000);
    doc_set_int(row, "memory_bytes", slot_memory_bytes(slot));
    doc_set_int(row, "processes", slot->usage.processes);
    doc_set_int(row, "stored_bytes",
                (uint64_t)(doc_int(row, "stored_bytes") - doc_int(row, "disk_bytes")) +
                    slot->disk_bytes);
    doc_set_int(row, "disk_bytes", slot->disk_bytes);
    json_object_set_new(row, "used_at", doc_time(slot->used_at));
}

json_t *slot_list_sandboxes(struct service *service, const json_t *filter, const struct page *page,
                            struct error *err)
{
    json_t *rows = db_rows(
        service->db, err,
        "SELECT workspace, id AS conversation, user, config, state, NULL AS cpu_ms,"
        " NULL AS memory_bytes, NULL AS processes, disk_bytes, stored_bytes,"
        " archived_at AS saved_at, used_at, expires_at, serial AS cursor"
        " FROM sandboxes JOIN conversations ON serial = sandboxes.conversation"
        " WHERE serial > ?1 AND (disk IS NOT NULL OR archive IS NOT NULL)"
        " AND (?2 IS NULL OR workspace = ?2) AND (?3 IS NULL OR state = ?3)"
        " ORDER BY serial LIMIT ?4",
        page->after_number, doc_text(filter, "workspace"), doc_text(filter, "state"), page->fetch);

    DOC_EACH (row, rows)
        add_live(service, row);
    return rows;
}

static json_t *show(struct capacity_measure measure)
{
    return json_pack("{s:I, s:I}", "used", (json_int_t)measure.used, "limit",
                     (json_int_t)(measure.limit > 0 ? measure.limit : 0));
}

json_t *slot_list_capacity(struct service *service, const char *workspace, struct error *err)
{
    struct capacity_scope scopes[CAPACITY_SCOPES], *scope = &scopes[CAPACITY_WORKSPACE];

    if (capacity_measure(service, workspace, scopes, err) < 0)
        return NULL;
    return json_pack("{s:o, s:o, s:o}", "sandboxes", show(scope->sandboxes), "memory_bytes",
                     show(scope->memory_bytes), "disk_bytes", show(scope->disk_bytes));
}
