"""The commands of the guides in docs/ work as they are printed."""

import re
import subprocess

import PIL.Image
from support import ROOT


def examples_in(path):
    return re.findall(r"(?ms)^```sh\n(.*?)^```", path.read_text())


def follow(guide, daemon, key, folder):
    # The first block only sets URL and KEY.
    return run_examples("".join(examples_in(ROOT / "docs" / guide)[1:]), daemon, key, folder)


def run_examples(script, daemon, key, folder):
    """Gives what they print."""
    done = subprocess.run(
        ["bash", "--posix", "-exo", "pipefail", "-c", script],
        env={"PATH": "/usr/bin:/bin", "URL": daemon.url, "KEY": key},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout


def test_every_example_for_administrators_succeeds(new_daemon, tmp_path):
    daemon = new_daemon()
    printed = follow("administration.md", daemon, daemon.admin.key, tmp_path)
    assert '"code":"channel_not_allowed"' in printed
    assert "agent.create" in (tmp_path / "audit.csv").read_text()


def test_every_example_of_the_lifecycle_succeeds(new_daemon, tmp_path):
    daemon = new_daemon("pool_size = 0")
    printed = follow("lifecycle.md", daemon, daemon.admin.key, tmp_path)
    assert printed.count(r'"stdout":"first\n"') == 2 and '"code":"rolled_back"' in printed
    assert '"state":"paused"' in printed and '"limit":50}' in printed


def test_every_example_for_back_ends_succeeds(new_daemon, tmp_path):
    daemon = new_daemon()
    workspace = daemon.admin.within("default")
    printed = follow("back-end.md", daemon, workspace.as_role("backend").key, tmp_path)
    assert {r["outcome"] for r in workspace.items("audit", kind="command")} == {
        "succeeded",
        "cancelled",
    }
    assert printed.count(r'"stdout":"once\n"') == 2 and "event: result" in printed
    assert (tmp_path / "a.txt").read_text() == "hello\n"
    assert PIL.Image.open(tmp_path / "chart.png").format == "PNG"


def test_every_example_of_terminals_and_previews_succeeds(new_daemon, tmp_path):
    daemon = new_daemon("pool_size = 0")
    printed = follow("terminal-and-previews.md", daemon, daemon.admin.key, tmp_path)
    assert '"connections":0' in printed and printed.endswith("hello\n")


def test_every_example_of_the_catalogue_succeeds(new_daemon, tmp_path):
    daemon = new_daemon()
    assert "Say hello." in follow("skills.md", daemon, daemon.admin.key, tmp_path)
    greet, counter = daemon.admin.within("default").items("skills")
    assert greet["keys"][0]["name"] == "GREETING"
    assert (counter["name"], counter["scripts"][0]["path"]) == ("word-counter", "scripts/count.py")


def test_every_example_of_installing_succeeds(new_daemon, tmp_path):
    daemon = new_daemon()
    printed = follow("installing-skills.md", daemon, daemon.admin.key, tmp_path)
    assert printed.count("b94d27b9934d3e08a52e52d7da7dabfac484efe37a5380ee9088f7ace2efcde9") == 2
    assert "==> Ready" in printed and "Give the script" in printed
