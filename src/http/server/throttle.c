#include "alcove/http/server/throttle.h"

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/net/rate_limit.h"
#include "alcove/service/core/audit.h"
#include "http/handler/exchange.h"

#define MOST_ADDRESSES 4096
#define NETWORK_BITS 64 /* one IPv6 subscriber has at least that many addresses */
#define FORGET_ONE_MS 3000
#define STEP_MS 100
#define MOST_STEPS 30
/* Of audit records, and of lines in the log. */
#define REPORTS_AT_ONCE 30
#define REPORT_EVERY_MS 60000

static const char *const wrong_credentials[] = {
    "invalid_key",   "key_expired",    "invalid_link",     "session_ended",
    "invalid_token", "link_not_found", "ticket_not_found", "preview_not_found",
};

/* Each `clear_at` is a bucket of rate_limit.h. */
struct throttle {
    struct lock lock;
    struct source {
        struct address network;
        int64_t clear_at;
    } sources[MOST_ADDRESSES];
    int64_t log_clear_at, audit_clear_at;
    int64_t unaudited;
};

struct throttle *throttle_new(void)
{
    struct throttle *throttle = NEW(struct throttle);

    throttle->lock = (struct lock)LOCK_INIT(LOCK_THROTTLE);
    return throttle;
}

/* A new one replaces that with the fewest failures, so that a flood can't reset a high count. */
static struct source *find_source(struct throttle *throttle, const struct address *address)
{
    struct address network =
        address_is_v4(address) ? *address : address_mask(address, NETWORK_BITS);
    struct source *least = throttle->sources;

    for (struct source *at = least; at < throttle->sources + MOST_ADDRESSES; at++) {
        if (address_equal(&at->network, &network))
            return at;
        if (at->clear_at < least->clear_at)
            least = at;
    }
    *least = (struct source){.network = network};
    return least;
}

/* Gives how many failures the address has beyond those that are free. */
static int64_t count_failure(struct throttle *throttle, const struct address *address,
                             int64_t free_failures, bool *should_log)
{
    int64_t excess;
    LOCK(&throttle->lock);

    excess = rate_limit_add(&find_source(throttle, address)->clear_at, FORGET_ONE_MS,
                            free_failures + MOST_STEPS) -
             free_failures;
    *should_log = excess == 1 && rate_limit_add(&throttle->log_clear_at, REPORT_EVERY_MS,
                                                REPORTS_AT_ONCE) <= REPORTS_AT_ONCE;
    return excess;
}

static bool is_wrong_credential(const struct request *request, const struct error *failure)
{
    /* With a good key, a link that is not found was only named. */
    if (request->caller.role && failure->kind != ERROR_UNAUTHENTICATED)
        return false;
    for (size_t i = 0; i < COUNT_OF(wrong_credentials); i++)
        if (text_equal(failure->code, wrong_credentials[i]))
            return true;
    return false;
}

int64_t throttle_count_failure(const struct request *request, const struct error *failure)
{
    char text[ADDRESS_TEXT_SIZE];
    struct address address;
    int64_t excess;
    bool should_log;

    if (!is_wrong_credential(request, failure))
        return 0;
    request->service->metrics.wrong_credentials++;
    address = client_addr_of(request);
    excess = count_failure(request->exchange->throttle, &address,
                           doc_int(request->service->options, "http.free_failures"), &should_log);
    if (should_log)
        log_warn("%s keeps sending wrong credentials, and its refusals are now slowed",
                 address_format(&address, text));
    return excess <= 0 ? 0 : STEP_MS * (excess < MOST_STEPS ? excess : MOST_STEPS);
}

/* Gives how many were left out since the last record, or -1 if this one is too. */
static int64_t reserve_record(struct throttle *throttle)
{
    int64_t unaudited;
    LOCK(&throttle->lock);

    unaudited = throttle->unaudited++;
    if (rate_limit_add(&throttle->audit_clear_at, REPORT_EVERY_MS, REPORTS_AT_ONCE) >
        REPORTS_AT_ONCE)
        return -1;
    throttle->unaudited = 0;
    return unaudited;
}

void throttle_audit_sign_in(const struct request *request, const char *by,
                            const struct error *failure)
{
    int64_t unaudited = reserve_record(request->exchange->throttle);
    struct address address = client_addr_of(request);
    AUTO_JSON json_t *facts = NULL;
    char text[ADDRESS_TEXT_SIZE];
    struct error err;

    if (unaudited < 0)
        return;
    facts = json_pack("{s:s, s:s, s:I}", "by", by, "address", address_format(&address, text),
                      "unrecorded_before", (json_int_t)unaudited);
    if (audit_refuse_anonymous(request->db, "session.sign_in", failure->code, facts, &err) < 0)
        log_error("audit a refused sign-in: %s", err.detail);
}
