
#include "service/catalog/build_config.h"
#include "alcove/base/text.h"
#include "alcove/net/host.h"
#include "alcove/net/url.h"
#include "alcove/schema/field.h"
#include "alcove/service/tenancy/config.h"
#include <string.h>

/* All of the configuration's variables that a build gets, and then only without a login. */
static const char *const mirror_variables[] = {"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL",
                                               "PIP_TRUSTED_HOST", "NPM_CONFIG_REGISTRY",
                                               "npm_config_registry"};

static json_t *make_environment(const struct config *config)
{
    json_t *environment = json_object();

    for (size_t i = 0; i < COUNT_OF(mirror_variables); i++) {
        const char *value = doc_text(config->env, mirror_variables[i]);

        if (value && !strpbrk(value, "@?"))
            doc_set_text(environment, mirror_variables[i], value);
    }
    return environment;
}

static void allow_mirror(json_t *allowed, const char *link)
{
    AUTO(url_release) struct url *url = &(struct url){0};
    char label[HOST_LABEL_SIZE];

    if (!url_parse(link, url) || host_is_localhost(url->host.text))
        return;
    host_label(&url->host, url->port, label);
    if (!doc_contains(allowed, label))
        json_array_append_new(allowed, json_string(label));
}

/* The rules still decide what passes, but add no headers, since those hold credentials. */
static void drop_headers(json_t *rules)
{
    for (size_t i = json_array_size(rules); i-- > 0;) {
        json_object_del(json_array_get(rules, i), "headers");
        if (!doc_get(json_array_get(rules, i), "action"))
            json_array_remove(rules, i);
    }
}

static json_t *make_network(const struct config *config, const json_t *mirrors)
{
    json_t *network = json_deep_copy(config->network);

    if (!mirrors || text_equal(doc_text(network, "default"), "none")) {
        doc_set_text(network, "default", mirrors ? "deny" : "none");
        json_object_set_new(network, "allow", json_array());
        json_object_set_new(network, "http_rules", json_array());
    }
    json_object_set_new(network, "for_build",
                        json_true()); /* a driver may widen mirrors to any port */
    json_object_set_new(network, "mirrors", json_deep_copy(mirrors));
    drop_headers(doc_get(network, "http_rules"));
    DOC_EACH (mirror, mirrors)
        allow_mirror(doc_get(network, "allow"), json_string_value(mirror));
    return network;
}

struct config *build_config_reconcile(const struct config *of_build, const struct config *config,
                                      struct error *err)
{
    return config_with(of_build, "network",
                       make_network(config, doc_get(of_build->network, "mirrors")), err);
}

/* A configuration may be cut down to what its runs need, and a build needs more. */
static json_t *make_resources(const struct config *config)
{
    AUTO_JSON json_t *defaults = field_show(config_setting_fields, NULL, FIELD_VIEW_INTERNAL);
    json_t *resources = json_deep_copy(config->resources.doc);

    DOC_EACH_MEMBER (name, least, doc_get(defaults, "resources"))
        if (doc_number(resources, name) < json_number_value(least))
            json_object_set(resources, name, least);
    return resources;
}

struct config *build_config_make(const struct config *from, const json_t *mirrors,
                                 json_t *skill_set, struct error *err)
{
    json_t *config = json_copy(from->doc);

    json_object_set_new(config, "env", make_environment(from));
    json_object_set_new(config, "network", make_network(from, mirrors));
    json_object_set_new(config, "resources", make_resources(from));
    doc_set_int(config, "timeout_s", BUILD_CONFIG_TIMEOUT_S);
    json_object_set_new(config, "end_processes_with_turn", json_false());
    json_object_set(config, "image", skill_set);
    return config_new(config, err);
}
