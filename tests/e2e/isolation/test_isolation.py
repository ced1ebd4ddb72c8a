"""What code in a sandbox can see of the host and of other conversations."""

import json
import os
import socket
import subprocess
import uuid

import pytest
from support import Conversation, host, wait_for
from support.probe import cold
from support.waiting import PATIENCE_S

pytestmark = [pytest.mark.vm, pytest.mark.smoke]

NAMESPACES = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]

# Holds one of everything that has a name, until the sandbox ends.
PLANT = """
    import ctypes, socket, time
    libc = ctypes.CDLL(None)
    for folder in "/workspace", "/tmp", "/etc", "/dev/shm":
        open(f"{folder}/{marker}", "w").close()
    assert libc.shmget(key, 4096, 0o1666) >= 0
    assert libc.mq_open(f"/{marker}".encode(), os.O_CREAT, 0o666, None) >= 0
    tcp = socket.create_server(("127.0.0.1", 0))
    abstract = socket.create_server(f"\\0{marker}", family=socket.AF_UNIX)
    report(tcp.getsockname()[1])
    time.sleep(600)
"""

SEEK = """
    import ctypes, socket
    libc = ctypes.CDLL(None)
    others = [p for p in os.listdir("/proc") if p.isdigit() and int(p) != os.getpid()]
    found = {at: marker in os.listdir(at) for at in ("/workspace", "/tmp", "/etc", "/dev/shm")}
    found["process"] = any(marker in read(f"/proc/{pid}/cmdline") for pid in others)
    found["memory"] = libc.shmget(key, 0, 0) >= 0
    found["queue"] = libc.mq_open(f"/{marker}".encode(), os.O_RDONLY) >= 0
    found["port"] = attempt(socket.socket().connect, ("127.0.0.1", port)) == "ok"
    found["socket"] = attempt(socket.socket(socket.AF_UNIX).connect, f"\\0{marker}") == "ok"
    report(found)
"""


def host_id(conversation):
    first, outside, count = map(int, host.inside(conversation)[0].read("uid_map").split())
    assert (first, count) == (0, host.RANGE_SIZE)
    return outside


def test_every_namespace_is_the_conversations_own(probe, new_conversation):
    look = "report({kind: os.readlink(f'/proc/self/ns/{kind}') for kind in kinds})"
    one, other = new_conversation(), new_conversation()
    # A cgroup namespace ends with its run, and its number could then be used again.
    held = other.start(**cold.request(f"{look}; import time; time.sleep(600)", kinds=NAMESPACES))
    theirs = json.loads(wait_for(lambda: other.get(held)["stdout"], timeout_s=PATIENCE_S))
    ours = probe(one, look, kinds=NAMESPACES)
    init = host.inside(one)[0]

    for kind in NAMESPACES:
        assert len({ours[kind], theirs[kind], os.readlink(f"/proc/self/ns/{kind}")}) == 3, kind
        assert kind == "cgroup" or ours[kind] == init.namespace(kind)


def test_each_sandbox_has_host_ids_of_its_own_also_across_daemons(new_conversation, new_daemon):
    second = new_daemon("pool_size = 0").new_workspace()
    conversations = [new_conversation(), new_conversation(), Conversation(second)]
    firsts = [host_id(conversation) for conversation in conversations]

    assert len(set(firsts)) == len(firsts)
    assert all(first > host.SERVER_ID and first % host.RANGE_SIZE == 0 for first in firsts)


def test_root_inside_is_the_sandboxs_own_id_outside(probe, conversation):
    code = """
        import subprocess
        subprocess.Popen(["sleep", "600"])
        report([os.getresuid(), os.getresgid(), os.getgroups(), attempt(os.setuid, 65536)])
    """
    assert probe(conversation, code) == [[0, 0, 0], [0, 0, 0], [], "EINVAL"]

    (child,) = [process for process in host.inside(conversation) if process.name == "sleep"]
    ids = {*child.status["Uid"].split(), *child.status["Gid"].split()}
    assert ids == {str(host_id(conversation))}


