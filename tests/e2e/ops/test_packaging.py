"""What `make install` and `make deb` put on a host. tests/vm/test_package.py has systemd's part."""

import re
import subprocess

import pytest
from support import BINARY, ROOT, Conversation, run_alcove

PACKAGING = ROOT / "etc" / "package"


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(root):
    # The binary is taken as it is, since other tests are using it.
    variables = [f"BUILD={BINARY.parent}", f"DESTDIR={root}", "PREFIX=/opt/alcove"]
    output_of(
        "make", "-C", ROOT, "-o", BINARY, "install", *variables, env={"PATH": "/usr/bin:/bin"}
    )
    return root / "opt" / "alcove"


def version():
    return re.fullmatch(r"alcove (\d+\.\d+\.\d+)\n", run_alcove("--version").stdout)[1]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("dest dir"))


def test_the_installed_binary_runs_code_from_any_folder(prefix, new_daemon):
    daemon = new_daemon("pool_size = 0", start=False)
    daemon.wrapper = ["sh", "-c", 'cd / && shift && exec "$0" "$@"', prefix / "bin" / "alcove"]
    assert Conversation(daemon.start().new_workspace()).sh("echo installed") == "installed\n"
    unit = (prefix / "lib/systemd/system/alcove.service").read_text()
    assert "\nExecStart=/opt/alcove/bin/alcove serve " in unit


def test_the_installed_docs_have_all_that_they_link_to(prefix):
    docs = prefix / "share/doc/alcove"
    linked = {
        target
        for page in docs.glob("*.md")
        for target in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    }
    assert {"changelog.md", "openapi.json", "examples/chat.py", "pages.png"} <= linked
    assert [target for target in linked if not (docs / target).is_file()] == []
    assert (docs / "README.md").is_file() and (docs / "examples/report.py").is_file()
    assert f"\n## {version()}\n" in (docs / "changelog.md").read_text()


def test_installing_again_keeps_the_configuration(tmp_path):
    install(tmp_path)
    config = tmp_path / "etc/alcove/alcove.conf"
    assert "has no mistakes" in run_alcove("check-config", "--config", config).stdout
    assert config.stat().st_mode & 0o777 == 0o600
    config.write_text("pool_size = 9\n")
    install(tmp_path)
    assert config.read_text() == "pool_size = 9\n"


def test_every_command_has_help_and_a_place_in_the_manual(prefix):
    page = prefix / "share/man/man8/alcove.8"
    assert subprocess.run(["groff", "-man", "-ww", "-z", page], capture_output=True).stderr == b""
    manual = output_of("groff", "-man", "-Tascii", "-P-cbou", page)
    commands = re.findall(r"(?m)^  (\S+)", run_alcove("--help").stdout)
    assert {"serve", "check-config"} < set(commands) and f"Alcove {version()}" in manual
    for command in commands:
        helped = run_alcove(command, "--help")
        assert helped.returncode == 0 and helped.stdout.startswith(f"Usage: alcove {command}")
        assert re.search(rf"(?m)^ +{command}\b", manual), command


def test_the_docs_state_the_least_versions_that_are_checked():
    least = re.findall(r"(?m)^\w+ [\d.]+$", (ROOT / "etc/least-versions").read_text())
    stated = (ROOT / "docs/operations.md").read_text().lower()
    assert len(least) > 10 and [line for line in least if line not in stated] == []


def test_make_names_all_that_is_too_old_before_it_compiles(tmp_path):
    (tmp_path / "jansson.pc").write_text("Name: Jansson\nDescription: old\nVersion: 2.9\n")
    (tmp_path / "node").write_text("#!/bin/sh\necho v12.22.9\n")
    (tmp_path / "node").chmod(0o755)
    done = subprocess.run(
        ["make", "-C", ROOT, f"BUILD={tmp_path}/build"],
        env={"PATH": f"{tmp_path}:/usr/bin:/bin", "PKG_CONFIG_PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and not (tmp_path / "build").exists()
    assert done.stderr.splitlines()[:-1] == [
        "node 12.22.9 is too old: Alcove needs 18 or later.",
        "jansson 2.9 is too old: Alcove needs 2.14 or later.",
    ]


def test_a_configuration_from_a_windows_editor_passes_the_check(tmp_path):
    path = tmp_path / "настройки.conf"
    path.write_bytes("\ufeffListen = [::1]:8640\r\n[HTTP]\r\nidle_timeout_s = 5\r\n".encode())
    assert run_alcove("check-config", "--config", path).stdout == f"{path} has no mistakes.\n"
    missing = run_alcove("check-config", "--config", tmp_path / "absent")
    assert missing.returncode == 1 and "No such file" in missing.stderr


def test_the_package_depends_on_the_libraries_of_the_binary_and_of_its_launcher(tmp_path):
    package = output_of(PACKAGING / "make-deb", BINARY.parent, version(), tmp_path).strip()
    depends = output_of("dpkg-deb", "--field", package, "Depends")
    assert {"libmicrohttpd12", "libseccomp2", "libcap2", "e2fsprogs", "mmdebstrap"} <= {
        item.split()[0].removesuffix("t64") for item in depends.split(",")
    }
    output_of("dpkg-deb", "--extract", package, tmp_path / "root")
    assert output_of(tmp_path / "root/usr/bin/alcove", "--version").split()[1] == version()
