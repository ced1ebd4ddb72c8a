#include "sandbox/remote/agent_link.h"

#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/mux/mux.h"
#include <poll.h>

#define BATCH_BYTES (512U << 10)
#define RETRY_MS 200
#define MOST_QUEUED_STREAMS 256
#define MOST_QUEUED_BYTES (4U << 20)
#define PINGS 4         /* in the time after which silence loses it */
#define CALL_TIMEOUTS 4 /* times that, for an agent that answers pings but not a call */

/* A request whose answer is awaited, or a run until it is forgotten. */
struct pending {
    LIST_ENTRY(pending) entry;
    uint32_t id;
    struct agent_link_call *call; /* NULL once that has its answer, or has stopped waiting */
    int ended;                    /* or -1 */
    uint64_t asked_at;            /* where its request ends, in all that was ever sent */
    bool exited, signalled;
    struct wire_reply exit;
};

struct agent_link {
    struct envd envd; /* changes only while it is detached */
    char *line;
    int wake;
    pthread_t threads[2];
    size_t thread_count;

    struct lock lock; /* for what follows */
    pthread_cond_t changed;
    struct mux mux;
    LIST_HEAD(, pending) pending;
    uint32_t last_id;
    atomic_int pid;
    bool connected, detaching, lost;
    struct error last_error; /* the last, or what lost it */
    int64_t received_at, progress_at;
};

void agent_link_call_release(struct agent_link_call *call)
{
    for (size_t i = 0; i < NODE_AGENT_IDS; i++)
        scope_close(&call->streams[i]);
    buf_release(&call->answer);
}

/* Those with no lock of their own are called with it held. */

static void signal_ends(struct agent_link *link)
{
    for (struct pending *run = LIST_FIRST(&link->pending); run; run = LIST_NEXT(run, entry)) {
        bool complete = run->exited && !mux_has(&link->mux, run->id + NODE_AGENT_OUTPUT) &&
                        !mux_has(&link->mux, run->id + NODE_AGENT_ERRORS);

        if (run->ended < 0 || run->signalled || !(complete || link->lost))
            continue;
        run->exited = complete;
        run->signalled = true;
        eventfd_write(run->ended, 1);
    }
}

static void mark_lost(struct agent_link *link, const char *why)
{
    if (link->lost)
        return;
    error_fill(&link->last_error, ERROR_UNAVAILABLE, SANDBOX_GONE, "%s", why);
    link->lost = true;
    signal_ends(link);
    mux_abandon(&link->mux);
    eventfd_write(link->envd.cancel, 1);
    pthread_cond_broadcast(&link->changed);
}

static void note_error(struct agent_link *link, const struct error *last_error)
{
    if (link->detaching || link->lost)
        return;
    link->last_error = *last_error;
    if (text_equal(last_error->code, SANDBOX_GONE))
        mark_lost(link, last_error->detail);
}

static void take_message(void *data, uint32_t id, const char *bytes, size_t length)
{
    struct agent_link *link = data;
    struct pending *pending = LIST_FIRST(&link->pending);
    struct wire_reply reply;

    while (pending && pending->id != id)
        pending = LIST_NEXT(pending, entry);
    /* An agent that answered without acknowledging would have every request kept here for ever. */
    if (!pending || length < sizeof(reply) || link->mux.packets.acknowledged < pending->asked_at)
        return;
    memcpy(&reply, bytes, sizeof(reply));
    if (pending->call) {
        pending->call->reply = reply;
        buf_append(&pending->call->answer, bytes + sizeof(reply), length - sizeof(reply));
        pending->call = NULL;
        pthread_cond_broadcast(&link->changed);
    }
    if (reply.outcome != WIRE_STARTED && !pending->exited) {
        pending->exit = reply;
        pending->exited = true;
    }
}

static void note_start(void *data, int pid)
{
    struct agent_link *link = data;
    LOCK(&link->lock);

    if (link->pid)
        packet_start_over(&link->mux.packets);
    link->pid = pid;
    link->connected = true;
    eventfd_write(link->wake, 1);
}

