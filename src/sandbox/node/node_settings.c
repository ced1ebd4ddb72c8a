#include "alcove/sandbox/node/node_settings.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/net/url.h"
#include "sandbox/node/node_egress.h"

#define URL_BYTES 2000

/* As people paste them. */
static void trim(json_t **value, const char *at_end)
{
    const char *text = json_string_value(*value) + strspn(json_string_value(*value), " \t\r\n");
    size_t length = strlen(text);
    json_t *trimmed;

    while (length && strchr(at_end, text[length - 1]))
        length--;
    trimmed = json_stringn(text, length);
    json_decref(*value);
    *value = trimmed;
}

static int check_url(json_t **value, struct error *err)
{
    AUTO(url_release) struct url *url = &(struct url){0};
    AUTO_FREE char *user = NULL, *whole = NULL;

    trim(value, "/ \t\r\n");
    if (strpbrk(json_string_value(*value), "?# ") || !url_parse(json_string_value(*value), url))
        return error_field(err, "", "must be a whole http or https URL, with no query");
    user = url_part(url, CURLUPART_USER, 0);
    if (user)
        return error_field(err, "", "must have no login; give the key as `key`");
    whole = url_part(url, CURLUPART_URL, CURLU_NO_DEFAULT_PORT);
    if (!whole || strlen(whole) > URL_BYTES)
        return error_field(err, "", "must have at most %d bytes", URL_BYTES);
    json_decref(*value);
    *value = doc_string(whole);
    trim(value, "/");
    return 0;
}

static int check_key(json_t **value, struct error *err)
{
    trim(value, " \t\r\n");
    if (!text_printable(json_string_value(*value), json_string_length(*value)))
        return error_field(err, "", "must not contain control characters");
    return 0;
}

const struct field remote_connection_fields[] = {
    FIELD("url", STRING, "The service's API, such as https://api.e2b.app, or another Alcove.",
          .label = "Address", .min = 1, .max = URL_BYTES, .check = check_url,
          .flags = FIELD_REQUIRED),
    FIELD("key", STRING, "Its API key. Give it again with a new address.", .label = "API key",
          .max = 1024, .check = check_key, .flags = FIELD_WRITE_ONLY | FIELD_SEALED),
    FIELD("sandbox_url", STRING,
          "One address for all of its sandboxes, if they don't have host names of their own. "
          "Another Alcove needs none.",
          .label = "Address of its sandboxes", .min = 1, .max = URL_BYTES, .check = check_url,
          .flags = FIELD_OPTIONAL),
    /* No call of the maintenance thread's may keep it from renewing a lease in time. */
    FIELD("timeout_s", NUMBER, "How long the service may stay silent.", .label = "Give up after",
          .min = 1, .max = 60, .fallback = "30"),
    FIELD("confirm_network", BOOL,
          "Use no sandbox unless the service reports the network rules that it was given.",
          .label = "Check its network rules", .fallback = "true"),
    FIELD_END_AS("NodeConnection"),
};

int node_settings_check(const json_t *config, const struct field *table, struct error *err)
{
    AUTO_JSON json_t *defaults = field_show(table, NULL, FIELD_VIEW_INTERNAL), *rules = NULL;

    if (!doc_get(config, "connection"))
        return error_field(err, "connection", "is required for the type " REMOTE_TYPE);
    DOC_EACH_MEMBER (name, usual, doc_get(defaults, "resources")) {
        AUTO_FREE char *path = mem_printf("resources.%s", name);

        if (doc_number(config, path) != json_number_value(usual))
            return error_field(err, path, "is set by the service's template; leave it out");
    }
    rules = node_egress_translate(doc_get(config, "network"), err);
    return rules ? 0 : -1;
}
