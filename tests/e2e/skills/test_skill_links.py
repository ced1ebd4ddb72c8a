"""Adding skills by their links, from stand-ins for the sites that publish them."""

import json
import subprocess
import urllib.parse

import pytest
from support.net.internet import PRIVATE
from support.skills.bundles import paths_of, skill_md, tar_of, warnings_of, zip_of

pytestmark = pytest.mark.usefixtures("internet")

FILES = {
    "README.md": "Two skills.\n",
    "common/lib.py": "shared = 1\n",
    "skills/pdf/SKILL.md": skill_md("pdf"),
    "skills/pdf/scripts/fill.py": "print(1)\n",
    "skills/Tabellen prüfen/SKILL.md": skill_md("xlsx"),
}
PDF = ["SKILL.md", "lib.py", "scripts/fill.py"]


class Repository:
    """`main` has FILES, and `feature/new` one file more."""

    def __init__(self, folder):
        self.folder = folder
        for path, text in FILES.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        (folder / "skills/pdf/lib.py").symlink_to("../../common/lib.py")
        self.git("init", "-b", "main")
        self.commit()
        self.git("switch", "-c", "feature/new")
        (folder / "skills/pdf/new.md").write_text("New.\n")
        self.commit()
        self.git("switch", "main")

    def git(self, *arguments, check=True):
        who = ["-c", "user.name=Test", "-c", "user.email=test@allowed.test"]
        command = ["git", "-C", self.folder, *who, *arguments]
        return subprocess.run(command, check=check, capture_output=True).stdout

    def commit(self):
        self.git("add", ".")
        self.git("commit", "--no-gpg-sign", "-m", "Change")

    def send(self, request, ref):
        archive = ref and self.git("archive", "--format=zip", "--prefix=kit-1/", ref, check=False)
        request.reply(archive or b"Not Found", 200 if archive else 404)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return Repository(tmp_path_factory.mktemp("kit"))


@pytest.fixture(autouse=True)
def sites(internet, repository):
    def github(request):
        _, found, ref = request.path.partition("/ann/kit/archive/")
        place = f"https://codeload.github.com/{ref.removesuffix('.zip') if found else ''}"
        request.reply(b"", 302, {"Location": place})

    def gitlab(request):
        found = request.url.path == "/api/v4/projects/team%2Fai%2Fkit/repository/archive.zip"
        repository.send(request, found and request.query["sha"])

    def clawhub(request):
        if request.query == {"slug": "weather", "ownerHandle": "ann"}:
            return request.reply(zip_of({"SKILL.md": "Ask the sky.\n", "_meta.json": "{}"}))
        commit = repository.git("rev-parse", "feature/new").decode().strip()
        handoff = {"repo": "ann/kit", "commit": commit, "archiveUrl": "https://denied.test/a.zip"}
        known = request.query["slug"] == "pdf"
        request.reply(json.dumps(handoff | {"path": "skills/pdf"} if known else {}).encode())

    def files(request):
        contents = {
            "/kit.tar.gz": tar_of({"tool/SKILL.md": skill_md("tool")}),
            "/skills/lone/SKILL.md": b"# Alone\n\nNo front matter.\n",
        }
        request.reply(contents.get(request.url.path, b"<html>Sign in</html>"))

    ours = {
        "github.com": github,
        "codeload.github.com": lambda r: repository.send(r, urllib.parse.unquote(r.path[1:])),
        "gitlab.com": gitlab,
        "code.allowed.test": gitlab,
        "clawhub.ai": clawhub,
        "files.allowed.test": files,
        "files.private.test": files,
    }
    internet.site.published.update(ours)
    yield
    for host in ours:
        del internet.site.published[host]


def add(workspace, url, expect=201, **more):
    return workspace.post("skills", {"url": url} | more, expect=expect)


@pytest.mark.parametrize(
    "url",
    [
        "https://github.com/ann/kit/tree/main/skills/pdf",
        "https://github.com/ann/kit/blob/main/skills/pdf/SKILL.md?plain=1#L3",
        "https://raw.githubusercontent.com/ann/kit/refs/heads/main/skills/pdf/SKILL.md",
        "https://gitlab.com/team/ai/kit/-/tree/main/skills/pdf?ref_type=heads",
        "https://gitlab.com/team/ai/kit/-/blob/main/skills/pdf/SKILL.md",
        "https://code.allowed.test/team/ai/kit/-/tree/main/skills/pdf",
        "https://skills.sh/ann/kit/pdf",
    ],
)
def test_a_link_to_one_skill_gives_its_whole_folder(workspace, url):
    added = add(workspace, url)
    assert (added["name"], added["source"]) == ("pdf", url.partition("?")[0])
    assert paths_of(workspace, "pdf") == PDF
    assert workspace.get("skills/pdf/files/lib.py").body == b"shared = 1\n"


