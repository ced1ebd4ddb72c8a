"""What the launcher and init take on trust, and what they share with the host and each other."""

import fcntl
import os
import re
import subprocess
import sys
import tarfile
import termios

import pytest
from support import BINARY, Conversation, host, notices, output, run_alcove, wait_for
from support.net.egress import Sandbox, rule
from support.probe import await_warm
from support.skills.installs import Config, said, says

pytestmark = pytest.mark.vm


def stat_of(pid):
    fields = host.read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return {"session": int(fields[3]), "terminal": int(fields[4])}


def test_init_and_the_warm_interpreter_each_have_a_session_of_their_own(conversation):
    """Code may set the priority of init's session, so that must hold nothing of anyone else's."""
    await_warm(conversation.daemon)
    for process in host.inside(conversation)[0], *host.interpreters(conversation.daemon):
        assert stat_of(process.pid)["session"] == process.pid


def test_empty_files_in_shared_memory_cannot_take_all_the_memory(new_conversation):
    conversation = new_conversation(resources={"memory_mb": 16})
    run = conversation.run("while ((n < 50000)) && : >/dev/shm/$((n++)); do :; done; echo $n")

    assert output(run) == "2047\n"  # and the link for /mnt/data
    assert "No space left" in run["stderr"]
    conversation.sh("rm /dev/shm/* && echo room >/dev/shm/file")


def test_init_makes_the_folder_of_certificates_only_on_the_root_file_system(workspace):
    sandbox = Sandbox(workspace, "allowed.test", http_rules=[rule("allowed.test", "allow")])
    sandbox.sh("rm -r /etc/ssl")
    sandbox.post("stop")
    assert "BEGIN CERTIFICATE" in sandbox.sh("cat /etc/ssl/certs/ca-certificates.crt")

    sandbox.sh("rm -r /etc/ssl && ln -s /dev/shm /etc/ssl")
    sandbox.post("stop")
    assert sandbox.sh("ls /dev/shm") == ""
    sandbox.delete()


def test_closed_standard_descriptors_are_not_taken_by_the_daemons_files(new_daemon):
    daemon = new_daemon("pool_size = 0", start=False)
    daemon.wrapper = ["bash", "-c", 'exec "$@" <&- >&-', "-"]
    (launcher,) = host.processes(daemon.start(), "alcove-launcher")

    for pid in daemon.process.pid, launcher.pid:
        assert [os.readlink(f"/proc/{pid}/fd/{fd}") for fd in (0, 1)] == ["/dev/null"] * 2


