"""Signing in to the pages, as the API sees it. tests/ui has what a browser makes of it."""

import contextlib
import sqlite3
import time

import pytest
from support import Conversation, wait_for
from support.leaks import files_holding

PAGE = {"Alcove-Page": "1"}


def sign_in(client, expect=None, headers=PAGE, **body):
    return client.using(None).post("/v1/session", body, headers=headers, expect=expect)


def browser(client, **body):
    """The client as the pages call, once signed in."""
    reply = sign_in(client, **body)
    signed_in = client.using(reply.json.get("token"))
    signed_in.headers = dict(PAGE)
    if "Set-Cookie" in reply.headers:
        signed_in.headers["Cookie"] = reply.headers["Set-Cookie"].split(";")[0]
    return signed_in


def link(client, **wish):
    return client.post("sign-in-links", wish, expect=201)["url"].rsplit("/", 1)[1]


def backend(workspace, /, **fields):
    wanted = {"role": "backend", "workspace": workspace.workspace} | fields
    return workspace.using(workspace.post("/v1/keys", wanted)["key"])


def test_a_key_gives_a_cookie_with_its_own_rights_until_signing_out(workspace):
    key = workspace.as_role("member", "ann").key
    assert sign_in(workspace, key=key).headers["Set-Cookie"].endswith("HttpOnly; SameSite=Strict")
    ann = browser(workspace, key=key)
    who = {"role": "member", "workspace": workspace.workspace, "user": "ann", "conversation": None}
    assert ann.get("/v1/session").json == who
    assert Conversation(ann).sh("echo hello") == "hello\n"
    ann.get("agents", expect="forbidden")
    ann.acting("bob").get("conversations", expect="forbidden")
    ann.within("default").get("", expect="workspace_not_found")
    assert "Max-Age=0" in ann.delete("/v1/session").headers["Set-Cookie"]
    ann.get("features", expect="session_ended")


def test_what_does_not_sign_in(workspace):
    sign_in(workspace, "invalid_key", key="alcove_" + "0" * 64)
    sign_in(workspace, "invalid_link", link="")
    sign_in(workspace, "invalid_field")
    sign_in(workspace, "forbidden", key=backend(workspace).key)
    unused = link(workspace, user="ann")
    workspace.using(unused).get("features", expect="session_ended")
    cookie = browser(workspace, link=unused).headers["Cookie"].split("=")[1]
    sign_in(workspace, "invalid_link", link=cookie)
    workspace.using(cookie).get("features", expect="forbidden")


def test_a_link_works_once_and_not_after_its_time(workspace):
    once, brief = link(workspace, user="ann"), link(workspace, user="ann", expires_in_s=0.001)
    due = time.time() + 0.002
    assert sign_in(workspace, link=once)["user"] == "ann"
    sign_in(workspace, "invalid_link", link=once)
    wait_for(lambda: time.time() > due, "the link to expire")
    sign_in(workspace, "invalid_link", link=brief)


@pytest.mark.parametrize("other", ['a={"x":1}; ', "a=b c; ", "a=b,c; ", "a; ", "a=b;"])
def test_other_sites_cookies_do_not_hide_the_sign_in(workspace, other):
    ann = browser(workspace, link=link(workspace, user="ann"))
    ann.headers["Cookie"] = other + ann.headers["Cookie"]
    assert ann.get("/v1/session")["user"] == "ann"


def test_a_sign_in_ends_after_twelve_hours(daemon, workspace):
    ann = browser(workspace, link=link(workspace, user="ann"))
    age = "UPDATE sessions SET expires_at = expires_at - ? * 60000 WHERE workspace = ?"
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "data/alcove.db", timeout=30)) as db:
        for minutes, outcome in ((11 * 60 + 50, None), (10, "session_ended")):
            with db:
                db.execute(age, (minutes, workspace.workspace))
            ann.get("features", expect=outcome)


def test_one_link_too_many_ends_that_users_oldest(workspace):
    other = link(workspace, user="bob")
    oldest, second, *_ = (link(workspace, user="ann") for _ in range(1001))
    sign_in(workspace, "invalid_link", link=oldest)
    assert [sign_in(workspace, link=it)["user"] for it in (second, other)] == ["ann", "bob"]


@pytest.mark.parametrize("granted", [None, "workspace_admin", "system_admin"])
def test_a_back_end_gives_no_role_above_its_grant(workspace, granted):
    minter = backend(workspace, sign_in_role=granted, workspace=None)
    roles_by_rank = ["member", "workspace_admin", "system_admin"]
    for rank, role in enumerate(roles_by_rank):
        if rank <= roles_by_rank.index(granted or "member"):
            assert sign_in(workspace, link=link(minter, user="ann", role=role))["role"] == role
        else:
            minter.post("sign-in-links", {"user": "ann", "role": role}, expect="role_not_granted")
    assert minter.post("sign-in-links", {}, expect=400)["field"] == "user"
    minter.acting("ann").post("sign-in-links", {"user": "bob"}, expect="forbidden")


@pytest.mark.parametrize("role", ["backend", "workspace_admin"])
def test_a_key_of_one_workspace_cannot_be_granted_the_system(workspace, role):
    wanted = {"role": role, "workspace": workspace.workspace, "sign_in_role": "system_admin"}
    assert workspace.post("/v1/keys", wanted, expect=400)["field"] == "sign_in_role"


