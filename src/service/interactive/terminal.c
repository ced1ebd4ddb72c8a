#include "alcove/service/interactive/terminal.h"

#include <signal.h>
#include <sys/param.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/execution/run_admit.h"
#include "alcove/service/execution/run_show.h"
#include "alcove/service/slots/slot.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/core/task.h"
#include "service/slots/idle.h"

#define KIND "terminal"
#define SHELL "command -v bash >/dev/null && exec bash; exec sh"
#define USUAL_WINDOW ((struct sandbox_window){80, 24})
#define MOST_CELLS 4096 /* across, and down */
#define HANG_UP_GRACE_MS 2000
#define CONFIG_CHECK_MS 1000 /* how soon a lowered `terminal_idle_s` is noticed */

struct terminal {
    struct service *service;
    struct caller opener;
    char conversation_id[FIELD_ID_SIZE];
    int64_t created_at;
    _Atomic int64_t used_at; /* monotonic */

    /* Under the list's lock. */
    struct terminal *next;
    struct run *run; /* NULL while it is being started, and then fixed */
    unsigned refs, connections;
    const char *ended_by; /* why it was hung up, if it was */
};

static const struct field window_fields[] = {
    FIELD("columns", INT, "Its width; 80 for a new one.", .min = 1, .max = MOST_CELLS),
    FIELD("rows", INT, "Its height; 24 for a new one.", .min = 1, .max = MOST_CELLS),
    FIELD_END,
};

static const struct field message_fields[] = {
    FIELD("type", ENUM, "What to do.", .choices = FIELD_CHOICES("resize"), .flags = FIELD_REQUIRED),
    FIELD_INCLUDE(window_fields, .flags = FIELD_REQUIRED),
    FIELD_END,
};

const struct field terminal_request_fields[] = {
    FIELD("id", ID, "The terminal to reconnect to. Without it, a new one is started."),
    FIELD_INCLUDE(window_fields),
    FIELD_END_AS("TerminalRequest"),
};

const struct field terminal_ticket_fields[] = {
    FIELD("id", STRING, "The terminal's id."),
    FIELD_INCLUDE(ticket_fields),
    FIELD_END_AS("TerminalTicket"),
};

const struct field terminal_fields[] = {
    FIELD("id", STRING, "The terminal's id, which is its run's in the audit."),
    FIELD("created_at", TIME, "When it was started."),
    FIELD("connections", INT, "The WebSockets that show it now."),
    FIELD_END_AS("Terminal"),
};

/* The last reference takes it off the list. */
static void release(struct terminal *terminal)
{
    struct terminal **link = &terminal->service->terminals;
    LOCK(&terminal->service->terminals_lock);

    if (--terminal->refs > 0)
        return;
    while (*link != terminal)
        link = &(*link)->next;
    *link = terminal->next;
    run_unref(terminal->run);
    free(terminal);
}

DEFINE_AUTO(struct terminal *, release);

/* Callers who name no user are told apart by their keys. */
static bool belongs_to(const struct terminal *terminal, const struct caller *caller)
{
    const struct caller *opener = &terminal->opener;

    return text_equal(opener->workspace, caller->workspace) &&
           text_equal(opener->user, caller->user) &&
           (*opener->user || text_equal(opener->key, caller->key));
}

static bool has_ended(const struct terminal *terminal)
{
    return terminal->run && run_await(terminal->run, RUN_RUNNING, 0) > RUN_RUNNING;
}

static bool is_shown(const struct terminal *terminal, const struct caller *caller,
                     int64_t conversation)
{
    return terminal->run && terminal->run->conversation == conversation &&
           belongs_to(terminal, caller) && !has_ended(terminal);
}

static struct terminal *find(struct service *service, const struct caller *caller,
                             int64_t conversation, const char *id, struct error *err)
{
    LOCK(&service->terminals_lock);

    for (struct terminal *at = service->terminals; at; at = at->next) {
        if (is_shown(at, caller, conversation) && text_equal(at->run->id, id)) {
            at->refs++;
            return at;
        }
    }
    return error_null(error_set(err, ERROR_NOT_FOUND, "terminal_not_found",
                                "there is no terminal \"%s\" of yours; it may have ended", id));
}

static struct terminal *reserve(struct service *service, const struct caller *caller,
                                const char *conversation, struct error *err)
{
    struct terminal **link = &service->terminals;
    unsigned count = 0;
    LOCK(&service->terminals_lock);

    for (; *link; link = &(*link)->next)
        count += belongs_to(*link, caller) && text_equal((*link)->conversation_id, conversation) &&
                 !has_ended(*link);
    if (count >= TERMINAL_MAX_PER_PERSON)
        return error_null(error_set(err, ERROR_BUSY, "too_many_terminals",
                                    "you have %d terminals in this conversation; close one",
                                    TERMINAL_MAX_PER_PERSON));
    *link = NEW(struct terminal);
    **link = (struct terminal){
        .service = service, .opener = *caller, .created_at = clock_wall_ms(), .refs = 1};
    TEXT_COPY((*link)->conversation_id, conversation);
    return *link;
}

