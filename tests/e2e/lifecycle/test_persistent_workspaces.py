"""/workspace outlasts its sandbox, on storage of its own."""

import shutil
import signal
import time

import pytest
from support import Conversation, host, notices, output, run_alcove, sandbox_state, wait_for
from support.sandbox_state import SECOND_H, await_state, state

pytestmark = [pytest.mark.threads, pytest.mark.on_node]

TREE = r"""
mkdir -p empty/deeper "with space" private
echo a >script; chmod 4751 script; ln script hard; ln -s script soft; ln -s /etc/missing dangling
echo b >"with space/Отчёт 一.txt"; echo c >"$(printf 'line\nbreak \377')"; echo d >private/none
chown 1000:100 private/none; chmod 0 private/none; chmod 1700 private; mkfifo pipe
truncate -s 1G sparse; echo end >>sparse; : >nothing
long=$(printf %0200d 0); mkdir -p $long/$long; echo e >$long/$long/$long
python3 -Sc "import os, socket; os.setxattr('script', 'user.note', b'kept')
socket.socket(socket.AF_UNIX).bind('socket')"
touch -d '2001-02-03 04:05:06.789' script empty; touch -hd 1969-01-01 soft
"""
DESCRIBE = r"""
find . -mindepth 1 ! -type s ! -type d -printf '%p %y %m %U:%G %n %s %T@ %l\n' | sort | md5sum
find . -mindepth 1 -type d -printf '%p %m %U:%G %T@\n' | sort
find . -type f -size -9 -print0 | sort -z | xargs -0 cat; tail -c4 sparse
python3 -Sc "import os; print(os.getxattr('script', 'user.note'), os.stat('sparse').st_blocks < 99)"
"""


def persistent(**fields):
    return {"persistent_workspace": {"enabled": True, "idle_s": 0.05} | fields}


def freed(chat):
    """Waits until only the saved workspace is left, and gives when that was copied."""
    await_state(chat, "none")
    return sandbox_state.inspected(chat)["saved_at"]


def test_modes_times_links_and_empty_folders_are_kept(new_conversation):
    chat = new_conversation(**persistent())
    before = chat.sh(f"set -e{TREE}{DESCRIBE}")
    assert "./empty/deeper 755" in before and before.endswith("b'kept' True\n")

    freed(chat)
    run = chat.run(DESCRIBE)
    assert (output(run), notices(run)) == (before, ["workspace_restored"])


def test_programs_and_what_is_outside_it_are_not_kept(new_conversation):
    chat = new_conversation(**persistent())
    chat.sh("echo kept >file; touch /usr/local/bin/installed")
    background = chat.start("sleep 300")

    freed(chat)
    assert chat.finish(background)["status"] == "interrupted"
    assert chat.sh("cat file; test ! -e /usr/local/bin/installed && ! pgrep sleep") == "kept\n"


def test_an_unchanged_one_is_not_copied_again_but_any_change_is(new_conversation):
    chat = new_conversation(**persistent())
    chat.sh("echo one >file; touch -d 2001-01-01 file")
    saved_at = freed(chat)
    chat.sh("cat file; ls -R; touch /tmp/elsewhere")
    assert freed(chat) == saved_at

    chat.sh("echo two >file; touch -d 2001-01-01 file")
    assert freed(chat) > saved_at
    assert chat.sh("cat file; rm file") == "two\n"
    freed(chat)
    chat.get("files/file", expect="not_found")


def test_attachments_follow_while_it_has_no_sandbox(new_conversation):
    chat = new_conversation(**persistent())
    for name in "edited", "deleted":
        chat.put(f"attachments/{name}", data=b"old\n")
    chat.sh("echo new >uploads/edited")
    freed(chat)
    chat.delete("attachments/deleted")
    chat.put("attachments/added", data=b"late\n")

    assert chat.sh("cd uploads; grep . *") == "added:late\nedited:new\n"


def test_on_idle_pause_keeps_its_memory_and_saves_it_too(new_conversation):
    chat = new_conversation(**persistent(on_idle="pause"))
    sandbox_state.start_counter(chat)

    await_state(chat, "paused")
    assert sandbox_state.inspected(chat)["saved_at"] and sandbox_state.count(chat) == 2


def test_it_outlasts_the_deletion_of_a_paused_disk(new_conversation):
    chat = new_conversation(**persistent(on_idle="pause"), delete_paused_after_h=0.05 * SECOND_H)
    chat.sh("echo kept >file")
    freed(chat)
    assert chat.get("files/file").body == b"kept\n"


def test_turning_it_on_or_off_loses_no_workspace(workspace, new_conversation):
    brief = {"delete_paused_after_h": 0.05 * SECOND_H}
    for was_on in False, True:
        chat = new_conversation(**persistent(enabled=was_on, idle_s=900, on_idle="pause"), **brief)
        chat.sh("echo kept >file")
        workspace.patch(f"configs/{chat.id}", persistent(enabled=not was_on, on_idle="pause"))
        chat.post("stop")
        assert freed(chat) and chat.sh("cat file") == "kept\n"


def test_what_is_written_through_a_mapping_until_the_pause_is_saved(workspace, new_conversation):
    chat = new_conversation(**persistent(idle_s=900, on_idle="pause"))
    counting = """if True:
        import itertools, mmap, os, time
        counter = mmap.mmap(os.open("counter", os.O_RDWR), 0)
        for number in itertools.count():
            counter[:] = b"%09d" % number
            time.sleep(0.0001)
    """
    chat.sh("printf 000000000 >counter")
    chat.start(["python3", "-Sc", counting])
    wait_for(lambda: int(chat.sh("cat counter")))
    chat.post("pause")
    chat.post("stop")
    workspace.patch(f"configs/{chat.id}", persistent(on_idle="destroy"))
    on_disk = chat.sh("cat counter")
    assert freed(chat) and chat.sh("cat counter") == on_disk


