"""Metrics, the log, request ids and readiness."""

import json
import re
import subprocess

from support import Conversation, wait_for
from support.metrics import scrape
from support.net.https import PROMTOOL, Authority


def test_metrics_count_what_happened(new_daemon):
    daemon = new_daemon("pool_size = 0\ncapacity.sandboxes = 7")
    chat = Conversation(daemon.new_workspace())
    chat.sh("true")
    chat.run("false")
    chat.run("sleep 300", timeout_s=1)
    chat.start("sleep 300")
    chat.get("runs/none", expect=404)
    wait_for(lambda: scrape(daemon)['http_requests_total{status="4xx"}'] == 1)

    seen = scrape(daemon)
    ends = {"succeeded": 1, "failed": 1, "timed_out": 1, "cancelled": 0}
    assert {status: seen[f'runs_total{{status="{status}"}}'] for status in ends} == ends
    assert seen['runs_active{kind="background"}'] == 1
    assert (seen["sandboxes"], seen["sandboxes_limit"]) == (1, 7)
    assert seen['run_duration_seconds_bucket{le="0.25"}'] <= 2
    assert seen['run_duration_seconds_bucket{le="+Inf"}'] == seen["run_duration_seconds_count"] == 3
    assert seen["run_duration_seconds_sum"] >= 1 <= seen["http_request_duration_seconds_sum"]
    assert seen['http_requests_total{status="5xx"}'] == 0


def test_promtool_finds_no_fault_with_the_metrics(new_daemon, tmp_path):
    def check(page):
        return subprocess.run([PROMTOOL, "check", "metrics"], input=page, capture_output=True)

    authority = Authority(tmp_path)
    authority.install(*authority.issue("alcove"))
    daemon = new_daemon("pool_size = 0\n" + authority.config, start=False)
    daemon.trust = authority.trust()
    Conversation(daemon.start().new_workspace()).sh("true")
    page = daemon.admin.get("/metrics").body

    checked = check(page)
    assert (checked.returncode, checked.stderr) == (0, b"") and b"_tls_expiry_" in page
    assert b"_total" in check(page.replace(b"runs_total", b"runs")).stderr


def test_a_reply_has_the_callers_request_id_if_that_is_plain_and_else_a_new_one(daemon):
    def id_for(given, path="/healthz"):
        reply = daemon.admin.get(path, headers={"X-Request-Id": given}, expect=...)
        return reply.headers["X-Request-Id"]

    assert id_for("trace-1.A_b") == id_for("trace-1.A_b", "/v1/nothing") == "trace-1.A_b"
    made = [id_for(given) for given in ("", 'a" status=500', "x" * 65, "é")]
    assert len(set(made)) == 4 and all(re.fullmatch("[0-9a-f]{32}", each) for each in made)


def test_the_log_as_json_has_each_request_by_its_id_and_no_token(new_daemon):
    daemon = new_daemon("pool_size = 0\nlog.format = json\nlog.requests = true", start=False)
    daemon.state_dir = daemon.directory / 'a "state" \\ \t\udcff 会'
    daemon.start()
    refused = daemon.admin.get("/v1/links/a-private-token", expect=404)
    wait_for(lambda: refused.headers["X-Request-Id"] in daemon.log)
    daemon.stop()

    events = [json.loads(line) for line in daemon.log.splitlines()]
    assert all(event.keys() >= {"time", "level", "message"} for event in events)
    assert 'a "state" \\ \t? 会/admin.key' in events[0]["message"]
    (event,) = (event for event in events if "request_id" in event)
    assert event["request_id"] == refused.headers["X-Request-Id"]
    assert (event["route"], event["status"]) == ("/v1/links/{token}", 404)
    assert event["client"] == "127.0.0.1"
    assert event["code"] == refused["code"] and "a-private-token" not in daemon.log


def test_a_daemon_with_no_template_is_healthy_but_not_ready_and_logs_why_by_request(
    daemon, new_daemon, tmp_path
):
    assert daemon.admin.using(None).get("/readyz").json == {"status": "ok"}
    bare = new_daemon(f"template_dir = {tmp_path}/templates")
    bare.admin.get("/healthz")
    refused = bare.admin.using(None).get("/readyz", expect="not_ready")
    assert refused.status == 503 and "template" in refused["detail"]
    assert re.search(
        f"error GET /readyz: .* request_id={refused.headers['X-Request-Id']}\n", bare.log
    )
