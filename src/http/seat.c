#include "alcove/http/seat.h"

#include <sys/queue.h>
#include <sys/socket.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/scope.h"

/* Time enough for a handshake and the headers. */
#define STRANGER_GRACE_MS 2000
/* A body earns time by its bytes, and can be this far ahead or behind. */
#define BYTES_PER_MS 16
#define MOST_CREDIT_MS 5000

enum kind {
    STRANGER, /* has shown no credential, and is waited for */
    IDLE,     /* between requests, after one with a credential */
    LAGGING,  /* within such a request, and too slow with its body or its reply */
    VISITOR,  /* of a preview or a link, and none of those */
    SERVED,
    KINDS
};

struct seat {
    struct seats *seats;
    LIST_ENTRY(seat) link;
    int socket;
    bool is_lost, is_working, is_in_request;
    enum seat_proof proof;
    int64_t rested_at; /* since the connection began, or the last request with a credential ended */
    int64_t due_at;    /* when the client will have used up its time */
    int64_t credit_ms; /* what was left of that when the daemon's turn began */
};

struct seats {
    pthread_mutex_t lock;
    LIST_HEAD(, seat) taken; /* without those that are lost, and still closing */
    unsigned count, most;
    struct tally *tally;
};

/* Of one kind: how many there are, and the one that has been so for longest. */
struct census {
    unsigned count;
    struct seat *first;
    int64_t since;
};

struct seats *seats_new(unsigned most, struct tally *tally)
{
    struct seats *seats = NEW(struct seats);

    *seats = (struct seats){.lock = PTHREAD_MUTEX_INITIALIZER, .most = most, .tally = tally};
    return seats;
}

void seats_free(struct seats *seats)
{
    free(seats);
}

static enum kind kind_of(const struct seat *seat, int64_t now)
{
    if (!seat->is_working && seat->proof == SEAT_NO_PROOF)
        return STRANGER;
    if (!seat->is_in_request)
        return IDLE;
    if (!seat->is_working && seat->due_at <= now)
        return LAGGING;
    return seat->proof == SEAT_SHARED_URL ? VISITOR : SERVED;
}

/* A few strangers who have only just come are probably good clients, and so they go last. */
static struct seat *choose(const struct seats *seats)
{
    const int64_t now = clock_mono_ms();
    struct census all[KINDS] = {0};
    const struct census *strangers = &all[STRANGER];

    for (struct seat *seat = LIST_FIRST(&seats->taken); seat; seat = LIST_NEXT(seat, link)) {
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

static void vacate(struct seat *seat)
{
    LIST_REMOVE(seat, link);
    seat->is_lost = true;
    seat->seats->tally->connections = --seat->seats->count;
}

bool seats_make_room(struct seats *seats)
{
    struct seat *loser;
    LOCK(&seats->lock);

    if (seats->count < seats->most)
        return true;
    loser = choose(seats);
    if (!loser) {
        seats->tally->connections_refused++;
        return false;
    }
    /* Or the kernel would go on holding a reply that nobody reads. */
    if (loser->is_in_request)
        setsockopt(loser->socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    shutdown(loser->socket, SHUT_RDWR);
    vacate(loser);
    seats->tally->connections_displaced++;
    return true;
}

struct seat *seat_take(struct seats *seats, int socket)
{
    struct seat *seat = NEW(struct seat);
    LOCK(&seats->lock);

    *seat = (struct seat){.seats = seats, .socket = socket, .rested_at = clock_mono_ms()};
    LIST_INSERT_HEAD(&seats->taken, seat, link);
    seats->tally->connections = ++seats->count;
    return seat;
}

void seat_leave(struct seat *seat)
{
    LOCK(&seat->seats->lock);

    if (!seat->is_lost)
        vacate(seat);
    free(seat);
}

bool seat_work(struct seat *seat)
{
    LOCK(&seat->seats->lock);

    seat->credit_ms = seat->is_in_request ? seat->due_at - clock_mono_ms() : MOST_CREDIT_MS;
    seat->is_working = seat->is_in_request = true;
    return !seat->is_lost;
}

void seat_wait(struct seat *seat, enum seat_proof proof, size_t moved)
{
    int64_t credit_ms;
    LOCK(&seat->seats->lock);

    credit_ms = seat->credit_ms < -MOST_CREDIT_MS ? -MOST_CREDIT_MS : seat->credit_ms;
    credit_ms += (int64_t)(moved / BYTES_PER_MS);
    seat->due_at = clock_mono_ms() + (credit_ms < MOST_CREDIT_MS ? credit_ms : MOST_CREDIT_MS);
    seat->is_working = false;
    seat->proof = proof;
}

void seat_rest(struct seat *seat)
{
    LOCK(&seat->seats->lock);

    if (seat->proof != SEAT_NO_PROOF)
        seat->rested_at = clock_mono_ms();
    seat->is_working = seat->is_in_request = false;
}
