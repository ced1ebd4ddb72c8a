#include "sandbox/remote/agent_link.h"

#include <string.h>
#include <sys/eventfd.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/mux/mux.h"

#define BATCH_BYTES (512U << 10)
#define RETRY_MS 200
#define MOST_QUEUED_STREAMS 256
#define MOST_QUEUED_BYTES (4U << 20)
#define PINGS 4         /* in the time after which silence loses it */
#define CALL_PATIENCE 4 /* times that, for an agent that answers pings but not a call */

/* A request whose answer is awaited, or a run until it is forgotten. */
struct pending {
    struct pending *next;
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

    pthread_mutex_t lock; /* for what follows */
    pthread_cond_t changed;
    struct mux mux;
    struct pending *pending;
    uint32_t last_id;
    int pid;
    bool connected, detaching, lost;
    struct error trouble; /* the last, or what lost it */
    int64_t heard_at, moved_at;
};

void agent_link_call_release(struct agent_link_call *call)
{
    for (size_t i = 0; i < NODE_AGENT_IDS; i++)
        scope_close(&call->streams[i]);
    buf_release(&call->answer);
}

/* Those with no lock of their own are called with it held. */

static void signal_ends(struct agent_link *tether)
{
    for (struct pending *run = tether->pending; run; run = run->next) {
        bool complete = run->exited && !mux_has(&tether->mux, run->id + NODE_AGENT_OUTPUT) &&
                        !mux_has(&tether->mux, run->id + NODE_AGENT_ERRORS);

        if (run->ended < 0 || run->signalled || !(complete || tether->lost))
            continue;
        run->exited = complete;
        run->signalled = true;
        eventfd_write(run->ended, 1);
    }
}

static void lose(struct agent_link *tether, const char *why)
{
    struct error cause;

    if (tether->lost)
        return;
    error_fill(&cause, ERROR_UNAVAILABLE, SANDBOX_GONE, "%s", why);
    tether->trouble = cause;
    tether->lost = true;
    signal_ends(tether);
    mux_abandon(&tether->mux);
    eventfd_write(tether->envd.cancel, 1);
    pthread_cond_broadcast(&tether->changed);
}

static void note_trouble(struct agent_link *tether, const struct error *trouble)
{
    if (tether->detaching || tether->lost)
        return;
    tether->trouble = *trouble;
    if (text_equal(trouble->code, SANDBOX_GONE))
        lose(tether, trouble->detail);
}

static void take_message(void *data, uint32_t id, const char *bytes, size_t length)
{
    struct agent_link *tether = data;
    struct pending *pending = tether->pending;
    struct wire_reply reply;

    while (pending && pending->id != id)
        pending = pending->next;
    /* An agent that answered without acknowledging would have every request kept here for ever. */
    if (!pending || length < sizeof(reply) || tether->mux.packets.acknowledged < pending->asked_at)
        return;
    memcpy(&reply, bytes, sizeof(reply));
    if (pending->call) {
        pending->call->reply = reply;
        buf_append(&pending->call->answer, bytes + sizeof(reply), length - sizeof(reply));
        pending->call = NULL;
        pthread_cond_broadcast(&tether->changed);
    }
    if (reply.outcome != WIRE_STARTED && !pending->exited) {
        pending->exit = reply;
        pending->exited = true;
    }
}

static void note_start(void *data, int pid)
{
    struct agent_link *tether = data;
    LOCK(&tether->lock);

    if (tether->pid)
        packet_start_over(&tether->mux.packets);
    tether->pid = pid;
    tether->connected = true;
    eventfd_write(tether->wake, 1);
}

static bool take_output(void *data, const char *bytes, size_t length)
{
    struct agent_link *tether = data;
    LOCK(&tether->lock);
    const struct packets *packets = &tether->mux.packets;
    uint64_t before = packets->received + packets->acknowledged;
    struct error broken;
    int whole = tether->lost ? 0 : mux_receive(&tether->mux, bytes, length, &broken);

    if (whole < 0)
        lose(tether, "Alcove's agent in the sandbox has been tampered with");
    if (whole > 0)
        tether->heard_at = clock_mono_ms();
    if (packets->received + packets->acknowledged != before)
        tether->moved_at = tether->heard_at;
    eventfd_write(tether->wake, 1);
    return !tether->lost;
}

