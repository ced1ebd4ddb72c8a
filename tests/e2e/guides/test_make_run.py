"""`make run`, and the lines that it prints, pasted as they are into a shell."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess

import docx
import pytest
from PIL import Image
from support import wait_for
from support.daemon import BINARY, ROOT, STOP_TIMEOUT_S
from support.net.https import Authority
from support.waiting import PATIENCE_S, RUN_TIMEOUT_S

pytestmark = pytest.mark.smoke

ENVIRONMENT = {"PATH": os.environ["PATH"]}
# Without its first step, which would install packages and build what is under test.
MAKE_RUN = ["make", "--silent", "-C", ROOT, "run", "prepare=true", f"BUILD={BINARY.parent}"]


class Terminal:
    """`make run` in a process group of its own as under a terminal."""

    def __init__(self, folder, settings):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.listen = f"127.0.0.1:{self.port}"
        templates = os.environ.get("ALCOVE_TEMPLATE_DIR")
        config = folder / "alcove.conf"
        config.write_text(
            (f"template_dir = {os.path.abspath(templates)}\n" if templates else "")
            + f"system_default.timeout_s = {RUN_TIMEOUT_S}\n{settings}"
        )
        state = folder / "it's a state"
        self.screen = folder / "screen"
        with open(self.screen, "w") as screen:
            self.process = subprocess.Popen(
                [*MAKE_RUN, f"STATE_DIR={state}", f"LISTEN={self.listen}", f"CONFIG={config}"],
                env=ENVIRONMENT,
                stdout=screen,
                stderr=screen,
                start_new_session=True,
                # A shell's background job, which the tests may be, starts with it ignored.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def lines_to_paste(self):
        shown = self.screen.read_text()
        assert self.process.poll() is None, shown
        return [line for line in shown.splitlines() if line.startswith("  ")]

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)
        assert self.process.wait(STOP_TIMEOUT_S) == -signal.SIGINT
        assert "Error" not in self.screen.read_text()
        socket.create_server(("127.0.0.1", self.port)).close()


@contextlib.contextmanager
def serving(folder, settings=""):
    made = Terminal(folder, settings)
    try:
        wait_for(made.lines_to_paste, "the lines to paste", timeout_s=4 * PATIENCE_S)
        yield made
    finally:
        if made.process.poll() is None:
            os.killpg(made.process.pid, signal.SIGTERM)
        made.process.wait()


@pytest.fixture
def terminal(tmp_path):
    with serving(tmp_path) as made:
        yield made


def paste(lines, folder, **variables):
    pasted = subprocess.run(
        ["bash", "-e"],
        input="\n".join(lines),
        cwd=folder,
        env=ENVIRONMENT | variables,
        capture_output=True,
        text=True,
    )
    assert pasted.returncode == 0, pasted.stdout + pasted.stderr
    return json.loads(pasted.stdout.splitlines()[-1])


@pytest.mark.vm
def test_the_printed_lines_give_a_chart_and_a_report(terminal, tmp_path):
    run = paste(terminal.lines_to_paste(), tmp_path)
    terminal.press_ctrl_c()

    assert (run["status"], run["stderr"]) == ("succeeded", "")
    assert {artifact["name"] for artifact in run["artifacts"]} == {"chart.png", "report.docx"}

    with Image.open(tmp_path / "chart.png") as chart:
        commonest = sorted(chart.convert("RGB").getcolors(2**24), reverse=True)[:5]
    assert len([color for _, color in commonest if len(set(color)) > 1]) == 4, "a bar for each city"

    report = docx.Document(tmp_path / "report.docx")
    assert "Revenue was 60,210.00, led by 東京." in [
        paragraph.text for paragraph in report.paragraphs
    ]
    cities = [row.cells[0].text for row in report.tables[0].rows[1:]]
    assert cities == ["東京", "São Paulo", "Lisbon", "Hà Nội"]
    assert len(report.inline_shapes) == 1


def test_with_tls_the_lines_use_it(tmp_path):
    authority = Authority(tmp_path)
    authority.install(*authority.issue("first"))
    with serving(tmp_path, authority.config) as terminal:
        run = paste(terminal.lines_to_paste(), tmp_path, CURL_CA_BUNDLE=str(authority.root))
        assert f"serving on https://{terminal.listen}" in terminal.screen.read_text()
    assert run["status"] == "succeeded"


def test_a_second_one_on_the_same_address_is_refused(terminal, tmp_path):
    second = subprocess.run(
        [*MAKE_RUN, f"STATE_DIR={tmp_path / 'other'}", f"LISTEN={terminal.listen}"],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    terminal.press_ctrl_c()

    assert (second.returncode, second.stdout) == (2, "")
    assert f"Something already serves on {terminal.listen}" in second.stderr


def test_only_missing_packages_are_installed(tmp_path):
    scripts = shutil.copytree(ROOT / "etc/scripts", tmp_path / "scripts")
    (tmp_path / "debian-packages").write_text(
        "[had]\nbash\nawk\nno-such | bash\n[lacked]\nno-such\nneither | nor\n[other]\nunused\n"
    )
    (tmp_path / "apt-get").write_text('#!/bin/sh\necho "apt-get $*"\n')
    (tmp_path / "apt-get").chmod(0o755)

    def deps(*groups):
        path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return subprocess.check_output([scripts / "deps", *groups], env=path, text=True)

    assert deps("had") == ""
    _, update, install = deps("had", "lacked").splitlines()
    assert update.endswith(" update")
    assert install.endswith(" satisfy --yes --no-install-recommends neither|nor no-such")
