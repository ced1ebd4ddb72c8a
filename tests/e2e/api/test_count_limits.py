"""How many of a thing there may be. Each limit is reached for real, and then room is made."""


def test_a_conversation_has_at_most_2000_attachments(conversation):
    for number in range(2000):
        conversation.put(f"attachments/{number}", data=b"")
    refusal = conversation.put("attachments/more", data=b"a", expect="too_many_attachments")
    assert "2000" in refusal["detail"]
    conversation.put("attachments/0", data=b"replaced", expect=200)
    conversation.delete("attachments/1")
    conversation.put("attachments/more", data=b"a", expect=201)
    assert conversation.sh("cat uploads/0; ls uploads | wc -l") == "replaced2000\n"


def test_a_conversation_has_at_most_1000_links(workspace, conversation):
    request = {"path": "report.txt"}
    conversation.put("files/report.txt", data=b"a")
    links = [conversation.post("links", request) for _ in range(1000)]
    assert "1000" in conversation.post("links", request, expect="too_many_links")["detail"]
    assert workspace.using(None).get(links[0]["url"]).body == b"a"
    conversation.delete(f"links/{links[0]['id']}")
    conversation.post("links", request, expect=201)


def test_a_folder_of_more_than_100000_entries_is_not_listed(conversation):
    fill = """import os
os.mkdir("many")
for number in range(100001):
    if number % 50000 == 0:
        open(first := f"many/{number}", "w").close()
    else:
        os.link(first, f"many/{number}")"""
    assert conversation.python(fill)["status"] == "succeeded"
    assert "100000" in conversation.get("files/many", expect="folder_too_large")["detail"]
    conversation.delete("files/many/1")
    page = conversation.get("files/many", query={"limit": 2})
    assert [item["name"] for item in page["items"]] == ["0", "10"]


def test_a_catalogue_has_at_most_5000_skills(new_daemon):
    workspace = new_daemon().new_workspace()

    def add(name, description="Any.", **options):
        return workspace.post("skills", {"name": name, "description": description}, **options)

    for number in range(5000):
        add(f"skill-{number}")
    assert "5000" in add("more", expect="too_many_skills")["detail"]
    assert add("skill-0", "Changed.")["version"] == 2
    workspace.delete("skills/skill-1")
    add("more", expect=201)
