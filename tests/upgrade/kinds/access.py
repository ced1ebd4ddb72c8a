"""Keys, sign-ins, who made a conversation, and what removed users leave."""

import datetime
import urllib.parse

from support import Conversation, wait_for
from support.clients.previews import await_preview

from . import stored_since

PAGE = {"Alcove-Page": "1"}


def new_key(workspace, role, **fields):
    return workspace.post("/v1/keys", {"role": role, "workspace": workspace.workspace} | fields)


@stored_since("91ab6e8")
def keys_keep_their_rights(server, workspace):
    soon = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=5)
    expired = workspace.using(new_key(workspace, "backend", expires_at=soon.isoformat())["key"])
    named = {"user": "ann", "name": "Anns Schlüssel", "expires_at": "2099-01-01T00:00:00Z"}
    member = workspace.using(new_key(workspace, "member", **named)["key"])
    manager = workspace.as_role("workspace_admin")
    backend = workspace.using(new_key(workspace, "backend", sign_in_role="workspace_admin")["key"])
    printed = workspace.using(server.command("admin-key").strip())
    revoked = new_key(workspace, "backend")
    workspace.delete(f"/v1/keys/{revoked['id']}")
    removed = workspace.as_role("member", "bob")
    workspace.delete("users/bob")
    yield
    assert Conversation(member).run("true")["user"] == "ann"
    member.get("agents", expect="forbidden")
    manager.put("agents/new", {}, expect=201)
    manager.get("/v1/keys", expect="forbidden")
    backend.post("sign-in-links", {"user": "ann", "role": "workspace_admin"}, expect=201)
    backend.within("default").get("", expect="workspace_not_found")
    printed.get("/v1/keys", expect=200)
    workspace.using(server.command("admin-key").strip()).get("/v1/keys", expect=200)
    workspace.using(revoked["key"]).get("features", expect="invalid_key")
    removed.get("features", expect="invalid_key")
    wait_for(lambda: expired.get("features", expect=...).status != 200, "the key to expire")
    expired.get("features", expect="key_expired")


@stored_since("91ab6e8")
def sign_ins_go_on_and_ended_ones_stay_ended(server, workspace):
    nobody = workspace.using(None)

    def link(**wish):
        return workspace.post("sign-in-links", {"user": "ann"} | wish)["url"].rsplit("/", 1)[1]

    def sign_in(expect=None, **body):
        return nobody.post("/v1/session", body, headers=PAGE, expect=expect)

    def cookie(**body):
        return PAGE | {"Cookie": sign_in(**body).headers["Set-Cookie"].split(";")[0]}

    used, unused = link(), link(expires_in_s=3600)
    by_link, signed_out = cookie(link=used), cookie(link=link())
    by_key = cookie(key=workspace.as_role("workspace_admin", "bob").key)
    nobody.delete("/v1/session", headers=signed_out)
    panel = workspace.using(sign_in(link=link(conversation="embedded"))["token"])
    yield
    for headers, who in (by_link, ("member", "ann")), (by_key, ("workspace_admin", "bob")):
        session = nobody.get("/v1/session", headers=headers)
        assert (session["role"], session["user"]) == who
    assert nobody.get("/v1/session", headers=cookie(link=unused))["user"] == "ann"
    sign_in("invalid_link", link=used)
    nobody.get("features", headers=signed_out, expect="session_ended")
    assert Conversation(panel, "embedded").sh("echo in") == "in\n"
    Conversation(panel, "other").run("true", expect="forbidden")


@stored_since("91ab6e8")
def back_ends_keep_their_conversations_and_stay_out_of_peoples(server, workspace):
    nameless, ann = workspace.as_role("backend"), workspace.as_role("member", "ann")
    for_ann, for_bob = nameless.acting("ann"), nameless.acting("bob")
    Conversation(ann, "put").put("", {"shared": True})
    Conversation(ann, "uploaded").put("attachments/a", data=b"a")
    Conversation(nameless, "claimed").put("", {})
    Conversation(ann, "claimed").put("turns/first", {})
    Conversation(ann, "claimed").patch("", {"shared": True})
    Conversation(for_ann, "again").put("", {})
    Conversation(ann, "again").delete()
    Conversation(ann, "again").put("", {})
    Conversation(for_ann, "made").put("", {})
    Conversation(ann, "made").patch("", {"shared": True})
    Conversation(nameless, "given").put("", {"user": "ann", "shared": True})
    Conversation(nameless, "unused").put("", {"user": "ann"})
    Conversation(ann, "shared").put("", {})
    Conversation(for_ann, "shared").patch("", {"shared": True})
    Conversation(for_bob, "keyless").put("attachments/a", data=b"a")
    yield
    for name in "put", "uploaded", "claimed", "again":
        for backend in nameless, for_bob:
            Conversation(backend, name).put("attachments/b", data=b"b", expect="not_owner")
        Conversation(for_ann, name).put("attachments/b", data=b"b")
    for name in "made", "given", "shared", "keyless":
        for backend in nameless, for_bob:
            Conversation(backend, name).put("attachments/b", data=b"b")
    Conversation(nameless, "unused").put("attachments/b", data=b"b")


@stored_since("91ab6e8")
def back_ends_keep_the_conversations_of_their_panels(server, workspace):
    backend = workspace.as_role("backend")

    def sign_in(**wish):
        link = backend.post("sign-in-links", wish)["url"].rsplit("/", 1)[1]
        return backend.using(None).post("/v1/session", {"link": link}, headers=PAGE)

    for user in "ann", "bob":
        panel = workspace.using(sign_in(user=user, conversation=f"panel-{user}")["token"])
        Conversation(panel, f"panel-{user}").sh("true")
    cookie = PAGE | {"Cookie": sign_in(user="bob").headers["Set-Cookie"].split(";")[0]}
    Conversation(workspace.using(None), "taken").put("attachments/a", data=b"a", headers=cookie)
    yield
    Conversation(backend, "panel-ann").put("attachments/b", data=b"b")
    Conversation(backend, "taken").put("attachments/b", data=b"b", expect="not_owner")


@stored_since("91ab6e8")
def links_and_previews_end_with_users_removed_before_or_after(server, workspace):
    backend, anyone = workspace.as_role("backend"), workspace.using(None)
    room, cys = Conversation(backend.acting("ann")), Conversation(backend.acting("cy"), "removed")
    room.put("", {"shared": True})

    def publish(chat):
        chat.put("files/a", data=b"a")
        return urllib.parse.urlsplit(chat.post("links", {"path": "a"})["url"]).path

    def label(chat):
        chat.start("python3 -m http.server")
        return await_preview(chat, 8000).host.split(".")[0]

    anns, bobs, of_cy, cys_label = (
        publish(room),
        publish(room.acting("bob")),
        publish(cys),
        label(cys),
    )
    backend.delete("users/cy")
    later = Conversation(backend.acting("ann"))
    later.put("", {"shared": True})
    known_to_bob = label(later.acting("bob"))
    yield
    anyone.get(of_cy, expect="link_not_found")
    assert label(cys) != cys_label and label(later) == known_to_bob
    anyone.get(bobs)
    backend.delete("users/bob")
    anyone.get(bobs, expect="link_not_found")
    anyone.get(anns)
    assert await_preview(later, 8000).host.split(".")[0] != known_to_bob
