/*
 * The same as these commands, by netlink:
 *
 *   ip link set lo up
 *   ip address add 127.0.0.53/8 dev lo
 *   ip route add local 0.0.0.0/0 dev lo src 127.0.0.1
 *   ip route add local ::/0 dev lo
 *   nft: prerouting  DESTINATION is not loopback, TCP:      tproxy to :53
 *        output      DESTINATION is not loopback, not TCP:  drop (the sender gets EPERM)
 */
#include "root/isolation/network.h"

#include <netinet/in.h>

#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/if.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/rtnetlink.h>
#include <stdalign.h>

#include "alcove/base/scope.h"

#define LOOPBACK_INDEX 1
#define STUB_ADDRESS 0x7f000035 /* 127.0.0.53 */
#define STUB_PORT 53
#define BACKLOG 512
#define TABLE "alcove"

/* Netlink messages that are sent together. All that this file builds fits several times over. */
struct batch {
    alignas(struct nlmsghdr) char bytes[8192];
    size_t length;
};

/* How to tell that a packet of one family is for loopback. */
static const struct family {
    uint8_t protocol;
    uint32_t destination_offset;
    uint32_t loopback_length;
    uint8_t loopback[16];
} families[] = {
    {NFPROTO_IPV4, 16, 1, {127}},
    {NFPROTO_IPV6, 24, 16, {[15] = 1}},
};

static char *batch_end(struct batch *batch)
{
    return batch->bytes + batch->length;
}

static void batch_keep(struct batch *batch)
{
    batch->length += ((struct nlmsghdr *)batch_end(batch))->nlmsg_len;
}

/* The kernel acts within send(), and answers only a message that failed. Sets errno. */
static int batch_send(struct batch *batch, int netlink)
{
    ssize_t got;

    if (send(netlink, batch->bytes, batch->length, 0) < 0)
        return -1;
    batch->length = 0;
    got = recv(netlink, batch->bytes, sizeof(batch->bytes), MSG_DONTWAIT);
    if (got < 0)
        return errno == EAGAIN ? 0 : -1;
    return mnl_cb_run(batch->bytes, (size_t)got, 0, 0, NULL, NULL) < 0 ? -1 : 0;
}

static struct nlmsghdr *begin_message(struct batch *batch, uint16_t type, uint16_t flags)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(batch_end(batch));

    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | flags;
    return message;
}

