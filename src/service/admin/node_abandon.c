#include "alcove/service/admin/node_abandon.h"

#include "alcove/base/text.h"
#include "alcove/service/core/audit.h"

const struct field node_abandon_request_fields[] = {
    FIELD("conversation", ID, "Only this one's, and even if its old node answers.",
          .flags = FIELD_OPTIONAL),
    FIELD_END_AS("AbandonRequest"),
};

const struct field node_abandon_fields[] = {
    FIELD("conversations", LIST, "Those that have lost their sandbox or a snapshot by it.",
          .item = FIELD_ITEM(ID), .max = 1 << 24),
    FIELD_END_AS("Abandoned"),
};

static json_t *list_disks(struct db *db, const char *workspace, const struct config *config,
                          const char *conversation, struct error *err)
{
    int known = !conversation ? 1
                              : db_exists(db, err,
                                          "SELECT 1 FROM conversations"
                                          " WHERE workspace = ? AND id = ? AND config = ?",
                                          workspace, conversation, config->id);

    if (known == 0)
        error_fill_field(err, "conversation", "the configuration has no conversation \"%s\"",
                         conversation);
    if (known <= 0)
        return NULL;
    return db_rows(db, err,
                   "SELECT id, disk FROM conversations JOIN (SELECT conversation, disk"
                   " FROM sandboxes UNION ALL SELECT conversation, disk FROM snapshots)"
                   " ON conversation = serial WHERE workspace = ?1 AND config = ?2"
                   " AND config_serial IN (0, ?3) AND id = ifnull(?4, id) AND disk IS NOT NULL"
                   " ORDER BY id",
                   workspace, config->id, config->serial, conversation);
}

static json_t *describe(const json_t *stranded)
{
    json_t *ids = json_array();
    const char *last = NULL;

    DOC_EACH (row, stranded) {
        if (!text_equal(doc_text(row, "id"), last))
            json_array_append(ids, doc_get(row, "id"));
        last = doc_text(row, "id");
    }
    return json_pack("{s:o}", "conversations", ids);
}

/* The rows keep naming the disks, so each counts as lost where it is next wanted. */
json_t *node_abandon(struct service *service, const struct caller *caller,
                     const struct config *config, const char *conversation, struct error *err)
{
    struct driver *driver = service->driver;
    AUTO_JSON json_t *disks = list_disks(service->db, caller->workspace, config, conversation, err);
    AUTO_JSON json_t *stranded =
        disks ? driver->ops->find_stranded(driver, config, disks, conversation != NULL, err) : NULL;
    AUTO_JSON json_t *lost = describe(stranded);
    AUTO_TX struct db *tx = stranded ? db_begin(service->db, err) : NULL;

    if (!tx || audit_change(tx, caller, "config.abandon", config->id, lost, err) < 0 ||
        db_commit(tx, DB_DURABLE, err) < 0)
        return NULL;
    DOC_EACH (row, stranded)
        if (driver->ops->delete_disk(driver, doc_text(row, "disk"), err) < 0)
            return NULL;
    return TAKE(lost);
}
