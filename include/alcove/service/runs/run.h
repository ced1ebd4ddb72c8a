/* A run, while it goes on or as it is read back, and the registry of those that go on. */
#pragma once

#include "alcove/schema/page.h"
#include "alcove/service/core/service.h"
#include "alcove/service/runs/capture.h"
#include "alcove/service/runs/run_request.h"

#define RUN_MAX_PER_CONVERSATION 64
#define RUN_MAX_PER_WORKSPACE 1500
#define RUN_MAX_PER_DAEMON 2000
#define RUN_STREAMS 2

enum run_status {
    RUN_AWAITING_APPROVAL,
    RUN_RUNNING,
    /* The rest are ends. */
    RUN_SUCCEEDED,
    RUN_FAILED,
    RUN_TIMED_OUT,
    RUN_OUT_OF_MEMORY,
    RUN_CANCELLED,
    RUN_INTERRUPTED,
    RUN_DENIED,
};

/* By status, then NULL. */
extern const char *const run_statuses[];
/* "stdout" and "stderr". */
extern const char *const run_streams[RUN_STREAMS];

/* The client that started the run and reads its output as it comes. See run_events.h. */
struct run_starter {
    bool is_reading; /* or about to */
    bool is_taken;   /* by a follower */
    bool is_awaited; /* `wake_fd` must tell when it reads or leaves */
    uint64_t positions[RUN_STREAMS];
    json_t *spilled[RUN_STREAMS]; /* unread texts from before those, or NULL */
};

struct run {
    /* These don't change once it is registered. */
    struct service *service;
    char id[ID_SIZE];
    int64_t serial;       /* of its row; 0 if it has none */
    int64_t conversation; /* 0 for a one-shot */
    int64_t audit;
    int64_t turn;      /* the one that it is charged to, or 0 */
    int64_t skill_set; /* see skill_set.h */
    struct caller caller;
    json_t *body;    /* NULL if it was read back */
    json_t *request; /* as a trace keeps it */
    bool is_from_tool;
    int wake_fd; /* an eventfd that tells its supervisor of `stop_as`, its console and readers */
    struct console *console; /* NULL unless it is interactive */
    bool is_for_model;       /* a tool's */

    atomic_uint refs;
    atomic_bool has_process;
    atomic_bool in_background; /* from its start, or since it was found to be a server */
    struct run *next;          /* under the registry's lock */

    struct lock lock;
    pthread_cond_t changed;
    enum run_status status;
    _Atomic enum run_status stop_as; /* RUN_RUNNING until it is asked to stop; read freely */
    json_t *record;                  /* all that a listing shows but the id and the status */
    json_t *cell;                    /* what a run in a context shows besides, or NULL */
    int64_t decision_due;            /* monotonic; 0 unless it waits for a decision */
    json_t *undecided;               /* what its approval shows until then, and is never stored */
    struct mask *mask; /* for its notices, and all else that quotes it or the sandbox */
    struct capture output[RUN_STREAMS];
    struct screen *screens[RUN_STREAMS]; /* of output for a model, once that needs one */
    json_t *screen_texts;                /* of one that was read back: what they showed, or NULL */
    bool is_settled; /* in the background, with nothing more for its first reply to wait for */
    bool lacks_end;  /* of its output, which was not stored */
    struct run_starter starter;
};

struct runs *run_new_registry(void);

struct run *run_new(struct service *service, const struct caller *caller, json_t *body);
struct run *run_ref(struct run *run);
void run_unref(struct run *run);
DEFINE_AUTO(struct run *, run_unref);

/* Fails past the limits above. The registry takes no reference: take it out before the end. */
int run_register(struct run *run, struct error *err);
void run_unregister(struct run *run);
/* NULL unless it is registered. */
struct run *run_find(struct service *service, const char *id);
/* Whether a foreground run is charged to this turn. */
bool run_any_in_turn(struct service *service, int64_t turn);
/* Whether one of the conversation's runs is in the foreground, or waits for approval. */
bool run_any_awaited(struct service *service, int64_t conversation);
/* References to the conversation's interactive runs, but for people's own shells. Gives how many.
 */
size_t run_ref_interactive(struct service *service, int64_t conversation,
                           struct run *runs[RUN_MAX_PER_CONVERSATION]);
/* Interactive runs count as in the background. */
struct run_count {
    unsigned awaiting_approval, foreground, background;
};
struct run_count run_count(struct service *service);
/* The `skill_set` of each. */
json_t *run_list_skill_sets(struct service *service);

/* Asks it to end with this status. The first reason stands. */
void run_stop(struct run *run, enum run_status as);
/* Those of one conversation, or with -1 all. */
void run_stop_all(struct service *service, int64_t conversation, enum run_status as);
/* Cancels those that a user sent. */
void run_stop_users(struct service *service, const char *workspace, const char *user);
/* Stops the runs whose conversation, or for a one-shot whose workspace, is no longer there. */
int run_stop_deleted(struct service *service, const char *workspace, struct error *err);

/* Tells all who wait, as when an approved run has started. */
void run_set_status(struct run *run, enum run_status status);
/* Tells all who wait, once its row is complete. */
void run_end(struct run *run, enum run_status status);
/* Waits until the status is past `status`, or the monotonic deadline. Gives the status. */
enum run_status run_await(struct run *run, enum run_status status, int64_t deadline_ms);
/* Sets `is_settled`, and tells all who wait. */
void run_settle(struct run *run);
/* Waits until it has ended or is settled. False at the monotonic deadline. */
bool run_await_reply(struct run *run, int64_t deadline_ms);

/* Sets a member of the record, which it takes over. */
void run_note(struct run *run, const char *name, json_t *value);
/* Takes it over. */
void run_set_mask(struct run *run, struct mask *mask);
/* A copy of the document, which is taken over, with no secret in its strings. */
json_t *run_mask(struct run *run, json_t *doc);
/* Sets `cell`, which it takes over. */
void run_keep_cell(struct run *run, json_t *cell);
PRINTF(3, 4) void run_notice(struct run *run, const char *code, const char *format, ...);

/* Gives a notice to each run of the conversation. */
void run_notice_all(struct service *service, int64_t conversation, const char *code,
                    const char *detail);

/* These leave out a run that has no process. */
void run_notice_pause(struct run *run);
void run_notice_pause_all(struct service *service, int64_t conversation);
