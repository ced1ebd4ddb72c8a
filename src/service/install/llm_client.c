#include "service/install/llm_client.h"

#include <string.h>
#include <sys/mman.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_fields.h"
#include "alcove/gateway/fetch/fetch.h"
#include "alcove/gateway/rules/destination.h"
#include "alcove/skill/metadata/skill_text.h"

#define ROUTE "/chat/completions"
#define MAX_ANSWER_BYTES (2 << 20)
#define QUOTED_CHARS 300
#define MAX_KEPT_CALLS 64
#define CALL_ID_CHARS 9 /* what the strictest endpoints take */
/* Local servers take a word such as "ollama" for a key, and a command may well have that in it. */
#define SHORTEST_REAL_KEY 12

#define failed(err, ...) error_fill(err, ERROR_UPSTREAM, LLM_CLIENT_FAILED, __VA_ARGS__)

static char *route_of(struct url *url)
{
    AUTO_FREE char *base = url_part(url, CURLUPART_PATH, 0), *path = NULL;

    while (text_ends(base, "/"))
        base[strlen(base) - 1] = '\0';
    path = mem_printf("%s%s", base, text_ends(base, ROUTE) ? "" : ROUTE);
    curl_url_set(url->handle, CURLUPART_PATH, path, 0);
    return url_part(url, CURLUPART_URL, 0);
}

struct egress *llm_client_policy(const struct url *url, struct error *err)
{
    /* A name that leads to one is refused anyway. */
    bool is_link_local =
        url->host.is_address && address_classify(&url->host.address) == ADDRESS_LINK_LOCAL;
    char label[HOST_LABEL_SIZE];
    AUTO_JSON json_t *network = json_pack("{s:s, s:[s], s:[s*]}", "default", "deny", "allow",
                                          host_label(&url->host, url->port, label), "deny",
                                          is_link_local ? url->host.text : NULL);

    if (text_equal(url->host.text, "localhost")) {
        json_array_append_new(doc_get(network, "allow"), json_sprintf("127.0.0.1:%d", url->port));
        json_array_append_new(doc_get(network, "allow"), json_sprintf("[::1]:%d", url->port));
    }
    return egress_fields_read(network, "endpoint", err);
}

/* Gives the status. */
static int post(struct service *service, struct llm_request *call, struct buf *answer,
                struct error *err)
{
    AUTO(url_release) struct url *url = &(struct url){0};
    bool parsed = url_parse(doc_text(call->model, "endpoint"), url);
    AUTO(egress_free) struct egress *policy = parsed ? llm_client_policy(url, err) : NULL;
    AUTO_FREE char *route = parsed ? route_of(url) : NULL;
    AUTO_JSON json_t *body = json_pack("{s:O, s:O, s:O}", "model", doc_get(call->model, "model"),
                                       "messages", call->messages, "tools", call->tools);
    AUTO_FREE char *text = doc_dump(body);
    AUTO_FD int file = memfd_create("answer", MFD_CLOEXEC);
    struct fetch_result result = {0};
    struct fetch_params params = {.url = route,
                                  .policy = policy,
                                  .json = text,
                                  .bearer = doc_text(call->model, "key"),
                                  .fd = file,
                                  .max_bytes = MAX_ANSWER_BYTES,
                                  .timeout_ms = call->timeout_ms,
                                  .check = call->check,
                                  .data = call->data};

    if (!parsed || file < 0)
        return error_internal(err, "prepare a request to the installer model");
    if (!policy || fetch_download(service->gateway, &params, &result, err) < 0)
        return -1;
    call->retry_after_s = result.retry_after_s;
    lseek(file, 0, SEEK_SET);
    return buf_read_fd(answer, file, err) < 0 ? -1 : result.status;
}