/* Gives false at once when the threads are to end. */
static bool rest(const struct agent_link *tether, int duration_ms)
{
    return poll(&(struct pollfd){tether->envd.cancel, POLLIN, 0}, 1, duration_ms) == 0;
}

static int read_pid(struct agent_link *tether)
{
    LOCK(&tether->lock);

    return tether->pid;
}

static void *keep_listening(void *data)
{
    struct agent_link *tether = data;
    struct envd_listener listener = {.started = note_start, .output = take_output, .data = tether};
    struct error trouble;

    do {
        envd_listen(&tether->envd, tether->line, read_pid(tether), &listener, &trouble);

        LOCK(&tether->lock);

        tether->connected = false;
        note_trouble(tether, &trouble);
        eventfd_write(tether->wake, 1);
    } while (rest(tether, RETRY_MS));
    envd_listener_release(&listener);
    return NULL;
}

/* An idle link carries nothing, and its silence means nothing. */
static bool expects_news(const struct agent_link *tether)
{
    return tether->pending || tether->mux.stream_count || tether->mux.packets.outbox.length ||
           !tether->connected;
}

/* Gives when it must look again. */
static int64_t mind_silence(struct agent_link *tether, bool *expected)
{
    int64_t patience = tether->envd.node->patience_ms, now = clock_mono_ms();

    if (!*expected)
        tether->heard_at = tether->moved_at = now;
    *expected = expects_news(tether);
    if (now - tether->heard_at >= patience)
        lose(tether, *tether->trouble.detail && !tether->connected
                         ? tether->trouble.detail
                         : "the sandbox, or the service that runs it, has stopped answering");
    if (now - tether->moved_at >= patience / PINGS) {
        packet_start_over(&tether->mux.packets);
        tether->moved_at = now;
    }
    if (!*expected)
        return CLOCK_NEVER;
    return tether->moved_at + patience / PINGS < tether->heard_at + patience
               ? tether->moved_at + patience / PINGS
               : tether->heard_at + patience;
}

/* Lets go of the lock meanwhile, as does the next. */
static void send_batch(struct agent_link *tether)
{
    AUTO_BUF struct buf wire = {.limit = SIZE_MAX / 4, .secret = true};
    int pid = tether->pid, result;
    struct error trouble;

    while (wire.length < BATCH_BYTES && packet_is_due(&tether->mux.packets))
        packet_make(&tether->mux.packets, &wire);
    pthread_mutex_unlock(&tether->lock);
    result = envd_send(&tether->envd, pid, wire.data, wire.length, &trouble);
    if (result < 0 && !text_equal(trouble.code, SANDBOX_GONE))
        rest(tether, RETRY_MS);
    pthread_mutex_lock(&tether->lock);
    if (result < 0) {
        packet_start_over(&tether->mux.packets);
        note_trouble(tether, &trouble);
    }
}

static void await_work(struct agent_link *tether, int64_t deadline)
{
    size_t count = tether->mux.stream_count;
    AUTO_FREE struct pollfd *watched = mem_resize(NULL, count + 2, sizeof(*watched));
    eventfd_t rung;

    mux_watch(&tether->mux, watched);
    watched[count++] = (struct pollfd){tether->wake, POLLIN, 0};
    watched[count++] = (struct pollfd){tether->envd.cancel, POLLIN, 0};
    pthread_mutex_unlock(&tether->lock);
    poll(watched, count, clock_timeout(deadline));
    eventfd_read(tether->wake, &rung);
    pthread_mutex_lock(&tether->lock);
}