static bool take_output(void *data, const char *bytes, size_t length)
{
    struct agent_link *link = data;
    LOCK(&link->lock);
    const struct packets *packets = &link->mux.packets;
    uint64_t before = packets->received + packets->acknowledged;
    struct error broken;
    int whole = link->lost ? 0 : mux_receive(&link->mux, bytes, length, &broken);

    if (whole < 0)
        mark_lost(link, "Alcove's agent in the sandbox has been tampered with");
    if (whole > 0)
        link->received_at = clock_mono_ms();
    if (packets->received + packets->acknowledged != before)
        link->progress_at = link->received_at;
    eventfd_write(link->wake, 1);
    return !link->lost;
}

/* Gives false at once when the threads are to end. */
static bool sleep_unless_cancelled(const struct agent_link *link, int duration_ms)
{
    return poll(&(struct pollfd){link->envd.cancel, POLLIN, 0}, 1, duration_ms) == 0;
}

static void *keep_listening(void *data)
{
    struct agent_link *link = data;
    struct envd_listener listener = {.started = note_start, .output = take_output, .data = link};
    struct error last_error;

    do {
        envd_listen(&link->envd, link->line, link->pid, &listener, &last_error);

        LOCK(&link->lock);

        link->connected = false;
        note_error(link, &last_error);
        eventfd_write(link->wake, 1);
    } while (sleep_unless_cancelled(link, RETRY_MS));
    envd_listener_release(&listener);
    return NULL;
}

/* An idle link carries nothing, and its silence means nothing. */
static bool expects_reply(const struct agent_link *link)
{
    return !LIST_EMPTY(&link->pending) || link->mux.stream_count ||
           link->mux.packets.outbox.length || !link->connected;
}

/* Gives when it must look again. */
static int64_t check_timeouts(struct agent_link *link, bool *expected)
{
    int64_t timeout = link->envd.node->timeout_ms, now = clock_mono_ms();

    if (!*expected)
        link->received_at = link->progress_at = now;
    *expected = expects_reply(link);
    if (now - link->received_at >= timeout)
        mark_lost(link, *link->last_error.detail && !link->connected
                            ? link->last_error.detail
                            : "the sandbox, or the service that runs it, has stopped answering");
    if (now - link->progress_at >= timeout / PINGS) {
        packet_start_over(&link->mux.packets);
        link->progress_at = now;
    }
    if (!*expected)
        return CLOCK_NEVER;
    return MIN(link->progress_at + timeout / PINGS, link->received_at + timeout);
}

/* Lets go of the lock meanwhile, as does the next. */
static void send_batch(struct agent_link *link)
{
    AUTO_BUF struct buf wire = {.limit = SIZE_MAX / 4, .secret = true};
    int pid = link->pid, result;
    struct error last_error;

    while (wire.length < BATCH_BYTES && packet_is_due(&link->mux.packets))
        packet_make(&link->mux.packets, &wire);
    lock_release(&link->lock);
    result = envd_send(&link->envd, pid, wire.data, wire.length, &last_error);
    if (result < 0 && !text_equal(last_error.code, SANDBOX_GONE))
        sleep_unless_cancelled(link, RETRY_MS);
    lock_take(&link->lock);
    if (result < 0) {
        packet_start_over(&link->mux.packets);
        note_error(link, &last_error);
    }
}

static void await_work(struct agent_link *link, int64_t deadline)
{
    size_t count = link->mux.stream_count;
    AUTO_FREE struct pollfd *watched = mem_resize(NULL, count + 2, sizeof(*watched));
    eventfd_t wakeups;

    mux_watch(&link->mux, watched);
    watched[count++] = (struct pollfd){link->wake, POLLIN, 0};
    watched[count++] = (struct pollfd){link->envd.cancel, POLLIN, 0};
    lock_release(&link->lock);
    poll(watched, count, clock_timeout(deadline));
    eventfd_read(link->wake, &wakeups);
    lock_take(&link->lock);
}