@pytest.mark.parametrize("url", [" github.com/ann/kit.git\n", "https://gitlab.com/team/ai/kit"])
def test_a_repository_offers_its_skills(workspace, url):
    choices = add(workspace, url, expect="skill_choice_required")["choices"]
    assert {c["name"]: c["path"] for c in choices} == {
        "pdf": "skills/pdf",
        "xlsx": "skills/Tabellen prüfen",
    }
    for choice in choices:
        assert add(workspace, url, skill=choice["path"])["name"] == choice["name"]


@pytest.mark.parametrize("tree", ["github.com/ann/kit/tree", "gitlab.com/team/ai/kit/-/tree"])
def test_a_branch_may_have_a_slash_and_a_change_on_it_is_a_new_version(workspace, tree):
    add(workspace, f"{tree}/main/skills/pdf")
    add(workspace, f"{tree}/main/skills/pdf", expect=200)
    assert add(workspace, f"{tree}/feature/new/skills/pdf")["version"] == 2
    assert "new.md" in paths_of(workspace, "pdf")
    assert add(workspace, f"{tree}/main/skills/Tabellen%20pr%C3%BCfen")["name"] == "xlsx"


def test_a_page_of_clawhub_gives_its_zip_or_the_commit_that_it_points_to(workspace):
    assert add(workspace, "https://clawhub.ai/ann/skills/weather")["name"] == "weather"
    add(workspace, "https://clawhub.ai/ann/weather", expect=200)
    add(workspace, "https://clawhub.ai/skills/pdf")
    assert "new.md" in paths_of(workspace, "pdf")


def test_a_direct_link_is_recorded_without_its_login_and_query(workspace):
    added = add(workspace, "https://ann:hunter2@files.allowed.test/kit.tar.gz?token=hunter2")
    assert (added["name"], added["source"]) == ("tool", "https://files.allowed.test/kit.tar.gz")
    assert "hunter2" not in json.dumps(workspace.items("audit"))
    lone = add(workspace, "http://files.allowed.test/skills/lone/SKILL.md")
    assert lone["name"] == "lone" and "lone_file" in warnings_of(lone)


@pytest.mark.parametrize(
    "url, code, words",
    [
        ("https://github.com/ann/secret", "egress_failed", "not public"),
        ("https://github.com/ann/kit/tree/gone/skills/pdf", "egress_failed", "nothing at the link"),
        ("https://github.com/ann/kit/tree/main/common", "no_skill", '"common"'),
        ("https://github.com/ann", "invalid_field", "no skill can be fetched"),
        ("https://skills.sh/ann/kit/docx", "skill_choice_required", '"docx"'),
        ("https://clawhub.ai/ann/odd", "no_skill", "neither"),
        ("https://files.allowed.test/page", "invalid_archive", "neither"),
        ("ftp://files.allowed.test/kit.tar.gz", "invalid_field", "http or https"),
    ],
)
def test_a_link_that_gives_no_skill_says_why(workspace, url, code, words):
    assert words in add(workspace, url, expect=code)["detail"]
    assert workspace.items("skills") == []


def test_links_obey_the_pull_policy(internet, daemon_with):
    daemon = daemon_with(ca_file=str(internet.ca_file))
    workspace = daemon.new_workspace()
    inside = "http://files.private.test/kit.tar.gz"
    add(workspace, inside, expect="egress_denied")
    add(workspace, f"http://allowed.test/redirect?to={inside}", expect="egress_denied")
    assert f"{PRIVATE}:80" not in internet.arrivals("tcp")

    policy = {"default": "deny", "allow": ["files.private.test", "github.com"]}
    daemon.admin.patch("/v1/settings", {"pull_network": policy})
    add(workspace, inside)
    refusal = add(workspace, "https://skills.sh/ann/kit/pdf", expect="egress_denied")
    assert "codeload.github.com" in refusal["detail"]
    assert add(workspace, inside, expect=400, name="both")["field"] == "name"
