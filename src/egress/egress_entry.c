#include "alcove/egress/egress_entry.h"

#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define MAX_TEXT 512
#define V4_PREFIX_BITS (ADDRESS_V4_OFFSET * 8)

/* Pointers into a copy of the entry; NULL for a part that is absent. */
struct parts {
    char *host;
    char *bits;
    char *port;
    bool has_path;
    bool has_user;
};

static char *trim(char *text)
{
    /* With the no-break space, zero-width space and byte order mark that copying brings along. */
    static const char *const blanks[] = {" ",        "\t",           "\r",    "\n",
                                         "\xc2\xa0", "\xe2\x80\x8b", TEXT_BOM};

    for (size_t before = 0; before != strlen(text);) {
        before = strlen(text);
        for (size_t i = 0; i < COUNT_OF(blanks); i++) {
            if (text_starts(text, blanks[i]))
                text += strlen(blanks[i]);
            if (text_ends(text, blanks[i]))
                text[strlen(text) - strlen(blanks[i])] = '\0';
        }
    }
    return text;
}

/* Ends the text at `mark`, if there is one, and gives what follows it. */
static char *cut(char *mark)
{
    if (!mark)
        return NULL;
    *mark = '\0';
    return mark + 1;
}

/* Where a URL's authority ends. In an entry without a scheme, "/" and a digit begin a prefix. */
static char *find_path(char *text, bool is_url)
{
    char *mark = text + strcspn(text, "/?#\\");

    if (!is_url && mark[0] == '/' && mark[1] >= '0' && mark[1] <= '9')
        return mark + 1 + strcspn(mark + 1, "/?#\\");
    return mark;
}

static struct parts split(char *text)
{
    char *scheme_end = strstr(text, "://");
    struct parts parts = {.host = scheme_end ? scheme_end + 3 : text};
    char *path = find_path(parts.host, scheme_end != NULL);
    char *bracket;

    parts.has_path = *path && !text_equal(path, "/") && !text_equal(path, "/*");
    *path = '\0';
    parts.has_user = strchr(parts.host, '@') != NULL;
    if (parts.has_user)
        parts.host = strrchr(parts.host, '@') + 1;
    bracket = parts.host[0] == '[' ? strchr(parts.host, ']') : NULL;
    if (bracket && (bracket[1] == '\0' || bracket[1] == ':')) {
        parts.port = bracket[1] ? bracket + 2 : NULL;
        cut(bracket);
        parts.host++;
    } else if (strchr(parts.host, '/')) {
        parts.port = cut(strchr(strchr(parts.host, '/'), ':'));
    } else if (strchr(parts.host, ':') == strrchr(parts.host, ':')) {
        parts.port = cut(strchr(parts.host, ':'));
    }
    parts.bits = cut(strchr(parts.host, '/'));
    return parts;
}

static bool parse_range(const struct parts *parts, struct address_range *range)
{
    uint16_t bits = 0;

    if (!address_parse(parts->host, strlen(parts->host), &range->base))
        return false;
    range->bits = ADDRESS_BITS;
    if (!parts->bits)
        return true;
    if (!text_equal(parts->bits, "0") && !host_parse_port(parts->bits, strlen(parts->bits), &bits))
        return false;
    range->bits = bits + (strchr(parts->host, ':') ? 0U : V4_PREFIX_BITS);
    return range->bits <= ADDRESS_BITS;
}

static char *parse_name(const char *text)
{
    struct host host;

    return host_parse_typed(text, &host) && !host.is_address ? mem_strdup(host.text) : NULL;
}

static bool parse_parts(const struct parts *parts, struct egress_entry *entry)
{
    const char *name = parts->host;

    if (parts->port && !host_parse_port(parts->port, strlen(parts->port), &entry->port))
        return false;
    if (parse_range(parts, &entry->range)) {
        entry->kind = EGRESS_RANGE;
        return true;
    }
    entry->kind = text_starts(name, "*.") || name[0] == '.' ? EGRESS_WILDCARD : EGRESS_NAME;
    if (entry->kind == EGRESS_WILDCARD)
        name = strchr(name, '.') + 1;
    entry->name = parse_name(name);
    return entry->name != NULL;
}

