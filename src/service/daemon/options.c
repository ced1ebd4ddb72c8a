#include "alcove/service/daemon/options.h"

#include <string.h>

#include "alcove/base/text.h"
#include "alcove/egress/egress_fields.h"
#include "alcove/net/host.h"
#include "alcove/net/listen.h"
#include "alcove/net/url.h"
#include "alcove/schema/conf.h"
#include "alcove/service/daemon/storage.h"
#include "alcove/service/tenancy/config.h"
#include "alcove/service/tenancy/workspace.h"

static int check_system_default(json_t **value, struct error *err)
{
    const char *approval = doc_text(*value, "approval");

    if (approval && !text_equal(approval, "never"))
        return error_field(err, "approval", "must be \"never\": the system default never asks");
    return 0;
}

static int check_listen(json_t **value, struct error *err)
{
    AUTO(freeaddrinfo) struct addrinfo *found = listen_parse(json_string_value(*value));

    return found ? 0 : error_field(err, "", "must be " LISTEN_FORM);
}

/* The text is not quoted, since it may hold a password. */
static int check_proxy(json_t **value, struct error *err)
{
    AUTO(url_release) struct url *url = &(struct url){0};
    const char *text = json_string_value(*value);

    if (*text && (!url_parse(text, url) || url->encrypted))
        return error_field(err, "",
                           "must have the form http://HOST:PORT or http://USER:PASSWORD@HOST:PORT");
    return 0;
}

static int check_public_url(json_t **value, struct error *err)
{
    const char *url = json_string_value(*value);
    size_t length = strlen(url);
    json_t *plain;

    if (!text_starts(url, "https://") && !text_starts(url, "http://"))
        return error_field(err, "", "must begin with https:// or http://");
    while (url[length - 1] == '/')
        length--;
    plain = json_stringn(url, length);
    json_decref(*value);
    *value = plain;
    return 0;
}

static int check_preview_domain(json_t **value, struct error *err)
{
    /* What is left for it beside "65535-LABEL.". */
    const size_t longest = HOST_NAME_SIZE - sizeof("65535-.") - ID_LENGTH;
    struct host host;

    if (!host_parse_typed(json_string_value(*value), &host) || host.is_address ||
        strlen(host.text) > longest)
        return error_field(err, "",
                           "must be a domain name of at most %zu characters, with no scheme, port "
                           "or \"*.\", such as previews.example.net",
                           longest);
    json_decref(*value);
    *value = json_string(host.text);
    return 0;
}

static int check_library_host(json_t **value, struct error *err)
{
    struct host host;

    if (!host_parse_typed(json_string_value(*value), &host) || host.is_address)
        return error_field(err, "",
                           "must be a host's name, with no scheme, port, path or \"*.\", such as "
                           "cdn.example.com");
    json_decref(*value);
    *value = json_string(host.text);
    return 0;
}

static int check_trusted_proxy(json_t **value, struct error *err)
{
    if (!listen_parse_range(json_string_value(*value), &(struct address_range){0}))
        return error_field(err, "", "must be an address or a range, such as ::1 or 10.0.0.0/8");
    return 0;
}

/* The server changes its folder. */
static int check_absolute(json_t **value, struct error *err)
{
    return *json_string_value(*value) == '/' ? 0 : error_field(err, "", "must be an absolute path");
}

static const struct field capacity_fields[] = {
    FIELD("sandboxes", INT, "Sandboxes that are running or paused, besides those of the pool.",
          .label = "Sandboxes", .min = 1, .max = WORKSPACE_MAX_SANDBOXES, .fallback = "2000"),
    FIELD("memory_mb", INT, "The memory that they use; by default, four fifths of the host's.",
          .label = "Memory", .example = "49152", .min = 16, .max = WORKSPACE_MAX_CAPACITY_MB,
          .flags = FIELD_NULLABLE),
    FIELD("disk_mb", INT,
          "Disks, snapshots, attachments, artifacts and saved workspaces; by default, all but the "
          "reserve.",
          .label = "Storage", .example = "500000", .min = 1, .max = WORKSPACE_MAX_CAPACITY_MB,
          .flags = FIELD_NULLABLE),
    FIELD("reserve_mb", INT, "Space on the state volume that is left free for the database.",
          .label = "Reserve", .max = WORKSPACE_MAX_CAPACITY_MB, .fallback = "1024"),
    FIELD("queue_s", NUMBER, "How long a call waits for room before it gets 503.",
          .label = "Wait for room for", .max = 60, .fallback = "5"),
    FIELD("workspace", OBJECT,
          "Each workspace's share, unless its own `capacity` says otherwise; by default, three "
          "quarters.",
          .label = "A workspace's share", .fields = workspace_capacity_fields),
    FIELD_END,
};

