/* Hosts, entries of allow and deny lists, URLs, links to skills, and the daemon's own names. */
#include <arpa/inet.h>
#include <strings.h>

#include "alcove/egress/egress_entry.h"
#include "alcove/net/listen.h"
#include "alcove/net/url.h"
#include "alcove/service/interactive/preview.h"
#include "alcove/skill/bundle/skill_url.h"
#include "fuzz.h"

static void require_normal(const struct host *host, uint16_t port)
{
    char label[HOST_LABEL_SIZE];
    struct in_addr number;
    struct host again;
    uint16_t port_again;

    host_label(host, port, label);
    REQUIRE(host_parse_authority(label, strlen(label), &again, &port_again));
    REQUIRE(text_equal(again.text, host->text) && port_again == port);
    REQUIRE(again.is_address == host->is_address && address_equal(&again.address, &host->address));
    REQUIRE(!host->text[strspn(host->text, "abcdefghijklmnopqrstuvwxyz0123456789-_.:")]);
    /* A resolver must not read a name as a number. */
    REQUIRE(host->is_address || !inet_aton(host->text, &number));
}

static void check_host(struct input input)
{
    AUTO_FREE char *text = fuzz_text(input);
    struct host host;
    uint16_t port;

    if (host_parse(input.bytes, input.length, &host))
        require_normal(&host, 0);
    if (host_parse_authority(input.bytes, input.length, &host, &port))
        require_normal(&host, port);
    if (host_parse_typed(text, &host))
        require_normal(&host, 0);
}

static bool matches(const struct egress_entry *entry, const char *prefix)
{
    AUTO_FREE char *name = mem_printf("%s%s", prefix, entry->name);
    struct host host;

    return host_parse(name, strlen(name), &host) && egress_entry_matches(entry, &host, entry->port);
}

static void require_reach(const struct egress_entry *entry)
{
    struct host first = host_from_address(&entry->range.base);

    REQUIRE(egress_entry_matches(entry, &first, entry->port) == (entry->kind == EGRESS_RANGE));
    if (entry->kind == EGRESS_RANGE)
        return;
    REQUIRE(matches(entry, "") == (entry->kind == EGRESS_NAME) && !matches(entry, "x"));
    if (strlen(entry->name) + strlen("x.") < HOST_NAME_SIZE)
        REQUIRE(matches(entry, "x.") == (entry->kind == EGRESS_WILDCARD));
}

/* What is stored is the normal spelling, which must mean the same. */
static void check_entry(struct input input)
{
    AUTO_FREE char *text = fuzz_text(input), *spelling = NULL;
    AUTO(egress_entry_release) struct egress_entry *entry = &(struct egress_entry){0};
    AUTO(egress_entry_release) struct egress_entry *again = &(struct egress_entry){0};
    struct error err;

    if (egress_entry_parse(text, entry, &err) < 0) {
        fuzz_require_refusal(&err);
        return;
    }
    spelling = egress_entry_format(entry);
    REQUIRE(egress_entry_parse(spelling, again, &err) == 0);
    REQUIRE(again->kind == entry->kind && again->port == entry->port);
    REQUIRE(text_equal(again->name, entry->name) && again->range.bits == entry->range.bits);
    REQUIRE(address_equal(&again->range.base, &entry->range.base));
    require_reach(entry);
}

/* The URL that libcurl is given names the host that was checked. */
static void check_url(struct input input)
{
    AUTO_FREE char *text = fuzz_text(input), *used = NULL;
    AUTO(url_release) struct url *url = &(struct url){0}, *again = &(struct url){0};

    if (!url_parse(text, url))
        return;
    require_normal(&url->host, url->port);
    used = url_part(url, CURLUPART_URL, 0);
    if (!used || !url_parse(used, again))
        return;
    REQUIRE(text_equal(again->host.text, url->host.text));
    REQUIRE(again->port == url->port && again->encrypted == url->encrypted);
}

static void require_places(const json_t *places)
{
    const json_t *place;
    size_t i;

    REQUIRE(json_array_size(places) > 0);
    json_array_foreach (places, i, place)
        REQUIRE(doc_text(place, "url"));
}

static void check_link(struct input input)
{
    AUTO_FREE char *text = fuzz_line(&input);
    struct error err;
    AUTO_JSON json_t *origin = skill_url_read(text, &err);

    if (!origin) {
        fuzz_require_refusal(&err);
        return;
    }
    REQUIRE(doc_text(origin, "label"));
    require_places(doc_get(origin, "places"));
}

static void check_handoff(struct input input)
{
    struct error err;
    AUTO_JSON json_t *handoff = doc_parse(input.bytes, input.length, &err);
    AUTO_JSON json_t *places = handoff ? skill_url_read_handoff(handoff, &err) : NULL;

    if (places)
        require_places(places);
    else
        fuzz_require_sound(&err);
}

static void check_preview(struct input input)
{
    AUTO_JSON json_t *options = fuzz_json("{'previews': {'domain': 'previews.test'}}");
    AUTO_FREE char *authority = fuzz_text(input), *normal = NULL;
    struct preview_name name;

    if (!preview_address_parse(&(struct service){.options = options}, authority, &name))
        return;
    normal = mem_printf("%u-%s.previews.test", name.port, name.label);
    REQUIRE(strncasecmp(authority, normal, strlen(normal)) == 0);
}

/* This looks nothing up, and binds nothing. */
static void check_listen(struct input input)
{
    AUTO_FREE char *text = fuzz_text(input);
    AUTO(freeaddrinfo) struct addrinfo *found = listen_parse(text);
    struct address address;
    uint16_t port;

    if (found)
        REQUIRE(address_from_socket(found->ai_addr, &address, &port) &&
                port == strtol(strrchr(text, ':') + 1, NULL, 10));
}

const struct fuzz_part fuzz_parts[] = {
    {'h', check_host},    {'e', check_entry},   {'u', check_url},    {'s', check_link},
    {'o', check_handoff}, {'p', check_preview}, {'l', check_listen}, {0}};
