/* Where E2B has two versions of a route, this uses the one that other services have too. */
#include "sandbox/node/control_api.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/net/url.h"

#define ENVD_PORT 49983
#define SLOW_FACTOR 4 /* times the usual timeout, for what copies a machine's memory or disk */
#define RENEWAL_MS 10000
#define MOST_PAGES 1000
#define MOST_LISTED 100000
#define ALL_SANDBOXES "/v2/sandboxes?limit=100&state=running,paused"
#define ALL_SNAPSHOTS "/snapshots?limit=100"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

DEFINE_AUTO(char *, curl_free);

enum mode {
    NORMAL,
    SLOW,
    EVEN_IF_DOWN,      /* even if the service is taken to be down */
    SLOW_EVEN_IF_DOWN, /* that, and slowly */
    /* Briefly, and apart from the others, since one stuck sandbox must not cost the rest theirs. */
    LEASE_RENEWAL
};

struct call {
    const char *doing;
    const char *method;
    const char *before, *name, *after; /* the path */
    const json_t *body;
    enum mode mode;
};

static int send_call(struct node *node, const struct call *call, struct node_reply *reply,
                     struct error *err)
{
    const char *key = doc_text(node->connection, "key");
    AUTO(curl_free) char *name = curl_easy_escape(NULL, call->name ? call->name : "", 0);
    AUTO_FREE char *url = mem_printf("%s%s%s%s", node_url(node), call->before, name ? name : "",
                                     call->after ? call->after : "");
    AUTO_FREE char *login = mem_printf("X-API-Key: %s", key ? key : "");
    AUTO_FREE char *body = call->body ? doc_dump(call->body) : NULL;
    const char *headers[] = {login, body ? "Content-Type: application/json" : NULL, NULL};
    struct node_request request = {.method = call->method,
                                   .url = url,
                                   .headers = headers,
                                   .body = body,
                                   .length = body ? strlen(body) : 0,
                                   .timeout_ms = node->timeout_ms,
                                   .even_if_down = call->mode == EVEN_IF_DOWN ||
                                                   call->mode == SLOW_EVEN_IF_DOWN};

    if (call->mode == SLOW || call->mode == SLOW_EVEN_IF_DOWN)
        request.timeout_ms *= SLOW_FACTOR;
    if (call->mode != LEASE_RENEWAL)
        return node_ask(node, &request, reply, err);
    if (request.timeout_ms > RENEWAL_MS)
        request.timeout_ms = RENEWAL_MS;
    return node_exchange(node, &request, reply, err);
}

static int check_status(struct node *node, const struct call *call, const struct node_reply *reply,
                        struct error *err)
{
    AUTO_JSON json_t *answer = NULL;

    if (reply->status / 100 == 2)
        return 0;
    answer = doc_parse(buf_text(&reply->body), reply->body.length, err);
    node_explain(node, call->doing, reply, err);
    /* A proxy's or a wrong server's 404 must not pass for the loss of somebody's files. */
    if (reply->status == 404 && doc_text(answer, "message") && doc_get(answer, "code"))
        TEXT_COPY(err->code, CONTROL_API_NOT_FOUND);
    return -1;
}

static int malformed(const char *doing, struct error *err)
{
    return error_set(err, ERROR_UPSTREAM, NODE_REFUSED,
                     "asked to %s, the service of this configuration did not answer as E2B's API "
                     "does",
                     doing);
}

static json_t *read_reply(struct node *node, const struct call *call,
                          const struct node_reply *reply, struct error *err)
{
    json_t *answer;

    if (check_status(node, call, reply, err) < 0)
        return NULL;
    answer = doc_parse(buf_text(&reply->body), reply->body.length, err);
    if (!answer)
        malformed(call->doing, err);
    return answer;
}

static json_t *fetch(struct node *node, const struct call *call, struct error *err)
{
    AUTO_REPLY struct node_reply reply = {0};

    return send_call(node, call, &reply, err) < 0 ? NULL : read_reply(node, call, &reply, err);
}

static int call_without_result(struct node *node, const struct call *call, struct error *err)
{
    AUTO_REPLY struct node_reply reply = {0};

    return send_call(node, call, &reply, err) < 0 ? -1 : check_status(node, call, &reply, err);
}

/* Only files are wanted, but a service that can't leave the memory out may keep it. */
static int send_without_memory(struct node *node, struct call call, json_t *body,
                               struct node_reply *reply, struct error *err)
{
    call.body = body;
    json_object_set_new(body, "memory", json_false());
    if (send_call(node, &call, reply, err) < 0)
        return -1;
    json_object_del(body, "memory");
    return reply->status == 400 ? send_call(node, &call, reply, err) : 0;
}

