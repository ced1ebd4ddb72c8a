#include "http/handler/conn_limit.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "alcove/base/worker.h"

/* Time enough for a handshake and the headers. */
#define ANONYMOUS_GRACE_MS 2000
/* A body earns time by its bytes, and can be this far ahead or behind. */
#define BYTES_PER_MS 16
#define MOST_CREDIT_MS 5000
/* So that many silent clients are dropped in one round. */
#define LEAST_ROUND_MS 100

enum kind {
    ANONYMOUS,  /* has shown no credential, and is waited for */
    IDLE,       /* between requests, after one with a credential */
    LAGGING,    /* within such a request, and too slow with its body or its reply */
    SHARED_URL, /* of a preview or a link, and none of those */
    SERVED,
    KINDS
};

struct conn_limit_entry {
    struct conn_limit *limit;
    LIST_ENTRY(conn_limit_entry) link;
    int socket;
    bool is_dropped, is_working, is_in_request;
    enum conn_limit_auth auth;
    int64_t
        idle_since; /* since the connection began, or the last request with a credential ended */
    int64_t quiet_since; /* when the client's turn began, or bytes were last seen to move */
    int64_t due_at;      /* when the client will have used up its time */
    int64_t credit_ms;   /* what was left of that when the daemon's turn began */
};

struct conn_limit {
    struct lock lock;
    LIST_HEAD(, conn_limit_entry) entries; /* without those that were dropped, and still closing */
    unsigned count, most;
    struct metrics *metrics;
    int64_t idle_timeout_ms;
    struct worker timer;
};

/* Of one kind: how many there are, and the one that has been so for longest. */
struct kind_stats {
    unsigned count;
    struct conn_limit_entry *first;
    int64_t since;
};

static enum kind kind_of(const struct conn_limit_entry *entry, int64_t now)
{
    if (!entry->is_working && entry->auth == CONN_LIMIT_NO_AUTH)
        return ANONYMOUS;
    if (!entry->is_in_request)
        return IDLE;
    if (!entry->is_working && entry->due_at <= now)
        return LAGGING;
    return entry->auth == CONN_LIMIT_SHARED_URL ? SHARED_URL : SERVED;
}

/* A few new anonymous connections are probably good clients, and so they go last. */
static struct conn_limit_entry *choose_victim(const struct conn_limit *limit)
{
    const int64_t now = clock_mono_ms();
    struct kind_stats all[KINDS] = {0};
    const struct kind_stats *anonymous = &all[ANONYMOUS];

    for (struct conn_limit_entry *entry = LIST_FIRST(&limit->entries); entry;
         entry = LIST_NEXT(entry, link)) {
        enum kind kind = kind_of(entry, now);
        int64_t since = kind == LAGGING ? entry->due_at : entry->idle_since;

        if (!all[kind].count++ || since <= all[kind].since)
            all[kind] = (struct kind_stats){all[kind].count, entry, since};
    }
    if (anonymous->count > limit->most / 4 ||
        (anonymous->count && anonymous->since + ANONYMOUS_GRACE_MS <= now))
        return anonymous->first;
    if (all[IDLE].count)
        return all[IDLE].first;
    if (all[LAGGING].count)
        return all[LAGGING].first;
    return all[SHARED_URL].count > limit->most / 2 ? all[SHARED_URL].first : anonymous->first;
}

static void unlink_entry(struct conn_limit_entry *entry)
{
    LIST_REMOVE(entry, link);
    entry->is_dropped = true;
    entry->limit->metrics->connections = --entry->limit->count;
}