/* As when a window is closed: the shell tells its jobs, and what ran under nohup goes on. */
static void hang_up(struct terminal *terminal, const char *reason)
{
    struct run *run = terminal->run;

    lock_take(&terminal->service->terminals_lock);
    if (!terminal->ended_by)
        terminal->ended_by = reason;
    lock_release(&terminal->service->terminals_lock);
    console_signal(run->console, SIGHUP);
    run_await(run, RUN_RUNNING, clock_mono_ms() + HANG_UP_GRACE_MS);
    run_stop(run, RUN_CANCELLED);
    run_await(run, RUN_RUNNING, CLOCK_NEVER);
}

/* A job that computes counts as use, for `busy_ttl_s` after the last real one. */
static int64_t idle_at(const struct terminal *terminal, const struct config *config,
                       int64_t computed_at)
{
    int64_t used_at = terminal->used_at, idle_ms = config->terminal_idle_ms;

    return MAX(used_at + idle_ms, MIN(computed_at + idle_ms, used_at + config->busy_ttl_ms));
}

/* Gives when to look again. With no configuration, its sandbox has gone, and it will end. */
static int64_t close_if_idle(struct terminal *terminal, int64_t *computed_at)
{
    const int64_t conversation = terminal->run->conversation, now = clock_mono_ms();
    AUTO_CONFIG struct config *config = slot_live_config(terminal->service, conversation);

    if (!config)
        return now + CONFIG_CHECK_MS;
    if (now >= idle_at(terminal, config, *computed_at) && now < idle_at(terminal, config, now) &&
        idle_is_computing(terminal->service, conversation, config))
        *computed_at = clock_mono_ms();
    if (now >= idle_at(terminal, config, *computed_at))
        hang_up(terminal, "idle");
    return MIN(idle_at(terminal, config, *computed_at), now + CONFIG_CHECK_MS);
}

static void watch(void *argument)
{
    AUTO(release) struct terminal *terminal = argument;
    int64_t computed_at = 0;

    while (run_await(terminal->run, RUN_RUNNING, close_if_idle(terminal, &computed_at)) ==
           RUN_RUNNING)
        continue;
}

/* Takes over the run. */
static int start_watching(struct terminal *terminal, struct run *run, struct error *err)
{
    struct service *service = terminal->service;
    LOCK(&service->terminals_lock);

    terminal->run = run;
    terminal->used_at = clock_mono_ms();
    if (terminal->ended_by) {
        run_stop(run, RUN_CANCELLED);
        return error_set(err, ERROR_NOT_FOUND, "terminal_not_found",
                         "the terminal was closed as it started, since its user was removed");
    }
    if (task_start(service->tasks, watch, terminal, err) < 0) {
        run_stop(run, RUN_INTERRUPTED);
        return -1;
    }
    terminal->refs++;
    return 0;
}

static struct sandbox_window window_of(const json_t *given, struct sandbox_window window)
{
    if (doc_get(given, "columns"))
        window.columns = (uint16_t)doc_int(given, "columns");
    if (doc_get(given, "rows"))
        window.rows = (uint16_t)doc_int(given, "rows");
    return window;
}

static struct terminal *start(struct service *service, const struct caller *caller,
                              const char *conversation, const json_t *input, struct error *err)
{
    AUTO(release) struct terminal *terminal = reserve(service, caller, conversation, err);
    AUTO(console_unref)
    struct console *console =
        console_new((struct console_shape){.terminal = window_of(input, USUAL_WINDOW)});
    AUTO_JSON json_t *asked =
        json_pack("{s:s, s:b, s:{s:s, s:s}}", "command", SHELL, "background", true, "env", "TERM",
                  "xterm-256color", "COLORTERM", "truecolor");
    AUTO_JSON json_t *body = field_show(run_request_fields, asked, FIELD_VIEW_INTERNAL);
    struct run_request request = {.caller = caller,
                                  .conversation = conversation,
                                  .interface = KIND,
                                  .body = body,
                                  .console = console,
                                  .own_shell = true};
    struct run *run = terminal ? run_admit(service, &request, err) : NULL;

    return run && start_watching(terminal, run, err) == 0 ? TAKE(terminal) : NULL;
}

static void resize(struct terminal *terminal, const json_t *given)
{
    struct console *console = terminal->run->console;

    if (doc_get(given, "columns") || doc_get(given, "rows"))
        console_resize(console, window_of(given, console_shape(console).terminal));
}

static struct terminal *rejoin(struct service *service, const struct caller *caller,
                               const char *conversation, const json_t *input, struct error *err)
{
    AUTO_CONVERSATION struct conversation *row =
        conversation_open(service, caller, conversation, CONVERSATION_READ, err);
    struct ticket ticket = ticket_for(KIND, caller, conversation_serial(row), conversation);
    struct terminal *terminal;

    if (!row || ticket_confirm(service, &ticket, err) < 0)
        return NULL;
    terminal = find(service, caller, ticket.conversation, doc_text(input, "id"), err);
    if (terminal)
        resize(terminal, input);
    return terminal;
}

