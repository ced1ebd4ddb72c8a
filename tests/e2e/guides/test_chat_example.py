"""The chat back end in docs/ works, against a scripted model."""

import http.server
import json
import subprocess
import sys
import threading

import PIL.Image
from support import ROOT

CHART = """
import pandas as pd
table = pd.read_csv("uploads/売上.csv")
table.plot().figure.savefig("outputs/chart.png")
print(table.n.sum())
"""
SCRIPT = [
    [("run_python", json.dumps({"code": CHART})), ("made_up", "{}"), ("read_file", "{")],
    [("view_image", '{"path": "outputs/chart.png"}')],
    [("publish_file", '{"path": "outputs/chart.png"}')],
    [("run_shell", '{"command": "rm -v uploads/*"}')],
    [],
]


class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        asked = self.server.asked
        asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        calls = [
            {"id": name, "type": "function", "function": {"name": name, "arguments": arguments}}
            for name, arguments in SCRIPT[len(asked) - 1]
        ]
        message = {"role": "assistant", "content": "The sum is 3.", "tool_calls": calls}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())


def chat(new_daemon, tmp_path):
    workspace = new_daemon().admin.within("default")
    workspace.put("configs/careful", {"name": "Careful", "approval": "risky"})
    (tmp_path / "売上.csv").write_text("n\n1\n2\n")
    with http.server.HTTPServer(("127.0.0.1", 0), Model) as model:
        model.asked = []
        threading.Thread(target=model.serve_forever, daemon=True).start()
        done = subprocess.run(
            [sys.executable, "-B", ROOT / "docs/examples/chat.py", "売上.csv"],
            input="What is the sum (as in https://docs.example.test/a?b=1)?\ny\ny\n\n",
            env={
                "ALCOVE_URL": workspace.daemon.url,
                "ALCOVE_KEY": workspace.as_role("backend").key,
                "MODEL_URL": f"http://127.0.0.1:{model.server_port}",
                "MODEL_KEY": "key",
                "MODEL": "scripted",
            },
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
        )
        model.shutdown()

    assert done.returncode == 0, done.stderr
    return workspace, model, done


def test_the_example_passes_the_persons_links_and_says_why_it_asks(new_daemon, tmp_path):
    workspace, _, done = chat(new_daemon, tmp_path)
    assert "anyone can download the file for 1 hour" in done.stdout
    record = workspace.items("audit", kind="command")[0]
    turn = workspace.get(f"conversations/{record['conversation']}/turns/{record['turn']}")
    assert "https://docs.example.test/a?b=1" in turn["links"]


def test_the_example_answers_a_question_about_a_file(new_daemon, tmp_path):
    _, model, done = chat(new_daemon, tmp_path)
    assert "rm -v uploads/*\nRun this?" in done.stdout and "The sum is 3." in done.stdout
    assert PIL.Image.open(tmp_path / "downloads/chart.png").format == "PNG"
    system, *messages = model.asked[-1]["messages"]
    told = {each["tool_call_id"]: each["content"] for each in messages if each["role"] == "tool"}
    assert "売上.csv" in system["content"] and told["run_python"].startswith("3\n")
    assert "no tool" in told["made_up"] and "JSON" in told["read_file"]
    assert "/v1/links/" in told["publish_file"]
    assert told["run_shell"].startswith("removed")
    assert model.asked[2]["messages"][-1]["content"][0]["image_url"]["url"].startswith(
        "data:image/png"
    )
