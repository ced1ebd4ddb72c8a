#include "alcove/store/s3/s3.h"

#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/id.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/base/worker.h"
#include "alcove/crypto/sha256.h"
#include "store/s3/s3_request.h"

#define MOST_TRIES 4
#define MOST_TIMEOUTS 2
#define FIRST_PAUSE_MS 100 /* and three times as long after each try */
#define PROBE_EVERY_MS 1000
#define PROBE_KEY "alcove-probe" /* any answer will do, also that there is none */
#define MOST_IDLE 16

struct s3 {
    json_t *options;
    char *address;
    struct s3_endpoint endpoint;
    struct worker prober;
    bool watched;

    struct lock lock; /* for what follows */
    bool down;
    struct s3_reply failure; /* why it is down */
    CURL *idle[MOST_IDLE];   /* with their connections */
    size_t idle_count;
};

struct s3 *s3_new(const json_t *options, const char *ca_pem)
{
    const char *url = doc_text(options, "url"), *host;
    struct s3 *s3;

    if (!url)
        return NULL;
    curl_global_init(CURL_GLOBAL_DEFAULT);
    host = strchr(url, '/') + 2;
    s3 = NEW(struct s3);
    *s3 = (struct s3){
        .options = json_incref((json_t *)options),
        .address = s3_address_of(options),
        .endpoint = {.base = text_equal(doc_text(options, "addressing"), "path")
                                 ? s3_address_of(options)
                                 : mem_printf("%.*s%s.%s", (int)(host - url), url,
                                              doc_text(options, "bucket"), host),
                     .signing = mem_printf("aws:amz:%s:s3", doc_text(options, "region")),
                     .access_key = doc_text(options, "access_key"),
                     .secret_key = doc_text(options, "secret_key"),
                     .ca_pem = ca_pem,
                     .timeout_ms = doc_duration_ms(options, "timeout_s")},
        .lock = LOCK_INIT(LOCK_S3),
        .prober = WORKER_INIT(CLOCK_NEVER)};
    return s3;
}

void s3_free(struct s3 *s3)
{
    if (!s3)
        return;
    worker_stop(&s3->prober);
    while (s3->idle_count)
        curl_easy_cleanup(s3->idle[--s3->idle_count]);
    free(s3->endpoint.base);
    free(s3->endpoint.signing);
    free(s3->address);
    json_decref(s3->options);
    free(s3);
    curl_global_cleanup();
}

const char *s3_address(const struct s3 *s3)
{
    return s3->address;
}

static void try_once(struct s3 *s3, const struct s3_request *request, struct s3_reply *reply)
{
    CURL *curl;

    lock_take(&s3->lock);
    curl = s3->idle_count ? s3->idle[--s3->idle_count] : NULL;
    lock_release(&s3->lock);
    if (!curl && !(curl = curl_easy_init())) {
        *reply = (struct s3_reply){.outcome = S3_FAILED, .reason = "libcurl could not start"};
        return;
    }
    s3_request_try(curl, &s3->endpoint, request, reply);
    lock_take(&s3->lock);
    if (s3->idle_count < MOST_IDLE)
        s3->idle[s3->idle_count++] = TAKE(curl);
    lock_release(&s3->lock);
    curl_easy_cleanup(curl);
}

static bool is_stopping(const struct s3 *s3)
{
    return s3->endpoint.stopping && *s3->endpoint.stopping;
}

/* With the lock held. */
static void set_down(struct s3 *s3, bool down, const struct s3_reply *reply)
{
    if (down && !s3->down && !is_stopping(s3))
        log_warn("the object store %s is down: %s", s3->address,
                 *reply->detail ? reply->detail : reply->reason);
    if (!down && s3->down)
        log_info("the object store %s is back", s3->address);
    s3->down = down;
    s3->failure = *reply;
}

/* One object that fails must not shut the others out, so a quick failure only prompts a probe. */
static void note_failure(struct s3 *s3, const struct s3_reply *reply)
{
    LOCK(&s3->lock);

    if (s3->watched && reply->outcome == S3_TIMED_OUT)
        set_down(s3, true, reply);
    worker_wake_at(&s3->prober, 0);
}

