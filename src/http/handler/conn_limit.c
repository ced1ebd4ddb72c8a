#include "http/handler/conn_limit.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "base/worker.h"

/* Time enough for a handshake and the headers. */
#define STRANGER_GRACE_MS 2000
/* A body earns time by its bytes, and can be this far ahead or behind. */
#define BYTES_PER_MS 16
#define MOST_CREDIT_MS 5000
/* So that many silent clients are dropped in one round. */
#define LEAST_ROUND_MS 100

enum kind {
    STRANGER, /* has shown no credential, and is waited for */
    IDLE,     /* between requests, after one with a credential */
    LAGGING,  /* within such a request, and too slow with its body or its reply */
    VISITOR,  /* of a preview or a link, and none of those */
    SERVED,
    KINDS
};

struct conn_limit_entry {
    struct conn_limit *seats;
    LIST_ENTRY(conn_limit_entry) link;
    int socket;
    bool is_lost, is_working, is_in_request;
    enum conn_limit_proof proof;
    int64_t rested_at; /* since the connection began, or the last request with a credential ended */
    int64_t quiet_since; /* when the client's turn began, or bytes were last seen to move */
    int64_t due_at;      /* when the client will have used up its time */
    int64_t credit_ms;   /* what was left of that when the daemon's turn began */
};

struct conn_limit {
    pthread_mutex_t lock;
    LIST_HEAD(, conn_limit_entry) taken; /* without those that are lost, and still closing */
    unsigned count, most;
    struct metrics *metrics;
    int64_t idle_timeout_ms;
    struct worker timer;
};

/* Of one kind: how many there are, and the one that has been so for longest. */
struct census {
    unsigned count;
    struct conn_limit_entry *first;
    int64_t since;
};

static enum kind kind_of(const struct conn_limit_entry *seat, int64_t now)
{
    if (!seat->is_working && seat->proof == CONN_LIMIT_NO_PROOF)
        return STRANGER;
    if (!seat->is_in_request)
        return IDLE;
    if (!seat->is_working && seat->due_at <= now)
        return LAGGING;
    return seat->proof == CONN_LIMIT_SHARED_URL ? VISITOR : SERVED;
}

/* A few strangers who have only just come are probably good clients, and so they go last. */
static struct conn_limit_entry *choose(const struct conn_limit *seats)
{
    const int64_t now = clock_mono_ms();
    struct census all[KINDS] = {0};
    const struct census *strangers = &all[STRANGER];

    for (struct conn_limit_entry *seat = LIST_FIRST(&seats->taken); seat;
         seat = LIST_NEXT(seat, link)) {
        enum kind kind = kind_of(seat, now);
        int64_t since = kind == LAGGING ? seat->due_at : seat->rested_at;

        if (!all[kind].count++ || since <= all[kind].since)
            all[kind] = (struct census){all[kind].count, seat, since};
    }
    if (strangers->count > seats->most / 4 ||
        (strangers->count && strangers->since + STRANGER_GRACE_MS <= now))
        return strangers->first;
    if (all[IDLE].count)
        return all[IDLE].first;
    if (all[LAGGING].count)
        return all[LAGGING].first;
    return all[VISITOR].count > seats->most / 2 ? all[VISITOR].first : strangers->first;
}

static void vacate(struct conn_limit_entry *seat)
{
    LIST_REMOVE(seat, link);
    seat->is_lost = true;
    seat->seats->metrics->connections = --seat->seats->count;
}

