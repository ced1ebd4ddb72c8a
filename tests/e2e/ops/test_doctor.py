"""`alcove doctor` says what a host lacks, and `serve` runs no code on such a host."""

import json
import os
import subprocess

import pytest
from support import BINARY, Conversation, host, wait_for
from support.waiting import PATIENCE_S


def after(mounts):
    """A wrapper that changes the host in a mount namespace of its own."""
    return ["unshare", "--mount", "sh", "-ec", f'{mounts}; exec "$@"', "-"]


READ_ONLY_CGROUPS = (
    "findmnt -Rnlo TARGET /sys/fs/cgroup | while read -r at; do mount -o remount,bind,ro $at; done"
)
FEW_DEVICES = "mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3"


def in_scope(script):
    """A wrapper that runs the script in a cgroup v2 group of its own, whose folder is $at."""
    scope = "systemd-run", "--scope", "--quiet", "--collect", "--property", "Delegate=yes"
    find = "export at=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)"
    return [*scope, "sh", "-ec", f'{find}; {script}; exec "$@"', "-"]


# Leaves the caller alone in a group that has been given no controller.
BARE_CGROUP = in_scope("mkdir $at/bare; echo 0 >$at/bare/cgroup.procs")

# How to make such a host, and words of the advice.
LACKING = {
    "e2fsprogs": (after("mount --bind /dev/null /sbin/mke2fs"), "apt-get install e2fsprogs"),
    "loop devices": (after(FEW_DEVICES), "modprobe loop"),
    "cgroups": (after("mount -t tmpfs none /sys/fs/cgroup"), "Mount cgroup v2 there"),
    "writable cgroups": (after(READ_ONLY_CGROUPS), "must be writable"),
    "privileges": (["setpriv", "--bounding-set", "-sys_admin"], "--privileged"),
    "the host's ids": (["unshare", "--map-root-user"], "rootless container"),
}
if host.UNIFIED_UNDER_SYSTEMD:
    LACKING["controllers"] = (BARE_CGROUP, "with Delegate=yes")
    LACKING["a cgroup of its own"] = (after("mount -t tmpfs none /run/systemd"), "only process")


def doctor(directory, wrapper=(), template_dir=os.environ.get("ALCOVE_TEMPLATE_DIR"), state=""):
    config = directory / "doctor.conf"
    config.write_text(f"template_dir = {json.dumps(template_dir)}" if template_dir else "")
    command = [*wrapper, BINARY, "doctor", "--config", config, "--state-dir", directory / state]
    done = subprocess.run(command, capture_output=True, text=True, timeout=4 * PATIENCE_S)
    assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
    return done


def missing(done):
    assert done.returncode == 1 and "can't run code yet" in done.stderr, done
    return "\n".join(line for line in done.stdout.splitlines() if line.startswith("MISSING"))


def test_a_healthy_host_passes_and_is_left_as_it_was(tmp_path):
    done = doctor(tmp_path)

    assert done.returncode == 0 and "MISSING" not in done.stdout, done
    assert "from the warm interpreter" in done.stdout and "can run Alcove" in done.stdout
    assert os.listdir(tmp_path) == ["doctor.conf"]


def test_a_missing_template_is_named_and_the_host_is_still_tried(tmp_path):
    done = doctor(tmp_path, template_dir=str(tmp_path / "none"))

    assert "alcove template build standard" in missing(done)
    assert "A sandbox started" in done.stdout


def test_the_doctor_leaves_a_running_daemon_alone(new_daemon):
    daemon = new_daemon("pool_size = 0")
    conversation = Conversation(daemon.new_workspace())
    sleeper = conversation.start(["sleep", "3000"])
    done = doctor(daemon.state_dir, template_dir=str(daemon.directory / "none"))

    assert "A sandbox started" in done.stdout
    assert conversation.get(sleeper)["status"] == "running"
    assert conversation.sh("echo served") == "served\n"