def test_the_server_gives_up_its_terminal_and_ctrl_c_still_stops_it(new_daemon):
    daemon = new_daemon("pool_size = 0")
    daemon.stop()
    keyboard, terminal = os.openpty()
    command = [BINARY, "serve", "--config", daemon.directory / "alcove.conf"]
    command += ["--state-dir", daemon.state_dir, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(
        ["bash", "-c", 'trap : INT; "$@"; exit $?', "-", *command],
        stdin=terminal,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as shell:
        try:
            assert any("listening on" in line for line in shell.stderr)
            server = int(host.read(f"/proc/{shell.pid}/task/{shell.pid}/children"))
            terminals = [stat_of(pid)["terminal"] for pid in (shell.pid, server)]
        finally:
            os.write(keyboard, b"\x03")
    assert terminals == [os.fstat(terminal).st_rdev, 0] and shell.returncode == 0
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("folder", ["state/disks", "state/layers", "templates"])
def test_a_folder_that_root_mounts_from_must_be_roots(new_daemon, folder):
    daemon = new_daemon(start=False)
    daemon.config = f"template_dir = {daemon.directory}/templates"
    path = daemon.directory / folder
    path.mkdir(0o700, parents=True)
    os.chown(path, 65534, 65534)
    daemon.spawn()
    daemon.await_failure()

    assert f"{path.name} must belong to root" in daemon.log and path.stat().st_uid == 65534
    os.chown(path, 0, 0)
    daemon.start()


def stopped_disk(daemon):
    """A conversation with a file, and its disk."""
    conversation = Conversation(daemon.new_workspace())
    conversation.sh("echo kept >file && ln -s file link")
    conversation.post("stop")
    (disk,) = (path for path in (daemon.state_dir / "disks").iterdir() if len(path.name) == 32)
    return conversation, disk


def test_a_link_on_a_damaged_disk_is_not_followed_by_the_host(new_daemon, tmp_path):
    conversation, disk = stopped_disk(new_daemon("pool_size = 0"))

    def edit(request):
        command = ["/sbin/debugfs", "-w", "-R", request, disk]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    (base,) = re.findall("[0-9a-f]{32}", edit("ls layers"))
    edit(f"unlink layers/{base}")
    edit(f"symlink layers/{base} {tmp_path}")
    refusal = conversation.run("true", expect=...)

    assert list(tmp_path.iterdir()) == []
    assert refusal.status >= 500 and "symbolic links" in refusal["detail"] + conversation.daemon.log
    edit(f"rm layers/{base}")
    assert conversation.sh("cat link") == "kept\n"


# Stands in for e2fsck, and writes what it sees into the disk's boot sector.
CHECKER = """#!/bin/sh
echo $(id -u) $(readlink /proc/self/ns/net) $(cat /proc/1/comm) \\
    $(grep -c callers-keyring /proc/keys) | dd of=/proc/1/fd/0 bs=1 seek=100 conv=notrunc
"""

# Any child can see a session's keyring, whatever its id.
JOIN_KEYRING = """
import ctypes, os, platform, subprocess, sys
keyctl = {"x86_64": 250, "aarch64": 219}[platform.machine()]
assert ctypes.CDLL(None).syscall(keyctl, 1, b"callers-keyring") > 0
subprocess.run(["grep", "-q", "callers-keyring", "/proc/keys"], user=65534, check=True)
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_the_disk_checker_has_no_network_other_process_or_key_of_the_caller(new_daemon, tmp_path):
    checker = tmp_path / "e2fsck"
    checker.write_text(CHECKER)
    checker.chmod(0o755)
    daemon = new_daemon("pool_size = 0", start=False)
    script = f'mount --bind {checker} /sbin/e2fsck && exec "$@"'
    daemon.wrapper = ["unshare", "--mount", "sh", "-c", script, "-"]
    daemon.wrapper += [sys.executable, "-c", JOIN_KEYRING]
    conversation, disk = stopped_disk(daemon.start())
    disk.chmod(0o1600)  # marks it for a check

    assert conversation.sh("cat file") == "kept\n"
    with open(disk, "rb") as file:
        user, network, first, keys = file.read(200)[100:].strip(b"\0").decode().split()
    assert (int(user), first, keys) == (host.SERVER_ID + 2, "e2fsck", "0")
    assert network != os.readlink("/proc/self/ns/net")


def test_the_launcher_lets_go_of_a_template_that_was_removed(new_daemon, tmp_path):
    archive, cache = tmp_path / "root.tar", tmp_path / "cache"
    with tarfile.open(archive, "w") as tar:
        tar.add("/bin/busybox", "bin/sh")
    daemon = new_daemon(f"pool_size = 0\ntemplate_dir = {cache}")
    workspace = daemon.new_workspace()
    (launcher,) = host.processes(daemon, "alcove-launcher")

    def template(*arguments):
        return run_alcove("template", *arguments, "--template-dir", cache).returncode == 0

    def families_after_using(name):
        assert template("import", name, archive)
        workspace.put(f"configs/{name}", {"name": name, "template": name})
        conversation = Conversation(workspace)
        conversation.put("", {"config": name})
        conversation.sh(":")
        conversation.delete()
        held = (os.path.realpath(fd) for fd in os.scandir(f"/proc/{launcher.pid}/fd"))
        return sum("user:[" in target for target in held)

    assert [families_after_using(name) for name in ("one", "two")] == [1, 2]
    wait_for(lambda: template("remove", "one"), "the template to be free")
    assert families_after_using("three") == 2


def test_not_even_init_could_lift_the_restrictions_on_a_skill_s_mount(workspace):
    config = Config(workspace)
    config.install("demo", says("hello"))
    conversation = config.conversation()
    assert said(conversation, "demo") == "hello"
    code = """if True:
        import ctypes, sys
        remount, inert = 4096 | 32, 14  # MS_BIND and MS_REMOUNT; nosuid, nodev and noexec
        for path, flags in zip(sys.argv[1:], (inert, inert, 0)):
            print(ctypes.CDLL(None).mount(None, path.encode(), None, remount | flags, None))"""
    as_init = ["nsenter", f"--target={host.inside(conversation)[0].pid}", "-U", "-m", "-p"]
    paths = ["/.alcove", "/workspace/skills", "/workspace/skills/demo"]
    command = [*as_init, "/usr/local/bin/python3", "-c", code, *paths]

    assert subprocess.check_output(command, text=True).split() == ["0", "-1", "-1"]
    conversation.delete()


def test_a_run_starts_on_a_disk_too_full_for_the_folder_of_skills(workspace):
    config = Config(workspace, resources={"disk_mb": 16})
    conversation = config.conversation()
    conversation.run("while : >fill$((++n)); do :; done")
    config.install("demo", says("hello"))
    run = conversation.run("rm fill*")

    assert output(run) == "" and "skills_lost" in notices(run)
    assert said(conversation, "demo") == "hello"
    conversation.delete()
