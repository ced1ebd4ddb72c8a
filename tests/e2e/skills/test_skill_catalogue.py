"""The catalogue: adding, versions, files, the choice among several skills, and forms."""

import concurrent.futures

import pytest
from support import quote, wait_for
from support.skills.bundles import add_skill, paths_of, skill_md, tar_of, warnings_of

pytestmark = pytest.mark.threads


def test_a_zip_is_added_and_its_files_can_be_viewed(workspace):
    files = {"SKILL.md": skill_md("pdf"), "assets/a.bin": bytes(range(256)) * 2000, "x.py": "1\n"}
    added = add_skill(workspace, {f"pdf/{path}": data for path, data in files.items()}, expect=201)
    assert (added["name"], added["version"], added["warnings"]) == ("pdf", 1, [])
    assert added["description"] == "Use it for pdf."
    assert workspace.items("skills") == [added.json] == [workspace.get("skills/pdf").json]
    assert paths_of(workspace, "pdf", limit=1) == list(files)
    for path, data in files.items():
        expected = data if isinstance(data, bytes) else data.encode()
        assert workspace.get(f"skills/pdf/files/{path}").body == expected
    workspace.get("skills/pdf/files/assets", expect="file_not_found")


def test_a_form_becomes_an_ordinary_skill(workspace):
    argument = {"name": "text", "type": "string", "description": "What to hash.", "required": True}
    script = {"name": "Hash text", "code": "print(1)", "description": "Hashes it."}
    added = workspace.post(
        "skills",
        {
            "name": "Text Hasher (v2)",
            "description": "When a hash is needed.",
            "instructions": "Run the script.",
            "scripts": [script | {"arguments": [argument]}],
            "keys": [{"name": "SALT", "description": "Any text."}],
        },
    )
    assert (added["name"], added["title"]) == ("text-hasher-v2", "Text Hasher (v2)")
    assert added["warnings"] == []
    assert added["scripts"] == [
        {
            "path": "scripts/hash-text.py",
            "language": "python",
            "description": "Hashes it.",
            "arguments": [argument],
        }
    ]
    assert added["keys"] == [
        {"name": "SALT", "required": True, "description": "Any text.", "source": "declared"}
    ]
    text = workspace.get("skills/text-hasher-v2/files/SKILL.md").body.decode()
    assert "Run the script." in text and "- `text` (string, required): What to hash." in text


def test_a_form_keeps_any_words_as_text(workspace):
    words = 'a: "b" \\n #c\n---\n- {d}\t\u2028 😀 *e &f'
    script = {"name": "Größe prüfen", "language": "bash", "code": "wc\r\n", "description": words}
    form = {"name": "周报 — Ann’s “Übersicht”", "description": words, "scripts": [script]}
    added = workspace.post("skills", form | {"files": {"requirements.txt": "six\n"}})
    assert (added["name"], added["title"]) == ("周报-anns-übersicht", form["name"])
    assert added["description"] == added["scripts"][0]["description"] == words
    name = quote(added["name"])
    assert paths_of(workspace, name) == ["SKILL.md", "requirements.txt", "scripts/größe-prüfen.sh"]
    assert workspace.post("skills", {"name": "🎉", "description": "d"})["name"].startswith("skill-")


FORM = {"name": "n", "description": "d"}
SCRIPT = {"name": "a", "code": "1"}


@pytest.mark.parametrize(
    "body, field",
    [
        ({}, "name"),
        (FORM | {"name": " "}, "name"),
        ({"name": "n"}, "description"),
        (FORM | {"colour": "red"}, "colour"),
        (FORM | {"skill": "other"}, "skill"),
        (FORM | {"scripts": [SCRIPT, SCRIPT | {"name": "a.py"}]}, "scripts"),
        (FORM | {"scripts": [SCRIPT | {"name": "../../a.py"}]}, "scripts"),
        (FORM | {"files": {"skill.md": "x"}}, "files"),
        (FORM | {"keys": [{"name": "LD_PRELOAD"}]}, "keys.0.name"),
        (FORM | {"packages": ["jq; id"]}, "packages.0"),
    ],
)
def test_a_form_with_a_fault_names_the_field(workspace, body, field):
    assert workspace.post("skills", body, expect=400)["field"] == field
    assert workspace.items("skills") == []


def test_only_a_change_makes_a_new_version(workspace):
    files = {"SKILL.md": skill_md("notes"), "a.txt": "one"}
    first = add_skill(workspace, files, expect=201)
    repacked = tar_of({f"notes/{path}": files[path] for path in reversed(files)})
    assert add_skill(workspace, repacked, expect=200).json == first.json
    assert add_skill(workspace, files | {"a.txt": "two"}, expect=201)["version"] == 2
    assert add_skill(workspace, files, expect=201)["hash"] == first["hash"]
    add_skill(workspace, files, headers={"If-None-Match": "*"}, expect="already_exists")

    assert [v["version"] for v in workspace.items("skills/notes/versions", limit=2)] == [3, 2, 1]
    assert workspace.get("skills/notes", query={"version": 1}).json == first.json
    assert workspace.get("skills/notes/files/a.txt", query={"version": 2}).body == b"two"
    workspace.get("skills/notes/files", query={"version": 4}, expect="skill_not_found")
    assert [r["action"] for r in workspace.items("audit")].count("skill.add") == 3


def test_a_version_from_another_source_is_pointed_out(workspace):
    add_skill(workspace, {"SKILL.md": skill_md("n")})
    assert warnings_of(workspace.post("skills", FORM)) == {"other_source"}


def test_additions_at_the_same_time_get_a_version_each(workspace):
    def add(number):
        return add_skill(workspace, {"SKILL.md": skill_md("raced", body=str(number))})["version"]

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(add, range(8))) == list(range(1, 9))


