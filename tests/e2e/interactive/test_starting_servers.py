"""The run that starts a server gives its address, and no other run waits for one."""

import concurrent.futures
import re
import time

import pytest
from support import Conversation, notices, wait_for
from support.clients.interfaces import by_mcp
from support.clients.previews import Preview, unpack_vite
from support.clients.tools import Held, call
from support.waiting import SLOWNESS

pytestmark = pytest.mark.on_node

SERVE = "python3 -m http.server {}"
HTTP_SERVER = """
import http.server, threading, time, urllib.request
server = http.server.ThreadingHTTPServer(("127.0.0.1", {}), http.server.SimpleHTTPRequestHandler)
def fetch():
    return urllib.request.urlopen(f"http://127.0.0.1:{{server.server_port}}/").status
"""
IN_THREAD = HTTP_SERVER + "threading.Thread(target=server.serve_forever, daemon=True).start()\n"
NODE_SERVER = "const server = require('http').createServer((_, r) => r.end('hi')).listen({});"


def told(text):
    return {int(port): url for port, url in re.findall(r"can open port (\d+) at (\S+)]", text)}


def answers(conversation, url):
    return Preview(conversation.daemon, url).get().status == 200


def call_all(conversation, calls):
    """Each is (tool, its code). They go on at once, since each spends its time waiting."""

    def one(tool, code):
        name = "command" if tool == "run_shell" else "code"
        return conversation.post(f"tools/{tool}", {name: code})

    with concurrent.futures.ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda pair: one(*pair), calls))


def test_a_server_that_is_put_in_the_background_is_told_at_once_and_only_once(conversation):
    popen = "import subprocess; subprocess.Popen('{}'.split())"
    forms = [
        SERVE + " >log 2>&1 &",
        "nohup " + SERVE + " >log 2>&1 &",
        "setsid -f " + SERVE + " &>/dev/null",
        SERVE + " &",
        'python3 -c "import pandas, matplotlib.pyplot" && ' + SERVE + " &",
        'python3 -c "import time; time.sleep(.7)" && ' + SERVE + " &",
        f'node -e "{NODE_SERVER}" &',
        popen.format(SERVE),
    ]
    for port, form in enumerate(forms, 8000):
        if "Popen" in form:
            text = call(conversation, "run_python", code=form.format(port))
        else:
            text = call(conversation, "run_shell", command=form.format(port))
        assert list(told(text)) == [port], (form, text)
        assert answers(conversation, told(text)[port])
    assert told(call(conversation, "run_shell", command="true")) == {}

    both = f"{SERVE.format(9000)} &>a & (node -e 0; {SERVE.format(9001)}) &>b &"
    assert list(told(by_mcp(conversation, both)[1])) == [9000, 9001]
    assert told(by_mcp(conversation, "true")[1]) == {}
    assert len(conversation.run("true")["ports"]) == len(forms) + 2


def test_vite_is_told_from_the_background_and_the_foreground(conversation):
    unpack_vite(conversation)
    for port, end in (5173, ">log 2>&1 &"), (5174, ""):
        text = call(conversation, "run_shell", command=f"npx vite --port {port} {end}")
        assert answers(conversation, told(text)[port])
    assert "VITE" in text and "\x1b" not in text


def test_a_retry_is_told_the_same_and_a_new_address_is_told_anew(workspace):
    conversation = Conversation(workspace.acting("ann"))
    conversation.put("", {"shared": True})
    request = {"body": {"command": SERVE.format(8000) + " &"}, "headers": {"Idempotency-Key": "k"}}
    first = conversation.post("tools/run_shell", **request)["text"]
    assert told(first) and conversation.post("tools/run_shell", **request)["text"] == first
    conversation.patch("", {"shared": False})
    second = told(call(conversation, "run_shell", command="true"))
    assert second[8000] != told(first)[8000] and answers(conversation, second[8000])
    assert told(call(conversation, "run_shell", command="true")) == {}