def test_files_keep_their_owners_under_another_range_of_host_ids(conversation):
    conversation.sh("touch file /etc/file; chown 7:8 file /etc/file")
    first = host_id(conversation)

    def has_moved():
        conversation.post("stop")
        return host_id(conversation) != first

    wait_for(has_moved, "another range", timeout_s=PATIENCE_S)
    assert conversation.sh("stat -c %u:%g file /etc/file /etc/passwd") == "7:8\n7:8\n0:0\n"


def test_what_a_sandbox_changes_in_its_root_reaches_no_later_one(new_conversation):
    look = "sha256sum /etc/passwd /usr/bin/zip; ls /opt /tmp /workspace"
    first = new_conversation()
    pristine = first.sh(look)
    first.sh("echo x >>/etc/passwd; echo x >/usr/bin/zip; touch /opt/x /tmp/x x")
    assert len(set(first.sh(look).split()) - set(pristine.split())) == 3
    init = host.inside(first)[0]
    first.delete()

    wait_for(lambda: init.ended, "the sandbox to end", timeout_s=PATIENCE_S)
    first.put("", {})
    assert first.sh(look) == new_conversation().sh(look) == pristine


def test_nothing_of_another_conversation_is_visible(probe, new_conversation):
    owner, stranger = new_conversation(), new_conversation()
    names = {"marker": uuid.uuid4().hex, "key": 0x416C63}
    planted = owner.start(**cold.request(PLANT, **names))
    names["port"] = int(wait_for(lambda: owner.get(planted)["stdout"], timeout_s=PATIENCE_S))

    found = probe(owner, SEEK, **names)
    assert all(found.values()), found
    assert probe(stranger, SEEK, **names) == dict.fromkeys(found, False)


def test_no_file_process_or_listener_of_the_host_is_visible(probe, conversation, tmp_path):
    marker = uuid.uuid4().hex
    (tmp_path / marker).touch()
    code = """
        import socket
        open(f"/tmp/{marker}-own", "w").close()
        roots = ["", "/..", "/workspace/../..", "/proc/self/root", "/proc/1/root"]
        found = {path: [r for r in roots if os.path.exists(r + path)] != [] for path in paths}
        others = [p for p in os.listdir("/proc") if p.isdigit() and int(p) != os.getpid()]
        found["process"] = any(marker in read(f"/proc/{pid}/cmdline") for pid in others)
        found["port"] = attempt(socket.socket().connect, ("127.0.0.1", port)) == "ok"
        found["socket"] = attempt(socket.socket(socket.AF_UNIX).connect, f"\\0{marker}") == "ok"
        # The classic way out of a chroot ends at the sandbox's own root.
        os.chroot("/tmp")
        for _ in range(32):
            os.chdir("..")
        found["beyond a chroot"] = os.path.exists("." + paths[0])
        report([name for name in found if found[name]])
    """
    own = f"/tmp/{marker}-own"
    paths = [str(tmp_path / marker), str(conversation.daemon.state_dir), "/run/alcove", own]
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(f"\0{marker}", family=socket.AF_UNIX),
        subprocess.Popen([marker], executable="cat", stdin=subprocess.PIPE),
    ):
        seen = probe(conversation, code, marker=marker, paths=paths, port=tcp.getsockname()[1])
    assert seen == [own]


def test_a_run_has_three_pipes_and_no_other_descriptor(probe, conversation):
    code = """
        fds = [fd for fd in map(int, os.listdir("/proc/self/fd")) if attempt(os.fstat, fd) == "ok"]
        report({fd: os.readlink(f"/proc/self/fd/{fd}").split(":")[0] for fd in fds})
    """
    assert probe(conversation, code) == {"0": "pipe", "1": "pipe", "2": "pipe"}