static void drop(struct conn_limit_entry *entry)
{
    /* Or the kernel would go on holding a reply that nobody reads. */
    if (entry->is_in_request)
        setsockopt(entry->socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    shutdown(entry->socket, SHUT_RDWR);
    unlink_entry(entry);
}

/* The HTTP library reads heads and writes replies unseen, so the kernel is asked. */
static void note_traffic(struct conn_limit_entry *entry, int64_t now)
{
    struct tcp_info info;
    int64_t moved_at;

    if (getsockopt(entry->socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) < 0)
        return;
    moved_at = now - MIN(info.tcpi_last_data_recv, info.tcpi_last_data_sent);
    entry->quiet_since = MAX(entry->quiet_since, moved_at);
}

/* Gives the time before which no other client can have been silent for too long. */
static int64_t drop_silent(void *context)
{
    struct conn_limit *limit = context;
    LOCK(&limit->lock);
    const int64_t now = clock_mono_ms(), timeout = limit->idle_timeout_ms;
    int64_t earliest = now;

    for (struct conn_limit_entry *entry = LIST_FIRST(&limit->entries), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        if (entry->is_working)
            continue;
        if (entry->quiet_since + timeout <= now)
            note_traffic(entry, now);
        if (entry->quiet_since + timeout <= now)
            drop(entry);
        else
            earliest = MIN(earliest, entry->quiet_since);
    }
    return MAX(earliest + timeout, now + LEAST_ROUND_MS);
}

struct conn_limit *conn_limit_new(unsigned most, unsigned idle_timeout_s, struct metrics *metrics,
                                  struct error *err)
{
    AUTO_FREE struct conn_limit *limit = NEW(struct conn_limit);

    *limit = (struct conn_limit){.lock = LOCK_INIT(LOCK_CONN_LIMIT),
                                 .most = most,
                                 .metrics = metrics,
                                 .idle_timeout_ms = idle_timeout_s * INT64_C(1000),
                                 .timer = WORKER_INIT(0)};
    if (worker_start(&limit->timer, "the timer for silent clients", drop_silent, limit, err) < 0)
        return NULL;
    return TAKE(limit);
}

void conn_limit_free(struct conn_limit *limit)
{
    if (!limit)
        return;
    worker_stop(&limit->timer);
    free(limit);
}

bool conn_limit_make_room(struct conn_limit *limit)
{
    struct conn_limit_entry *victim;
    LOCK(&limit->lock);

    if (limit->count < limit->most)
        return true;
    victim = choose_victim(limit);
    if (!victim) {
        limit->metrics->connections_refused++;
        return false;
    }
    drop(victim);
    limit->metrics->connections_displaced++;
    return true;
}

struct conn_limit_entry *conn_limit_add(struct conn_limit *limit, int socket)
{
    struct conn_limit_entry *entry = NEW(struct conn_limit_entry);
    LOCK(&limit->lock);

    *entry =
        (struct conn_limit_entry){.limit = limit, .socket = socket, .idle_since = clock_mono_ms()};
    entry->quiet_since = entry->idle_since;
    LIST_INSERT_HEAD(&limit->entries, entry, link);
    limit->metrics->connections = ++limit->count;
    return entry;
}

void conn_limit_remove(struct conn_limit_entry *entry)
{
    LOCK(&entry->limit->lock);

    if (!entry->is_dropped)
        unlink_entry(entry);
    free(entry);
}

bool conn_limit_begin_work(struct conn_limit_entry *entry)
{
    LOCK(&entry->limit->lock);

    entry->credit_ms = entry->is_in_request ? entry->due_at - clock_mono_ms() : MOST_CREDIT_MS;
    entry->is_working = entry->is_in_request = true;
    return !entry->is_dropped;
}

void conn_limit_await_client(struct conn_limit_entry *entry, enum conn_limit_auth auth,
                             size_t moved)
{
    int64_t credit_ms;
    LOCK(&entry->limit->lock);

    credit_ms = entry->credit_ms < -MOST_CREDIT_MS ? -MOST_CREDIT_MS : entry->credit_ms;
    credit_ms += (int64_t)(moved / BYTES_PER_MS);
    entry->quiet_since = clock_mono_ms();
    entry->due_at = entry->quiet_since + MIN(credit_ms, MOST_CREDIT_MS);
    entry->is_working = false;
    entry->auth = auth;
}

void conn_limit_end_request(struct conn_limit_entry *entry)
{
    LOCK(&entry->limit->lock);

    if (entry->auth != CONN_LIMIT_NO_AUTH)
        entry->idle_since = clock_mono_ms();
    entry->is_working = entry->is_in_request = false;
}