static void drop(struct conn_limit_entry *seat)
{
    /* Or the kernel would go on holding a reply that nobody reads. */
    if (seat->is_in_request)
        setsockopt(seat->socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    shutdown(seat->socket, SHUT_RDWR);
    vacate(seat);
}

/* The HTTP library reads heads and writes replies unseen, so the kernel is asked. */
static void note_traffic(struct conn_limit_entry *seat, int64_t now)
{
    struct tcp_info info;
    int64_t moved_at;

    if (getsockopt(seat->socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) < 0)
        return;
    moved_at = now - MIN(info.tcpi_last_data_recv, info.tcpi_last_data_sent);
    seat->quiet_since = MAX(seat->quiet_since, moved_at);
}

/* Gives the time before which no other client can have been silent for too long. */
static int64_t drop_silent(void *context)
{
    struct conn_limit *seats = context;
    LOCK(&seats->lock);
    const int64_t now = clock_mono_ms(), timeout = seats->idle_timeout_ms;
    int64_t earliest = now;

    for (struct conn_limit_entry *seat = LIST_FIRST(&seats->taken), *next; seat; seat = next) {
        next = LIST_NEXT(seat, link);
        if (seat->is_working)
            continue;
        if (seat->quiet_since + timeout <= now)
            note_traffic(seat, now);
        if (seat->quiet_since + timeout <= now)
            drop(seat);
        else
            earliest = MIN(earliest, seat->quiet_since);
    }
    return MAX(earliest + timeout, now + LEAST_ROUND_MS);
}

struct conn_limit *seats_new(unsigned most, unsigned idle_timeout_s, struct metrics *metrics,
                             struct error *err)
{
    AUTO_FREE struct conn_limit *seats = NEW(struct conn_limit);

    *seats = (struct conn_limit){.lock = PTHREAD_MUTEX_INITIALIZER,
                                 .most = most,
                                 .metrics = metrics,
                                 .idle_timeout_ms = idle_timeout_s * INT64_C(1000),
                                 .timer = WORKER_INIT(0)};
    if (worker_start(&seats->timer, "the timer for silent clients", drop_silent, seats, err) < 0)
        return NULL;
    return TAKE(seats);
}

void seats_free(struct conn_limit *seats)
{
    if (!seats)
        return;
    worker_stop(&seats->timer);
    free(seats);
}

bool seats_make_room(struct conn_limit *seats)
{
    struct conn_limit_entry *loser;
    LOCK(&seats->lock);

    if (seats->count < seats->most)
        return true;
    loser = choose(seats);
    if (!loser) {
        seats->metrics->connections_refused++;
        return false;
    }
    drop(loser);
    seats->metrics->connections_displaced++;
    return true;
}

struct conn_limit_entry *conn_limit_take(struct conn_limit *seats, int socket)
{
    struct conn_limit_entry *seat = NEW(struct conn_limit_entry);
    LOCK(&seats->lock);

    *seat =
        (struct conn_limit_entry){.seats = seats, .socket = socket, .rested_at = clock_mono_ms()};
    seat->quiet_since = seat->rested_at;
    LIST_INSERT_HEAD(&seats->taken, seat, link);
    seats->metrics->connections = ++seats->count;
    return seat;
}

void conn_limit_leave(struct conn_limit_entry *seat)
{
    LOCK(&seat->seats->lock);

    if (!seat->is_lost)
        vacate(seat);
    free(seat);
}

bool conn_limit_work(struct conn_limit_entry *seat)
{
    LOCK(&seat->seats->lock);

    seat->credit_ms = seat->is_in_request ? seat->due_at - clock_mono_ms() : MOST_CREDIT_MS;
    seat->is_working = seat->is_in_request = true;
    return !seat->is_lost;
}

void conn_limit_wait(struct conn_limit_entry *seat, enum conn_limit_proof proof, size_t moved)
{
    int64_t credit_ms;
    LOCK(&seat->seats->lock);

    credit_ms = seat->credit_ms < -MOST_CREDIT_MS ? -MOST_CREDIT_MS : seat->credit_ms;
    credit_ms += (int64_t)(moved / BYTES_PER_MS);
    seat->quiet_since = clock_mono_ms();
    seat->due_at = seat->quiet_since + MIN(credit_ms, MOST_CREDIT_MS);
    seat->is_working = false;
    seat->proof = proof;
}

void conn_limit_rest(struct conn_limit_entry *seat)
{
    LOCK(&seat->seats->lock);

    if (seat->proof != CONN_LIMIT_NO_PROOF)
        seat->rested_at = clock_mono_ms();
    seat->is_working = seat->is_in_request = false;
}