static const struct field tls_fields[] = {
    FIELD("certificate", STRING, "The certificate and then its chain, as PEM.",
          .label = "Certificate",
          .example = "/etc/letsencrypt/live/alcove.example.com/fullchain.pem",
          .flags = FIELD_OPTIONAL, .check = check_absolute),
    FIELD("key", STRING, "Its key, as PEM.", .label = "Key",
          .example = "/etc/letsencrypt/live/alcove.example.com/privkey.pem",
          .flags = FIELD_OPTIONAL, .check = check_absolute),
    FIELD_END,
};

static const struct field preview_option_fields[] = {
    FIELD("domain", STRING,
          "Each port of each sandbox gets a host name below this one, with the scheme and port of "
          "`public_url` or else of `listen`. `localhost` works on this host alone.",
          .label = "Domain", .fallback = "\"localhost\"", .check = check_preview_domain),
    FIELD("library_hosts", LIST,
          "Any preview's page may load scripts, styles and fonts from these by HTTPS, whatever its "
          "network policy. Their operators see these requests, so list only read-only hosts, or "
          "`[]` for none.",
          .label = "Library hosts", .max = 32,
          .item = FIELD_ITEM(STRING, .check = check_library_host),
          .fallback = "[\"cdn.jsdelivr.net\", \"cdnjs.cloudflare.com\", \"unpkg.com\", "
                      "\"cdn.plot.ly\", \"cdn.tailwindcss.com\", \"fonts.googleapis.com\", "
                      "\"fonts.gstatic.com\"]"),
    FIELD_END,
};

static const struct field system_default_fields[] = {
    FIELD("enabled", BOOL, "Offer it in every workspace.", .label = "Enabled", .fallback = "true"),
    FIELD("agents_fall_back", BOOL,
          "Whether an agent with no configuration chosen uses this one. If not, it runs no code.",
          .label = "Agents fall back to it", .fallback = "true"),
    FIELD("name", STRING, "What people see.", .label = "Name", .min = 1, .max = 256,
          .flags = FIELD_PRINTABLE, .fallback = "\"System default\""),
    FIELD_INCLUDE(config_setting_fields),
    FIELD_END,
};

static const struct field http_fields[] = {
    FIELD("max_connections", INT,
          "Beyond this number, a new connection takes the place of a slow or idle one, or else is "
          "closed.",
          .label = "Connections", .min = 1, .max = 100000, .fallback = "2048"),
    FIELD("idle_timeout_s", INT,
          "A client that stays silent for this long is dropped. Waiting for a reply doesn't count.",
          .label = "Drop a client after", .min = 1, .max = 86400, .fallback = "120"),
    FIELD("free_failures", INT,
          "After this many wrong keys or tokens from one address, its refusals are slowed. Good "
          "ones never are.",
          .label = "Failures before slowing", .max = 1000000, .fallback = "20"),
    FIELD("trusted_proxies", LIST,
          "Reverse proxies whose X-Forwarded-For says where a request comes from, as addresses or "
          "ranges.",
          .label = "Trusted proxies", .example = "127.0.0.1, 10.0.0.0/8",
          .item = FIELD_ITEM(STRING, .check = check_trusted_proxy), .fallback = "[]"),
    FIELD("origins", LIST,
          "Sites whose pages may embed the conversation panel, and use MCP and WebSockets, beside "
          "`public_url` and the daemon's own address.",
          .label = "Origins", .example = "https://chat.example.com",
          .item = FIELD_ITEM(STRING, .flags = FIELD_PRINTABLE, .check = check_public_url),
          .fallback = "[]"),
    FIELD_END,
};