def test_a_link_keeps_the_channel_that_it_was_made_on(workspace):
    minter = backend(workspace)
    visitor = browser(workspace, link=link(minter.acting("ann", "widget")))
    Conversation(visitor.acting(channel="account")).run("true", expect="channel_not_allowed")
    assert browser(workspace, link=link(minter, user="ann")).get("dry-run")["allowed"]


@pytest.mark.parametrize("gone", ["key", "user"])
def test_sign_ins_and_links_end_with_their_key_and_their_user(workspace, gone):
    made = workspace.post("/v1/keys", {"role": "backend", "workspace": workspace.workspace})
    minter = workspace.using(made["key"])
    ann, unused = browser(workspace, link=link(minter, user="ann")), link(minter, user="ann")
    ann.get("features")
    workspace.delete({"key": f"/v1/keys/{made['id']}", "user": "users/ann"}[gone])
    ann.get("features", expect="session_ended")
    sign_in(workspace, "invalid_link", link=unused)


@pytest.mark.parametrize(
    "headers",
    [
        {},
        PAGE | {"Sec-Fetch-Site": "cross-site"},
        PAGE | {"Sec-Fetch-Site": "same-site"},
        PAGE | {"Origin": "http://elsewhere.test"},
        PAGE | {"Origin": "null"},
    ],
)
def test_a_request_from_another_origin_is_refused(daemon, workspace, headers):
    admin = browser(workspace, key=workspace.key)
    admin.patch("features", {}, headers={"Origin": daemon.url})
    del admin.headers["Alcove-Page"]
    admin.get("features", headers={"Sec-Fetch-Site": "same-origin"})
    admin.patch("features", {"run_code": False}, headers=headers, expect="cross_site_request")
    admin.get("features", headers=headers, expect="cross_site_request" if headers else None)
    sign_in(workspace, "cross_site_request", headers, key=workspace.key)
    assert workspace.get("features")["run_code"]


def test_a_panels_token_reaches_one_conversation_until_that_is_deleted(workspace):
    minter = backend(workspace)
    other = Conversation(minter.acting("ann"))
    other.put("", {})
    client = browser(workspace, link=link(minter, user="ann", conversation="chat"))
    assert "Cookie" not in client.headers
    panel = Conversation(client, "chat")
    assert panel.sh("echo hello") == "hello\n"
    assert panel.get("")["user"] == "ann"
    for path in (other.base, f"{other.base}/runs", "conversations", "users/ann/secrets"):
        client.get(path, expect="forbidden")
    for method, path in (("PATCH", ""), ("DELETE", ""), ("POST", "fork"), ("POST", "links")):
        panel.request(method, path, {}, expect="forbidden")
    as_cookie = {"Cookie": f"alcove_session={client.key}"}
    client.using(None).get("conversations", headers=as_cookie, expect="forbidden")
    workspace.delete("conversations/chat")
    panel.get("runs", expect="session_ended")


def test_the_audit_has_links_and_sign_ins_but_nothing_keeps_their_secrets(daemon, workspace):
    secret = link(backend(workspace), user="ann")
    ann = browser(workspace, link=secret)
    assert files_holding(daemon.state_dir / "data", [secret, ann.headers["Cookie"][-64:]]) == []
    ann.delete("/v1/session")
    left, came, made = workspace.items("audit")[:3]
    assert [(it["action"], it["role"], it["user"]) for it in (made, came, left)] == [
        ("session.link", "backend", None),
        ("session.sign_in", "member", "ann"),
        ("session.sign_out", "member", "ann"),
    ]
    assert (made["key"], made["target"]) == (came["key"], came["target"])


def test_behind_tls_the_cookie_is_secure_and_only_the_panel_can_be_framed(new_daemon):
    config = 'public_url = "https://alcove.test"\n[http]\norigins = ["https://chat.test"]'
    admin = new_daemon(config).admin.within("default")
    url = admin.post("sign-in-links", {"user": "ann"})["url"]
    assert url.startswith("https://alcove.test/ui/#/sign-in/")
    cookie = sign_in(admin, key=admin.key).headers["Set-Cookie"]
    assert cookie.startswith("__Host-") and cookie.endswith("; Secure")
    browser(admin, key=admin.key).get("features", headers={"Origin": "https://alcove.test"})
    pages, panel = (
        admin.get(it).headers["Content-Security-Policy"] for it in ("/ui/", "/ui/panel")
    )
    assert pages.endswith("frame-ancestors 'none'") and "unsafe" not in pages + panel
    assert panel.endswith("frame-ancestors 'self' https://chat.test")


def test_the_templates_are_listed_for_the_pages_to_offer(daemon):
    templates = {it["name"]: it["about"] for it in daemon.admin.get("/v1/templates")["items"]}
    assert "pandas" in templates["standard"]


def test_the_pages_need_no_key_and_are_kept_until_they_change(daemon):
    stranger = daemon.admin.using(None)
    assert stranger.get("/", expect=302).headers["Location"] == "/ui/"
    tag = stranger.get("/ui/app.js").headers["ETag"]
    stranger.get("/ui/app.js", headers={"If-None-Match": tag}, expect=304)
    stranger.get("/ui/app.css", headers={"If-None-Match": tag}, expect=200)
    stranger.get("/ui/package.json", expect=404)
    assert b"Mozilla Public License" in stranger.get("/ui/licences.txt").body
