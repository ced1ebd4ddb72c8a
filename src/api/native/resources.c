#include "api/native/resources.h"

#include "alcove/base/text.h"

const struct field resources_headers[] = {
    FIELD("If-Match", STRING, "Go on only if it still has this ETag."),
    FIELD("If-None-Match", STRING, "With `*`, go on only if it doesn't exist yet."),
    FIELD_END,
};

struct resource_call resources_call(struct request *request, const char *id)
{
    return (struct resource_call){
        .service = request->service,
        .db = request->db,
        .caller = &request->caller,
        .id = id,
        .params = request->params,
        .query = request->query,
        .page = &request->page,
        .mode = text_equal(request->route->method, "PATCH") ? FIELD_PATCH : FIELD_PUT,
        .input = request->input,
        .if_match = request_header(request, "If-Match"),
        .if_none_match = request_header(request, "If-None-Match"),
    };
}

static struct resource_call make_call(struct request *request, json_t *problem)
{
    struct resource_call call =
        resources_call(request, request_param(request, request->route->resource->name));

    call.problem = problem;
    return call;
}

int resources_must_be_new(const struct request *request, struct error *err)
{
    const char *condition = request_header(request, "If-None-Match");

    if (condition && *condition != '*')
        return error_field(err, "If-None-Match", "If-None-Match must be `*` here");
    return condition != NULL;
}

int resources_reply(struct request *request, int status, json_t *shown)
{
    char tag[RESOURCE_TAG_SIZE];

    if (!shown)
        return -1;
    resource_tag(shown, tag);
    reply_header(request, "ETag", tag);
    return reply_json(request, status, shown);
}

int resources_fail(struct request *request, json_t *problem)
{
    DOC_EACH_MEMBER (name, value, problem)
        reply_problem_member(request, name, json_incref(value));
    return -1;
}

int resources_list(struct request *request, struct error *err)
{
    struct resource_call call = make_call(request, NULL);

    return reply_page(request, resource_list(request->route->resource, &call, err));
}

int resources_get(struct request *request, struct error *err)
{
    struct resource_call call = make_call(request, NULL);

    return resources_reply(request, 200, resource_get(request->route->resource, &call, err));
}

int resources_edit(struct request *request, struct error *err)
{
    AUTO_JSON json_t *problem = json_object();
    bool created = false;
    json_t *shown =
        resource_edit(request->route->resource, make_call(request, problem), &created, err);

    return shown ? resources_reply(request, created ? 201 : 200, shown)
                 : resources_fail(request, problem);
}

int resources_delete(struct request *request, struct error *err)
{
    AUTO_JSON json_t *problem = json_object();

    if (resource_delete(request->route->resource, make_call(request, problem), err) < 0)
        return resources_fail(request, problem);
    return 0;
}
