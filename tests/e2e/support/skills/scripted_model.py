"""An OpenAI-compatible endpoint that answers from a script."""

import json
import threading
import uuid


def call(name, arguments, **more):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    function = {"name": name, "arguments": text}
    return {"id": uuid.uuid4().hex, "type": "function", "function": function} | more


def answer(content=None, *calls, **more):
    message = {"role": "assistant", "content": content, "tool_calls": list(calls)} | more
    return lambda request: request.reply(json.dumps({"choices": [{"message": message}]}).encode())


def runs(*commands, **arguments):
    return answer(None, *(call("run_command", {"command": c} | arguments) for c in commands))


def error(status, message="Something broke.", headers=None):
    body = json.dumps({"error": {"message": message}}).encode()
    return lambda request: request.reply(body, status, headers or {"Retry-After": "0"})


def hangs_up(request):
    request.close_connection = True


DONE = answer("It is installed.")


class Endpoint:
    """Each step of `script` answers one request of sites.py. `requests` has those that came."""

    def __init__(self):
        self.script, self.requests = [], []
        self.released = threading.Event()

    def __call__(self, request):
        request.json = json.loads(request.body)
        self.requests.append(request)
        if fault := _fault_in(request.json["messages"]):
            return error(422, fault)(request)
        (self.script.pop(0) if self.script else error(418, "The script has ended."))(request)

    def stalls(self, request):
        self.released.wait(120)
        hangs_up(request)

    def told(self, role="tool"):
        """What the last request had in this role."""
        return [m["content"] for m in self.requests[-1].json["messages"] if m["role"] == role]


def _fault_in(messages):
    """As real endpoints do, it insists that each call is well formed and is answered at once."""
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if not waiting or message["tool_call_id"] != waiting.pop(0):
                return "An answer fits no call."
        elif waiting or message.get("tool_calls") == []:
            return "A call has no answer, or the list of calls is empty."
        for made in message.get("tool_calls", []):
            assert isinstance(json.loads(made["function"]["arguments"]), dict)
            waiting.append(made["id"])
    return "A call has no answer." if waiting else None