static bool is_name(const char *text, const char *characters)
{
    return text && *text && !text[strspn(text, characters)] && strlen(text) < CONTROL_API_NAME_SIZE;
}

/* Another Alcove takes everything at one address. Elsewhere each sandbox has a host name. */
static char *locate(const struct node *node, const json_t *answer)
{
    AUTO(url_release) struct url *api = &(struct url){0};
    const char *domain = doc_text(answer, "domain");

    if (doc_text(node->connection, "sandbox_url"))
        return mem_strdup(doc_text(node->connection, "sandbox_url"));
    if (text_equal(doc_text(answer, "clientID"), "alcove"))
        return mem_strdup(node_url(node));
    if ((!domain || !*domain) && url_parse(node_url(node), api))
        domain = api->host.text + (text_starts(api->host.text, "api.") ? strlen("api.") : 0);
    if (!is_name(domain, NAME_CHARACTERS ".:"))
        return NULL;
    return mem_printf("https://%d-%s.%s", ENVD_PORT, doc_unchecked_text(answer, "sandboxID"),
                      domain);
}

static int read_access(struct node *node, const struct call *call,
                       struct control_api_access *access, struct error *err)
{
    AUTO_JSON json_t *answer = fetch(node, call, err);
    const char *name = doc_unchecked_text(answer, "sandboxID"),
               *token = doc_text(answer, "envdAccessToken");
    AUTO_FREE char *url = is_name(name, NAME_CHARACTERS) ? locate(node, answer) : NULL;
    struct control_api_access read = {0};

    if (!answer)
        return -1;
    if (!url || !TEXT_COPY(read.name, name) || !TEXT_COPY(read.url, url) ||
        (token && (!text_printable(token, strlen(token)) || !TEXT_COPY(read.token, token))))
        return malformed(call->doing, err);
    *access = read;
    return 0;
}

int control_api_create(struct node *node, const struct control_api_params *params,
                       struct control_api_access *access, struct error *err)
{
    AUTO_JSON json_t *body =
        json_pack("{s:s, s:i, s:b, s:b, s:{s:s, s:s}, s:o}", "templateID", params->template,
                  "timeout", CONTROL_API_LEASE_S, "autoPause", params->kept, "secure", true,
                  "metadata", CONTROL_API_OWNER, node->remote->label, CONTROL_API_ITEM,
                  params->item, "network", json_deep_copy(params->network));

    /* Previews go through the node agent, so nobody needs the service's own way to its ports. */
    json_object_set_new(doc_get(body, "network"), "allowPublicTraffic", json_false());
    return read_access(node, &(struct call){"start a sandbox", "POST", "/sandboxes", .body = body},
                       access, err);
}

int control_api_connect(struct node *node, const char *name, struct control_api_access *access,
                        struct error *err)
{
    AUTO_JSON json_t *body = json_pack("{s:i}", "timeout", CONTROL_API_LEASE_S);
    struct call call = {"resume the sandbox", "POST", "/sandboxes/", name,
                        "/connect",           body,   NORMAL};

    return read_access(node, &call, access, err);
}

json_t *control_api_describe(struct node *node, const char *name, struct error *err)
{
    return fetch(node, &(struct call){"find the sandbox", "GET", "/sandboxes/", .name = name}, err);
}

int control_api_renew(struct node *node, const char *name, struct error *err)
{
    AUTO_JSON json_t *body = json_pack("{s:i}", "timeout", CONTROL_API_LEASE_S);
    struct call call = {"keep the sandbox", "POST", "/sandboxes/", name,
                        "/timeout",         body,   LEASE_RENEWAL};

    return call_without_result(node, &call, err);
}

int control_api_pause(struct node *node, const char *name, enum control_api_pausing how,
                      struct error *err)
{
    AUTO_JSON json_t *body = json_object();
    enum mode mode = how == CONTROL_API_STOP_URGENTLY ? SLOW_EVEN_IF_DOWN : SLOW;
    struct call call = {"pause the sandbox", "POST", "/sandboxes/", name, "/pause", body, mode};
    AUTO_REPLY struct node_reply reply = {0};

    if ((how == CONTROL_API_KEEP_MEMORY ? send_call(node, &call, &reply, err)
                                        : send_without_memory(node, call, body, &reply, err)) < 0)
        return -1;
    /* With 409 it is paused already. */
    return reply.status == 409 ? 0 : check_status(node, &call, &reply, err);
}

