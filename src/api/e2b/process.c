/* The service process.Process: commands and PTYs. Each is an interactive run, known by its pid. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/execution/run_show.h"
#include "alcove/service/runs/console.h"
#include "api/e2b/connect.h"
#include "api/e2b/dialect.h"
#include "api/e2b/launch.h"

#define PIECE_BYTES (48U << 10)
#define INPUT_PIECE_BYTES (1U << 20)
#define WAIT_MS 60000
#define ANY_TEXT .max = CONNECT_MESSAGE_MAX /* admission has the real limits */

static const struct field size_fields[] = {
    FIELD("cols", INT, "Columns.", .min = 1, .max = UINT16_MAX, .flags = FIELD_REQUIRED),
    FIELD("rows", INT, "Rows.", .min = 1, .max = UINT16_MAX, .flags = FIELD_REQUIRED),
    FIELD_END,
};

static const struct field pty_fields[] = {
    FIELD("size", OBJECT, "Of its window.", .fields = size_fields, .flags = FIELD_REQUIRED),
    FIELD_END,
};

static const struct field config_fields[] = {
    FIELD("cmd", STRING, "The program.", .min = 1, .flags = FIELD_REQUIRED),
    FIELD("args", LIST, "Its arguments.", .max = 4095, .item = FIELD_ITEM(STRING, ANY_TEXT)),
    FIELD("envs", MAP, "Its variables.", .item = FIELD_ITEM(STRING, ANY_TEXT)),
    FIELD("cwd", STRING, "Its working folder."),
    FIELD_END,
};

#define PTY_FIELD FIELD("pty", OBJECT, "A terminal.", .fields = pty_fields, .flags = FIELD_OPTIONAL)
#define TAG_FIELD FIELD("tag", ANY, "A name for it.", .check = dialect_check_unsupported)

static const struct field start_fields[] = {
    FIELD("process", OBJECT, "What to run.", .fields = config_fields, .flags = FIELD_REQUIRED),
    FIELD("stdin", BOOL, "Whether its input stays open."),
    PTY_FIELD,
    TAG_FIELD,
    FIELD_END,
};

static const struct field pid_fields[] = {
    FIELD("pid", INT, "Inside the sandbox."),
    TAG_FIELD,
    FIELD_END,
};

static const struct field selection_fields[] = {
    FIELD("process", OBJECT, "Which one.", .fields = pid_fields, .flags = FIELD_REQUIRED),
    FIELD_END,
};

static const struct field bytes_fields[] = {
    FIELD("stdin", STRING, "In base64.", ANY_TEXT),
    FIELD("pty", STRING, "The same, for a terminal.", ANY_TEXT),
    FIELD_END,
};

static const struct field data_fields[] = {
    FIELD("input", OBJECT, "What to send.", .fields = bytes_fields, .flags = FIELD_REQUIRED),
    FIELD_END,
};

static const struct field input_fields[] = {FIELD_INCLUDE(selection_fields),
                                            FIELD_INCLUDE(data_fields), FIELD_END};
static const struct field update_fields[] = {FIELD_INCLUDE(selection_fields), PTY_FIELD, FIELD_END};

static const struct field signal_fields[] = {
    FIELD_INCLUDE(selection_fields),
    FIELD("signal", ENUM, "Which.", .choices = FIELD_CHOICES("SIGNAL_SIGTERM", "SIGNAL_SIGKILL"),
          .flags = FIELD_REQUIRED),
    FIELD_END,
};

static const struct field streamed_input_fields[] = {
    FIELD("start", OBJECT, "The first.", .fields = selection_fields, .flags = FIELD_OPTIONAL),
    FIELD("data", OBJECT, "The others.", .fields = data_fields, .flags = FIELD_OPTIONAL),
    FIELD("keepalive", ANY, "Nothing."),
    FIELD_END,
};

/* A client that reads a run's output. */
struct listener {
    struct run *run;
    struct console_reader *reader;
    struct lease lease;
    bool finished;
};

