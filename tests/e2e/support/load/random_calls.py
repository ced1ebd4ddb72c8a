"""
Random calls from several threads, checked against a model.

Each call that stores something stores a new token under its own name. The model notes when the call
began and when it was acknowledged. A later look must find every token that was acknowledged before
it began, whole and once, and no token that was never sent there. A call may fail only for a reason
that the model knows, such as a stop or a deletion that overlapped it.
"""

import concurrent.futures
import contextlib
import dataclasses
import http.client
import itertools
import math
import os
import random
import threading

from ..conversation import Conversation, notices
from ..sandbox_state import SECOND_H

SEED = int(os.environ.get("ALCOVE_TEST_SEED", "1"))
THREADS = 4
MOST_CHATS = 6
NEVER = math.inf

# Fewer sandboxes than conversations, so that calls also stop each other's.
DAEMON = "pool_size = 1\ncapacity.workspace.sandboxes = 4\ncapacity.queue_s = 60\n"
RESTLESS = {"ttl_s": 0.03, "idle_reclaim_s": 0.1, "delete_paused_after_h": 0}
CONFIGS = {
    "restless": RESTLESS,
    "expiring": RESTLESS | {"delete_paused_after_h": 0.1 * SECOND_H},
    "destroyed": {"persistent_workspace": {"enabled": True, "idle_s": 0.05}},
    "paused": RESTLESS
    | {"persistent_workspace": {"enabled": True, "on_idle": "pause", "idle_s": 0.05}},
}


@dataclasses.dataclass
class Span:
    began: float
    ended: float = NEVER


@dataclasses.dataclass
class Chat:
    client: Conversation
    config: str
    files: dict = dataclasses.field(default_factory=dict)  # the span of the write, by path
    artifacts: dict = dataclasses.field(default_factory=dict)  # (content, when), by id
    stops: list = dataclasses.field(default_factory=list)
    deletion: Span = dataclasses.field(default_factory=lambda: Span(NEVER))
    lost_files: bool = False
    told_of_loss: bool = False


class AllowedFailure(Exception):
    """The call failed, as the model allows."""


def content(path):
    return f"{os.path.basename(path)}\n"