int control_api_set_network(struct node *node, const char *name, const json_t *network,
                            struct error *err)
{
    struct call call = {
        "change the sandbox's network", "PUT", "/sandboxes/", name, "/network", network, NORMAL};

    return call_without_result(node, &call, err);
}

static char *snapshot_prefix(const struct node *node)
{
    return mem_printf(CONTROL_API_OWNER "-%.16s-", node->remote->label);
}

int control_api_snapshot(struct node *node, const char *name, const char *item,
                         char made[CONTROL_API_NAME_SIZE], struct error *err)
{
    struct call call = {"take a snapshot", "POST", "/sandboxes/", name, "/snapshots", NULL, SLOW};
    AUTO_FREE char *prefix = snapshot_prefix(node);
    AUTO_JSON json_t *body = json_pack("{s:s+}", "name", prefix, item), *answer = NULL;
    AUTO_REPLY struct node_reply reply = {0};

    if (send_without_memory(node, call, body, &reply, err) < 0 ||
        !(answer = read_reply(node, &call, &reply, err)))
        return -1;
    if (!is_name(doc_text(answer, "snapshotID"), NAME_CHARACTERS "./:"))
        return malformed(call.doing, err);
    text_copy(made, CONTROL_API_NAME_SIZE, doc_text(answer, "snapshotID"));
    return 0;
}

int control_api_delete(struct node *node, const char *name, bool is_snapshot, struct error *err)
{
    struct call call = {is_snapshot ? "delete a snapshot" : "delete a sandbox", "DELETE",
                        is_snapshot ? "/templates/" : "/sandboxes/", .name = name};

    if (call_without_result(node, &call, err) == 0)
        return 0;
    return text_equal(err->code, CONTROL_API_NOT_FOUND) ? 0 : -1;
}

/* Keeps no more of what the service said than a name and an id. */
static json_t *list_item(const char *name, const char *item)
{
    char id[ID_SIZE];

    TEXT_COPY(id, item ? item : "");
    return json_pack("{s:s, s:o}", "name", name, "item", doc_stringn(id, strcspn(id, ":")));
}

/* The service's own filter is not relied on, since what is listed may be deleted. */
static json_t *own_item(const struct node *node, const json_t *listed)
{
    AUTO_FREE char *prefix = snapshot_prefix(node);
    const char *name = json_string_value(json_array_get(doc_get(listed, "names"), 0));
    const char *item = name && text_starts(text_last_part(name), prefix)
                           ? text_last_part(name) + strlen(prefix)
                           : NULL;

    if (item && is_name(doc_text(listed, "snapshotID"), NAME_CHARACTERS "./:"))
        return list_item(doc_text(listed, "snapshotID"), item);
    if (text_equal(doc_text(listed, "metadata." CONTROL_API_OWNER), node->remote->label) &&
        is_name(doc_unchecked_text(listed, "sandboxID"), NAME_CHARACTERS))
        return list_item(doc_unchecked_text(listed, "sandboxID"),
                         doc_text(listed, "metadata." CONTROL_API_ITEM));
    return NULL;
}

static json_t *name_of(const struct node *node, const json_t *listed)
{
    const char *snapshot = doc_text(listed, "snapshotID");
    const char *name = snapshot ? snapshot : doc_unchecked_text(listed, "sandboxID");

    (void)node;
    return is_name(name, NAME_CHARACTERS "./:") ? json_string(name) : NULL;
}

/* Gives what `pick` makes of each item, if anything. It fails unless it has seen them all. */
static json_t *list_pages(struct node *node, const char *first,
                          json_t *(*pick)(const struct node *, const json_t *listed),
                          void (*between)(struct node *), struct error *err)
{
    static const char doing[] = "list what it holds";
    AUTO_FREE char *later = mem_printf("%s&nextToken=", first);
    AUTO_JSON json_t *picked = json_array();
    char token[NODE_TOKEN_SIZE] = "";

    for (int page = 0; page < MOST_PAGES && json_array_size(picked) < MOST_LISTED; page++) {
        struct call call = {doing, "GET", page ? later : first, .name = token};
        AUTO_REPLY struct node_reply reply = {0};
        AUTO_JSON json_t *listed = NULL;

        if (send_call(node, &call, &reply, err) < 0 ||
            !(listed = read_reply(node, &call, &reply, err)))
            return NULL;
        if (!json_is_array(listed))
            break;
        DOC_EACH (one, listed)
            json_array_append_new(picked, pick(node, one));
        TEXT_COPY(token, reply.next_token);
        if (between)
            between(node);
        if (!*token)
            return TAKE(picked);
    }
    malformed(doing, err);
    return NULL;
}

