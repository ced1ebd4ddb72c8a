#include "alcove/service/core/caller.h"

#include <ctype.h>
#include <string.h>

#include "alcove/base/text.h"

#define CHANNEL_RULE "must be 1 to 64 letters, digits, \"_\", \"-\" or \".\""

const char *const caller_roles[] = {"system_admin", "backend", "workspace_admin", "member", NULL};

const char *caller_role_name(enum role role)
{
    for (unsigned bit = 0; caller_roles[bit]; bit++)
        if (role == 1U << bit)
            return caller_roles[bit];
    return NULL;
}

enum role caller_role_named(const char *name)
{
    for (unsigned bit = 0; caller_roles[bit]; bit++)
        if (text_equal(name, caller_roles[bit]))
            return 1U << bit;
    return 0;
}

enum field_view caller_view(const struct caller *caller)
{
    return caller->role == ROLE_SYSTEM_ADMIN ? FIELD_VIEW_ADMIN : FIELD_VIEW_PUBLIC;
}

int caller_enter(struct caller *caller, const char *workspace, struct error *err)
{
    if (!caller->spans_all && !text_equal(caller->workspace, workspace))
        return caller_workspace_not_found(workspace, err);
    TEXT_COPY(caller->workspace, workspace);
    return 0;
}

static bool read_channel(const char *text, char channel[CALLER_CHANNEL_MAX + 1])
{
    if (!*text || !text_copy(channel, CALLER_CHANNEL_MAX + 1, text))
        return false;
    for (char *at = channel; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("_-.", *at))
            return false;
        *at = (char)tolower((unsigned char)*at);
    }
    return true;
}

int caller_check_channel(json_t **value, struct error *err)
{
    char channel[CALLER_CHANNEL_MAX + 1];

    if (!read_channel(json_string_value(*value), channel))
        return error_field(err, "", CHANNEL_RULE);
    json_decref(*value);
    *value = json_string(channel);
    return 0;
}

int caller_act_as(struct caller *caller, const char *user, const char *channel, struct error *err)
{
    bool speaks_for_others = caller->role & (ROLE_SYSTEM_ADMIN | ROLE_BACKEND);

    if (user && !text_equal(user, caller->user)) {
        if (*caller->user || !speaks_for_others)
            return error_set(err, ERROR_FORBIDDEN, "forbidden",
                             "this key acts only as its own user; leave Alcove-User out");
        TEXT_COPY(caller->user, user);
        caller->user_named = true;
    }
    if (*caller->session) /* its channel was fixed when it began */
        return 0;
    if (!channel)
        channel = caller->role == ROLE_BACKEND && !*caller->user ? "api" : "account";
    if (!read_channel(channel, caller->channel))
        return error_field(err, "Alcove-Channel", "Alcove-Channel " CHANNEL_RULE);
    if (!speaks_for_others && !text_equal(caller->channel, "account"))
        return error_set(err, ERROR_FORBIDDEN, "forbidden",
                         "a person's key is on the channel `account`; leave Alcove-Channel out");
    return 0;
}

int caller_workspace_not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "workspace_not_found", "there is no workspace \"%s\"",
                     id);
}

int caller_confirm_user(struct db *db, const struct caller *caller, struct error *err)
{
    int removed =
        !*caller->user
            ? 0
            : db_exists(db, err,
                        "SELECT 1 FROM removals WHERE workspace = ? AND user = ? AND serial > ?",
                        caller->workspace, caller->user, caller->removals);

    if (removed > 0)
        return error_set(err, ERROR_FORBIDDEN, "user_removed",
                         "the user has been removed since this call began");
    return removed;
}