static const struct field log_fields[] = {
    FIELD("format", ENUM, "`text`, or `json` for one object a line.", .label = "Format",
          .choices = FIELD_CHOICES("text", "json"), .fallback = "\"text\""),
    FIELD("requests", BOOL,
          "Whether every request gets a line, with its route, status, duration and id.",
          .label = "Log requests", .fallback = "false"),
    FIELD_END,
};

static const struct field audit_fields[] = {
    FIELD("retention_days", NUMBER, "Older records are deleted. 0 keeps them for ever.",
          .label = "Keep records for", .max = 36600, .fallback = "365"),
    FIELD_END,
};

static const struct field limit_fields[] = {
    FIELD("attachment_mb", NUMBER, "The size of one attachment.", .label = "Attachment",
          .min = 0.001, .max = 1 << 20, .fallback = "20"),
    FIELD("artifact_mb", NUMBER, "The size of one artifact.", .label = "Artifact", .min = 0.001,
          .max = 512, .fallback = "20"),
    FIELD("link_mb", NUMBER, "The size of a file that is published by a link.",
          .label = "Published file", .min = 0.001, .max = 1 << 20, .fallback = "200"),
    FIELD("turn_idle_s", NUMBER, "A turn ends by itself after this long with no run.",
          .label = "End a turn after", .min = 0.001, .max = 7 * 86400, .fallback = "900"),
    FIELD("ticket_s", NUMBER, "How long a ticket for a terminal or a desktop can be used.",
          .label = "Ticket's lifetime", .min = 0.001, .max = 600, .fallback = "30"),
    FIELD_END,
};

static const struct field gateway_fields[] = {
    FIELD("proxy", STRING,
          "The company's HTTP proxy, for all that sandboxes and pulled links send out.",
          .label = "Proxy", .example = "http://user:password@proxy.example.com:3128",
          .flags = FIELD_OPTIONAL, .check = check_proxy),
    FIELD("proxy_bypass", LIST, "Hosts that are reached without it.",
          .label = "Bypass the proxy for", .example = "*.corp.example.com, 10.0.0.0/8",
          .item = &egress_fields_entry, .fallback = "[]"),
    FIELD("proxy_resolves", BOOL,
          "Whether the proxy is given names, and trusted with where they lead, in place of checked "
          "addresses.",
          .label = "The proxy resolves names", .fallback = "false"),
    FIELD("ca_file", STRING,
          "Certificate authorities that the gateway and the sandboxes trust beside the usual ones.",
          .label = "Certificate authorities", .example = "/etc/alcove/company-ca.pem", .min = 1,
          .flags = FIELD_OPTIONAL),
    FIELD_END,
};