/* Why the entry, though understood, cannot stand as it was written; or NULL. */
static const char *find_objection(const struct parts *parts, struct egress_entry *entry)
{
    struct address written = entry->range.base;

    entry->range.base = address_mask(&written, entry->range.bits);
    if (parts->has_path || (entry->name && parts->bits))
        return "has a path, but an entry covers a whole host (http_rules can limit paths)";
    if (parts->has_user)
        return "has a user name, which is no part of a host";
    if (parts->host[0] == '.')
        return "begins with a dot";
    if (!address_equal(&written, &entry->range.base))
        return "does not begin at the start of its range";
    return NULL;
}

int egress_entry_parse(const char *text, struct egress_entry *entry, struct error *err)
{
    AUTO(egress_entry_release) struct egress_entry *parsed = &(struct egress_entry){0};
    AUTO_FREE char *copy = mem_strdup(text);
    AUTO_FREE char *normalised = NULL;
    struct parts parts = split(trim(copy));
    const char *objection;

    if (text_equal(parts.host, "*"))
        return error_field(err, "", "cannot be \"*\": set the default to \"allow_public\"");
    /* The text is not quoted, since a URL may hold a password. */
    if (!parse_parts(&parts, parsed))
        return error_field(
            err, "",
            "must be a name (example.com), a wildcard (*.example.com), an address or "
            "a range (192.0.2.0/24, 2001:db8::/32), each with an optional port "
            "(example.com:443, [2001:db8::1]:443)");
    objection = find_objection(&parts, parsed);
    if (objection) {
        normalised = egress_entry_format(parsed);
        return error_field(err, "", "%s: write \"%s\"", objection, normalised);
    }
    *entry = *TAKE(parsed);
    return 0;
}

char *egress_entry_format(const struct egress_entry *entry)
{
    struct buf text = BUF_INIT(MAX_TEXT);
    char address[ADDRESS_TEXT_SIZE];
    bool is_v4 = address_is_v4(&entry->range.base);
    bool bracketed = entry->kind == EGRESS_RANGE && !is_v4 && entry->port;

    if (entry->kind == EGRESS_RANGE) {
        buf_printf(&text, "%s%s", bracketed ? "[" : "",
                   address_format(&entry->range.base, address));
        if (entry->range.bits < ADDRESS_BITS)
            buf_printf(&text, "/%u", entry->range.bits - (is_v4 ? V4_PREFIX_BITS : 0));
    } else {
        buf_printf(&text, "%s%s", entry->kind == EGRESS_WILDCARD ? "*." : "", entry->name);
    }
    if (entry->port)
        buf_printf(&text, "%s:%u", bracketed ? "]" : "", entry->port);
    return buf_take(&text);
}

void egress_entry_release(struct egress_entry *entry)
{
    free(TAKE(entry->name));
}

bool egress_entry_matches(const struct egress_entry *entry, const struct host *host, uint16_t port)
{
    if (entry->port && port && entry->port != port)
        return false;
    if (host->is_address)
        return entry->kind == EGRESS_RANGE && address_in_range(&host->address, &entry->range);
    if (entry->kind == EGRESS_WILDCARD)
        return host_is_below(host->text, entry->name);
    return entry->kind == EGRESS_NAME && text_equal(host->text, entry->name);
}

bool egress_entry_any_matches(const struct egress_entries *list, const struct host *host,
                              uint16_t port)
{
    for (size_t i = 0; i < list->count; i++)
        if (egress_entry_matches(&list->items[i], host, port))
            return true;
    return false;
}

void egress_entry_release_all(struct egress_entries *list)
{
    for (size_t i = 0; i < list->count; i++)
        egress_entry_release(&list->items[i]);
    free(list->items);
    *list = (struct egress_entries){0};
}