class TestOnSeparateStorage:
    @pytest.fixture(autouse=True)
    def start(self, new_daemon, tmp_path):
        self.store = tmp_path / "store"
        self.daemon = new_daemon(f"pool_size = 0\nworkspace_dir = {self.store}")
        self.workspace = self.daemon.new_workspace()
        self.workspace.put("configs/kept", persistent())
        self.chat = Conversation(self.workspace)

    def copies(self):
        return [path for path in self.store.iterdir() if path.name != "owner"]

    def test_destroy_frees_the_whole_sandbox_until_the_conversation_is_deleted(self):
        self.chat.sh("echo kept >file")
        freed(self.chat)
        wait_for(lambda: not sandbox_state.stored(self.daemon) | {*host.loop_devices(self.daemon)})
        assert not host.processes(self.daemon, "alcove-keeper")
        assert len(self.copies()) == 1 and self.chat.get()["expires_at"] is None

        self.daemon.kill()
        self.daemon.start()
        assert self.chat.sh("cat file; touch other") == "kept\n"
        freed(self.chat)
        wait_for(lambda: len(self.copies()) == 1, "the older copy to go")
        self.chat.delete()
        wait_for(lambda: not self.copies(), "the copy to go")

    @pytest.mark.local_only("it looks at the daemon's own disks, layers or processes")
    def test_the_disk_stays_until_the_copy_is_made(self):
        self.store.chmod(0o500)
        self.chat.sh("echo kept >file")
        wait_for(lambda: "save the persistent workspace" in self.daemon.log)
        assert state(self.chat) == "stopped" and len(sandbox_state.disks(self.daemon)) == 1

        self.store.chmod(0o700)
        assert freed(self.chat) and self.chat.sh("cat file") == "kept\n"

    def test_a_copy_that_cannot_be_read_gives_an_error_and_never_an_empty_workspace(self):
        self.chat.sh(f"echo kept >file; {sandbox_state.write(1)}")
        freed(self.chat)
        (archive,) = self.copies()
        whole = archive.read_bytes()

        for damaged in whole[: len(whole) // 2], b"", whole[:1536] + b"garbled" + whole[1543:]:
            archive.write_bytes(damaged)
            self.chat.run("true", expect="workspace_unavailable")
        archive.write_bytes(whole)
        assert self.chat.sh("cat file") == "kept\n"

    def test_a_copy_that_has_gone_is_made_again_before_the_disk_is_deleted(self):
        self.workspace.put("configs/kept", persistent(idle_s=900, on_idle="pause"))
        self.chat.sh("echo kept >file")
        self.chat.post("pause")
        (archive,) = self.copies()
        archive.unlink()
        self.chat.post("resume")
        self.workspace.patch("configs/kept", persistent(on_idle="destroy"))
        self.chat.post("stop")
        self.chat.sh("true")
        assert freed(self.chat) and self.chat.sh("cat file") == "kept\n"

    def test_no_daemon_with_another_database_starts_on_the_copies(self, tmp_path):
        def other(command, *arguments):
            config, state_dir = self.daemon.directory / "alcove.conf", tmp_path / "other"
            done = run_alcove(command, *arguments, "--config", config, "--state-dir", state_dir)
            shutil.rmtree(state_dir)
            assert done.returncode == 1
            return done.stderr

        backup = tmp_path / "backup"
        config = ["--config", self.daemon.directory / "alcove.conf"]
        run_alcove("backup", backup, *config, "--state-dir", self.daemon.state_dir, check=True)
        self.chat.sh("echo kept >file")
        freed(self.chat)
        assert "another daemon is using" in other("serve", "--listen", "127.0.0.1:0")
        self.daemon.stop()
        assert "workspaces of another database" in other("serve", "--listen", "127.0.0.1:0")
        assert "workspaces that are not in the backup" in other("restore", backup)
        self.daemon.start()
        assert self.chat.sh("cat file") == "kept\n"


@pytest.mark.parametrize("on_idle", ["destroy", "pause"])
@pytest.mark.local_only("it looks at the daemon's own disks, layers or processes")
def test_a_save_gives_way_to_a_call_and_is_made_later(new_daemon, on_idle):
    daemon = new_daemon("pool_size = 0")
    workspace = daemon.new_workspace()
    workspace.put("configs/kept", persistent(on_idle=on_idle))
    chat = Conversation(workspace)

    def stall_a_save():
        chat.sh("touch big")
        deadline = time.monotonic() + 2
        while time.monotonic() < deadline:
            for process in host.processes(daemon):
                if process.read("cmdline").endswith("\0pack\0"):
                    process.send(signal.SIGSTOP)
                    return process

    chat.sh(sandbox_state.write(100))
    for call in (
        lambda: chat.sh("true"),
        # This one wakes nothing, so the archiver's end races with the pause.
        *20 * [lambda: chat.put("attachments/a", data=b"a")],
        lambda: chat.put("turns/next", {"snapshot": True}),
    ):
        archiver = wait_for(stall_a_save)
        call()
        wait_for(lambda archiver=archiver: archiver.ended)

    workspace.patch("configs/kept", persistent(on_idle="destroy"))
    chat.sh("echo last >note")
    freed(chat)
    assert chat.sh("cat note; stat -c %s big") == f"last\n{100 << 20}\n"
    assert " warn " not in daemon.log