static void free_listener(void *context)
{
    struct listener *listener = context;

    if (listener->reader)
        console_close_reader(listener->reader);
    lease_release(&listener->lease);
    run_unref(listener->run);
    free(listener);
}

DEFINE_AUTO(struct listener *, free_listener);

static json_t *event(const char *kind, json_t *value)
{
    return json_pack("{s:{s:o}}", "event", kind, value);
}

static json_t *describe_end(const json_t *run, uint64_t missed)
{
    bool exited = doc_get(run, "exit_code") != NULL;
    int code = exited ? (int)doc_int(run, "exit_code") : -1;
    int number = doc_get(run, "signal") ? (int)doc_int(run, "signal") : SIGKILL;
    const char *name = sigdescr_np(number);
    AUTO_FREE char *status = exited ? mem_printf("exit status %d", code)
                             : name ? mem_printf("signal: %c%s", *name | ' ', name + 1)
                                    : mem_printf("signal: %d", number);
    AUTO_FREE char *detail =
        missed ? mem_printf("%s\n%" PRIu64 " bytes of output were left out: they came before this "
                            "client connected, or while it was not reading.",
                            status, missed)
               : mem_strdup(status);

    return json_pack("{s:i, s:b, s:s, s:o*}", "exitCode", code, "exited", exited, "status", status,
                     "error", code || missed ? launch_add_notices(detail, run) : NULL);
}

static int give_end_event(struct listener *listener, struct reply_stream_message *message,
                          struct error *err)
{
    AUTO_JSON json_t *run = run_show(listener->run, NULL, false), *sandbox = NULL;
    const char *status = doc_text(run, "status");
    int64_t serial = listener->run->conversation;

    if (text_equal(status, "timed_out"))
        return error_set(err, ERROR_CONFLICT, CONNECT_DEADLINE, "the command's time ran out");
    if (!doc_get(run, "exit_code") &&
        e2b_sandbox_check_current(listener->run->service->db, serial, err) < 0)
        return -1;
    listener->finished = true;
    message->data = event("end", describe_end(run, console_missed(listener->reader)));
    return 1;
}

static int next_event(void *context, int64_t deadline_ms, struct reply_stream_message *message,
                      struct error *err)
{
    struct listener *listener = context;
    char bytes[PIECE_BYTES];
    bool is_pty = console_shape(listener->run->console).terminal.columns;
    size_t stream = 0;
    ssize_t got;

    if (listener->finished)
        return 0;
    got = console_read(listener->reader, &stream, bytes, sizeof(bytes), deadline_ms);
    if (got < 0)
        return give_end_event(listener, message, err);
    if (got > 0)
        message->data = event("data", json_pack("{s:o}", is_pty ? "pty" : run_streams[stream],
                                                connect_encode(bytes, (size_t)got)));
    return 1;
}

/* Takes over the listener. */
static int reply_with_events(struct request *request, pid_t pid, struct listener *listener)
{
    lease_watch_run(listener->run, &listener->lease);
    return dialect_reply_stream(
        request,
        (struct reply_stream_params){&connect_frames, listener, next_event, free_listener,
                                     .first = event("start", json_pack("{s:i}", "pid", pid)),
                                     .keepalive = event("keepalive", json_object())});
}

static struct sandbox_window read_window(const json_t *body)
{
    return (struct sandbox_window){(uint16_t)doc_int(body, "pty.size.cols"),
                                   (uint16_t)doc_int(body, "pty.size.rows")};
}

static json_t *make_input(struct request *request, const char *user, struct error *err)
{
    const json_t *process = doc_get(request->body, "process");
    AUTO_FREE char *cwd = launch_find_folder(request, user, doc_text(process, "cwd"), err);
    int64_t timeout_ms;
    json_t *argv;

    if (!cwd || connect_timeout(request, &timeout_ms, err) < 0)
        return NULL;
    argv = json_pack("[O]", doc_get(process, "cmd"));
    json_array_extend(argv, doc_get(process, "args"));
    return json_pack("{s:o, s:O*, s:s, s:o*}", "argv", argv, "env", doc_get(process, "envs"), "cwd",
                     cwd, "timeout_s", timeout_ms ? json_real((double)timeout_ms / 1000) : NULL);
}

