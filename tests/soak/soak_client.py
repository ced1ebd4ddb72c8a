"""
One client of the soak. It has conversations that no other client touches, so it knows what each
call must give, and anything else is an error. Each result has a token that no other has.
"""

import base64
import collections
import contextlib
import dataclasses
import random

from support import Conversation, output
from support.clients.websockets import Terminal

# The second pauses and stops by itself between its calls, and the third is saved and freed.
CONFIGS = {
    "steady": {},
    "restless": {"ttl_s": 1, "idle_reclaim_s": 10},
    "persistent": {"persistent_workspace": {"enabled": True, "idle_s": 10}},
}
STEPS = {}


def step(weight):
    def add(function):
        STEPS[function] = weight
        return function

    return add


def same(found, wanted):
    assert found == wanted, f"got {found!r:.500} in place of {wanted!r:.500}"


@dataclasses.dataclass
class Chat:
    client: Conversation
    lines: int = 0  # in its file `tally`


class SoakClient:
    def __init__(self, workspace, long_lived, seed):
        self.workspace = workspace
        self.long_lived = long_lived
        self.rng = random.Random(seed)
        self.runs = 0
        self.steps = collections.Counter()
        self.old = self.new = None

    def set_up(self):
        self.old, self.new = self._make(), self._make()

    def tear_down(self):
        for chat in self.old, self.new:
            chat.client.delete()

    def take(self, chosen=None):
        chosen = chosen or self.rng.choices(list(STEPS), list(STEPS.values()))[0]
        self.steps[chosen.__name__] += 1
        chosen(self, self.rng.choice([self.old, self.new]), self.rng.randbytes(8).hex())

    def _make(self):
        client = Conversation(self.workspace)
        client.put("", {"config": self.rng.choices(list(CONFIGS), [14, 1, 1])[0]}, expect=201)
        return Chat(client)

    def _run(self, client, **request):
        self.runs += 1
        return client.post("runs", request)

    def _prints(self, client, wanted, **request):
        run = self._run(client, **request)
        same((output(run), run["stderr"]), (f"{wanted}\n", ""))
        return run

    @contextlib.contextmanager
    def _stream(self, client, command):
        self.runs += 1
        with client.events("POST", "runs", {"command": command}) as events:
            yield events

    @contextlib.contextmanager
    def _sleeper(self, client, token):
        """Gives the path of a run that has begun, and a list for its result."""
        with self._stream(client, f"sleep 600 & echo {token}; wait") as events:
            path, ended = f"runs/{next(events).data['id']}", []
            same(next(events).data["text"], f"{token}\n")
            yield path, ended
            ended += [event.data for event in events]

    @step(300)
    def argv(self, chat, token):
        self._prints(chat.client, token, argv=["echo", token])

    @step(170)
    def count(self, chat, _=None):
        """It shows a run that was repeated, and files that were lost or are another's."""
        chat.lines += 1
        line = "echo >>tally; mapfile all <tally; echo ${#all[@]}"
        self._prints(chat.client, chat.lines, command=line)

    @step(150)
    def shared_sandbox(self, _, token):
        self._prints(self.rng.choice(self.long_lived), token, argv=["echo", token])

    @step(60)
    def bash(self, chat, token):
        given = {"stdin": f"{token}\n", "args": ["größe"], "env": {"WORD": token[::-1]}}
        code = 'read -r line; echo "$line $1 $WORD"'
        self._prints(
            chat.client, f"{token} größe {token[::-1]}", language="bash", code=code, **given
        )

    @step(40)
    def failure(self, chat, token):
        code = self.rng.randrange(1, 100)
        run = self._run(chat.client, command=f"echo {token} >&2; exit {code}")
        same((run["status"], run["exit_code"], run["stderr"]), ("failed", code, f"{token}\n"))

    @step(30)
    def python(self, chat, token):
        client = self.rng.choice([chat.client, *self.long_lived[:1]])
        code = "import json, sys; print(json.load(sys.stdin)['token'].upper())"
        self._prints(client, token.upper(), language="python", code=code, input={"token": token})

    @step(5)
    def pandas(self, chat, _):
        n = self.rng.randrange(1000)
        code = f"import pandas; print(pandas.Series(range({n + 1})).sum())"
        self._prints(chat.client, n * (n + 1) // 2, language="python", code=code)

    @step(6)
    def node(self, chat, token):
        code = f"console.log([...'{token}'].reverse().join(''))"
        self._prints(chat.client, token[::-1], language="node", code=code)

    @step(1)
    def context(self, chat, token):
        cell = {"language": "python", "context": token}
        self._prints(self.new.client, 1, code=f"kept = '{token}'; print(1)", **cell)
        self._prints(self.new.client, token, code="print(kept)", **cell)
        self.renew()

    @step(20)
    def one_shot(self, _, token):
        line = f"echo *; echo {token} >outputs/a; : >left"
        (made,) = self._prints(self.workspace, "outputs uploads", command=line)["artifacts"]
        same(base64.b64decode(made["content_base64"]).decode(), f"{token}\n")

    @step(3)
    def python_one_shot(self, _, token):
        self._prints(self.workspace, token, language="python", code=f"print('{token}')")

    @step(25)
    def files(self, chat, _):
        content = self.rng.randbytes(self.rng.randrange(1, 100_000))
        chat.client.put("files/in/data", data=content)
        same(output(self._run(chat.client, argv=["mv", "in/data", "moved"])), "")
        same(chat.client.get("files/moved").body, content)
        chat.client.delete("files/moved")

    @step(12)
    def attachment_and_artifact(self, chat, token):
        content = self.rng.randbytes(self.rng.randrange(1, 100_000))
        chat.client.put(f"attachments/{token}", data=content)
        (made,) = self._run(chat.client, argv=["cp", f"uploads/{token}", "outputs/a"])["artifacts"]
        same(chat.client.get(made["url"]).body, content)
        chat.client.delete(f"attachments/{token}")

    @step(50)
    def stream(self, chat, token):
        with self._stream(chat.client, f"echo {token}; echo {token[::-1]} >&2") as events:
            first, *pieces, last = events
        same((first.name, last.name, output(last.data)), ("run", "result", f"{token}\n"))
        for name, wanted in ("stdout", token), ("stderr", token[::-1]):
            same("".join(x.data["text"] for x in pieces if x.name == name), f"{wanted}\n")

    @step(8)
    def abandoned_stream(self, chat, token):
        with self._stream(chat.client, f"echo {token}") as events:
            path = f"runs/{next(events).data['id']}"
        same(output(chat.client.finish(path)), f"{token}\n")

    @step(2)
    def long_output(self, chat, token):
        run = self._run(chat.client, command=f"seq 200000; echo {token}")
        assert run["stdout_truncated"] and output(run).endswith(f"\n200000\n{token}\n"), run

    @step(20)
    def background(self, _, token):
        """In a sandbox that is never paused, which would freeze it."""
        client = self.rng.choice(self.long_lived)
        started = self._run(client, argv=["echo", token], background=True)
        same(output(client.finish(f"runs/{started['id']}")), f"{token}\n")

    @step(15)
    def repeated_key(self, chat, token):
        request = {"argv": ["echo", token], "headers": {"Idempotency-Key": token}}
        self.runs += 1
        first, second = (chat.client.run(**request) for _ in range(2))
        same((second["id"], output(first), output(second)), (first["id"], *[f"{token}\n"] * 2))

    @step(15)
    def tool_in_a_turn(self, chat, token):
        self.runs += 1
        result = chat.client.acting(turn=token).post(
            "tools/run_shell", {"command": f"echo {token}"}
        )
        assert not result["is_error"] and token in result["text"], result
        chat.client.post(f"turns/{token}/end")

    @step(2)
    def terminal(self, chat, token):
        terminal = Terminal(chat.client)
        same(terminal.sh(f"echo {token}"), f"{token}\n")
        terminal.type("exit 3\r")
        same(terminal.end()["exit_code"], 3)

    @step(15)
    def cancel(self, chat, token):
        client = self.rng.choice([chat.client, *self.long_lived[:1]])
        with self._sleeper(client, token) as (path, ended):
            same(client.post(f"{path}/cancel")["status"], "cancelled")
        same(ended[-1]["status"], "cancelled")

    @step(4)
    def timeout(self, chat, _):
        same(self._run(chat.client, argv=["sleep", "600"], timeout_s=0.05)["status"], "timed_out")

    @step(12)
    def pause(self, chat, _):
        self.count(chat)
        assert chat.client.post("pause")["state"] != "running"
        self.count(chat)

    @step(6)
    def stop(self, chat, _):
        assert chat.client.post("stop")["state"] in ("stopped", "none")
        self.count(chat)

    @step(2)
    def stop_during_a_run(self, chat, token):
        with self._sleeper(chat.client, token) as (_, ended):
            chat.client.post("stop")
        same(ended[-1]["status"], "interrupted")
        self.count(chat)

    @step(1)
    def roll_back(self, chat, _):
        self.count(chat)
        snapshot, lines = f"snapshots/{chat.client.post('snapshots')['id']}", chat.lines
        self.count(chat)
        chat.client.post(f"{snapshot}/restore")
        chat.client.delete(snapshot)
        chat.lines = lines
        self.count(chat)

    @step(1)
    def fork(self, chat, _):
        child = Chat(Conversation(self.workspace), chat.lines)
        chat.client.post("fork", {"conversation": child.client.id})
        self.count(child)
        child.client.delete()

    @step(15)
    def renew(self, *_):
        gone, self.new = self.new.client, self._make()
        gone.delete()
        gone.get(expect="conversation_deleted")
        self.count(self.new)

    @step(2)
    def delete_during_a_run(self, _, token):
        gone, self.new = self.new.client, self._make()
        with self._sleeper(gone, token) as (_, ended):
            gone.delete()
        end = ended[-1].get("code") or ended[-1]["status"]
        assert end in ("cancelled", "conversation_deleted"), ended