static int64_t probe(void *argument)
{
    struct s3 *s3 = argument;
    struct s3_reply reply;

    try_once(s3, &(struct s3_request){.method = "GET", .key = PROBE_KEY}, &reply);

    LOCK(&s3->lock);

    set_down(s3, !reply.status || reply.outcome == S3_FAILED, &reply);
    return s3->down ? clock_mono_ms() + PROBE_EVERY_MS : CLOCK_NEVER;
}

int s3_watch(struct s3 *s3, const atomic_bool *stopping, struct error *err)
{
    s3->endpoint.stopping = stopping;
    s3->watched = true;
    return worker_start(&s3->prober, "a thread", probe, s3, err);
}

static int unavailable(const struct s3_reply *reply, struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, S3_UNAVAILABLE,
                     "the object store is unavailable (%s); %s", reply->reason,
                     reply->outcome == S3_REFUSED
                         ? "[storage] in the daemon's configuration may need mending"
                         : "try again later");
}

int s3_check_up(struct s3 *s3, struct error *err)
{
    LOCK(&s3->lock);

    return s3->down ? unavailable(&s3->failure, err) : 0;
}

/* An encrypted object's ETag is no digest, and some servers accept whatever they are sent. */
static void read_back(struct s3 *s3, const struct s3_request *put, struct s3_reply *reply)
{
    AUTO_FREE void *copy = mem_resize(NULL, put->length + 1, 1);

    try_once(s3, &(struct s3_request){"GET", put->key, NULL, copy, put->length, put->sum}, reply);
    if (reply->outcome == S3_MISSING || reply->outcome == S3_CORRUPT)
        *reply = (struct s3_reply){.outcome = S3_FAILED, .reason = "it did not keep what was sent"};
}

/* Between half of it and all, so that those who failed together don't return together. */
static void sleep_with_jitter(int64_t pause_ms)
{
    unsigned char jitter;

    id_random(&jitter, 1);
    clock_sleep_ms(pause_ms / 2 + pause_ms * jitter / 512);
}

/* Gives 0 if the object is missing. */
static int perform(struct s3 *s3, const struct s3_request *request, struct error *err)
{
    int64_t pause_ms = FIRST_PAUSE_MS;
    struct s3_reply reply;

    for (int tries = 1, timeouts = 0;; tries++, pause_ms *= 3) {
        if (s3_check_up(s3, err) < 0)
            return -1;
        try_once(s3, request, &reply);
        if (reply.outcome == S3_UNCONFIRMED)
            read_back(s3, request, &reply);
        if (reply.outcome == S3_DONE || reply.outcome == S3_MISSING)
            return reply.outcome == S3_DONE;
        timeouts += reply.outcome == S3_TIMED_OUT;
        if (reply.outcome == S3_REFUSED || tries == MOST_TRIES || timeouts == MOST_TIMEOUTS ||
            is_stopping(s3))
            break;
        sleep_with_jitter(pause_ms);
    }
    if (reply.outcome == S3_CORRUPT)
        return error_set(err, ERROR_UPSTREAM, S3_DAMAGED,
                         "the object store gives other bytes than it was given");
    note_failure(s3, &reply);
    return unavailable(&reply, err);
}

int s3_put(struct s3 *s3, const char *key, const void *bytes, size_t length, char sum[S3_SUM_SIZE],
           struct error *err)
{
    sha256_hex(bytes, length, sum, S3_SUM_SIZE);
    return perform(s3, &(struct s3_request){"PUT", key, bytes, NULL, length, sum}, err);
}

int s3_get(struct s3 *s3, const char *key, void *bytes, size_t length, const char *sum,
           struct error *err)
{
    return perform(s3, &(struct s3_request){"GET", key, NULL, bytes, length, sum}, err);
}

int s3_delete(struct s3 *s3, const char *key, struct error *err)
{
    return perform(s3, &(struct s3_request){.method = "DELETE", .key = key}, err);
}