static int explain_no_start(struct run *run, struct error *err)
{
    AUTO_JSON json_t *shown = run_show(run, NULL, false);
    AUTO_JSON json_t *text = launch_add_notices("the command did not start", shown);

    return error_set(err, ERROR_CONFLICT, "not_started", "%s", json_string_value(text));
}

static int start(struct request *request, struct error *err)
{
    struct console_shape shape = {read_window(request->body), doc_bool(request->body, "stdin")};
    AUTO(console_unref) struct console *console = console_new(shape);
    AUTO(free_listener) struct listener *listener = NEW(struct listener);
    AUTO_JSON json_t *input = NULL;
    const char *user;
    pid_t pid;

    if (request_open_target(request, ROUTE_TOKEN_SANDBOX, err) < 0 ||
        !(user = dialect_user(request, err)) || !(input = make_input(request, user, err)))
        return -1;
    listener->reader = console_open_reader(console, true);
    listener->run = launch_run(request, input,
                               (struct run_request){.console = console, .sandbox_user = user}, err);
    if (!listener->run)
        return -1;
    pid = console_await_start(console, clock_mono_ms() + WAIT_MS);
    if (pid <= 0)
        return explain_no_start(listener->run, err);
    return reply_with_events(request, pid, TAKE(listener));
}

/* Those that have started. */
struct processes {
    size_t count;
    struct run *runs[RUN_MAX_PER_CONVERSATION];
};

static void release_processes(struct processes *all)
{
    while (all->count)
        run_unref(all->runs[--all->count]);
}

#define AUTO_PROCESSES __attribute__((cleanup(release_processes)))

static pid_t pid_of(const struct run *run)
{
    return console_await_start(run->console, 0);
}

/* The one that the request's body selects. */
static struct run *find(const struct request *request, struct error *err)
{
    int64_t pid = doc_int(request->body, "process.pid");
    AUTO_PROCESSES struct processes all = {0};

    all.count =
        run_ref_interactive(request->service, request->sandbox->conversation.serial, all.runs);
    for (size_t i = 0; i < all.count; i++)
        if (pid > 0 && pid_of(all.runs[i]) == pid)
            return run_ref(all.runs[i]);
    return error_null(error_set(err, ERROR_NOT_FOUND, "process_not_found",
                                "process with pid %lld not found", (long long)pid));
}

static int reconnect(struct request *request, struct error *err)
{
    AUTO(free_listener) struct listener *listener = NEW(struct listener);
    pid_t pid = (pid_t)doc_int(request->body, "process.pid");

    if (request_open_target(request, ROUTE_TOKEN_SANDBOX, err) < 0 ||
        !(listener->run = find(request, err)))
        return -1;
    listener->reader = console_open_reader(listener->run->console, false);
    return reply_with_events(request, pid, TAKE(listener));
}

static json_t *describe(struct run *run)
{
    json_t *args = json_copy(doc_get(run->body, "argv"));
    json_t *config =
        json_pack("{s:O*, s:o*, s:O*, s:O*}", "cmd", json_array_get(args, 0), "args", args, "envs",
                  doc_get(run->body, "env"), "cwd", doc_get(run->body, "cwd"));

    json_array_remove(args, 0);
    return json_pack("{s:i, s:o}", "pid", pid_of(run), "config", run_mask(run, config));
}

static int list(struct request *request, struct error *err)
{
    AUTO_PROCESSES struct processes all = {0};
    json_t *shown = json_array();

    (void)err;
    all.count =
        run_ref_interactive(request->service, request->sandbox->conversation.serial, all.runs);
    for (size_t i = 0; i < all.count; i++)
        if (pid_of(all.runs[i]) > 0)
            json_array_insert_new(shown, 0, describe(all.runs[i]));
    return reply_json(request, 200, json_pack("{s:o}", "processes", shown));
}