static void put_link_up(struct batch *batch)
{
    struct nlmsghdr *message = begin_message(batch, RTM_NEWLINK, 0);
    struct ifinfomsg *link = mnl_nlmsg_put_extra_header(message, sizeof(*link));

    *link =
        (struct ifinfomsg){.ifi_index = LOOPBACK_INDEX, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    batch_keep(batch);
}

/* With no address but 127.0.0.1, getaddrinfo's AI_ADDRCONFIG takes IPv4 to be absent. */
static void put_stub_address(struct batch *batch)
{
    struct nlmsghdr *message = begin_message(batch, RTM_NEWADDR, NLM_F_CREATE);
    struct ifaddrmsg *address = mnl_nlmsg_put_extra_header(message, sizeof(*address));

    *address = (struct ifaddrmsg){.ifa_family = AF_INET,
                                  .ifa_prefixlen = 8,
                                  .ifa_scope = RT_SCOPE_HOST,
                                  .ifa_index = LOOPBACK_INDEX};
    mnl_attr_put_u32(message, IFA_LOCAL, htonl(STUB_ADDRESS));
    batch_keep(batch);
}

static void put_route(struct batch *batch, uint8_t family)
{
    struct nlmsghdr *message = begin_message(batch, RTM_NEWROUTE, NLM_F_CREATE);
    struct rtmsg *route = mnl_nlmsg_put_extra_header(message, sizeof(*route));

    *route = (struct rtmsg){.rtm_family = family,
                            .rtm_table = RT_TABLE_LOCAL,
                            .rtm_protocol = RTPROT_BOOT,
                            .rtm_scope = RT_SCOPE_HOST,
                            .rtm_type = RTN_LOCAL};
    mnl_attr_put_u32(message, RTA_OIF, LOOPBACK_INDEX);
    if (family == AF_INET) /* so that replies go to loopback, past the rules */
        mnl_attr_put_u32(message, RTA_PREFSRC, htonl(INADDR_LOOPBACK));
    batch_keep(batch);
}

static int add_routes(bool *has_ipv6, struct error *err)
{
    AUTO_FD int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    struct batch batch = {0};

    put_link_up(&batch);
    put_stub_address(&batch);
    put_route(&batch, AF_INET);
    if (netlink < 0 || batch_send(&batch, netlink) < 0)
        return error_errno(err, "set up the sandbox's routes");
    put_route(&batch, AF_INET6);
    *has_ipv6 = batch_send(&batch, netlink) == 0;
    /* Switched off by sysctl, or absent from the kernel. */
    if (!*has_ipv6 && errno != EACCES && errno != EOPNOTSUPP && errno != EAFNOSUPPORT)
        return error_errno(err, "add the sandbox's IPv6 route");
    return 0;
}

/* As in mem.h, running out of memory is the end. */
static void *allocated(void *object)
{
    if (!object)
        abort();
    return object;
}

static struct nlmsghdr *begin_object(struct batch *batch, uint16_t type,
                                     const struct family *family)
{
    return nftnl_nlmsg_build_hdr(batch_end(batch), type, family->protocol, NLM_F_CREATE, 0);
}

static void put_table(struct batch *batch, const struct family *family)
{
    struct nftnl_table *table = allocated(nftnl_table_alloc());

    nftnl_table_set_str(table, NFTNL_TABLE_NAME, TABLE);
    nftnl_table_nlmsg_build_payload(begin_object(batch, NFT_MSG_NEWTABLE, family), table);
    nftnl_table_free(table);
    batch_keep(batch);
}

static void put_chain(struct batch *batch, const struct family *family, const char *name,
                      uint32_t hook)
{
    struct nftnl_chain *chain = allocated(nftnl_chain_alloc());

    nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
    nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, 0);
    nftnl_chain_nlmsg_build_payload(begin_object(batch, NFT_MSG_NEWCHAIN, family), chain);
    nftnl_chain_free(chain);
    batch_keep(batch);
}

static struct nftnl_expr *add_step(struct nftnl_rule *rule, const char *kind)
{
    struct nftnl_expr *step = allocated(nftnl_expr_alloc(kind));

    nftnl_rule_add_expr(rule, step);
    return step;
}

static void add_comparison(struct nftnl_rule *rule, enum nft_cmp_ops comparison, const void *value,
                           uint32_t length)
{
    struct nftnl_expr *step = add_step(rule, "cmp");

    nftnl_expr_set_u32(step, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(step, NFTNL_EXPR_CMP_OP, comparison);
    nftnl_expr_set(step, NFTNL_EXPR_CMP_DATA, value, length);
}

/* A rule for packets that are not for loopback, and whose protocol is, or is not, TCP. */
static struct nftnl_rule *begin_rule(const struct family *family, const char *chain,
                                     enum nft_cmp_ops to_tcp)
{
    struct nftnl_rule *rule = allocated(nftnl_rule_alloc());
    struct nftnl_expr *step = add_step(rule, "payload");

    nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, TABLE);
    nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, chain);
    nftnl_expr_set_u32(step, NFTNL_EXPR_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER);
    nftnl_expr_set_u32(step, NFTNL_EXPR_PAYLOAD_OFFSET, family->destination_offset);
    nftnl_expr_set_u32(step, NFTNL_EXPR_PAYLOAD_LEN, family->loopback_length);
    nftnl_expr_set_u32(step, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
    add_comparison(rule, NFT_CMP_NEQ, family->loopback, family->loopback_length);
    step = add_step(rule, "meta");
    nftnl_expr_set_u32(step, NFTNL_EXPR_META_KEY, NFT_META_L4PROTO);
    nftnl_expr_set_u32(step, NFTNL_EXPR_META_DREG, NFT_REG_1);
    add_comparison(rule, to_tcp, &(uint8_t){IPPROTO_TCP}, 1);
    return rule;
}

