"""However the daemon or a sandbox ends, nothing is left on the host, and no file is lost."""

import signal

import pytest
from support import Conversation, host, notices, output, wait_for
from support.waiting import PATIENCE_S

pytestmark = pytest.mark.vm


class Busy:
    """A daemon with one sandbox, which has a file and a detached process."""

    def __init__(self, daemon, paused):
        self.daemon = daemon
        self.conversation = Conversation(daemon.new_workspace())
        self.conversation.sh("echo kept | tee file >/etc/file; setsid sleep 3000 &")
        self.keeper = host.keeper_of(self.conversation)
        self.inside = host.inside(self.conversation)
        self.everything = host.processes(daemon)
        (self.launcher,) = host.processes(daemon, "alcove-launcher")
        if paused:
            self.conversation.post("pause")
        assert "sleep" in [process.name for process in self.inside]
        assert host.loop_devices(daemon) and host.cgroups(daemon)

    def leftovers(self):
        alive = [process for process in self.everything if not process.ended]
        daemon = self.daemon
        return alive + host.loop_devices(daemon) + host.cgroups(daemon) + host.mounts(daemon)

    def check_next_start(self):
        self.daemon.start()
        assert self.conversation.sh("cat file /etc/file") == "kept\nkept\n"
        self.daemon.stop()
        self.await_clean()

    def await_clean(self):
        wait_for(lambda: not self.leftovers(), "nothing to be left", timeout_s=PATIENCE_S)


@pytest.fixture(params=[False, True], ids=["running", "paused"])
def busy(request, new_daemon):
    return Busy(new_daemon("pool_size = 0"), paused=request.param)


def test_sigterm_leaves_nothing(busy):
    busy.daemon.stop()

    assert busy.leftovers() == []
    busy.check_next_start()


def test_sigterm_to_every_process_at_once_is_as_orderly(busy):
    for process in busy.launcher, busy.keeper:
        process.send(signal.SIGTERM)
    busy.daemon.stop()

    assert busy.leftovers() == [] and " warn" not in busy.daemon.log


def test_a_killed_server_leaves_nothing(busy):
    busy.daemon.kill()

    busy.await_clean()
    busy.check_next_start()


def test_a_killed_launcher_ends_the_daemon_and_the_next_start_clears_up(busy):
    busy.launcher.send(signal.SIGKILL)

    wait_for(lambda: busy.daemon.process.poll() is not None, "its exit", timeout_s=PATIENCE_S)
    assert "the launcher has died" in busy.daemon.log
    busy.daemon.await_failure()
    busy.check_next_start()


def test_a_killed_keeper_takes_only_its_own_sandbox_with_it(busy):
    neighbour = Conversation(busy.daemon.new_workspace())
    sleeper = neighbour.start(["sleep", "3000"])
    group = "/" + busy.keeper.status["NSpid"].split()[-1]

    def remains():
        groups = [path for path in host.cgroups(busy.daemon) if path.endswith(group)]
        return groups + [x for x in busy.inside if not x.ended] + host.loop_devices(busy.daemon)[1:]

    assert len(remains()) >= 4
    busy.keeper.send(signal.SIGKILL)
    wait_for(lambda: not remains(), "the sandbox to go", timeout_s=PATIENCE_S)

    run = busy.conversation.run("cat file")
    assert (output(run), notices(run)) == ("kept\n", ["sandbox_rebuilt"])
    assert neighbour.get(sleeper)["status"] == "running"


def test_a_disk_that_is_marked_for_it_is_checked_and_keeps_its_files(new_daemon):
    busy = Busy(new_daemon("pool_size = 0"), paused=False)
    busy.daemon.stop()
    (disk,) = (path for path in (busy.daemon.state_dir / "disks").iterdir() if len(path.name) == 32)
    disk.chmod(0o1600)

    busy.check_next_start()
    assert (disk.stat().st_uid, disk.stat().st_mode & 0o7777) == (0, 0o600)