static void *keep_sending(void *data)
{
    struct agent_link *link = data;
    bool expected = false;
    LOCK(&link->lock);

    while (!link->lost && !link->detaching) {
        int64_t deadline;

        mux_move(&link->mux);
        signal_ends(link);
        deadline = check_timeouts(link, &expected);
        if (link->connected && !link->lost && packet_is_due(&link->mux.packets))
            send_batch(link);
        else
            await_work(link, deadline);
    }
    return NULL;
}

struct agent_link *agent_link_new(struct node *node, const char *line)
{
    struct agent_link *link = NEW(struct agent_link);

    *link = (struct agent_link){.envd = {node, .cancel = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)},
                                .line = mem_strdup(line),
                                .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .lock = LOCK_INIT(LOCK_AGENT_LINK),
                                .changed = PTHREAD_COND_INITIALIZER};
    mux_open(&link->mux, NODE_AGENT_REPLY_MAX, take_message, link);
    return link;
}

static int check(const struct agent_link *link, struct error *err)
{
    if (!link->lost)
        return 0;
    *err = link->last_error;
    return -1;
}

int agent_link_attach(struct agent_link *link, const struct control_api_access *access,
                      struct error *err)
{
    static void *(*const loops[])(void *) = {keep_listening, keep_sending};
    eventfd_t wakeups;
    LOCK(&link->lock);

    if (link->wake < 0 || link->envd.cancel < 0)
        return error_internal(err, "the daemon has run out of descriptors");
    if (check(link, err) < 0)
        return -1;
    link->envd.access = *access;
    link->detaching = false;
    eventfd_read(link->envd.cancel, &wakeups);
    for (size_t *count = &link->thread_count; *count < COUNT_OF(loops); ++*count)
        if ((errno = pthread_create(&link->threads[*count], NULL, loops[*count], link)))
            return error_errno(err, "start a thread");
    return 0;
}

void agent_link_detach(struct agent_link *link)
{
    lock_take(&link->lock);
    link->detaching = true;
    eventfd_write(link->envd.cancel, 1);
    lock_release(&link->lock);
    while (link->thread_count)
        pthread_join(link->threads[--link->thread_count], NULL);
}

void agent_link_cut(struct agent_link *link)
{
    struct error stopped;
    LOCK(&link->lock);

    sandbox_gone(&stopped);
    mark_lost(link, stopped.detail);
}

void agent_link_free(struct agent_link *link)
{
    if (!link)
        return;
    agent_link_detach(link);
    mux_release(&link->mux);
    scope_close(&link->wake);
    scope_close(&link->envd.cancel);
    free(link->line);
    free(link);
}

int agent_link_check(struct agent_link *link, struct error *err)
{
    LOCK(&link->lock);

    return check(link, err);
}

/* The request goes first, so that the agent knows its streams before their bytes come. */
static void send_request(struct agent_link *link, struct agent_link_call *call)
{
    link->last_id += link->last_id + NODE_AGENT_IDS ? NODE_AGENT_IDS : 2 * NODE_AGENT_IDS;
    call->id = link->last_id;
    call->answer = BUF_INIT(NODE_AGENT_CHUNK);
    mux_send(&link->mux, call->id, &call->request, sizeof(call->request), call->body, call->length);
    for (uint32_t i = NODE_AGENT_INPUT; i < NODE_AGENT_IDS; i++)
        if (call->streams[i] >= 0)
            (i == NODE_AGENT_INPUT ? mux_add_source : mux_add_sink)(&link->mux, call->id + i,
                                                                    TAKE_FD(call->streams[i]));
    eventfd_write(link->wake, 1);
}

/* Gives whether the answer came. */
static bool await_answer(struct agent_link *link, struct agent_link_call *call, int ended,
                         struct pending **made)
{
    int64_t deadline = clock_mono_ms() + CALL_TIMEOUTS * link->envd.node->timeout_ms;
    struct pending *pending = *made = NEW(struct pending);

    send_request(link, call);
    *pending = (struct pending){.id = call->id, .call = call, .ended = ended};
    pending->asked_at = link->mux.packets.acknowledged + link->mux.packets.outbox.length;
    LIST_INSERT_HEAD(&link->pending, pending, entry);
    while (pending->call && !link->lost)
        if (!lock_wait(&link->changed, &link->lock, deadline))
            break;
    if (pending->call && !link->detaching)
        mark_lost(link, "Alcove's agent in the sandbox has stopped answering");
    return !TAKE(pending->call);
}

