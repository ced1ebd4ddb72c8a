#include "gateway/rules/history.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define MAX_MENTIONS 16

struct history_mention {
    struct host host;
    uint16_t port;
};

void history_note_mention(struct history *history, const struct host *host, uint16_t port)
{
    if (!history)
        return;
    for (size_t i = 0; i < history->mention_count; i++)
        if (history->mentions[i].port == port &&
            text_equal(history->mentions[i].host.text, host->text))
            return;
    if (!history->mentions)
        history->mentions = mem_zero(MAX_MENTIONS, sizeof(*history->mentions));
    if (history->mention_count < MAX_MENTIONS)
        history->mentions[history->mention_count++] = (struct history_mention){*host, port};
    else
        history->has_lost_mentions = true;
}

void history_note_request(struct history *history, const struct egress_request *request)
{
    if (!history)
        return;
    buf_release(&history->texts);
    history->texts =
        (struct buf){.limit = strlen(request->method) + 1 + strlen(request->path), .secret = true};
    buf_append(&history->texts, request->method, strlen(request->method) + 1);
    buf_puts(&history->texts, request->path);
    history->request = *request;
    history->request.method = history->texts.data;
    history->request.path = strchr(history->texts.data, '\0') + 1;
}

int history_check(const struct destination *to, struct error *err)
{
    const struct history *history = to->history;
    struct error may_quote_a_secret;
    struct egress_added added;

    if (history->has_lost_mentions)
        return egress_refuse(err, "It had named more than %d other hosts.", MAX_MENTIONS);
    for (size_t i = 0; i < history->mention_count; i++)
        if (destination_check_mention(to, &history->mentions[i].host, history->mentions[i].port,
                                      err) < 0)
            return -1;
    if (history->request.method &&
        egress_http_check(to->policy, &history->request, &added, &may_quote_a_secret) < 0)
        return egress_refuse(err, "Its latest request is not allowed by %s.", to->policy->field);
    return 0;
}

void history_release(struct history *history)
{
    free(history->mentions);
    buf_release(&history->texts);
}
