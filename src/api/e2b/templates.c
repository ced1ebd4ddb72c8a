/* E2B's templates, which are the workspace's configurations. They can be listed, but not built. */
#include "alcove/base/text.h"
#include "alcove/service/admin/config_admin.h"
#include "alcove/service/e2b/e2b_snapshot.h"
#include "alcove/service/tenancy/config.h"
#include "api/e2b/dialect.h"
#include "api/e2b/e2b.h"
#include "api/e2b/show.h"

#define MOST_LISTED 1000

static const struct field list_fields[] = {
    FIELD("teamID", STRING, "The key's workspace is the only team."),
    FIELD_END,
};

static int list(struct request *request, struct error *err)
{
    struct page page = {.after = "", .fetch = MOST_LISTED};
    struct resource_call call = {request->service, request->db, &request->caller, .page = &page};
    AUTO_JSON json_t *configs = resource_list(&config_admin_resource, &call, err);
    json_t *shown;

    if (!configs)
        return -1;
    shown = json_pack("[o]", show_template("base", "The default configuration"));
    DOC_EACH (config, configs)
        if (doc_text(config, "id") && !text_equal(doc_text(config, "id"), "base"))
            json_array_append_new(shown,
                                  show_template(doc_text(config, "id"), doc_text(config, "name")));
    return reply_json(request, 200, shown);
}

static int find(struct request *request, struct error *err)
{
    const char *name = request_param(request, "alias");
    AUTO_CONFIG struct config *config = NULL;
    AUTO_CONVERSATION struct conversation *snapshot = NULL;
    int found = text_equal(name, "base") || text_equal(name, "code-interpreter-v1")
                    ? 1
                    : config_load(request->service, request->db, request->caller.workspace,
                                  (struct reference){name, 0}, &config, err);

    if (found < 0 ||
        (!found && !(snapshot = e2b_snapshot_find(request->db, &request->caller, name, err))))
        return -1;
    return reply_json(
        request, 200,
        json_pack("{s:s, s:b}", "templateID", snapshot ? snapshot->id : name, "public", false));
}

const struct route e2b_template_routes[] = {
    {"GET", "/templates", DIALECT_CONTROL, .query = list_fields, .handler = list},
    {"GET", "/templates/aliases/{alias}", DIALECT_CONTROL, .handler = find},
    {0},
};