def test_a_native_run_has_the_port_and_keeps_its_status(conversation):
    left = conversation.run(SERVE.format(8000) + " >log 2>&1 &")
    assert (left["status"], [item["port"] for item in left["ports"]]) == ("succeeded", [8000])
    started = conversation.run(SERVE.format(8001), background=True)
    assert (started["status"], started["ports"][1]["port"]) == ("running", 8001)
    assert told(call(conversation, "run_shell", command="true")).keys() == {8000, 8001}

    request = {"command": SERVE.format(8002), "timeout_s": 3 * SLOWNESS}
    with conversation.events("POST", "runs", request) as events:
        lists = (data["ports"] for name, data in events if name == "ports")
        assert answers(conversation, next(ports for ports in lists if len(ports) == 3)[2]["url"])
        assert dict(events)["result"]["status"] == "timed_out"


@pytest.mark.local_only("on a node a run's output ends with its first process")
def test_a_server_that_fails_to_start_shows_why(conversation):
    call(conversation, "run_shell", command=SERVE.format(8000) + " &>log &")
    assert "already in use" in call(conversation, "run_shell", command=SERVE.format(8000) + " &")


def test_runs_that_start_no_server_do_not_wait_for_one(conversation):
    def fastest_s(command):
        times = []
        for _ in range(5):
            began = time.monotonic()
            call(conversation, "run_shell", command=command)
            times.append(time.monotonic() - began)
        return min(times)

    usual_s = fastest_s("echo ok")
    assert fastest_s("sleep 300 & echo ok") < usual_s + 0.09 * SLOWNESS
    assert fastest_s("sleep 1 &>/dev/null & echo ok") < usual_s + 0.09 * SLOWNESS
    for busy in "python3 -c 'while True: pass'", "while /bin/true; do :; done":
        pid = call(conversation, "run_shell", command=f"{busy} & echo $!").split()[0]
        ticks = conversation.sh(f"cut -d ' ' -f 14-17 /proc/{pid}/stat; kill {pid}").split()
        assert sum(map(int, ticks)) < 150, busy  # the CPU time that it had by the reply


def test_a_server_in_the_foreground_is_left_running(conversation):
    chart = "open('outputs/a.txt', 'w').write('a')\n"
    results = call_all(
        conversation,
        [
            (
                "run_python",
                chart + HTTP_SERVER.format(8000) + "print('up'); server.serve_forever()",
            ),
            ("run_node", NODE_SERVER.format(8001)),
            ("run_shell", "cd /tmp && " + SERVE.format(8002)),
            ("run_shell", SERVE.format(8003) + " & wait"),
            ("run_python", IN_THREAD.format(8004) + "fetch()\nwhile True: time.sleep(0.2)"),
            ("run_python", IN_THREAD.format(8005) + "time.sleep(3600)"),
        ],
    )
    urls = [pair for result in results for pair in told(result["text"]).items()]
    assert sorted(port for port, _ in urls) == list(range(8000, 8006))
    for result in results:
        run = result["run"]
        assert (run["status"], run["background"], result["is_error"]) == ("running", True, False)
        assert notices(run) == ["left_serving"]
    assert results[0]["text"].startswith("up\n")
    assert [item["name"] for result in results for item in result["artifacts"]] == ["a.txt"]
    assert all(answers(conversation, url) for _, url in urls)

    stops = [re.search("`(kill .*)`", result["text"])[1] for result in results]
    call(conversation, "run_shell", command="; ".join(stops))
    for result in results:
        assert conversation.finish(f"runs/{result['run']['id']}")["signal"] == 15
    wait_for(lambda: conversation.items("ports") == [])
    assert notices(conversation.run("true")) == []


def test_a_program_that_listens_as_part_of_its_work_runs_to_its_end(conversation):
    fetch = "fetch('http://127.0.0.1:8003').then(r => { console.log(r.status); process.exit(3) })"
    end = "print(fetch()); raise SystemExit(3)"
    results = call_all(
        conversation,
        [
            ("run_python", IN_THREAD.format(8000) + f"time.sleep(4); {end}"),
            ("run_python", IN_THREAD.format(8001) + f"threading.Event().wait(4); {end}"),
            (
                "run_python",
                IN_THREAD.format(8002) + f"for _ in range(20): fetch(); time.sleep(.2)\n{end}",
            ),
            ("run_node", NODE_SERVER.format(8003) + f"setTimeout(() => {fetch}, 4000)"),
            ("run_shell", SERVE.format(8004) + " & sleep 4; echo 200; kill %1; exit 3"),
            ("run_shell", f"timeout 4 {SERVE.format(8005)}; echo 200; exit 3"),
            (
                "run_python",
                IN_THREAD.format(8006)
                + f"until = time.time() + 4\nwhile time.time() < until: pass\n{end}",
            ),
            ("run_shell", "sleep 4; echo 200; exit 3"),  # beside the servers of others
        ],
    )
    for result in results:
        assert result["run"]["exit_code"] == 3 and "200\n" in result["text"], result["text"]


