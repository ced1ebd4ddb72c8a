/* The permission check of a run's admission, made without running anything. */
#include "alcove/base/text.h"
#include "alcove/service/tenancy/conversation.h"
#include "api/native/native.h"

static const struct field question_fields[] = {
    FIELD("user", ID, "Who would ask; by default, as for any other call."),
    FIELD("channel", STRING, "From where; by default, as for any other call.",
          .check = caller_check_channel),
    FIELD("agent", ID, "Through which agent."),
    FIELD("config", ID, "The configuration that they would ask for."),
    FIELD("conversation", ID, "In which conversation; its own agent and configuration then count."),
    FIELD_END,
};

static const struct field answer_fields[] = {
    FIELD("allowed", BOOL, "Whether code would run."),
    FIELD("user", ID, "The user that this is about.", .flags = FIELD_NULLABLE),
    FIELD("channel", STRING, "The channel that this is about."),
    FIELD("config", ID, "The configuration that it would run on.", .flags = FIELD_NULLABLE),
    FIELD("code", STRING, "The code of the refusal.", .flags = FIELD_NULLABLE),
    FIELD("reason", STRING, "Why not, and what to do.", .flags = FIELD_NULLABLE),
    FIELD("changed_by", ENUM, "The least role that can lift the refusal.", .choices = caller_roles,
          .flags = FIELD_NULLABLE),
    FIELD_END_AS("DryRun"),
};

/* The caller that the question is about. */
static int read_subject(const struct request *request, struct caller *caller, struct error *err)
{
    const char *user = doc_text(request->query, "user");
    const char *channel = doc_text(request->query, "channel");

    *caller = request->caller;
    if (user && caller->role == ROLE_MEMBER && !text_equal(user, caller->user))
        return error_set(err, ERROR_FORBIDDEN, "forbidden",
                         "a member may ask only about themselves");
    if (user && !channel && !request_header(request, "Alcove-Channel"))
        channel = "account";
    if (user)
        TEXT_COPY(caller->user, user);
    if (channel)
        TEXT_COPY(caller->channel, channel);
    return 0;
}

/* A conversation that is yet to be made leaves the question as it is. */
static int read_conversation(const struct request *request, const struct caller *caller,
                             struct conversation **conversation, struct error *err)
{
    const char *id = doc_text(request->query, "conversation");

    if (!id)
        return 0;
    if (conversation_load(request->db, caller->workspace, id, conversation, err) < 0)
        return -1;
    if (!*conversation)
        return conversation_check_not_deleted(request->db, &request->caller, id, err);
    if (conversation_check_access(&request->caller, *conversation, CONVERSATION_USE, err) < 0)
        return -1;
    return conversation_check_access(caller, *conversation, CONVERSATION_USE, err);
}

static int get_dry_run(struct request *request, struct error *err)
{
    struct run_permission_question question = {.agent.id = doc_text(request->query, "agent"),
                                               .requested.id = doc_text(request->query, "config")};
    AUTO_RUN_PERMISSION struct run_permission permission = {0};
    AUTO_CONVERSATION struct conversation *conversation = NULL;
    struct caller caller;

    if (read_subject(request, &caller, err) < 0 ||
        read_conversation(request, &caller, &conversation, err) < 0)
        return -1;
    if (conversation)
        question = conversation_question(conversation);
    if (run_permission_ask(request->service, request->db, &caller, &question, &permission, err) < 0)
        return -1;
    return reply_json(request, 200,
                      json_pack("{s:b, s:s?, s:s, s:s?, s:s?, s:s?, s:s?}", "allowed",
                                permission.config != NULL, "user",
                                *caller.user ? caller.user : NULL, "channel", caller.channel,
                                "config", config_id(permission.config), "code", permission.code,
                                "reason", permission.reason, "changed_by", permission.changed_by));
}

const struct route dry_run_routes[] = {
    {"GET", NATIVE_W "/dry-run", "dryRun",
     "Whether code would run here, on which configuration, and if not, who can change that",
     .roles = ROLE_ANY, .query = question_fields, .reply = answer_fields, .handler = get_dry_run},
    {0},
};