class Model:
    def __init__(self, workspace, seed=SEED):
        self.workspace = workspace
        self.random = random.Random(seed)
        self.chats = []
        self.deleted = []
        self.agents = set()
        self.done = set()  # the kinds of call that have succeeded
        self.excused = set()  # problems' codes that any call may give for now
        self.dying = False  # the daemon may be gone
        self.now = itertools.count(1).__next__
        self._halt = threading.Event()
        for name, fields in CONFIGS.items():
            workspace.put(f"configs/{name}", fields | {"resources": {"disk_mb": 64}})
            self.make(self.random, config=name)

    def _call(self, chat, method, path="", *body, also=(), **options):
        began = self.now()
        deleted_before = chat.deletion.ended < began
        reply = chat.client.request(method, path, *body, expect=..., **options)
        disturbed = chat.deletion.began < NEVER or any(s.ended > began for s in chat.stops)
        code = reply["code"] if reply.status >= 400 else None
        assert code == "conversation_deleted" or not deleted_before, reply
        if code == "conversation_deleted" and chat.deletion.began < NEVER:
            raise AllowedFailure
        if code in {*also, *self.excused} or (code == "sandbox_gone" and disturbed):
            raise AllowedFailure
        assert not code, f"{method} {chat.client.id}/{path}: {reply}"
        if path == "runs":
            chat.told_of_loss |= "fresh_sandbox" in notices(reply)
            whole = reply["status"] == "succeeded" and not self._lost_its_result(reply)
            assert whole or disturbed or self.excused, reply
            if not whole:
                raise AllowedFailure
        return reply

    def _lost_its_result(self, run):
        """A missing attachment may be old news, from an earlier call's attempt."""
        losses = {"files_not_saved", "not_recorded"}
        return (losses | {"attachment_missing"} if self.excused else losses) & {*notices(run)}

    @contextlib.contextmanager
    def _writing(self, chat, folder):
        path = f"{folder}/t{self.now()}"
        span = chat.files[path] = Span(self.now())
        yield path
        span.ended = self.now()

    def make(self, rng, config=None):
        if len(self.chats) < MOST_CHATS:
            client = Conversation(self.workspace, f"c{self.now()}")
            chat = Chat(client, config or rng.choice(list(CONFIGS)))
            self._call(chat, "PUT", "", {"config": chat.config})
            self.chats.append(chat)

    def set(self, _):
        name = f"a{self.now()}"
        self._call(Chat(self.workspace, ""), "PUT", f"agents/{name}", {"config": "restless"})
        self.agents.add(name)

    def run(self, chat, _):
        """It appends, so a second run of it would show."""
        with self._writing(chat, "work") as path:
            line = f"mkdir -p work; basename {path} >>{path}"
            self._call(chat, "POST", "runs", {"command": line})

    def produce(self, chat, _):
        began = self.now()
        with self._writing(chat, "outputs") as path:
            run = self._call(chat, "POST", "runs", {"command": f"basename {path} >>{path}"})
        made = [item["id"] for item in run["artifacts"] if f"outputs/{item['name']}" == path]
        disturbed = chat.deletion.began < NEVER or any(s.ended > began for s in chat.stops)
        assert made or disturbed or self.excused, run
        chat.artifacts |= {name: (content(path), self.now()) for name in made}

    def upload(self, chat, _):
        with self._writing(chat, "work") as path:
            self._call(chat, "PUT", f"files/{path}", data=content(path).encode())

    def attach(self, chat, _):
        with self._writing(chat, "uploads") as path:
            name = os.path.basename(path)
            self._call(chat, "PUT", f"attachments/{name}", data=content(path).encode())

    def pause(self, chat, _):
        self._call(chat, "POST", "pause", also=["conversation_busy"])

    def resume(self, chat, _):
        self._call(chat, "POST", "resume")

    def stop(self, chat, _):
        span = Span(self.now())
        chat.stops.append(span)
        try:
            self._call(chat, "POST", "stop")
        finally:
            span.ended = self.now()

    def fork(self, parent, rng):
        if len(self.chats) >= MOST_CHATS:
            raise AllowedFailure
        began = self.now()
        child = Chat(Conversation(self.workspace, f"c{began}"), parent.config, told_of_loss=True)
        wanted = {"conversation": child.client.id}
        if rng.random() < 0.3:
            taken = self._call(parent, "POST", "snapshots", {}, also=["too_many_snapshots"])
            wanted["snapshot"] = taken["id"]
        self._call(
            parent,
            "POST",
            "fork",
            wanted,
            also=["snapshot_not_found"] * (parent.deletion.began < NEVER),
        )
        for path, span in parent.files.copy().items():
            child.files[path] = Span(span.began, span.ended if span.ended < began else NEVER)
        child.artifacts = {k: v for k, v in parent.artifacts.copy().items() if v[1] < began}
        self.chats.append(child)

    def delete(self, chat, _):
        if len(self.chats) <= len(CONFIGS):
            raise AllowedFailure
        try:
            self.chats.remove(chat)
        except ValueError:
            raise AllowedFailure from None
        chat.deletion.began = self.now()
        self._call(chat, "DELETE")
        chat.deletion.ended = self.now()
        self.deleted.append(chat)

    def look(self, chat, _=None):
        began = self.now()
        line = "mkdir -p work && grep -r '' work uploads outputs; test $? -le 1"
        run = self._call(chat, "POST", "runs", {"command": line, "max_stdout_chars": 1 << 20})
        files, found = chat.files.copy(), {}
        for path, _, text in (line.partition(":") for line in run["stdout"].splitlines()):
            assert path in files and path not in found, f"{path} in {chat.client.id}"
            found[path] = f"{text}\n"
        sure = {path for path, span in files.items() if span.ended < began}
        assert all(found[path] == content(path) for path in sure & {*found}), found
        if missing := sure - {*found}:
            self._check_expiry(chat, missing, [p for p in found if not p.startswith("uploads")])

    @staticmethod
    def _check_expiry(chat, missing, found):
        """Only an expiry loses files, and then all the older ones, but never an attachment."""
        what = f"{chat.client.id} ({chat.config}) lacks {sorted(missing)}"
        assert chat.config == "expiring" and not any("uploads" in p for p in missing), what
        newest = max(chat.files[path].began for path in missing)
        assert all(chat.files[path].ended > newest for path in found), what
        chat.lost_files = True

    def _step(self, rng):
        chat = rng.choice(self.chats.copy())
        calls = {self.run: 4, self.look: 4, self.upload: 3, self.attach: 2, self.produce: 2}
        calls |= {self.pause: 2, self.stop: 2, self.resume: 1, self.fork: 2, self.delete: 1}
        calls |= {self.make: 1, self.set: 1}
        (call,) = rng.choices(list(calls), list(calls.values()))
        with contextlib.suppress(AllowedFailure):
            call(rng) if call in (self.make, self.set) else call(chat, rng)
            self.done.add(call.__name__)
        if rng.random() < 0.1:
            self._halt.wait(rng.random() * 0.2)  # people pause too, which lets deadlines pass

    def _work(self, seed, steps):
        rng = random.Random(seed)
        try:
            for _ in range(steps):
                if not self._halt.is_set():
                    self._step(rng)
        except (ConnectionError, http.client.HTTPException):
            if not self.dying:
                raise

    @contextlib.contextmanager
    def load(self, steps=None):
        """Each thread takes this many steps, or goes on until the end of the block."""
        self._halt.clear()
        with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
            seeds = [self.random.random() for _ in range(THREADS)]
            threads = [pool.submit(self._work, seed, steps or 10_000) for seed in seeds]
            try:
                yield
            finally:
                if not steps:
                    self._halt.set()
        for thread in threads:
            thread.result()

    def check_stored(self):
        """All that needs no sandbox."""
        assert self.agents <= {agent["id"] for agent in self.workspace.items("agents")}
        for chat in self.deleted:
            chat.client.get(expect="conversation_deleted")
        for chat in self.chats:
            assert chat.client.get()["config"] == chat.config
            for name, (text, _) in chat.artifacts.items():
                assert chat.client.get(f"artifacts/{name}").body.decode() == text
            for path, span in chat.files.items():
                if path.startswith("uploads") and span.ended < NEVER:
                    attachment = chat.client.get(f"attachments/{os.path.basename(path)}")
                    assert attachment.body.decode() == content(path)

    def check(self):
        """With no load going on."""
        self.check_stored()
        for chat in self.chats:
            self.look(chat)
        self.deleted = self.deleted[-MOST_CHATS:]

    def delete_all(self):
        for conversation in self.workspace.items("conversations"):
            self.workspace.delete(f"conversations/{conversation['id']}")