def test_nothing_that_the_daemon_inherited_reaches_a_sandbox(new_daemon, tmp_path):
    marker = uuid.uuid4().hex
    daemon = new_daemon("pool_size = 0", start=False)
    daemon.wrapper = ["env", f"SECRET={marker}", "bash", "-c"]
    daemon.wrapper += [f'umask 077; trap "" HUP; exec "$@" 9>{tmp_path / marker}', "-"]
    conversation = Conversation(daemon.start().new_workspace())
    code = "report([dict(os.environ), os.listdir('/proc/self/fd'), read('/proc/self/status')])"
    environment, descriptors, status = cold(conversation, code)
    init = host.inside(conversation)[0]

    assert marker in os.readlink(f"/proc/{daemon.process.pid}/fd/9")
    assert "PATH" in environment and "SECRET" not in environment and not init.read("environ")
    assert len(descriptors) == 4  # with the listing's own
    assert not any(marker in os.path.realpath(fd) for fd in os.scandir(f"/proc/{init.pid}/fd"))
    status = host.parse_status(status)
    assert (status["Umask"], int(status["SigBlk"], 16)) == ("0022", 0)
    assert not int(status["SigIgn"], 16) & 1


def test_the_mounts_are_the_sandboxs_own_and_only_some_are_writable(probe, conversation):
    mounts = {}
    for line in probe(conversation, "report(read('/proc/self/mountinfo'))").splitlines():
        fields, kind = line.split(), line.partition(" - ")[2].split()[0]
        assert fields[6] == "-", f"this mount shares events with another: {line}"
        mounts[fields[4]] = {kind, *fields[5].split(",")}
    wanted = {
        "/": "overlay rw nodev",
        "/workspace": "ext4 rw nodev",
        "/.alcove": "tmpfs ro nodev nosuid noexec",
        "/sys": "tmpfs ro nodev nosuid noexec",
        "/dev": "tmpfs ro nosuid noexec",
        "/dev/pts": "devpts rw nosuid noexec",
        "/dev/shm": "tmpfs rw nodev nosuid",
        "/proc": "proc rw nodev nosuid noexec",
        "/proc/sys": "proc ro nodev nosuid noexec",
    }

    for path, words in wanted.items():
        assert set(words.split()) <= mounts.pop(path), path
    assert all(path.startswith("/proc/") and "ro" in mounts[path] for path in mounts)


def test_proc_and_dev_show_nothing_of_the_host_and_change_nothing(probe, conversation):
    masked = "acpi asound bus scsi irq fs interrupts cmdline kallsyms keys key-users diskstats"
    masked += " bootconfig"
    code = """
        import stat
        def contents(path):
            return os.listdir(path) if os.path.isdir(path) else read(path)
        paths = [f"/proc/{name}" for name in names if os.path.exists(f"/proc/{name}")]
        report({
            "readable": [path for path in paths if contents(path)],
            "devices": sorted(os.listdir("/dev")),
            "cgroups": sorted({line.split(":")[2] for line in read("/proc/self/cgroup").split()}),
            "host name": os.uname().nodename,
            "setting": attempt(open, "/proc/sys/user/max_user_namespaces", "w"),
            "new device": attempt(os.mknod, "/tmp/null", stat.S_IFCHR, os.makedev(1, 3)),
            "new pipe": attempt(os.mknod, "/tmp/pipe", stat.S_IFIFO),
            "terminal": attempt(os.openpty),
        })
    """
    found = probe(conversation, code, names=[*masked.split(), "partitions", "swaps", "uptime"])

    assert found == {
        "readable": ["/proc/uptime"],
        "devices": "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero".split(),
        "cgroups": ["/"],
        "host name": "alcove",
        "setting": "EROFS",
        "new device": "EPERM",
        "new pipe": "ok",
        "terminal": "ok",
    }


def test_loopback_is_the_only_interface(probe, conversation):
    code = """
        import socket
        server = socket.create_server(("127.0.0.1", 80))
        socket.create_connection(("localhost", 80)).sendall(b"hello")
        report([[name for _, name in socket.if_nameindex()], server.accept()[0].recv(5).decode()])
    """
    assert probe(conversation, code) == [["lo"], "hello"]
