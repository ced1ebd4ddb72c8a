#include "alcove/gateway/proxy/upstream.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <stdalign.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/crypto/base64.h"
#include "alcove/egress/egress_fields.h"
#include "alcove/net/url.h"

struct upstream {
    uint16_t daemon_port;
    bool has_proxy;
    struct upstream_proxy proxy;
    struct egress_entries bypass;
};

static void put_route_query(char *buffer, const struct address *address)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
    struct rtmsg *route = mnl_nlmsg_put_extra_header(message, sizeof(*route));
    size_t offset = address_is_v4(address) ? ADDRESS_V4_OFFSET : 0;
    size_t size = sizeof(address->bytes) - offset;

    message->nlmsg_type = RTM_GETROUTE;
    message->nlmsg_flags = NLM_F_REQUEST;
    route->rtm_family = offset ? AF_INET : AF_INET6;
    route->rtm_dst_len = (uint8_t)(size * 8);
    mnl_attr_put(message, RTA_DST, size, address->bytes + offset);
}

/* Asks the kernel each time, since addresses come and go. Gives 1 or 0. */
static int is_own(const struct address *address, struct error *err)
{
    AUTO_FD int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    alignas(struct nlmsghdr) char buffer[4096] = {0};
    const struct nlmsghdr *message = (const struct nlmsghdr *)buffer;
    const struct rtmsg *route = mnl_nlmsg_get_payload(message);
    const struct nlmsgerr *refusal = mnl_nlmsg_get_payload(message);

    put_route_query(buffer, address);
    if (netlink < 0 || send(netlink, buffer, message->nlmsg_len, 0) < 0 ||
        recv(netlink, buffer, sizeof(buffer), MSG_DONTWAIT) < 0)
        return error_errno(err, "ask the kernel for a route");
    if (message->nlmsg_type == RTM_NEWROUTE)
        return route->rtm_type != RTN_UNICAST;
    errno = -refusal->error;
    /* No route, or one that refuses, or no IPv6. One's own address always has a good one. */
    if (errno == ENETUNREACH || errno == EHOSTUNREACH || errno == EACCES || errno == EINVAL ||
        errno == EOPNOTSUPP)
        return 0;
    return error_errno(err, "ask the kernel for a route");
}

int upstream_check(const struct upstream *upstream, const struct destination *to,
                   const struct address *address, struct error *err)
{
    struct address final = address_final(address);
    struct egress_target target = {
        .address = *address, .port = to->port, .daemon_port = to->port == upstream->daemon_port};
    int own = is_own(address, err);

    if (own == 0 && !address_equal(&final, address))
        own = is_own(&final, err);
    if (own < 0)
        return -1;
    target.own = own;
    return egress_check_target(to->policy, &to->host, &target, err);
}

int upstream_filter(const struct upstream *upstream, const struct destination *to,
                    struct resolver_answer *answer, struct error *err)
{
    bool proxied = upstream_proxy_for(upstream, &to->host, to->port) != NULL;
    struct address *kept = answer->addresses;
    size_t count = 0;

    for (size_t i = 0; i < answer->count; i++) {
        struct address address = answer->addresses[i];

        if (upstream_check(upstream, to, &address, err) < 0)
            continue;
        kept[count] = address;
        if (proxied && address_is_v4(&address) && !address_is_v4(&kept[0])) {
            kept[count] = kept[0];
            kept[0] = address;
        }
        count++;
    }
    answer->count = count;
    return count ? 0 : -1;
}

const struct upstream_proxy *upstream_proxy_for(const struct upstream *upstream,
                                                const struct host *host, uint16_t port)
{
    if (!upstream->has_proxy || egress_entry_any_matches(&upstream->bypass, host, port))
        return NULL;
    return &upstream->proxy;
}

static void read_login(const struct url *url, struct upstream_proxy *proxy)
{
    AUTO_FREE char *user = url_part(url, CURLUPART_USER, CURLU_URLDECODE);
    AUTO_FREE char *password = url_part(url, CURLUPART_PASSWORD, CURLU_URLDECODE);
    AUTO_FREE char *pair = mem_printf("%s:%s", user ? user : "", password ? password : "");
    AUTO_FREE char *encoded = base64_encode(pair, strlen(pair));

    proxy->headers =
        user ? mem_printf("Proxy-Authorization: Basic %s\r\n", encoded) : mem_strdup("");
    encoded[strcspn(encoded, "=")] = '\0'; /* which one page escapes and another does not */
    proxy->login = user ? credential_new_mask(encoded) : NULL;
}

static int parse_proxy(const char *text, struct upstream_proxy *proxy, struct error *err)
{
    AUTO(url_release) struct url *url = &(struct url){0};

    /* The text is not quoted, since it may hold a password. */
    if (!url_parse(text, url) || url->encrypted)
        return error_field(err, "gateway.proxy",
                           "gateway.proxy must have the form http://HOST:PORT or "
                           "http://USER:PASSWORD@HOST:PORT");
    proxy->host = url->host;
    proxy->port = url->port;
    read_login(url, proxy);
    return 0;
}

struct upstream *upstream_new(const struct upstream_options *options, struct error *err)
{
    struct upstream *upstream = NEW(struct upstream);

    upstream->daemon_port = options->daemon_port;
    upstream->has_proxy = options->proxy && *options->proxy;
    upstream->proxy.resolves = options->proxy_resolves;
    if ((upstream->has_proxy && parse_proxy(options->proxy, &upstream->proxy, err) < 0) ||
        egress_fields_read_entries(options->proxy_bypass, &upstream->bypass, err) < 0) {
        upstream_free(upstream);
        return NULL;
    }
    return upstream;
}

void upstream_free(struct upstream *upstream)
{
    if (!upstream)
        return;
    egress_entry_release_all(&upstream->bypass);
    free(upstream->proxy.headers);
    mask_unref(upstream->proxy.login);
    free(upstream);
}
