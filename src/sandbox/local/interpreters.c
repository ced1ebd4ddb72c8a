#include "sandbox/local/interpreters.h"

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define MOST 8
/* Its forks share its hash seed and address layout, so it is not kept for long. */
#define RENEW_MS (60 * 60 * 1000)
#define RETRY_MS (60 * 1000)

/* An interpreter exits when its socket closes. The spares that it made don't need it. */
struct interpreter {
    char image[ID_SIZE];
    unsigned cpus;
    int serving;
    int starting;
    int64_t start_at; /* of the next one */
    int64_t used_at;
};

struct interpreters {
    struct local *local;
    struct lock lock;
    struct interpreter slots[MOST];
};

static void empty(struct interpreter *slot)
{
    scope_close(&slot->serving);
    scope_close(&slot->starting);
    *slot = (struct interpreter){.serving = -1, .starting = -1};
}

struct interpreters *interpreters_new(struct local *local)
{
    struct interpreters *all = NEW(struct interpreters);

    all->local = local;
    all->lock = (struct lock)LOCK_INIT(LOCK_INTERPRETERS);
    for (size_t i = 0; i < MOST; i++)
        all->slots[i] = (struct interpreter){.serving = -1, .starting = -1};
    return all;
}

void interpreters_free(struct interpreters *all)
{
    for (size_t i = 0; i < MOST; i++)
        empty(&all->slots[i]);
    free(all);
}

static struct interpreter *find(struct interpreters *all, const struct spec *spec)
{
    unsigned cpus = wire_cpu_count(&spec->limits);
    struct interpreter *found = NULL, *oldest = all->slots;
    int64_t now = clock_mono_ms();

    for (struct interpreter *slot = all->slots; slot < all->slots + MOST; slot++) {
        if (slot->cpus == cpus && text_equal(slot->image, spec->image))
            found = slot;
        else if (now - slot->used_at > RENEW_MS)
            empty(slot);
        if (slot->used_at < oldest->used_at)
            oldest = slot;
    }
    if (!found) {
        found = oldest;
        empty(found);
        TEXT_COPY(found->image, spec->image);
        found->cpus = cpus;
    }
    found->used_at = now;
    return found;
}

static void start(const struct local *local, struct interpreter *slot, const struct spec *spec)
{
    struct wire_launcher_request request = {.op = WIRE_WARM, .limits = spec->limits};
    struct error err;

    TEXT_COPY(request.image, spec->image);
    slot->start_at = clock_mono_ms() + RETRY_MS;
    slot->starting = local_sandbox_ask_launcher(local, &request, &err);
    if (slot->starting < 0)
        log_warn("warm Python: %s", err.detail);
}

/* It sends one byte when it is ready. Anything longer is the reason why it never will be. */
static void see_whether_started(struct interpreter *slot, const struct spec *spec)
{
    struct wire_reply reply = {0};
    ssize_t got = recv(slot->starting, &reply, sizeof(reply), MSG_DONTWAIT);

    if (got < 0 && errno == EAGAIN)
        return;
    if (got == 1) {
        scope_close(&slot->serving);
        slot->serving = TAKE_FD(slot->starting);
        slot->start_at = clock_mono_ms() + RENEW_MS;
        return;
    }
    scope_close(&slot->starting);
    ((char *)&reply)[sizeof(reply) - 1] = '\0';
    error_sanitize(&reply.error);
    log_warn("Python runs on the template \"%s\" start cold: %s", spec->template,
             got == sizeof(reply) ? reply.error.detail
             : got > 0            ? (const char *)&reply
                                  : "its warm interpreter ended");
}

static bool has_died(const struct interpreter *slot)
{
    char byte;

    return recv(slot->serving, &byte, 1, MSG_DONTWAIT) >= 0 || errno != EAGAIN;
}

enum interpreters_state interpreters_check(struct interpreters *all, const struct spec *spec)
{
    LOCK(&all->lock);
    struct interpreter *slot = find(all, spec);

    if (slot->serving >= 0 && has_died(slot)) {
        scope_close(&slot->serving);
        slot->start_at = 0;
    }
    if (slot->starting < 0 && clock_mono_ms() >= slot->start_at)
        start(all->local, slot, spec);
    if (slot->starting >= 0)
        see_whether_started(slot, spec);
    if (slot->serving >= 0)
        return INTERPRETERS_READY;
    return slot->starting >= 0 ? INTERPRETERS_STARTING : INTERPRETERS_FAILED;
}

void interpreters_request_spare(struct interpreters *all, const struct spec *spec, int init,
                                int socket)
{
    LOCK(&all->lock);
    struct error busy; /* the socket then closes unanswered, and the run starts cold */

    msg_send(find(all, spec)->serving, "", 1, MSG_FDS(init, socket), 0, &busy);
}
