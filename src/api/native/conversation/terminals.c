#include "alcove/http/handler/websocket.h"
#include "alcove/service/interactive/terminal.h"
#include "api/native/conversation/conversations.h"

static const struct field list_fields[] = {
    NATIVE_WHOLE_LIST("All of the caller's own, oldest first.", terminal_fields),
    FIELD_END,
};

static int open_terminal(struct request *request, struct error *err)
{
    return reply_json(request, doc_get(request->body, "id") ? 200 : 201,
                      terminal_open(request->service, &request->caller,
                                    request_param(request, "conversation"), request->body, err));
}

static int list_terminals(struct request *request, struct error *err)
{
    (void)err;
    return reply_list(
        request, terminal_list(request->service, &request->caller, request->conversation->serial));
}

static int close_terminal(struct request *request, struct error *err)
{
    return terminal_close(request->service, &request->caller, request->conversation->serial,
                          request_param(request, "terminal"), err);
}

static ssize_t read_line(void *line, void *bytes, size_t size)
{
    return terminal_read(line, bytes, size);
}

static ssize_t write_line(void *line, const void *bytes, size_t length, struct error *err)
{
    (void)err;
    return (ssize_t)terminal_write(line, bytes, length);
}

static int on_text(void *line, json_t *message, struct error *err)
{
    return terminal_apply_message(line, message, err);
}

static json_t *end_message(void *line)
{
    return terminal_end_message(line);
}

static int confirm(void *context, struct error *err)
{
    const struct terminal_client *line = context;

    return ticket_confirm(line->service, &line->ticket, err);
}

static int connect_terminal(struct request *request, struct error *err)
{
    AUTO_TERMINAL_CLIENT struct terminal_client line = {0};

    if (websocket_check(request, err) < 0 ||
        terminal_connect(request->service, request_param(request, "ticket"), &line, err) < 0)
        return -1;
    return websocket_serve(request, &(struct websocket_peer){&line, console_reader_fd(line.reader),
                                                             read_line, write_line, on_text,
                                                             end_message, confirm});
}

const struct route terminals_routes[] = {
    {"POST", NATIVE_C "/terminal", "openTerminal",
     "Get a ticket for a new shell, or an earlier one", .roles = ROLE_ANY, .statuses = {201, 200},
     .body = terminal_request_fields, .reply = terminal_ticket_fields, .handler = open_terminal},
    {"GET", NATIVE_C "/terminal", "listTerminals", "List the caller's terminals", NATIVE_C_READ,
     .reply = list_fields, .handler = list_terminals},
    {"DELETE", NATIVE_C "/terminal/{terminal}", "closeTerminal", "Hang a terminal up",
     NATIVE_C_READ, .statuses = {204}, .handler = close_terminal},
    {"GET", "/v1/terminals/{ticket}", "connectTerminal", "Open a terminal's WebSocket",
     .open = true, .statuses = {101}, .handler = connect_terminal},
    {0},
};