const struct field options_fields[] = {
    FIELD("listen", STRING, "The API's address and port. IPv6 is written `[::1]:8640`.",
          .label = "Address", .min = 1, .fallback = "\"127.0.0.1:8640\"", .check = check_listen),
    FIELD(
        "public_url", STRING,
        "Where people reach the API, for the links that it gives out. Without it, they are paths.",
        .label = "Public URL", .example = "https://alcove.example.com", .flags = FIELD_PRINTABLE,
        .check = check_public_url),
    FIELD("state_dir", STRING,
          "The database, the files and the sandboxes' disks. One daemon uses it at a time.",
          .label = "State folder", .min = 1, .fallback = "\"/var/lib/alcove\""),
    FIELD("template_dir", STRING, "The templates. Several daemons can share them.",
          .label = "Template folder", .min = 1, .fallback = "\"/var/cache/alcove/templates\""),
    FIELD("workspace_dir", STRING, "Where persistent workspaces are kept, if not with the state.",
          .label = "Persistent workspaces' folder", .example = "/srv/alcove-workspaces", .min = 1),
    FIELD("master_key_dir", STRING,
          "A folder of its own for the master key, which encrypts the secrets, if not with the "
          "state.",
          .label = "Master key's folder", .example = "/etc/alcove/keys", .min = 1),
    FIELD("config_types", LIST,
          "The types that configurations may have: `local` for this host, and `e2b` for another "
          "Alcove or any service that speaks E2B's protocol. docs/scaling.md has more.",
          .label = "Types of configuration", .min = 1,
          .item = FIELD_ITEM(ENUM, .choices = FIELD_CHOICES("local", "e2b")),
          .fallback = "[\"local\", \"e2b\"]"),
    FIELD("pool_size", INT, "Sandboxes that are kept ready for new conversations.",
          .label = "Ready sandboxes", .max = 1000, .fallback = "4"),
    FIELD("stop_grace_s", NUMBER,
          "How long runs in the foreground get to end when the daemon is stopped. systemd allows "
          "the whole stop 300 s (`TimeoutStopSec`).",
          .label = "Time to stop", .max = 3600, .fallback = "30"),
    FIELD("limits", OBJECT, "Sizes and times that hold in every workspace.", .label = "Limits",
          .fields = limit_fields),
    FIELD("capacity", OBJECT,
          "What all sandboxes may take together. docs/lifecycle.md says what happens past each "
          "limit.",
          .label = "Capacity", .fields = capacity_fields),
    FIELD("storage", OBJECT,
          "With a `url`, attachments, artifacts, links, skills and persistent workspaces are kept "
          "in a bucket of an S3-compatible store, and the files that are here already are moved "
          "there. docs/storage.md has more.",
          .label = "Object storage", .fields = storage_fields),
    FIELD("http", OBJECT, "The API's connections.", .label = "Connections", .fields = http_fields),
    FIELD("tls", OBJECT,
          "With both files the API's port speaks only TLS. They may be readable by root alone. "
          "`systemctl reload alcove` reads them again.",
          .label = "TLS", .fields = tls_fields),
    FIELD("previews", OBJECT,
          "The way in to servers in the sandboxes. docs/terminal-and-previews.md has more.",
          .label = "Previews", .fields = preview_option_fields),
    FIELD("gateway", OBJECT, "The way out of the sandboxes. docs/network.md has more.",
          .label = "Gateway", .fields = gateway_fields),
    FIELD("log", OBJECT, "What goes to standard error.", .label = "Log", .fields = log_fields),
    FIELD("audit", OBJECT, "The audit.", .label = "Audit", .fields = audit_fields),
    FIELD("system_default", OBJECT,
          "The configuration that every workspace has. Any setting of a configuration can be set "
          "here, except that `approval` is always `never`. The API never shows its `env`.",
          .label = "System default", .fields = system_default_fields,
          .check = check_system_default),
    FIELD_END,
};

const char *options_installed_file(void)
{
    return access(OPTIONS_FILE, F_OK) < 0 && errno == ENOENT ? NULL : OPTIONS_FILE;
}

/* What spans several lines, and so can be checked only once all are read. */
static int check_whole(json_t *given, struct error *err)
{
    json_t *usual = doc_get(given, "system_default");
    const json_t *types = doc_get(given, "config_types");
    const char *type = doc_text(usual, "type") ? doc_text(usual, "type") : "local";

    if (!doc_text(given, "tls.certificate") != !doc_text(given, "tls.key"))
        return error_field(err, "tls", "give both tls.certificate and tls.key, or neither");
    if (storage_check_options(given, err) < 0)
        return -1;
    if (doc_get(usual, "enabled") == json_false())
        return 0;
    if (types && !doc_contains(types, type))
        return error_field(err, "config_types",
                           "config_types must have the system default's type, %s", type);
    if (usual && config_check_settings(&usual, err) < 0)
        return error_field(err, "system_default", "system_default.%s %s", err->field, err->detail);
    return 0;
}

json_t *options_load(const char *path, struct error *err)
{
    AUTO_JSON json_t *given = path ? conf_read(options_fields, path, err) : json_object();

    if (path && given && check_whole(given, err) < 0)
        return error_null(error_wrap(err, "%s", path));
    return given ? field_show(options_fields, given, FIELD_VIEW_INTERNAL) : NULL;
}

bool options_use_tls(const json_t *options)
{
    return doc_text(options, "tls.certificate") != NULL;
}

const char *options_scheme(const json_t *options)
{
    const char *url = doc_text(options, "public_url");

    return (url ? text_starts(url, "https://") : options_use_tls(options)) ? "https" : "http";
}