static void *keep_sending(void *data)
{
    struct agent_link *tether = data;
    bool expected = false;
    LOCK(&tether->lock);

    while (!tether->lost && !tether->detaching) {
        int64_t deadline;

        mux_move(&tether->mux);
        signal_ends(tether);
        deadline = mind_silence(tether, &expected);
        if (tether->connected && !tether->lost && packet_is_due(&tether->mux.packets))
            send_batch(tether);
        else
            await_work(tether, deadline);
    }
    return NULL;
}

struct agent_link *agent_link_new(struct node *node, const char *line)
{
    struct agent_link *tether = NEW(struct agent_link);

    *tether = (struct agent_link){.envd = {node, .cancel = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)},
                                  .line = mem_strdup(line),
                                  .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .changed = PTHREAD_COND_INITIALIZER};
    mux_open(&tether->mux, NODE_AGENT_REPLY_MAX, take_message, tether);
    return tether;
}

int agent_link_attach(struct agent_link *tether, const struct control_api_access *access,
                      struct error *err)
{
    static void *(*const jobs[])(void *) = {keep_listening, keep_sending};
    eventfd_t rung;
    LOCK(&tether->lock);

    if (tether->wake < 0 || tether->envd.cancel < 0)
        return error_internal(err, "the daemon has run out of descriptors");
    if (tether->lost) {
        *err = tether->trouble;
        return -1;
    }
    tether->envd.access = *access;
    tether->detaching = false;
    eventfd_read(tether->envd.cancel, &rung);
    for (size_t *count = &tether->thread_count; *count < COUNT_OF(jobs); ++*count)
        if ((errno = pthread_create(&tether->threads[*count], NULL, jobs[*count], tether)))
            return error_errno(err, "start a thread");
    return 0;
}

void agent_link_detach(struct agent_link *tether)
{
    pthread_mutex_lock(&tether->lock);
    tether->detaching = true;
    eventfd_write(tether->envd.cancel, 1);
    pthread_mutex_unlock(&tether->lock);
    while (tether->thread_count)
        pthread_join(tether->threads[--tether->thread_count], NULL);
}

void agent_link_cut(struct agent_link *tether)
{
    struct error stopped;
    LOCK(&tether->lock);

    sandbox_gone(&stopped);
    lose(tether, stopped.detail);
}

void agent_link_free(struct agent_link *tether)
{
    if (!tether)
        return;
    agent_link_detach(tether);
    mux_release(&tether->mux);
    scope_close(&tether->wake);
    scope_close(&tether->envd.cancel);
    free(tether->line);
    free(tether);
}

static int check(const struct agent_link *tether, struct error *err)
{
    if (!tether->lost)
        return 0;
    *err = tether->trouble;
    return -1;
}

int agent_link_check(struct agent_link *tether, struct error *err)
{
    LOCK(&tether->lock);

    return check(tether, err);
}

/* The request goes first, so that the agent knows its streams before their bytes come. */
static void send_request(struct agent_link *tether, struct agent_link_call *call)
{
    tether->last_id += tether->last_id + NODE_AGENT_IDS ? NODE_AGENT_IDS : 2 * NODE_AGENT_IDS;
    call->id = tether->last_id;
    call->answer = BUF_INIT(NODE_AGENT_CHUNK);
    mux_send(&tether->mux, call->id, &call->request, sizeof(call->request), call->body,
             call->length);
    for (uint32_t i = NODE_AGENT_INPUT; i < NODE_AGENT_IDS; i++)
        if (call->streams[i] >= 0)
            (i == NODE_AGENT_INPUT ? mux_add_source : mux_add_sink)(&tether->mux, call->id + i,
                                                                    TAKE_FD(call->streams[i]));
    eventfd_write(tether->wake, 1);
}

static void remove_pending(struct agent_link *tether, struct pending *pending)
{
    struct pending **link = &tether->pending;

    while (*link != pending)
        link = &(*link)->next;
    *link = pending->next;
    free(pending);
}