static void put_rule(struct batch *batch, const struct family *family, struct nftnl_rule *rule)
{
    nftnl_rule_nlmsg_build_payload(begin_object(batch, NFT_MSG_NEWRULE, family), rule);
    nftnl_rule_free(rule);
    batch_keep(batch);
}

static void put_catch_tcp(struct batch *batch, const struct family *family)
{
    struct nftnl_rule *rule = begin_rule(family, "prerouting", NFT_CMP_EQ);
    struct nftnl_expr *step = add_step(rule, "immediate");

    nftnl_expr_set_u32(step, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
    nftnl_expr_set_u16(step, NFTNL_EXPR_IMM_DATA, htons(STUB_PORT));
    step = add_step(rule, "tproxy");
    nftnl_expr_set_u32(step, NFTNL_EXPR_TPROXY_FAMILY, family->protocol);
    nftnl_expr_set_u32(step, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_1);
    put_chain(batch, family, "prerouting", NF_INET_PRE_ROUTING);
    put_rule(batch, family, rule);
}

static void put_drop_others(struct batch *batch, const struct family *family)
{
    struct nftnl_rule *rule = begin_rule(family, "output", NFT_CMP_NEQ);
    struct nftnl_expr *step = add_step(rule, "immediate");

    nftnl_expr_set_u32(step, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(step, NFTNL_EXPR_IMM_VERDICT, NF_DROP);
    put_chain(batch, family, "output", NF_INET_LOCAL_OUT);
    put_rule(batch, family, rule);
}

/* Gives the netlink socket. */
static int add_rules(bool has_ipv6, struct error *err)
{
    AUTO_FD int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    struct batch batch = {0};

    nftnl_batch_begin(batch_end(&batch), 0);
    batch_keep(&batch);
    for (size_t i = 0; i < (has_ipv6 ? COUNT_OF(families) : 1); i++) {
        put_table(&batch, &families[i]);
        put_catch_tcp(&batch, &families[i]);
        put_drop_others(&batch, &families[i]);
    }
    nftnl_batch_end(batch_end(&batch), 0);
    batch_keep(&batch);
    if (netlink < 0 || batch_send(&batch, netlink) < 0)
        return error_errno(err, "add the sandbox's network rules, which need the kernel modules "
                                "nf_tables and nft_tproxy");
    return TAKE_FD(netlink);
}

static int set_option(int socket, int level, int name, int value)
{
    return setsockopt(socket, level, name, &value, sizeof(value));
}

/*
 * A socket that listens on every address leaves no way to bind its port, even with SO_REUSEADDR.
 * That option is for the accepted sockets, which would otherwise keep the sandbox's own servers
 * off the ports that its clients called.
 */
static int open_listener(bool has_ipv6, struct error *err)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(STUB_PORT)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(STUB_PORT)};
    AUTO_FD int fd =
        socket(has_ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || set_option(fd, SOL_IP, IP_TRANSPARENT, 1) < 0 ||
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0 ||
        (has_ipv6 && set_option(fd, SOL_IPV6, IPV6_V6ONLY, 0) < 0) ||
        (has_ipv6 ? bind(fd, &v6, sizeof(v6)) : bind(fd, &v4, sizeof(v4))) < 0 ||
        listen(fd, BACKLOG) < 0)
        return error_errno(err, "open the gateway's listener");
    return TAKE_FD(fd);
}

static int open_resolver(struct error *err)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(STUB_PORT), .sin_addr = {htonl(STUB_ADDRESS)}};
    AUTO_FD int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, &address, sizeof(address)) < 0)
        return error_errno(err, "open the gateway's DNS socket");
    return TAKE_FD(fd);
}

int network_set_up(struct network_sockets *sockets, struct error *err)
{
    AUTO_FD int control = -1;
    AUTO_FD int listener = -1;
    AUTO_FD int resolver = -1;
    bool has_ipv6;

    if (add_routes(&has_ipv6, err) < 0 || (control = add_rules(has_ipv6, err)) < 0 ||
        (listener = open_listener(has_ipv6, err)) < 0 || (resolver = open_resolver(err)) < 0)
        return -1;
    *sockets = (struct network_sockets){TAKE_FD(listener), TAKE_FD(resolver), TAKE_FD(control)};
    return 0;
}
