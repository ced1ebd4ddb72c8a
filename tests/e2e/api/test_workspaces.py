"""Workspaces, and the conventions of editing that all resources share."""

import concurrent.futures
import uuid

import pytest
from support import quote

pytestmark = pytest.mark.threads


def test_the_first_start_makes_the_workspace_default(new_daemon):
    assert [item["id"] for item in new_daemon().admin.items("/v1/workspaces")] == ["default"]


@pytest.mark.parametrize("name", ["auth0|123", "a/b", "../x", "50% + ?#", "Ünï 会社 😀", "é" * 128])
def test_an_id_is_any_printable_text(workspace, name):
    assert workspace.put(f"agents/{quote(name)}", {}, expect=201)["id"] == name
    assert [agent["id"] for agent in workspace.items("agents")] == [name]


@pytest.mark.parametrize(
    "raw", [".", "..", "%2e%2E", "a%00b", "a%0Ab", "%C3", "%", "%zz", "x" * 257]
)
def test_any_other_id_is_refused_by_name(workspace, raw):
    assert workspace.put(f"agents/{raw}", {}, expect=400)["field"] == "agent"
    assert workspace.items("agents") == []


def test_a_missing_workspace_is_not_made_by_using_it(daemon):
    nowhere = daemon.admin.within("nowhere")
    nowhere.get("", expect="workspace_not_found")
    nowhere.patch("", {}, expect="workspace_not_found")
    nowhere.put("agents/a", {}, expect="workspace_not_found")


def test_a_back_end_makes_workspaces_only_if_it_spans_them_all(workspace):
    spanning = workspace.using(workspace.post("/v1/keys", {"role": "backend"})["key"])
    name = uuid.uuid4().hex
    workspace.as_role("backend").within(name).put("", {}, expect="workspace_not_found")
    workspace.as_role("backend").put("", {"name": "Mine"}, expect="forbidden")
    assert spanning.within(name).put("", {"name": "Sales"}, expect=201)["name"] == "Sales"


def test_a_back_end_can_neither_see_nor_undo_the_administrators_override(workspace):
    spanning = workspace.using(workspace.post("/v1/keys", {"role": "backend"})["key"])
    workspace.patch("", {"run_code": False})
    for value in (True, None):
        assert spanning.patch("", {"run_code": value}, expect=403)["field"] == "run_code"
    assert set(spanning.put("", {"name": "Sales"}).json) == {"id", "name", "created_at"}
    assert workspace.get()["run_code"] is False


def test_a_key_lists_only_the_workspaces_that_it_may_see(workspace):
    def seen_by(client):
        return {item["id"] for item in client.items("/v1/workspaces")}

    assert seen_by(workspace) >= {"default", workspace.workspace}
    assert seen_by(workspace.as_role("member", "ann")) == {workspace.workspace}


def test_a_list_comes_in_pages(workspace):
    names = [f"agent {number}" for number in range(6)]
    for name in names:
        workspace.put(f"agents/{quote(name)}", {})
    first = workspace.get("agents", query={"limit": 4})
    assert [agent["id"] for agent in first["items"]] == names[:4]
    assert [agent["id"] for agent in workspace.items("agents", limit=2)] == names
    assert workspace.get("agents", query={"limit": 6})["next_cursor"] is None
    for query in ({"limit": 0}, {"limit": 1001}, {"limit": "ten"}, {"cursor": "?"}):
        assert workspace.get("agents", query=query, expect=400)["field"] in query


def test_if_match_guards_an_edit_and_a_deletion(workspace):
    agent = workspace.at("agents/a")
    agent.put("", {}, headers={"If-Match": "*"}, expect=412)
    first = agent.put("", {}, headers={"If-None-Match": "*"}).headers["ETag"]
    agent.put("", {}, headers={"If-None-Match": "*"}, expect=412)
    assert agent.get().headers["ETag"] == first

    second = agent.patch("", {"name": "new"}, headers={"If-Match": first}).headers["ETag"]
    agent.patch("", {"name": "lost"}, headers={"If-Match": first}, expect="precondition_failed")
    agent.delete("", headers={"If-Match": first}, expect=412)
    assert agent.get()["name"] == "new"
    agent.delete("", headers={"If-Match": second})


def test_of_simultaneous_guarded_edits_one_wins(workspace):
    guard = {"If-Match": workspace.put("agents/a", {}).headers["ETag"]}

    def rename(number):
        return workspace.patch("agents/a", {"name": str(number)}, headers=guard, expect=...).status

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(rename, range(8))) == [200] + [412] * 7


def test_simultaneous_patches_lose_nothing(workspace):
    workspace.put("configs/c", {})
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: workspace.patch("configs/c", {"env": {f"V{n}": ""}}), range(32)))
    assert len(workspace.get("configs/c")["env"]) == 32


def test_what_was_acknowledged_survives_a_kill(new_daemon):
    daemon = new_daemon()
    workspace = daemon.new_workspace()
    config = workspace.put("configs/c", {"timeout_s": 7.5}).json
    backend = workspace.as_role("backend")
    daemon.kill()
    daemon.start()
    assert workspace.get("configs/c").json == config
    backend.get("agents")