json_t *control_api_list_own(struct node *node, bool snapshots, void (*between)(struct node *),
                             struct error *err)
{
    AUTO_FREE char *labelled =
        mem_printf("%s&metadata=" CONTROL_API_OWNER "%%3D%s", ALL_SANDBOXES, node->remote->label);

    return list_pages(node, snapshots ? ALL_SNAPSHOTS : labelled, own_item, between, err);
}

json_t *control_api_list_names(struct node *node, bool snapshots, struct error *err)
{
    AUTO_JSON json_t *listed =
        list_pages(node, snapshots ? ALL_SNAPSHOTS : ALL_SANDBOXES, name_of, NULL, err);
    json_t *names = listed ? json_object() : NULL;

    DOC_EACH (name, listed)
        json_object_set(names, json_string_value(name), json_true());
    if (!listed && text_equal(err->code, CONTROL_API_NOT_FOUND)) /* said of the route */
        TEXT_COPY(err->code, NODE_REFUSED);
    return names;
}

int control_api_has(struct node *node, const char *name, bool is_snapshot, struct error *err)
{
    AUTO_JSON json_t *facts = is_snapshot ? NULL : control_api_describe(node, name, err);
    AUTO_JSON json_t *names = NULL;

    if (facts)
        return 1;
    if (!is_snapshot && !text_equal(err->code, CONTROL_API_NOT_FOUND))
        return -1;
    names = control_api_list_names(node, is_snapshot, err);
    return names ? json_object_get(names, name) != NULL : -1;
}

bool control_api_is_lost(struct node *node, const char *name, bool is_snapshot, struct error *err)
{
    if (!text_equal(err->code, CONTROL_API_NOT_FOUND))
        return false;
    TEXT_COPY(err->code, NODE_REFUSED);
    return control_api_has(node, name, is_snapshot, &(struct error){0}) == 0;
}

bool control_api_answers(struct node *node)
{
    struct call call = {"list what it holds", "GET", ALL_SANDBOXES, .mode = EVEN_IF_DOWN};
    AUTO_JSON json_t *listed = fetch(node, &call, &(struct error){0});

    return json_is_array(listed);
}

static const char *template_name(const json_t *listed)
{
    const char *name = json_string_value(json_array_get(doc_get(listed, "names"), 0));
    const char *alias = json_string_value(json_array_get(doc_get(listed, "aliases"), 0));

    return name ? name : alias ? alias : doc_text(listed, "templateID");
}

static json_t *list_templates(struct node *node, struct error *err)
{
    struct call call = {"list its templates", "GET", .before = "/templates"};
    AUTO_JSON json_t *listed = fetch(node, &call, err);

    if (!listed || json_is_array(listed))
        return TAKE(listed);
    malformed(call.doing, err);
    return NULL;
}

json_t *control_api_templates(struct node *node, struct error *err)
{
    AUTO_JSON json_t *listed = list_templates(node, err);
    json_t *templates = listed ? json_array() : NULL;

    DOC_EACH (template, listed)
        if (template_name(template))
            json_array_append_new(templates,
                                  json_pack("{s:s, s:s?}", "name", template_name(template), "about",
                                            doc_text(template, "description")));
    return templates;
}

bool control_api_rejects_key(struct node *node)
{
    if (!node->rejected)
        json_decref(list_templates(node, &(struct error){0}));
    return node->rejected;
}

/* A public template is in no team's list, and is known to exist by being forbidden. */
int control_api_find_template(struct node *node, const char *template, struct error *err)
{
    struct call call = {"find the template", "GET", "/templates/aliases/", .name = template};
    AUTO_JSON json_t *listed = list_templates(node, err);
    AUTO_REPLY struct node_reply reply = {0};

    DOC_EACH (one, listed)
        if (text_equal(doc_text(one, "templateID"), template) ||
            doc_contains(doc_get(one, "names"), template) ||
            doc_contains(doc_get(one, "aliases"), template))
            return 0;
    if (!listed || send_call(node, &call, &reply, err) < 0)
        return -1;
    if (reply.status == 200 || reply.status == 403)
        return 0;
    return error_set(err, ERROR_UNAVAILABLE, "template_missing",
                     "the service has no template \"%s\"; choose one of those that it lists",
                     template);
}
