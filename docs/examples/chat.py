"""A chat in the terminal, whose model has a computer: python3 chat.py [FILE...]"""

import getpass
import json
import os
import re
import sys
import urllib.error
import urllib.parse
import urllib.request
import uuid
from pathlib import Path
from typing import Any

ALCOVE = os.environ.get("ALCOVE_URL", "http://127.0.0.1:8640")
CHAT = f"/v1/workspaces/default/conversations/{uuid.uuid4()}"
HEADERS = {"Authorization": f"Bearer {os.environ['ALCOVE_KEY']}", "Alcove-User": getpass.getuser()}


def send(method: str, url: str, body: Any, headers: dict[str, str]) -> bytes:
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    headers = headers | {"Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method)) as reply:
        return bytes(reply.read())


def alcove(method: str, path: str, body: Any = None, headers: dict[str, str] = {}) -> Any:
    return json.loads(send(method, f"{ALCOVE}{CHAT}/{path}", body, HEADERS | headers))


def use_tool(name: str, arguments: str) -> Any:
    path, once = f"tools/{urllib.parse.quote(name, '')}", {"Idempotency-Key": str(uuid.uuid4())}
    try:
        result = alcove("POST", path, arguments.encode(), once)
    except urllib.error.HTTPError as error:
        return {"text": json.load(error)["detail"], "images": []}
    if (run := result["run"]) and run["status"] == "awaiting_approval":
        print(*run["approval"]["reasons"], run["approval"]["command"], sep="\n")
        agreed = input("Run this? [y/N] ") == "y"
        alcove("POST", f"runs/{run['id']}/approval", {"decision": "approve" if agreed else "deny"})
        result = alcove("POST", path, arguments.encode(), once)
    for artifact in result["artifacts"]:
        saved = Path("downloads", artifact["name"])
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_bytes(send("GET", ALCOVE + artifact["url"], None, HEADERS))
    return result


def links_in(text: str) -> list[str]:
    """Each with and without the punctuation after it, which may or may not be part of it."""
    found = re.findall(r"""https?://[^\s<>"，。、]+""", text, re.IGNORECASE)
    return sorted({link.rstrip(end) for link in found for end in ("", ".,;:!?", ".,;:!?)]'`")})


def answer(history: list[Any]) -> str:
    tools, key = alcove("GET", "tools"), {"Authorization": f"Bearer {os.environ['MODEL_KEY']}"}
    for _ in range(30):
        messages = [{"role": "system", "content": tools["prompt"]}, *history]
        asked = {"model": os.environ["MODEL"], "messages": messages, "tools": tools["items"]}
        reply = json.loads(send("POST", f"{os.environ['MODEL_URL']}/chat/completions", asked, key))
        history.append(message := reply["choices"][0]["message"])
        if not message.get("tool_calls"):
            return str(message["content"])
        images = []
        for call in message["tool_calls"]:
            result = use_tool(call["function"]["name"], call["function"]["arguments"])
            history.append({"role": "tool", "tool_call_id": call["id"], "content": result["text"]})
            images += [f"data:{i['media_type']};base64,{i['data']}" for i in result["images"]]
        if shown := [{"type": "image_url", "image_url": {"url": url}} for url in images]:
            history.append({"role": "user", "content": shown})
    return "I could not finish this."


for file in map(Path, sys.argv[1:]):
    alcove("PUT", f"attachments/{urllib.parse.quote(file.name)}", file.read_bytes())
history: list[Any] = []
while question := input("> "):
    HEADERS["Alcove-Turn"] = turn = str(uuid.uuid4())
    alcove("PUT", f"turns/{turn}", {"links": links_in(question)})
    history.append({"role": "user", "content": question})
    print(answer(history))
    alcove("POST", f"turns/{turn}/end")