/* `body` is NULL if `text` is no JSON. Some endpoints send an error with the status 200. */
static void explain_refusal(struct llm_request *call, int status, const json_t *body,
                            const char *text, const struct mask *mask, struct error *err)
{
    const char *said = doc_text(body, "error.message");
    AUTO_FREE char *mended = text_mend(said ? said : text, strlen(said ? said : text));
    AUTO_FREE char *masked = mask_text(mask, mended), *line = skill_text_line(masked, QUOTED_CHARS);

    if (status / 100 == 2 || status == 408 || status == 429 || status >= 500)
        call->remedy = LLM_CLIENT_RETRY;
    if (status == 413 ||
        (status == 400 && (strcasestr(text, "context") || strstr(text, "too long"))))
        call->remedy = LLM_CLIENT_SHORTEN;
    if (status / 100 == 2)
        failed(err, "The endpoint's answer has neither text nor a tool call: %s", line);
    else
        failed(err, "The endpoint answered with the status %d%s: %s", status,
               status / 100 == 3 ? ", and redirects are not followed" : "", line);
}

/* Endpoints differ in what they send, and some refuse to be sent their own oddities again. */
static void mend_call(json_t *call)
{
    json_t *given = doc_get(call, "function.arguments");
    const char *name = doc_text(call, "function.name"), *id = doc_text(call, "id");
    AUTO_JSON json_t *arguments =
        json_is_string(given)
            ? doc_parse(json_string_value(given), json_string_length(given), &(struct error){0})
            : json_incref(given);
    AUTO_FREE char *text = json_is_object(arguments) ? doc_dump(arguments) : mem_strdup("{}");
    char made[ID_SIZE];

    id_new(made);
    made[CALL_ID_CHARS] = '\0';
    doc_set_text(call, "id", id && *id ? id : made);
    doc_set_text(call, "type", "function");
    json_object_set_new(
        call, "function",
        json_pack("{s:s, s:s}", "name", name ? name : "unnamed", "arguments", text));
}

/* Its other members stay: some models want their reasoning back. */
static json_t *read_message(const json_t *body)
{
    json_t *message = doc_get(json_array_get(doc_get(body, "choices"), 0), "message");
    json_t *calls = doc_get(message, "tool_calls");
    AUTO_BUF struct buf parts = BUF_INIT(MAX_ANSWER_BYTES);

    DOC_EACH (one, doc_get(message, "content"))
        buf_puts(&parts, doc_text(one, "text") ? doc_text(one, "text") : "");
    if (json_is_array(doc_get(message, "content")))
        doc_set_text(message, "content", buf_text(&parts));
    while (json_array_size(calls) > MAX_KEPT_CALLS)
        json_array_remove(calls, json_array_size(calls) - 1);
    DOC_EACH (one, calls) {
        if (!json_is_object(one))
            return NULL;
        mend_call(one);
    }
    if (!json_array_size(calls) && !json_string_length(doc_get(message, "content")))
        return NULL;
    if (!json_array_size(calls))
        json_object_del(message, "tool_calls");
    doc_set_text(message, "role", "assistant");
    return json_incref(message);
}

json_t *llm_client_request(struct service *service, struct llm_request *call, struct error *err)
{
    const char *key = doc_text(call->model, "key");
    AUTO(mask_unref) struct mask *mask = mask_new();
    AUTO_BUF struct buf answer = BUF_INIT(MAX_ANSWER_BYTES);
    AUTO_JSON json_t *body = NULL;
    json_t *message;
    int status;

    call->remedy = LLM_CLIENT_GIVE_UP;
    call->retry_after_s = -1;
    if ((status = post(service, call, &answer, err)) < 0) {
        if (text_equal(err->code, GATEWAY_FAILED))
            call->remedy = LLM_CLIENT_RETRY;
        if (text_equal(err->code, EGRESS_DENIED))
            failed(err,
                   "The endpoint is on Alcove's own port or a link-local address, or is a name "
                   "for the server itself. For the last, write the address or `localhost`.");
        return NULL;
    }
    if (key)
        mask_add(mask, "key", key, true);
    body = doc_parse(buf_text(&answer), answer.length, err);
    message = status / 100 == 2 ? read_message(body) : NULL;
    if (!message)
        explain_refusal(call, status, body, buf_text(&answer), mask, err);
    return key && strlen(key) >= SHORTEST_REAL_KEY ? mask_doc(mask, message) : message;
}