def test_a_catalogue_is_its_workspaces_alone(daemon, workspace):
    other = daemon.new_workspace()
    add_skill(workspace.as_role("workspace_admin"), {"SKILL.md": skill_md("ours")})
    assert other.items("skills") == []
    other.get("skills/ours/files/SKILL.md", expect="skill_not_found")
    other.delete("skills/ours", expect="skill_not_found")
    assert add_skill(other, {"SKILL.md": skill_md("ours", body="Theirs.")})["version"] == 1


def test_bundles_outlive_a_restart_and_go_with_their_skill_or_workspace(new_daemon):
    daemon = new_daemon()
    workspace = daemon.new_workspace()
    for name, body in ("a", "1"), ("a", "2"), ("a", "2"), ("b", "1"):
        add_skill(workspace, {"SKILL.md": skill_md(name, body=body)})
    daemon.stop()
    daemon.start()
    workspace.delete("skills/a")
    blobs = daemon.state_dir / "data" / "blobs"
    wait_for(lambda: len(list(blobs.iterdir())) == 1, "the bundles of a to go")
    assert workspace.get("skills/b/files/SKILL.md").body.decode() == skill_md("b", body="1")
    workspace.delete("")
    wait_for(lambda: not list(blobs.iterdir()), "the bundle of b to go")


SEVERAL = {
    "kit/README.md": "Three skills.",
    "kit/skills/pdf/SKILL.md": skill_md("pdf"),
    "kit/skills/pdf/forms.md": "Forms.",
    "kit/skills/sheets/SKILL.md": skill_md("xlsx"),
    "kit/.claude/skills/pdf/SKILL.md": skill_md("pdf", body="A copy."),
    "kit/node_modules/x/SKILL.md": skill_md("vendored"),
}


def test_a_source_with_several_skills_offers_the_choice(workspace):
    offer = add_skill(workspace, SEVERAL, expect="skill_choice_required")
    assert [(c["name"], c["path"], c["description"]) for c in offer["choices"]] == [
        ("pdf", "kit/.claude/skills/pdf", "Use it for pdf."),
        ("pdf", "kit/skills/pdf", "Use it for pdf."),
        ("xlsx", "kit/skills/sheets", "Use it for xlsx."),
    ]
    wrong = add_skill(workspace, SEVERAL, query={"skill": "docx"}, expect="skill_choice_required")
    assert wrong["choices"] == offer["choices"] and workspace.items("skills") == []

    for wish in "xlsx", "Sheets", "kit/skills/sheets/":
        assert add_skill(workspace, SEVERAL, query={"skill": wish})["name"] == "xlsx"
    add_skill(workspace, SEVERAL, query={"skill": "pdf"})
    assert paths_of(workspace, "pdf") == ["SKILL.md", "forms.md"]


def test_a_skill_within_a_skill_is_mentioned_and_can_be_chosen(workspace):
    files = {"SKILL.md": skill_md("outer"), "extras/inner/SKILL.md": skill_md("inner")}
    outer = add_skill(workspace, files)
    assert (outer["name"], warnings_of(outer)) == ("outer", {"nested_skill"})
    assert add_skill(workspace, files, query={"skill": "inner"})["file_count"] == 1


def keys_of(skill, member="keys"):
    return {key["name"]: key["required"] for key in skill[member]}


DECLARING = """\
metadata:
  any-name:
    requires: {env: [API_KEY, PATH]}
    primaryEnv: MAIN_KEY
    envVars:
      - {name: REGION, required: false, description: Where it is.}
      - {name: API_KEY, description: From the console.}
      - name: ld_preload
"""


def test_keys_are_declared_under_any_name_and_steering_ones_are_refused(workspace):
    added = add_skill(workspace, {"SKILL.md": skill_md("k", DECLARING)})
    assert keys_of(added) == {"API_KEY": True, "MAIN_KEY": False, "REGION": False}
    assert [key["description"] for key in added["keys"]] == [
        "From the console.",
        "",
        "Where it is.",
    ]
    refusals = [w["detail"] for w in added["warnings"] if w["code"] == "key_refused"]
    assert len(refusals) == 2 and "PATH" in refusals[0] and "steers" in refusals[1]


def test_what_scripts_read_is_suggested_until_an_administrator_declares_it(workspace):
    files = {
        "SKILL.md": skill_md("k", "metadata: {x: {requires: {env: [KNOWN]}}}\n"),
        "a.py": "import os\nos.environ['PY_KEY'], os.getenv('KNOWN'), os.getenv('HOME')\n",
        "b.js": "fetch(process.env.JS_URL)\n",
        "c.sh": 'OUT=x\ncurl -H "Key: ${SH_TOKEN}" >"$OUT"\n',
    }
    added = add_skill(workspace, files)
    assert list(keys_of(added, "suggested_keys")) == ["PY_KEY", "JS_URL", "SH_TOKEN"]

    own = [{"name": "PY_KEY", "description": "Ask Ann."}, {"name": "KNOWN", "required": False}]
    edited = workspace.patch("skills/k", {"keys": own})
    assert keys_of(edited) == {"KNOWN": False, "PY_KEY": True}
    assert list(keys_of(edited, "suggested_keys")) == ["JS_URL", "SH_TOKEN"]
    for name in "PATH", "NODE_OPTIONS", "1A", "A=B":
        workspace.patch("skills/k", {"keys": [{"name": name}]}, expect="invalid_field")
    assert add_skill(workspace, files | {"new.txt": ""})["keys"] == edited["keys"]
    assert workspace.patch("skills/k", {})["keys"] == edited["keys"]
    assert workspace.patch("skills/k", {"keys": None})["keys"] == added["keys"]