json_t *terminal_open(struct service *service, const struct caller *caller,
                      const char *conversation, const json_t *input, struct error *err)
{
    bool is_new = !doc_get(input, "id");
    AUTO(release)
    struct terminal *terminal =
        (is_new ? start : rejoin)(service, caller, conversation, input, err);
    struct ticket ticket;
    json_t *issued;

    if (!terminal)
        return NULL;
    ticket = ticket_for(KIND, caller, terminal->run->conversation, conversation);
    TEXT_COPY(ticket.subject, terminal->run->id);
    issued = ticket_issue(service, &ticket, err);
    if (issued)
        doc_set_text(issued, "id", terminal->run->id);
    else if (is_new)
        hang_up(terminal, "closed");
    return issued;
}

json_t *terminal_list(struct service *service, const struct caller *caller, int64_t conversation)
{
    json_t *items = json_array();
    LOCK(&service->terminals_lock);

    for (const struct terminal *at = service->terminals; at; at = at->next)
        if (is_shown(at, caller, conversation))
            json_array_append_new(items, json_pack("{s:s, s:o, s:i}", "id", at->run->id,
                                                   "created_at", doc_time(at->created_at),
                                                   "connections", (int)at->connections));
    return items;
}

int terminal_close(struct service *service, const struct caller *caller, int64_t conversation,
                   const char *id, struct error *err)
{
    AUTO(release) struct terminal *terminal = find(service, caller, conversation, id, err);

    if (!terminal)
        return -1;
    hang_up(terminal, "closed");
    return 0;
}

static struct terminal *find_users(struct service *service, const char *workspace, const char *user)
{
    LOCK(&service->terminals_lock);

    for (struct terminal *at = service->terminals; at; at = at->next) {
        if (at->ended_by || !text_equal(at->opener.workspace, workspace) ||
            !text_equal(at->opener.user, user))
            continue;
        if (at->run) {
            at->refs++;
            return at;
        }
        at->ended_by = "closed"; /* start_watching() sees to it */
    }
    return NULL;
}

void terminal_close_users(struct service *service, const char *workspace, const char *user)
{
    for (struct terminal *terminal; (terminal = find_users(service, workspace, user));) {
        hang_up(terminal, "closed");
        release(terminal);
    }
}

int terminal_connect(struct service *service, const char *token, struct terminal_client *client,
                     struct error *err)
{
    AUTO(release) struct terminal *terminal = NULL;
    struct ticket *ticket = &client->ticket;

    if (ticket_redeem(service, KIND, token, ticket, err) < 0 ||
        !(terminal = find(service, &ticket->caller, ticket->conversation, ticket->subject, err)))
        return -1;
    LOCK(&service->terminals_lock);
    if (terminal->connections >= TERMINAL_MAX_CONNECTIONS)
        return error_set(err, ERROR_BUSY, "too_many_connections",
                         "the terminal is open in %d places; close one", TERMINAL_MAX_CONNECTIONS);
    terminal->connections++;
    terminal->used_at = clock_mono_ms();
    client->service = service;
    client->reader = console_open_reader(terminal->run->console, true);
    client->terminal = TAKE(terminal);
    return 0;
}

void terminal_disconnect(struct terminal_client *client)
{
    if (!client->terminal)
        return;
    console_close_reader(client->reader);
    lock_take(&client->service->terminals_lock);
    client->terminal->connections--;
    lock_release(&client->service->terminals_lock);
    release(TAKE(client->terminal));
}

/* Output counts as use only here, where somebody sees it. */
ssize_t terminal_read(struct terminal_client *client, void *bytes, size_t size)
{
    size_t stream;
    ssize_t got = console_read(client->reader, &stream, bytes, size, 0);

    if (got > 0)
        client->terminal->used_at = clock_mono_ms();
    return got;
}

size_t terminal_write(struct terminal_client *client, const void *bytes, size_t length)
{
    struct error err;

    /* What is typed at a shell that has just ended is dropped. */
    if (console_write(client->terminal->run->console, bytes, length, 0, &err) < 0)
        return err.kind == ERROR_BUSY ? 0 : length;
    client->terminal->used_at = clock_mono_ms();
    return length;
}

int terminal_apply_message(struct terminal_client *client, json_t *message, struct error *err)
{
    AUTO_JSON json_t *valid = field_apply(message_fields, FIELD_PUT, NULL, message, err);

    if (!valid)
        return -1;
    resize(client->terminal, valid);
    return 0;
}

json_t *terminal_end_message(struct terminal_client *client)
{
    struct terminal *terminal = client->terminal;
    AUTO_JSON json_t *shown = run_show(terminal->run, terminal->run->body, false);
    enum run_status status = run_await(terminal->run, RUN_RUNNING, 0);
    const char *reason =
        status == RUN_CANCELLED || status == RUN_INTERRUPTED ? "stopped" : "exited";
    LOCK(&client->service->terminals_lock);

    return json_pack("{s:s, s:s, s:O?}", "type", "exit", "reason",
                     terminal->ended_by ? terminal->ended_by : reason, "exit_code",
                     doc_get(shown, "exit_code"));
}
