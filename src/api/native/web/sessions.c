#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/text.h"
#include "alcove/http/handler/origin.h"
#include "alcove/http/handler/session_cookie.h"
#include "alcove/http/server/throttle.h"
#include "alcove/service/tenancy/session.h"
#include "api/native/native.h"

static const struct field link_fields[] = {
    FIELD("url", STRING, "It works once. Its secret is in the fragment, which no proxy logs."),
    FIELD("expires_at", TIME, "When it stops working."),
    FIELD_END_AS("SignInLink"),
};

static const struct field sign_in_fields[] = {
    FIELD("key", STRING, "A person's or an administrator's key.", .max = 256),
    FIELD("link", STRING, "Or the last part of a sign-in link.", .max = 256),
    FIELD_END_AS("SignIn"),
};

static const struct field page_header[] = {
    FIELD(SESSION_COOKIE_HEADER, STRING, "Any value.", .flags = FIELD_REQUIRED),
    FIELD_END,
};

static const struct field session_fields[] = {
    FIELD("role", ENUM, "What the caller may do.", .choices = caller_roles),
    FIELD("workspace", ID, "Where; null means everywhere.", .flags = FIELD_NULLABLE),
    FIELD("user", ID, "As whom.", .flags = FIELD_NULLABLE),
    FIELD("conversation", ID, "The only one that a panel reaches.", .flags = FIELD_NULLABLE),
    FIELD("token", STRING, "At a panel's sign-in: its bearer token, in place of a cookie.",
          .flags = FIELD_OPTIONAL),
    FIELD_END_AS("Session"),
};

static const char *or_null(const char *text)
{
    return *text ? text : NULL;
}

static json_t *describe(const struct caller *caller)
{
    return json_pack("{s:s, s:s?, s:s?, s:s?}", "role", caller_role_name(caller->role), "workspace",
                     or_null(caller->workspace), "user", or_null(caller->user), "conversation",
                     or_null(caller->only_conversation));
}

static int make_link(struct request *request, struct error *err)
{
    int64_t expires_at = clock_wall_ms() + doc_duration_ms(request->body, "expires_in_s");
    AUTO_FREE char *origin = origin_of_api(request);
    struct caller caller = request->caller;
    char secret[SESSION_SECRET_SIZE];

    /* The link names a user, so the channel is the one that Alcove-User would bring. */
    if (caller.role == ROLE_BACKEND && !request_header(request, "Alcove-Channel"))
        TEXT_COPY(caller.channel, "account");
    if (session_make_link(request->db, &caller, request->body, secret, err) < 0)
        return -1;
    return reply_json(
        request, 201,
        json_pack("{s:o, s:o}", "url",
                  json_sprintf("%s/ui/%s#/sign-in/%s", origin,
                               doc_get(request->body, "conversation") ? "panel" : "", secret),
                  "expires_at", doc_time(expires_at)));
}

static int sign_in(struct request *request, struct error *err)
{
    const char *key = doc_text(request->body, "key"), *link = doc_text(request->body, "link");
    char secret[SESSION_SECRET_SIZE];
    struct caller caller;
    json_t *shown;

    if (session_cookie_check_same_origin(request, err) < 0)
        return -1;
    if (!key == !link)
        return error_field(err, "key", "give either a key or a link");
    if ((key ? session_begin_by_key(request->db, key, secret, &caller, err)
             : session_begin_by_link(request->db, link, secret, &caller, err)) < 0) {
        if (err->kind < ERROR_INTERNAL)
            throttle_audit_sign_in(request, key ? "key" : "link", err);
        return -1;
    }
    shown = describe(&caller);
    if (*caller.only_conversation)
        doc_set_text(shown, "token", secret);
    else
        session_cookie_set(request, secret);
    explicit_bzero(secret, sizeof(secret));
    return reply_json(request, 201, shown);
}

static int get_session(struct request *request, struct error *err)
{
    (void)err;
    return reply_json(request, 200, describe(&request->caller));
}

static int sign_out(struct request *request, struct error *err)
{
    if (session_end(request->db, &request->caller, err) < 0)
        return -1;
    if (!*request->caller.only_conversation)
        session_cookie_set(request, NULL);
    return 0;
}

const struct route sessions_routes[] = {
    {"POST", NATIVE_W "/sign-in-links", "createSignInLink",
     "Make a one-time link to the pages, or to one conversation's panel", .roles = ROLE_BACKEND,
     .body = session_link_fields, .statuses = {201}, .reply = link_fields, .handler = make_link},
    {"POST", "/v1/session", "signIn", "Sign in to the pages", .open = true, .headers = page_header,
     .body = sign_in_fields, .statuses = {201}, .reply = session_fields, .handler = sign_in},
    {"GET", "/v1/session", "getSession", "Say who is calling", .roles = ROLE_ANY,
     .reply = session_fields, .handler = get_session},
    {"DELETE", "/v1/session", "signOut", "Sign out", .roles = ROLE_ANY, .statuses = {204},
     .handler = sign_out},
    {0},
};