def test_all_that_a_host_lacks_is_said_at_once(tmp_path):
    (tmp_path / "zero").write_text("0\n")
    (tmp_path / "one").write_text("1\n")
    wrapper = after(
        f"mount --bind {tmp_path}/zero /proc/sys/user/max_user_namespaces;"
        f"mount --bind {tmp_path}/one /proc/sys/fs/suid_dumpable;"
        f"mount -t tmpfs -o size=1m none {tmp_path}/state"
    )
    (tmp_path / "state").mkdir()
    done = doctor(tmp_path, [*wrapper, "setarch", "--uname-2.6"], state="state")

    for advice in "Install 6.1 or later", "sysctl user.max_user_namespaces=", "another state_dir":
        assert advice in missing(done)
    assert "sysctl fs.suid_dumpable=0" in done.stdout


def test_a_library_that_is_too_old_is_named(tmp_path):
    source = 'const char *MHD_get_version(void) { return "0.9.8"; }'
    old = tmp_path / "old.so"
    subprocess.run(["cc", "-shared", "-xc", "-o", old, "-"], input=source, text=True, check=True)
    wrapper = ["env", f"LD_PRELOAD={old}", "ASAN_OPTIONS=verify_asan_link_order=0"]
    done = doctor(tmp_path, wrapper, template_dir=str(tmp_path / "none"))

    assert "libmicrohttpd 0.9.8 is too old. Install 0.9.75 or later." in missing(done)
    assert done.stdout.count("too old") == 1


@pytest.mark.vm
def test_a_host_may_keep_files_in_memory_from_running_by_default(tmp_path):
    """The setting came with Linux 6.3, and belongs to a pid namespace."""
    setting = "/proc/sys/vm/memfd_noexec"
    script, outside = f'[ ! -e {setting} ] || echo $0 >{setting}; exec "$@"', []
    if host.UNIFIED_UNDER_SYSTEMD:  # which can't be asked for a cgroup from that namespace
        outside = in_scope(
            "mkdir $at/outer $at/own; echo 0 >$at/outer/cgroup.procs;"
            "echo +cpu +memory +pids >$at/cgroup.subtree_control"
        )
        script = f"echo 0 >$at/own/cgroup.procs; {script}"
    unshare = "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"
    wrapper = [*outside, *unshare, "sh", "-ec", script]

    assert "A sandbox started" in doctor(tmp_path, [*wrapper, "1"]).stdout
    forbidden = doctor(tmp_path, [*wrapper, "2"])
    assert ("sysctl vm.memfd_noexec=1" in forbidden.stdout) == os.path.exists(setting)


def test_a_user_who_is_not_root_is_told_to_use_sudo():
    with open(BINARY, "rb") as binary:  # its folder may be closed to others
        done = subprocess.run(
            ["/proc/self/fd/0", "doctor"], stdin=binary, user=65534, capture_output=True, text=True
        )

    assert "with sudo" in missing(done)


@pytest.mark.vm
@pytest.mark.parametrize("lack", LACKING)
def test_the_doctor_says_how_to_mend_a_host(tmp_path, lack):
    wrapper, advice = LACKING[lack]

    assert advice in missing(doctor(tmp_path, wrapper))


@pytest.mark.vm
@pytest.mark.parametrize("lack", LACKING)
def test_no_code_runs_on_such_a_host(new_daemon, lack):
    daemon = new_daemon("pool_size = 0", start=False)
    daemon.wrapper = LACKING[lack][0]
    daemon.spawn()
    wait_for(lambda: daemon.process.poll() or "listening" in daemon.log, timeout_s=PATIENCE_S)

    if daemon.process.poll():
        daemon.await_failure()
        assert "alcove doctor" in daemon.log
    else:
        conversation = Conversation(daemon.restart().new_workspace())
        assert "start a sandbox" in conversation.run("true", expect=500)["detail"]
