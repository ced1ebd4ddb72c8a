#include "alcove/service/admin/secret.h"
#include "alcove/service/admin/secret_account.h"
#include "alcove/service/secrets/account_fields.h"
#include "alcove/service/secrets/secret_required.h"
#include "api/native/resources.h"

#define USER NATIVE_W "/users/{user}"
#define OF_WORKSPACE NATIVE_W "/configs/{config}/skills/{skill}/secrets"
#define OF_USER USER "/configs/{config}/secrets"
#define OF_USER_SKILL USER "/configs/{config}/skills/{skill}/secrets"
#define MANAGERS (ROLE_WORKSPACE_ADMIN | ROLE_BACKEND)
#define ACCOUNT NATIVE_C "/accounts/{account}"

static int ask(const struct request *request, struct secret_required_question *question,
               struct error *err)
{
    const char *user = request_param(request, "user");

    *question = (struct secret_required_question){
        request->caller.workspace, request_param(request, "config"), user ? user : ""};
    return user ? secret_check_user(&request->caller, user, err) : 0;
}

static int list_keys(struct request *request, struct error *err)
{
    struct secret_required_question question;

    if (ask(request, &question, err) < 0)
        return -1;
    return reply_page(request, secret_required_list_keys(request->service, &question,
                                                         request_param(request, "skill"),
                                                         &request->page, err));
}

static int list_skills(struct request *request, struct error *err)
{
    struct secret_required_question question;

    if (ask(request, &question, err) < 0)
        return -1;
    return reply_page(
        request, secret_required_list_skills(request->service, &question, &request->page, err));
}

static int list_users(struct request *request, struct error *err)
{
    return reply_page(request,
                      secret_list_users(request->db, &request->caller,
                                        request_param(request, "user"), &request->page, err));
}

/* clang-format off */
#define VALUE_ROUTES(path, operation, whose, allowed)                                             \
    {"GET", path "/{secret}", "get" operation, "See that " whose " is set", .roles = (allowed),  \
     RESOURCES_GET(secret_resource, secret_fields)},                                              \
    {"PUT", path "/{secret}", "put" operation, "Set " whose, .roles = (allowed),                 \
     .statuses = {200, 201}, RESOURCES_EDIT(secret_resource, secret_fields)},                     \
    {"DELETE", path "/{secret}", "delete" operation, "Remove " whose, .roles = (allowed),        \
     RESOURCES_DELETE(secret_resource)}

const struct route secrets_routes[] = {
    {"GET", OF_WORKSPACE, "listWorkspaceSecrets",
     "List a skill's keys, and which have a value for the workspace",
     .roles = MANAGERS, .reply = secret_required_key_fields, .paged = true,
     .handler = list_keys},
    VALUE_ROUTES(OF_WORKSPACE, "WorkspaceSecret", "the workspace's value for a skill", MANAGERS),

    {"GET", USER "/secrets", "listUserSecrets", "List all that a person has set",
     .roles = ROLE_ANY, .reply = secret_fields, .paged = true, .handler = list_users},
    {"GET", OF_USER, "listUserConfigSecrets", "List a person's values for a configuration",
     .roles = ROLE_ANY, RESOURCES_LIST(secret_resource, secret_fields)},
    VALUE_ROUTES(OF_USER, "UserConfigSecret", "a person's value for a configuration", ROLE_ANY),

    {"GET", USER "/configs/{config}/skills", "listUserSkillKeys",
     "List what each skill needs, and what is set for a person", .roles = ROLE_ANY,
     .reply = secret_required_skill_fields, .paged = true, .handler = list_skills},
    {"GET", OF_USER_SKILL, "listUserSkillSecrets",
     "List a skill's keys, and which are set for a person", .roles = ROLE_ANY,
     .reply = secret_required_key_fields, .paged = true, .handler = list_keys},
    VALUE_ROUTES(OF_USER_SKILL, "UserSkillSecret", "a person's value for a skill", ROLE_ANY),

    {"GET", NATIVE_C "/accounts", "listAccounts", "List a conversation's accounts",
     .roles = ROLE_ANY, RESOURCES_LIST(secret_account_resource, account_fields)},
    {"GET", ACCOUNT, "getAccount", "Read an account", .roles = ROLE_ANY,
     RESOURCES_GET(secret_account_resource, account_fields)},
    {"PUT", ACCOUNT, "putAccount", "Attach a credential to a conversation", .roles = ROLE_BACKEND,
     .statuses = {200, 201}, RESOURCES_EDIT(secret_account_resource, account_fields)},
    {"DELETE", ACCOUNT, "deleteAccount", "Detach an account", .roles = ROLE_ANY,
     RESOURCES_DELETE(secret_account_resource)},
    {0},
};
/* clang-format on */