static int write_input(struct request *request, const json_t *input, struct error *err)
{
    const char *text = doc_text(input, doc_get(input, "pty") ? "pty" : "stdin");
    AUTO_BUF struct buf bytes = {.limit = CONNECT_MESSAGE_MAX, .secret = true};
    AUTO(run_unref) struct run *run = find(request, err);
    int64_t deadline = clock_mono_ms() + WAIT_MS;

    /* What is typed into a shell is code too. */
    if (!run ||
        e2b_sandbox_check_permission(request->service, &request->caller,
                                     request_param(request, "sandbox"), err) < 0 ||
        connect_decode(text ? text : "", &bytes, err) < 0)
        return -1;
    for (size_t at = 0; at < bytes.length; at += INPUT_PIECE_BYTES) {
        size_t left = bytes.length - at;

        if (console_write(run->console, bytes.data + at,
                          left < INPUT_PIECE_BYTES ? left : INPUT_PIECE_BYTES, deadline, err) < 0)
            return -1;
    }
    return 0;
}

static int send_input(struct request *request, struct error *err)
{
    if (write_input(request, doc_get(request->body, "input"), err) < 0)
        return -1;
    return reply_json(request, 200, json_object());
}

static int take_streamed_input(struct request *request, const json_t *message, struct error *err)
{
    AUTO(run_unref) struct run *run = NULL;

    if (request_confirm_key(request, err) < 0)
        return -1;
    if (!doc_get(message, "data") && !doc_get(message, "start"))
        return 0;
    if (request_open_target(request, ROUTE_TOKEN_SANDBOX, err) < 0)
        return -1;
    if (doc_get(message, "data"))
        return write_input(request, doc_get(message, "data.input"), err);
    json_decref(request->body);
    request->body = json_incref(doc_get(message, "start"));
    run = find(request, err);
    return run ? 0 : -1;
}

static int end_streamed_input(struct request *request, struct error *err)
{
    return connect_reply_once(request, json_object(), err);
}

static int close_input(struct request *request, struct error *err)
{
    AUTO(run_unref) struct run *run = find(request, err);

    if (!run)
        return -1;
    if (console_shape(run->console).terminal.columns)
        return error_field(err, "process", "a PTY's input can't be closed; send it Ctrl+D");
    console_close_input(run->console);
    return reply_json(request, 200, json_object());
}

static int update(struct request *request, struct error *err)
{
    AUTO(run_unref) struct run *run = find(request, err);

    if (!run)
        return -1;
    console_resize(run->console, read_window(request->body));
    return reply_json(request, 200, json_object());
}

static int send_signal(struct request *request, struct error *err)
{
    AUTO(run_unref) struct run *run = find(request, err);

    if (!run)
        return -1;
    if (text_equal(doc_text(request->body, "signal"), "SIGNAL_SIGTERM")) {
        console_signal(run->console, SIGTERM);
    } else {
        run_stop(run, RUN_CANCELLED);
        run_await(run, RUN_RUNNING, clock_mono_ms() + WAIT_MS);
    }
    return reply_json(request, 200, json_object());
}

#define SERVICE "/process.Process/"
#define METHOD(name) "POST", SERVICE name, DIALECT_IN_SANDBOX(connect)

const struct route e2b_process_routes[] = {
    {"POST", SERVICE "Start", CONNECT_STREAMING(start_fields, NULL, start)},
    {"POST", SERVICE "Connect", CONNECT_STREAMING(selection_fields, NULL, reconnect)},
    {"POST", SERVICE "StreamInput",
     CONNECT_STREAMING(streamed_input_fields, take_streamed_input, end_streamed_input)},
    {METHOD("List"), .handler = list},
    {METHOD("SendInput"), .body = input_fields, .body_limit = CONNECT_MESSAGE_MAX,
     .handler = send_input},
    {METHOD("CloseStdin"), .body = selection_fields, .handler = close_input},
    {METHOD("Update"), .body = update_fields, .handler = update},
    {METHOD("SendSignal"), .body = signal_fields, .handler = send_signal},
    {0},
};
