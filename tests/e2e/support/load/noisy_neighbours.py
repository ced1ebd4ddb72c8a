"""Neighbours that take all they can get, each in a sandbox of its own."""

from ..conversation import Conversation, notices
from ..sandbox_state import inspected
from ..waiting import wait_for

LONGEST_S = 1200  # in case nobody ends them

FORK = (
    '$SIG{CHLD} = "IGNORE"; $first = $$; while (1) { fork; exit if $$ != $first && rand 100 < 1 }'
)
# What each runs, and the notice that shows that it reached its limit.
WORKLOADS = {
    "fork": (["perl", "-e", FORK], "process_limit"),
    "allocate": ("while :; do tail /dev/zero; echo again; done", "memory_limit"),
    "spin": ("for _ in 1 2 3 4; do while :; do :; done & done; wait", None),
    "fill": ("while :; do cat /dev/zero >fill; echo again; sync; rm fill; done", "disk_full"),
    "flood": ("yes & cat /dev/urandom >&2", None),
}


class NoisyNeighbours:
    def __init__(self, workspace, **resources):
        workspace.put("configs/noisy", {"resources": resources, "ttl_s": LONGEST_S})
        self.chats = {name: Conversation(workspace, name) for name in WORKLOADS}
        self.runs = {}
        for name, chat in self.chats.items():
            chat.put("", {"config": "noisy"})
            self.runs[name] = chat.start(WORKLOADS[name][0], timeout_s=LONGEST_S)
        wait_for(self._at_their_limits, "the neighbours to reach their limits", LONGEST_S / 4)

    def _run(self, name):
        return self.chats[name].get(self.runs[name])

    def _at_their_limits(self):
        return (
            all("again" in self._run(name)["stdout"] for name in ("allocate", "fill"))
            and inspected(self.chats["fork"])["processes"] > 12
            and all("left out" in self._run("flood")[x] for x in ("stdout", "stderr"))
        )

    def processor_times(self):
        return {name: inspected(chat)["cpu_ms"] for name, chat in self.chats.items()}

    def pause(self):
        for chat in self.chats.values():
            chat.post("pause")

    def resume(self):
        for chat in self.chats.values():
            chat.post("resume")

    def end(self):
        """Each must have gone on until now."""
        for name, chat in self.chats.items():
            run = chat.post(f"{self.runs[name]}/cancel")
            assert run["status"] == "cancelled", (name, run["status"], run["notices"])
            assert WORKLOADS[name][1] in [None, *notices(run)], (name, run["notices"])
            chat.delete()
