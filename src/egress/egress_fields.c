#include "alcove/egress/egress_fields.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_http.h"
#include "egress/egress_index.h"

#define MAX_ENTRY_BYTES 2048

static int replace(json_t **value, const char *text)
{
    json_decref(*value);
    *value = json_string(text);
    return 0;
}

static int normalise_entry(json_t **value, bool denies, struct error *err)
{
    AUTO(egress_entry_release) struct egress_entry *entry = &(struct egress_entry){0};
    AUTO_FREE char *spelling = NULL;

    if (egress_entry_parse(json_string_value(*value), entry, err) < 0)
        return -1;
    if (entry->name && denies)
        return error_field(err, "",
                           "must be an address or a range, since a program can do without a name. "
                           "To keep %s out, set the default to \"deny\" and leave it off the allow "
                           "list",
                           entry->name);
    if (entry->name && host_is_localhost(entry->name))
        return error_field(err, "",
                           "names the sandbox itself, which needs no entry. For a service on the "
                           "server, allow one of the server's other addresses");
    spelling = egress_entry_format(entry);
    return replace(value, spelling);
}

static int check_entry(json_t **value, struct error *err)
{
    return normalise_entry(value, false, err);
}

static int check_denied_entry(json_t **value, struct error *err)
{
    return normalise_entry(value, true, err);
}