def test_a_server_outlives_its_timeout_and_its_end_is_told(new_conversation):
    conversation = new_conversation(approval="always")
    code = HTTP_SERVER.format(8000) + "server.handle_request(); time.sleep(.2); 1 / 0"
    held = Held(conversation, "run_python", code=code, timeout_s=4 * SLOWNESS)
    began = time.monotonic()
    url = told(held.decide("approve")["text"])[8000]
    rest_s = max(0, began + 4.2 * SLOWNESS - time.monotonic())
    assert conversation.get(held.url, query={"wait_s": round(rest_s, 1)})["status"] == "running"
    assert answers(conversation, url)
    assert conversation.finish(held.url)["exit_code"] == 1
    text = Held(conversation, "run_shell", "next", command="true").decide("approve")["text"]
    assert "on port 8000 has ended (exit code 1)" in text and "ZeroDivisionError" in text


def test_a_server_that_was_left_running_pauses_and_ends_like_any_program(new_conversation):
    conversation = new_conversation(end_processes_with_turn=True)
    result = conversation.acting(turn="t").post("tools/run_node", {"code": NODE_SERVER.format(80)})
    conversation.post("pause")
    assert answers(conversation, told(result["text"])[80])
    conversation.post("turns/t/end")
    assert conversation.finish(f"runs/{result['run']['id']}")["status"] == "cancelled"
    assert conversation.items("ports") == []


def test_a_server_is_found_by_mcp_while_an_open_page_keeps_asking_it(conversation):
    preview = Preview(
        conversation.daemon,
        told(by_mcp(conversation, SERVE.format(8000) + " & echo $! >pid")[1])[8000],
    )
    with concurrent.futures.ThreadPoolExecutor() as pool:
        restart = pool.submit(
            by_mcp,
            conversation,
            f"kill $(<pid); tail --pid=$(<pid) -s .01 -f /dev/null; {SERVE.format(8000)}",
        )
        wait_for(lambda: preview.get() and restart.done())
    assert "left running" in restart.result()[1]


def test_a_busy_listener_or_one_with_no_preview_times_out(conversation):
    busy = {"code": IN_THREAD.format(8000) + "while True: pass", "timeout_s": 1.5 * SLOWNESS}
    run = conversation.post("tools/run_python", busy)["run"]
    assert (run["status"], notices(run)) == ("timed_out", ["server_killed", "timeout"])
    conversation.patch("", {"protected": True})
    closed = {"command": SERVE.format(8001), "timeout_s": 2}
    assert conversation.post("tools/run_shell", closed)["run"]["status"] == "timed_out"


def test_a_browser_gets_a_page_for_a_dead_preview_and_a_program_json(conversation):
    started = conversation.run(SERVE.format(8000), background=True)
    preview = Preview(conversation.daemon, started["ports"][0]["url"])
    conversation.post(f"runs/{started['id']}/cancel")
    browser = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}

    def check(status, code, words):
        page = preview.get("/<b>", **browser)
        assert (page.status, page.media_type) == (status, "text/html")
        assert words in page.body and b"<b>" not in page.body
        assert page.headers["Cache-Control"] == "no-store"
        assert preview.get(Accept="*/*")["code"] == code

    check(502, "port_closed", b"is not running")
    conversation.patch("", {"protected": True})
    check(403, "protected", b"is closed")
    conversation.delete()
    check(404, "preview_not_found", b"does not exist")
    assert Preview(conversation.daemon, conversation.daemon.url).get("/v1/keys", **browser)["code"]
