#include "alcove/service/interactive/desktop.h"

#include "alcove/base/text.h"
#include "alcove/service/execution/run_admit.h"
#include "alcove/service/execution/run_show.h"
#include "alcove/service/runs/console.h"

#define KIND "desktop"
#define PROGRAM "alcove-desktop"
#define NOT_FOUND_STATUS 127
#define PNG_SIGNATURE "\x89PNG\r\n\x1a\n"

/* Reads to the end of the run, which is stopped if it prints too much. */
static void collect(struct run *run, struct console_reader *reader, struct buf *output,
                    struct buf *errors)
{
    char chunk[16384];
    size_t stream;

    for (ssize_t got; (got = console_read(reader, &stream, chunk, sizeof(chunk), CLOCK_NEVER)) > 0;)
        if (buf_append(stream ? errors : output, chunk, (size_t)got) < 0 && !stream)
            run_stop(run, RUN_CANCELLED);
}

static int check_result(struct run *run, const char *errors, struct error *err)
{
    AUTO_JSON json_t *shown = run_show(run, run->body, false);
    AUTO_SLOT struct sandbox_slot *slot = slot_find(run->service, run->conversation);

    if (doc_int(shown, "exit_code") == NOT_FOUND_STATUS)
        return error_set(err, ERROR_CONFLICT, "desktop_unavailable",
                         "this conversation's template has no desktop. It needs the template "
                         "\"desktop\": a system administrator can build \"documents\" and then "
                         "that with `alcove template build`, and choose it in a configuration");
    if (run_await(run, RUN_RUNNING, 0) != RUN_SUCCEEDED)
        return error_set(err, ERROR_UPSTREAM, "desktop_failed", PROGRAM " ended as %s: %.600s",
                         doc_text(shown, "status"), errors);
    if (slot)
        slot_note_desktop(slot);
    return 0;
}

/* Gives the conversation, or -1. */
static int64_t run_program(struct service *service, const struct caller *caller,
                           const char *conversation, const char *verb, struct buf *output,
                           struct error *err)
{
    AUTO(console_unref) struct console *console = console_new((struct console_shape){0});
    AUTO(console_close_reader) struct console_reader *reader = console_open_reader(console, true);
    AUTO_JSON json_t *asked = json_pack("{s:[s, s]}", "argv", PROGRAM, verb);
    AUTO_JSON json_t *body = field_show(run_request_fields, asked, FIELD_VIEW_INTERNAL);
    AUTO_BUF struct buf errors = BUF_INIT(64U << 10);
    struct run_request request = {.caller = caller,
                                  .conversation = conversation,
                                  .interface = KIND,
                                  .body = body,
                                  .console = console,
                                  .own_shell = true};
    AUTO(run_unref) struct run *run = run_admit(service, &request, err);

    if (!run)
        return -1;
    collect(run, reader, output, &errors);
    if (output->overflow)
        return error_set(err, ERROR_UPSTREAM, "desktop_failed",
                         PROGRAM " wrote more than %zu bytes", output->limit);
    return check_result(run, buf_text(&errors), err) < 0 ? -1 : run->conversation;
}

json_t *desktop_open(struct service *service, const struct caller *caller, const char *conversation,
                     struct error *err)
{
    AUTO_BUF struct buf unwanted = BUF_INIT(64U << 10);
    int64_t serial = run_program(service, caller, conversation, "start", &unwanted, err);
    struct ticket ticket = ticket_for(KIND, caller, serial, conversation);

    return serial < 0 ? NULL : ticket_issue(service, &ticket, err);
}

int desktop_screenshot(struct service *service, const struct caller *caller,
                       const char *conversation, struct buf *png, struct error *err)
{
    if (run_program(service, caller, conversation, "screenshot", png, err) < 0)
        return -1;
    if (!text_starts(buf_text(png), PNG_SIGNATURE))
        return error_set(err, ERROR_UPSTREAM, "desktop_failed", PROGRAM " wrote no PNG");
    return 0;
}

int desktop_connect(struct service *service, const char *token, struct ticket *ticket,
                    struct port_connection *connection, struct error *err)
{
    if (ticket_redeem(service, KIND, token, ticket, err) < 0 ||
        port_connection_begin(service, ticket->conversation, PORT_CONNECTION_DESKTOP, connection,
                              err) < 0)
        return -1;
    port_connection_linger(connection);
    return 0;
}