/* Gives whether the answer came. */
static bool await_answer(struct agent_link *tether, struct agent_link_call *call, int ended,
                         struct pending **made)
{
    int64_t deadline = clock_mono_ms() + CALL_PATIENCE * tether->envd.node->patience_ms;
    struct pending *pending = *made = NEW(struct pending);

    send_request(tether, call);
    *pending = (struct pending){tether->pending, call->id, call, .ended = ended,
                                .asked_at = tether->mux.packets.acknowledged +
                                            tether->mux.packets.outbox.length};
    tether->pending = pending;
    while (pending->call && !tether->lost)
        if (!clock_wait(&tether->changed, &tether->lock, deadline))
            break;
    if (pending->call && !tether->detaching)
        lose(tether, "Alcove's agent in the sandbox has stopped answering");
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
static int queue_request(struct agent_link *tether, struct agent_link_call *call, struct error *err)
{
    mux_move(&tether->mux);
    if (tether->mux.stream_count >= MOST_QUEUED_STREAMS ||
        tether->mux.packets.outbox.length >= MOST_QUEUED_BYTES)
        return error_set(err, ERROR_UNAVAILABLE, NODE_UNAVAILABLE,
                         "too many requests are waiting for the sandbox to resume; try again");
    send_request(tether, call);
    return 0;
}

int agent_link_ask(struct agent_link *tether, struct agent_link_call *call, struct error *err)
{
    LOCK(&tether->lock);
    struct pending *pending;
    bool answered;

    if (check(tether, err) < 0)
        return -1;
    if (call->unanswered)
        return queue_request(tether, call, err);
    answered = await_answer(tether, call, -1, &pending);
    remove_pending(tether, pending);
    if (!answered)
        return check(tether, err) < 0 ? -1 : sandbox_gone(err);
    return call->reply.outcome == WIRE_FAILED ? read_refusal(&call->reply, err) : 0;
}

static void tell(struct agent_link *tether, struct node_agent_request request)
{
    if (!tether->lost)
        mux_send(&tether->mux, 0, &request, sizeof(request), NULL, 0);
    eventfd_write(tether->wake, 1);
}

void agent_link_tell(struct agent_link *tether, struct node_agent_request request)
{
    LOCK(&tether->lock);

    tell(tether, request);
}

static void forget(struct agent_link *tether, struct pending *run)
{
    for (uint32_t i = NODE_AGENT_INPUT; i < NODE_AGENT_IDS; i++)
        if (mux_has(&tether->mux, run->id + i))
            mux_close(&tether->mux, run->id + i);
    tell(tether, (struct node_agent_request){.op = NODE_AGENT_FORGET, .target = run->id});
    remove_pending(tether, run);
}

int agent_link_start(struct agent_link *tether, struct agent_link_call *call, int ended,
                     struct error *err)
{
    LOCK(&tether->lock);
    struct pending *run;

    if (check(tether, err) < 0)
        return -1;
    if (!await_answer(tether, call, ended, &run) || call->reply.outcome != WIRE_FAILED)
        return 0;
    forget(tether, run);
    return read_refusal(&call->reply, err);
}

static struct pending *find(const struct agent_link *tether, int ended)
{
    struct pending *run = tether->pending;

    while (run && (ended < 0 || run->ended != ended))
        run = run->next;
    return run;
}

uint32_t agent_link_find(struct agent_link *tether, int ended)
{
    LOCK(&tether->lock);
    const struct pending *run = find(tether, ended);

    return run ? run->id : 0;
}

int agent_link_exit(struct agent_link *tether, int ended, struct wire_reply *exit,
                    struct error *err)
{
    LOCK(&tether->lock);
    const struct pending *run = find(tether, ended);

    if (!run || !run->signalled || !run->exited || run->exit.outcome != WIRE_EXITED)
        return check(tether, err) < 0 ? -1 : sandbox_gone(err);
    *exit = run->exit;
    return 0;
}

void agent_link_forget(struct agent_link *tether, int ended)
{
    LOCK(&tether->lock);
    struct pending *run = find(tether, ended);

    if (run)
        forget(tether, run);
}
