#include "api/e2b/launch.h"

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/execution/run_admit.h"
#include "api/e2b/dialect.h"

#define NOTICES_MAX (64U << 10)

static json_t *make_body(struct service *service, const struct e2b_sandbox *sandbox, json_t *input,
                         struct error *err)
{
    AUTO_JSON json_t *env = e2b_sandbox_env(service, sandbox, err);

    if (!env)
        return NULL;
    json_object_update(env, doc_get(input, "env"));
    json_object_set(input, "env", env);
    json_object_set_new(input, "background", json_true());
    return field_complete(run_request_fields, FIELD_PUT, input, err);
}

/* The SDKs take nothing before the start, so the reply's headers wait too. */
static int await_approval(const struct request *request, struct run *run, struct error *err)
{
    enum run_status status;

    while ((status = run_await(run, RUN_AWAITING_APPROVAL,
                               clock_mono_ms() + REPLY_STREAM_POLL_MS)) == RUN_AWAITING_APPROVAL) {
        /* Nobody could learn its pid any more, or read its output. */
        if (request_abandoned(request)) {
            run_stop(run, RUN_CANCELLED);
            return error_set(err, ERROR_GONE, "client_left", "the client has left");
        }
    }
    if (status == RUN_DENIED)
        return error_set(err, ERROR_FORBIDDEN, "approval_denied",
                         "the command needs approval, which was denied or did not come in time");
    return 0;
}

struct run *launch_run(struct request *request, json_t *input, struct run_request extras,
                       struct error *err)
{
    AUTO_JSON json_t *body = make_body(request->service, request->sandbox, input, err);
    AUTO(run_unref) struct run *run = NULL;

    extras.caller = &request->caller;
    extras.conversation = request->sandbox->conversation.id;
    extras.interface = "e2b";
    extras.body = body;
    run = body ? run_admit(request->service, &extras, err) : NULL;
    return run && await_approval(request, run, err) == 0 ? TAKE(run) : NULL;
}

static char *find_home(struct request *request, const char *user, struct error *err)
{
    struct guest_fs_call call = dialect_fs_call(request, "stat", user, "~");
    AUTO_JSON json_t *entries = NULL;

    if (text_equal(user, DIALECT_USER) || text_equal(user, "root"))
        return mem_strdup(text_equal(user, "root") ? "/root" : DIALECT_HOME);
    entries = guest_fs_ask(&call, err);
    if (!entries && err->kind != ERROR_NOT_FOUND)
        return NULL;
    return mem_strdup(json_array_size(entries) ? doc_text(json_array_get(entries, 0), "path")
                                               : "/");
}

char *launch_find_folder(struct request *request, const char *user, const char *folder,
                         struct error *err)
{
    AUTO_FREE char *home = find_home(request, user, err);

    if (!home || !folder || !*folder || text_equal(folder, "~"))
        return TAKE(home);
    if (*folder == '/')
        return mem_strdup(folder);
    return mem_printf("%s/%s", home, folder + (text_starts(folder, "~/") ? 2 : 0));
}

json_t *launch_add_notices(const char *text, const json_t *run)
{
    AUTO_BUF struct buf all = BUF_INIT(NOTICES_MAX);

    buf_puts(&all, text);
    DOC_EACH (notice, doc_get(run, "notices"))
        buf_printf(&all, "\n%s", doc_text(notice, "detail"));
    return doc_string(buf_text(&all));
}
