"""What root inside a sandbox may do, and what the daemon's own processes may."""

import os
import pathlib
import subprocess

import pytest
from support import host, notices, output
from support.probe import await_warm

pytestmark = pytest.mark.vm

CAPABILITIES = {
    "chown": 0, "dac_override": 1, "fowner": 3, "fsetid": 4, "kill": 5, "setgid": 6, "setuid": 7,
    "setpcap": 8, "net_bind_service": 10, "sys_chroot": 18, "audit_write": 29, "setfcap": 31,
}  # fmt: skip
OF_A_RUN = sum(1 << bit for bit in CAPABILITIES.values())


def capabilities(status):
    return [int(status[f"Cap{kind}"], 16) for kind in ("Eff", "Prm", "Bnd", "Inh", "Amb")]


def check_confined(text):
    status = host.parse_status(text)
    assert capabilities(status) == [OF_A_RUN, OF_A_RUN, OF_A_RUN, 0, 0]
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "0")


def test_a_run_and_its_children_have_a_containers_capabilities(probe, conversation):
    code = "report([read('/proc/self/status'), os.popen('cat /proc/self/status').read()])"
    for status in probe(conversation, code):
        check_confined(status)


def test_a_spare_that_starts_python_afresh_is_as_confined(conversation):
    await_warm(conversation.daemon)
    code = "import sys; assert 'pandas' not in sys.modules; print(open('/proc/self/status').read())"
    check_confined(conversation.py(code, env={"PYTHONHASHSEED": "1"}))


def test_sudo_and_set_uid_programs_work_and_give_no_more(probe, conversation):
    code = """
        import shutil, subprocess
        def as_nobody(*argv):
            return subprocess.check_output(argv, user=65534, group=65534, cwd="/", text=True)
        with open("/etc/sudoers.d/nobody", "w") as rules:
            rules.write("nobody ALL=(ALL) NOPASSWD: ALL\\n")
        os.chmod(shutil.copy("/bin/cat", "/workspace"), 0o4755)
        ways = [["cat"], ["/workspace/cat"], ["sudo", "cat"]]
        report([as_nobody(*way, "/proc/self/status") for way in ways])
    """
    plain, *raised = probe(conversation, code)

    assert capabilities(host.parse_status(plain))[0] == 0
    for status in raised:
        assert host.parse_status(status)["Uid"].split()[1] == "0"
        check_confined(status)


def test_init_is_out_of_reach_of_what_a_run_can_do_to_its_own_child(probe, conversation):
    code = """
        import ctypes, resource, signal, subprocess
        def seize(pid):
            if ctypes.CDLL(None, use_errno=True).ptrace(0x4206, pid, None, None) < 0:
                raise OSError(ctypes.get_errno(), "ptrace")
        deeds = {
            "trace": seize,
            "read memory": lambda pid: open(f"/proc/{pid}/mem", "rb"),
            "take a descriptor": lambda pid: open(f"/proc/{pid}/fd/0", "rb"),
            "take the program": lambda pid: open(f"/proc/{pid}/exe", "rb"),
            "limit": lambda pid: resource.prlimit(pid, resource.RLIMIT_NOFILE, (64, 64)),
            "slow down": lambda pid: os.setpriority(os.PRIO_PROCESS, pid, 19),
            "pin": lambda pid: os.sched_setaffinity(pid, os.sched_getaffinity(0)),
        }
        child = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL).pid
        report([[key for key in deeds if attempt(deeds[key], pid) == "ok"] for pid in (1, child)])
        for number in signal.valid_signals():
            os.kill(1, number)
    """
    init = host.inside(conversation)[0]
    to_init, to_child = probe(conversation, code)

    assert to_init == [] and len(to_child) == 7
    run = conversation.run("echo served")
    assert (output(run), notices(run), init.ended) == ("served\n", [], False)


def test_a_run_cannot_lift_its_own_limits(probe, conversation):
    code = """
        import resource
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        report([
            attempt(resource.prlimit, 0, resource.RLIMIT_NOFILE, (soft, hard + 1)),
            attempt(os.sched_setscheduler, 0, os.SCHED_FIFO, os.sched_param(1)),
            attempt(os.nice, -1),
            attempt(os.nice, 1),
            int(read("/proc/self/oom_score_adj")),
        ])
    """
    assert probe(conversation, code) == ["EPERM", "EPERM", "EPERM", "ok", 500]


def test_the_serving_process_has_no_privilege_and_cannot_open_a_disk(conversation):
    conversation.sh("true")
    daemon = conversation.daemon
    for thread in pathlib.Path(f"/proc/{daemon.process.pid}/task").iterdir():
        status = host.parse_status(host.read(thread / "status"))
        if status:
            assert capabilities(status) == [0] * 5 and status["NoNewPrivs"] == "1"
            assert {*status["Uid"].split(), *status["Gid"].split()} == {str(host.SERVER_ID)}
            assert status["Groups"] == ""

    # From the folder of disks, to which the serving process has a descriptor.
    ids = {"user": host.SERVER_ID, "group": host.SERVER_ID, "extra_groups": []}
    script = 'for d in *; do echo "$d"; ! head -c1 "$d" || exit 1; done; ! touch new'
    tried = subprocess.run(
        ["sh", "-c", script], cwd=daemon.state_dir / "disks", capture_output=True, text=True, **ids
    )
    assert tried.returncode == 0 and "blank-4096" in tried.stdout.split(), tried
    assert "Permission denied" in tried.stderr


def test_only_root_can_reach_a_templates_set_uid_programs():
    cache = pathlib.Path(os.environ.get("ALCOVE_TEMPLATE_DIR", "/var/cache/alcove/templates"))
    look = ["stat", "--format=%A", "env", "private/rootfs/usr/bin/sudo"]
    as_root, as_server = (
        subprocess.run(look, cwd=cache / "names/standard", user=user, capture_output=True)
        for user in (0, host.SERVER_ID)
    )

    assert as_root.stdout == as_server.stdout + b"-rwsr-xr-x\n"
    assert as_server.stdout and b"Permission denied" in as_server.stderr


def test_a_warm_interpreter_has_no_host_privilege_and_sees_no_host_file(daemon):
    await_warm(daemon)
    interpreter, *_ = host.interpreters(daemon)
    root = pathlib.Path(f"/proc/{interpreter.pid}/root")

    assert set(interpreter.status["Uid"].split()) == {str(host.SERVER_ID + 1)}
    for kind in "user", "mnt", "pid", "net", "ipc", "uts", "cgroup":
        assert interpreter.namespace(kind) != os.readlink(f"/proc/self/ns/{kind}")
    assert (root / ".alcove/warm.py").exists() and not (root / "run/alcove").exists()
    assert os.statvfs(root).f_flag & os.ST_RDONLY
    assert "hidepid=ptraceable" in interpreter.read("mountinfo")
    assert sorted(os.listdir(f"/proc/{interpreter.pid}/fd")) == ["0", "1", "2", "3"]