static int read_refusal(const struct wire_reply *reply, struct error *err)
{
    *err = reply->error;
    error_sanitize(err);
    /* That code makes a run start again, which must not be the sandbox's to ask for. */
    if (text_equal(err->code, SANDBOX_GONE))
        TEXT_COPY(err->code, "internal_error");
    return -1;
}

/* No thread is there to close the streams of those who have given up waiting. */
static int queue_request(struct agent_link *link, struct agent_link_call *call, struct error *err)
{
    mux_move(&link->mux);
    if (link->mux.stream_count >= MOST_QUEUED_STREAMS ||
        link->mux.packets.outbox.length >= MOST_QUEUED_BYTES)
        return error_set(err, ERROR_UNAVAILABLE, NODE_UNAVAILABLE,
                         "too many requests are waiting for the sandbox to resume; try again");
    send_request(link, call);
    return 0;
}

int agent_link_ask(struct agent_link *link, struct agent_link_call *call, struct error *err)
{
    LOCK(&link->lock);
    struct pending *pending;
    bool answered;

    if (check(link, err) < 0)
        return -1;
    if (call->unanswered)
        return queue_request(link, call, err);
    answered = await_answer(link, call, -1, &pending);
    LIST_REMOVE(pending, entry);
    free(pending);
    if (!answered)
        return check(link, err) < 0 ? -1 : sandbox_gone(err);
    return call->reply.outcome == WIRE_FAILED ? read_refusal(&call->reply, err) : 0;
}

static void send_one_way(struct agent_link *link, struct node_agent_request request)
{
    if (!link->lost)
        mux_send(&link->mux, 0, &request, sizeof(request), NULL, 0);
    eventfd_write(link->wake, 1);
}

void agent_link_tell(struct agent_link *link, struct node_agent_request request)
{
    LOCK(&link->lock);

    send_one_way(link, request);
}

static void forget(struct agent_link *link, struct pending *run)
{
    for (uint32_t i = NODE_AGENT_INPUT; i < NODE_AGENT_IDS; i++)
        if (mux_has(&link->mux, run->id + i))
            mux_close(&link->mux, run->id + i);
    send_one_way(link, (struct node_agent_request){.op = NODE_AGENT_FORGET, .target = run->id});
    LIST_REMOVE(run, entry);
    free(run);
}

int agent_link_start(struct agent_link *link, struct agent_link_call *call, int ended,
                     struct error *err)
{
    LOCK(&link->lock);
    struct pending *run;

    if (check(link, err) < 0)
        return -1;
    if (!await_answer(link, call, ended, &run) || call->reply.outcome != WIRE_FAILED)
        return 0;
    forget(link, run);
    return read_refusal(&call->reply, err);
}

static struct pending *find(const struct agent_link *link, int ended)
{
    struct pending *run = LIST_FIRST(&link->pending);

    while (run && (ended < 0 || run->ended != ended))
        run = LIST_NEXT(run, entry);
    return run;
}

void agent_link_tell_run(struct agent_link *link, int ended, enum node_agent_op op,
                         struct wire_process_request details)
{
    LOCK(&link->lock);
    const struct pending *run = find(link, ended);

    send_one_way(link, (struct node_agent_request){op, run ? run->id : 0, .process = details});
}

int agent_link_exit(struct agent_link *link, int ended, struct wire_reply *exit, struct error *err)
{
    LOCK(&link->lock);
    const struct pending *run = find(link, ended);

    if (!run || !run->signalled || !run->exited || run->exit.outcome != WIRE_EXITED)
        return check(link, err) < 0 ? -1 : sandbox_gone(err);
    *exit = run->exit;
    return 0;
}

void agent_link_forget(struct agent_link *link, int ended)
{
    LOCK(&link->lock);
    struct pending *run = find(link, ended);

    if (run)
        forget(link, run);
}
