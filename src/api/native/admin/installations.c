/* Skills on configurations. */
#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/http/handler/reply_stream.h"
#include "alcove/service/install/installation.h"
#include "api/native/native.h"
#include "api/native/resources.h"

#define CLIENT_CHECK_MS 1000
#define STOP_WAIT_MS 60000

static const struct field wait_fields[] = {
    FIELD("wait_s", NUMBER, "Wait this long for it to be ready, or to fail.", .max = 3600,
          .fallback = "0"),
    FIELD_END,
};

static const struct field log_fields[] = {
    FIELD("text", STRING, "Of the latest attempt; if that is long, its start and its end.",
          .max = 2 * CAPTURE_MAX, .flags = FIELD_ALLOW_NUL),
    FIELD_END_AS("InstallLog"),
};

static const struct field started_fields[] = {
    NATIVE_WHOLE_LIST("One for each configuration.", installation_fields),
    FIELD_END_AS("Installations"),
};

static char *id_of(const struct request *request)
{
    return installation_id(request_param(request, "config"), request_param(request, "skill"));
}

/* A list is filtered by the path. */
static struct resource_call make_call(struct request *request, const char *id)
{
    struct resource_call call = resources_call(request, id);

    call.query = request->params;
    return call;
}

/* In slices, so that a client who has left doesn't keep its thread. */
static int reply_after(struct request *request, int status, int64_t wait_ms, struct error *err)
{
    AUTO_FREE char *id = id_of(request);
    struct resource_call call = make_call(request, id);
    AUTO(install_job_unref) struct install_job *install_job = NULL;
    int64_t deadline = clock_mono_ms() + wait_ms;

    if (wait_ms && installation_watch(&call, &install_job, NULL, err) < 0)
        return -1;
    for (int64_t now;
         install_job && (now = clock_mono_ms()) < deadline && !request_abandoned(request);)
        if (install_job_await(install_job,
                              deadline - now < CLIENT_CHECK_MS ? deadline : now + CLIENT_CHECK_MS))
            break;
    if (install_job && request_confirm_key(request, err) < 0)
        return -1;
    return resources_reply(request, status, resource_get(&installation_resource, &call, err));
}

static int list_installations(struct request *request, struct error *err)
{
    struct resource_call call = make_call(request, NULL);

    return reply_page(request, resource_list(&installation_resource, &call, err));
}

static int get_installation(struct request *request, struct error *err)
{
    return reply_after(request, 200, doc_duration_ms(request->query, "wait_s"), err);
}

static int edit_installation(struct request *request, struct error *err)
{
    AUTO_FREE char *id = id_of(request);
    int64_t wait_ms = doc_duration_ms(request->query, "wait_s");
    bool created = false;
    AUTO_JSON json_t *shown =
        resource_edit(&installation_resource, make_call(request, id), &created, err);

    if (shown && wait_ms)
        return reply_after(request, created ? 201 : 200, wait_ms, err);
    return resources_reply(request, created ? 201 : 200, TAKE(shown));
}

static int install_on_many(struct request *request, struct error *err)
{
    struct resource_call call = make_call(request, request_param(request, "skill"));

    return reply_json(request, 200, installation_put_many(&call, err));
}

static int stop_installing(struct request *request, struct error *err)
{
    AUTO_FREE char *id = id_of(request);
    struct resource_call call = make_call(request, id);

    return installation_stop(&call, err) < 0 ? -1 : reply_after(request, 200, STOP_WAIT_MS, err);
}

static int uninstall(struct request *request, struct error *err)
{
    AUTO_FREE char *id = id_of(request);

    return resource_delete(&installation_resource, make_call(request, id), err);
}

struct stream {
    struct request *request;
    struct install_job *install_job; /* or else the log is all in `text` */
    json_t *text;
    uint64_t position;
    bool finished;
};

static int give_result(struct stream *stream, struct reply_stream_message *message,
                       struct error *err)
{
    AUTO_FREE char *id = id_of(stream->request);
    struct resource_call call = make_call(stream->request, id);