static int check_method(json_t **value, struct error *err)
{
    AUTO_FREE char *method = mem_strdup(json_string_value(*value));

    if (!egress_http_is_token(method, strlen(method)) || strpbrk(method, "*|"))
        return error_field(err, "",
                           "must be one method, such as \"GET\". Leave the list out to match every "
                           "method");
    for (char *at = method; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return replace(value, method);
}

static int check_path(json_t **value, struct error *err)
{
    if (!egress_http_valid_path(json_string_value(*value)))
        return error_field(err, "",
                           "must be a path such as \"/v1/*\": it begins with \"/\", and has no "
                           "query and no \"..\"");
    return 0;
}

static int check_header_name(json_t **value, struct error *err)
{
    /* These say where a request goes and where it ends. */
    static const char *const reserved[] = {"host",    "content-length", "transfer-encoding",
                                           "te",      "trailer",        "connection",
                                           "upgrade", "expect"};
    const char *name = json_string_value(*value);

    if (!egress_http_is_token(name, strlen(name)))
        return error_field(err, "", "must be a header's name, such as \"Authorization\"");
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (strcasecmp(name, reserved[i]) == 0)
            return error_field(err, "", "cannot be %s, which only the client may set", name);
    return 0;
}

static int check_header(json_t **value, struct error *err)
{
    if (!doc_text(*value, "value"))
        return error_field(err, "value",
                           "is required, unless a rule for the same host already holds it");
    return 0;
}

static int check_rule(json_t **value, struct error *err)
{
    const char *action = doc_text(*value, "action");
    bool adds_headers = json_array_size(doc_get(*value, "headers")) > 0;

    if (!action && !adds_headers)
        return error_field(err, "action", "is required, unless the rule only adds headers");
    if (text_equal(action, "deny") && adds_headers)
        return error_field(err, "headers", "cannot be added by a rule that denies");
    return 0;
}

static const json_t *find_old_header(const json_t *old, const json_t *header)
{
    const char *name = doc_unchecked_text(header, "name");

    for (size_t i = 0; name && i < json_array_size(old); i++)
        if (strcasecmp(doc_text(json_array_get(old, i), "name"), name) == 0)
            return json_array_get(old, i);
    return NULL;
}

static bool same_member(const json_t *a, const json_t *b, const char *name)
{
    return doc_get(a, name) == doc_get(b, name) || json_equal(doc_get(a, name), doc_get(b, name));
}

/* The first that needs its stored value, or else the first. */
static const json_t *find_telling_header(const json_t *rule)
{
    const json_t *headers = doc_get(rule, "headers");

    DOC_EACH (header, headers)
        if (!doc_get(header, "value"))
            return header;
    return json_array_get(headers, 0);
}

/*
 * A header's value never follows a rule to another host, or whoever may edit the rule could have
 * it sent to themselves. Where it is unclear which rule is meant, the value must be given again.
 */
static const json_t *find_old_rule(const json_t *old, const json_t *rule)
{
    const json_t *candidate = NULL;
    size_t candidates = 0;

    DOC_EACH (item, old) {
        if (!same_member(item, rule, "host") ||
            !find_old_header(doc_get(item, "headers"), find_telling_header(rule)))
            continue;
        if (same_member(item, rule, "path") && same_member(item, rule, "methods"))
            return item;
        candidate = item;
        candidates++;
    }
    return candidates == 1 ? candidate : NULL;
}

const struct field egress_fields_entry = {
    .type = FIELD_TYPE_STRING, .min = 1, .max = MAX_ENTRY_BYTES, .check = check_entry};

static const struct field header_fields[] = {
    FIELD("name", STRING, "The header's name.", .label = "Header", .hint = "", .min = 1, .max = 128,
          .check = check_header_name, .flags = FIELD_REQUIRED),
    FIELD("value", STRING, "Its value. Omit it to keep the one stored for the same host.",
          .label = "Value", .hint = "", .min = 1, .max = 8192,
          .flags = FIELD_WRITE_ONLY | FIELD_SEALED | FIELD_PRINTABLE),
    FIELD_END_AS("AddedHeader"),
};

static const struct field rule_fields[] = {
    FIELD("host", STRING, "As in `allow`, which must let the host through too.", .label = "Host",
          .hint = "", .placeholder = "api.example.com", .min = 1, .max = MAX_ENTRY_BYTES,
          .check = check_entry, .flags = FIELD_REQUIRED),
    FIELD("action", ENUM,
          "The first matching rule with an action decides. A host that has an `allow` rule refuses "
          "what no rule matches.",
          .label = "Action", .hint = "", .placeholder = "Only add headers",
          .choice_labels = FIELD_CHOICES("Allow", "Deny"),
          .choices = FIELD_CHOICES("allow", "deny"), .flags = FIELD_OPTIONAL),
    FIELD("methods", LIST, "The methods it matches; by default, all.", .label = "Methods",
          .hint = "", .placeholder = "All", .min = 1, .max = 32,
          .item = FIELD_ITEM(STRING, .max = 32, .check = check_method), .flags = FIELD_OPTIONAL),
    FIELD("path", STRING, "The path it matches, where `*` is any characters; by default, all.",
          .label = "Path", .hint = "", .placeholder = "All, or /v1/*", .min = 1, .max = 1024,
          .check = check_path, .flags = FIELD_OPTIONAL),
    FIELD("headers", LIST, "Headers that the gateway sets on matching requests.",
          .label = "Headers to add", .hint = "", .max = 16,
          .item = FIELD_ITEM(OBJECT, .fields = header_fields, .check = check_header),
          .find_old = find_old_header, .flags = FIELD_OPTIONAL),
    FIELD_END_AS("HttpRule"),
};

/* clang-format off */
#define DEFAULT_FIELD(value)                                                                \
    FIELD("default", ENUM,                                                                  \
          "What is reachable besides `allow`: nothing (`deny`) or every public address "    \
          "(`allow_public`). With `none` there is no network at all.",                      \
          .label = "Reach", .hint = "Private and metadata addresses are not public.",       \
          .choice_labels = FIELD_CHOICES("Only the allowed hosts",                          \
              "Every public address, and the allowed hosts", "No network at all"),          \
          .choices = FIELD_CHOICES("deny", "allow_public", "none"), .fallback = (value))
#define ALLOW_FIELD(value)                                                                  \
    FIELD("allow", LIST, "Names, wildcards, addresses and ranges that are reachable.",      \
          .label = "Allowed hosts",                                                         \
          .hint = "One a line: a name, `*.example.com`, an address or a range.",            \
          .item = &egress_fields_entry, .fallback = (value))
/* clang-format on */

static const struct field common_fields[] = {
    FIELD("deny", LIST, "Addresses and ranges that are never reachable.",
          .label = "Denied addresses",
          .hint = "Addresses and ranges that are never reached, whatever is allowed.",
          .item = FIELD_ITEM(STRING, .min = 1, .max = MAX_ENTRY_BYTES, .check = check_denied_entry),
          .fallback = "[]"),
    FIELD("wildcards_reach_private", BOOL, "Let a wildcard's names lead to private addresses.",
          .label = "Wildcards may reach private addresses",
          .hint = "Turn it on for a wildcard over the company's own hosts.", .fallback = "false"),
    FIELD("http_rules", LIST, "Rules by host, method and path.", .label = "HTTP rules",
          .hint = "They narrow an allowed host by method and path, or add headers that code never "
                  "sees. The first match decides.",
          .max = 200, .item = FIELD_ITEM(OBJECT, .fields = rule_fields, .check = check_rule),
          .find_old = find_old_rule, .fallback = "[]", .flags = FIELD_PRIVATE),
    FIELD_END,
};

const struct field egress_fields_sandbox[] = {
    DEFAULT_FIELD("\"deny\""),
    ALLOW_FIELD("[\"" EGRESS_INDEX_PAGES "\", \"" EGRESS_INDEX_FILES "\"]"),
    FIELD_INCLUDE(common_fields),
    FIELD_END_AS("NetworkPolicy"),
};

const struct field egress_fields_pull[] = {
    DEFAULT_FIELD("\"allow_public\""),
    ALLOW_FIELD("[]"),
    FIELD_INCLUDE(common_fields),
    FIELD_END_AS("PullPolicy"),
};

/* What was stored has been checked; were it damaged, the empty string matches nothing. */
static const char *text_of(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

int egress_fields_read_entries(const json_t *list, struct egress_entries *entries,
                               struct error *err)
{
    entries->items = mem_zero(json_array_size(list) + 1, sizeof(*entries->items));
    for (; entries->count < json_array_size(list); entries->count++)
        if (egress_entry_parse(text_of(json_array_get(list, entries->count)),
                               &entries->items[entries->count], err) < 0)
            return -1;
    return 0;
}

static int read_rule(const json_t *given, struct egress_rule *rule, struct error *err)
{
    const json_t *methods = doc_get(given, "methods"), *headers = doc_get(given, "headers");
    const char *action = doc_text(given, "action");

    if (action)
        rule->action = text_equal(action, "allow") ? EGRESS_ACTION_ALLOW : EGRESS_ACTION_DENY;
    rule->path = mem_strdup(doc_text(given, "path"));
    rule->method_count = json_array_size(methods);
    rule->methods = mem_zero(rule->method_count + 1, sizeof(*rule->methods));
    for (size_t i = 0; i < rule->method_count; i++)
        rule->methods[i] = mem_strdup(text_of(json_array_get(methods, i)));
    rule->header_count = json_array_size(headers);
    rule->headers = mem_zero(rule->header_count + 1, sizeof(*rule->headers));
    for (size_t i = 0; i < rule->header_count; i++) {
        rule->headers[i].name = mem_strdup(text_of(doc_get(json_array_get(headers, i), "name")));
        rule->headers[i].value = mem_strdup(text_of(doc_get(json_array_get(headers, i), "value")));
    }
    return egress_entry_parse(text_of(doc_get(given, "host")), &rule->host, err);
}

static int read_lists(const json_t *network, struct egress *policy, struct error *err)
{
    const json_t *rules = doc_get(network, "http_rules");

    policy->rule_count = json_array_size(rules);
    policy->rules = mem_zero(policy->rule_count + 1, sizeof(*policy->rules));
    for (size_t i = 0; i < policy->rule_count; i++)
        if (read_rule(json_array_get(rules, i), &policy->rules[i], err) < 0)
            return -1;
    if (egress_fields_read_entries(doc_get(network, "allow"), &policy->allow, err) < 0)
        return -1;
    return egress_fields_read_entries(doc_get(network, "deny"), &policy->deny, err);
}

struct egress *egress_fields_read(const json_t *network, const char *field, struct error *err)
{
    AUTO(egress_free) struct egress *policy = NEW(struct egress);
    const char *fallback = doc_text(network, "default");

    policy->field = mem_strdup(field);
    policy->fallback = text_equal(fallback, "deny")           ? EGRESS_DENY
                       : text_equal(fallback, "allow_public") ? EGRESS_ALLOW_PUBLIC
                                                              : EGRESS_NONE;
    policy->wildcards_reach_private = doc_bool(network, "wildcards_reach_private");
    if (read_lists(network, policy, err) < 0)
        return error_null(error_set(err, ERROR_CONFLICT, "network_invalid", "an entry of %s %s",
                                    field, err->detail));
    return TAKE(policy);
}