    stream->finished = true;
    message->name = "result";
    message->data = resource_get(&installation_resource, &call, err);
    return message->data ? 1 : -1;
}

static int next_event(void *context, int64_t deadline_ms, struct reply_stream_message *message,
                      struct error *err)
{
    struct stream *stream = context;
    AUTO_JSON json_t *text = TAKE(stream->text);
    bool more = text != NULL;

    if (stream->finished)
        return 0;
    if (stream->install_job)
        more = install_job_follow(stream->install_job, &stream->position, deadline_ms, &text);
    if (!more)
        return give_result(stream, message, err);
    message->name = "log";
    message->data = text ? json_pack("{s:O}", "text", text) : NULL;
    return 1;
}

static void release_stream(void *context)
{
    struct stream *stream = context;

    install_job_unref(stream->install_job);
    json_decref(stream->text);
    free(stream);
}

static int get_log(struct request *request, struct error *err)
{
    AUTO_FREE char *id = id_of(request);
    struct resource_call call = make_call(request, id);
    AUTO(install_job_unref) struct install_job *install_job = NULL;
    struct stream *stream;
    json_t *text = NULL;

    if (installation_watch(&call, &install_job, &text, err) < 0)
        return -1;
    if (!request_accepts(request, REPLY_STREAM_EVENTS_TYPE))
        return reply_json(
            request, 200,
            json_pack("{s:o}", "text", install_job ? install_job_read_log(install_job) : text));
    stream = NEW(struct stream);
    *stream = (struct stream){.request = request, .install_job = TAKE(install_job), .text = text};
    return reply_stream_start(
        request, (struct reply_stream_params){&reply_stream_events, stream, next_event,
                                              release_stream, .confirm = request_confirm_key});
}

#define ON_CONFIG NATIVE_W "/configs/{config}/skills"
#define OF_SKILL NATIVE_W "/skills/{skill}/installations"
#define ONE ON_CONFIG "/{skill}"
#define READERS (ROLE_WORKSPACE_ADMIN | ROLE_BACKEND)
#define LIST .roles = READERS, .reply = installation_fields, .paged = true
#define EDIT                                                                                  \
    .roles = ROLE_WORKSPACE_ADMIN, .body = installation_fields, .reply = installation_fields, \
    .headers = resources_headers

const struct route installations_routes[] = {
    {"GET", OF_SKILL, "listSkillInstallations", "List where a skill is installed", LIST,
     .handler = list_installations},
    {"POST", OF_SKILL, "installSkillOnMany", "Install a skill on several configurations",
     .roles = ROLE_WORKSPACE_ADMIN, .body = installation_many_fields, .reply = started_fields,
     .handler = install_on_many},
    {"GET", ON_CONFIG, "listInstallations", "List a configuration's skills", LIST,
     .handler = list_installations},
    {"GET", ONE, "getInstallation", "Read an installation, or wait for its end", .roles = READERS,
     .query = wait_fields, .reply = installation_fields, .handler = get_installation},
    {"PUT", ONE, "installSkill", "Install, reinstall or upgrade a skill", EDIT,
     .query = wait_fields, .statuses = {200, 201}, .handler = edit_installation},
    {"PATCH", ONE, "patchInstallation", "Enable or disable a skill", EDIT,
     .handler = edit_installation},
    {"DELETE", ONE, "uninstallSkill", "Uninstall a skill", .roles = ROLE_WORKSPACE_ADMIN,
     .statuses = {204}, .headers = resources_headers, .handler = uninstall},
    {"POST", ONE "/stop", "stopInstalling", "Stop an install", .roles = ROLE_WORKSPACE_ADMIN,
     .reply = installation_fields, .handler = stop_installing},
    {"GET", ONE "/log", "getInstallLog", "Read or follow an install's log",
     .roles = ROLE_WORKSPACE_ADMIN, .reply = log_fields,
     .media = FIELD_CHOICES(REPLY_STREAM_EVENTS_TYPE), .handler = get_log},
    {0},
};
