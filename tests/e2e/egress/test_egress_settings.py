"""Saving a network policy, and the gateway's options."""

import pytest
from support.net.egress import Sandbox, rule

pytestmark = pytest.mark.usefixtures("internet")


def test_entries_are_stored_in_their_normal_spelling(workspace):
    network = {
        "allow": ["HTTPS://Allowed.Test./", " *.bücher.test:443", "2001:DB8:0::1"],
        "deny": ["::ffff:10.0.0.1"],
        "http_rules": [rule("Allowed.test", "allow", "/v1/*", ["get"], Authorization="sesame")],
    }
    assert workspace.put("configs/c", {"network": network})["network"] == {
        "default": "deny",
        "allow": ["allowed.test", "*.xn--bcher-kva.test:443", "2001:db8::1"],
        "deny": ["10.0.0.1"],
        "wildcards_reach_private": False,
        "http_rules": [
            rule("allowed.test", "allow", "/v1/*", ["GET"])
            | {"headers": [{"name": "Authorization"}]}
        ],
    }


def test_a_header_keeps_its_value_when_another_is_put_before_it(workspace, internet):
    sandbox = Sandbox(workspace, "allowed.test", http_rules=[rule("allowed.test", Old="kept")])
    headers = [{"name": "New", "value": "added"}, {"name": "Old"}]
    rules = [{"host": "allowed.test", "headers": headers}]
    sandbox.config.patch("", {"network": {"http_rules": rules}})
    sandbox.fetches("https://allowed.test")
    sent = [item.headers for item in internet.log if item.kind == "http"][-1]
    assert (sent["New"], sent["Old"]) == ("added", "kept")


@pytest.mark.parametrize(
    "network, field, words",
    [
        ({"allow": ["a.test", "https://a.test/repo"]}, "allow.1", 'write "a.test"'),
        ({"allow": ["localhost:80"]}, "allow.0", "the sandbox itself"),
        ({"deny": ["a.test"]}, "deny.0", "an address or a range"),
        ({"http_rules": [rule("a.test")]}, "http_rules.0.action", "required"),
        ({"http_rules": [rule("a.test", "deny", "v1")]}, "http_rules.0.path", "begins with"),
        ({"http_rules": [rule("a.test", Host="b")]}, "http_rules.0.headers.0.name", "Host"),
        ({"http_rules": [rule("a.test", A="b\r\nc")]}, "http_rules.0.headers.0.value", "control"),
    ],
)
def test_a_bad_entry_is_refused_by_its_place(workspace, network, field, words):
    for path, name in ("configs/c", "network"), ("", "system_default_network"):
        refusal = workspace.put(path, {name: network}, expect="invalid_field")
        assert refusal["field"] == f"{name}.{field}" and words in refusal["detail"]


def test_a_stored_header_value_does_not_follow_its_rule_to_another_host(workspace):
    rules = [rule("allowed.test", Authorization="sesame")]
    shown = workspace.put("configs/c", {"network": {"http_rules": rules}}).json
    shown["network"]["http_rules"][0]["path"] = "/v2/*"
    workspace.put("configs/c", shown)
    shown["network"]["http_rules"][0]["host"] = "neighbour.test"
    refusal = workspace.put("configs/c", shown, expect="invalid_field")
    assert refusal["field"] == "network.http_rules.0.headers.0.value"


@pytest.mark.parametrize(
    "line, words",
    [
        ('proxy = "socks5://me:hunter2@proxy.test"', "gateway.proxy must have the form"),
        ('proxy_bypass = [".allowed.test"]', 'write "*.allowed.test"'),
        ('ca_file = "/dev/null"', "gateway.ca_file must hold certificates"),
        ('ca_file = "/no/such/file"', "/no/such/file"),
    ],
)
def test_a_bad_option_stops_the_start(new_daemon, line, words):
    daemon = new_daemon(f"[gateway]\n{line}\n", start=False)
    with pytest.raises(AssertionError, match="did not start"):
        daemon.start()
    daemon.process = None
    assert words in daemon.log and "hunter2" not in daemon.log


def test_verification_connects_only_to_the_link_that_it_is_given(internet, workspace):
    def network_step(**body):
        steps = workspace.post("configs/c/verify", body)["steps"]
        return next(step for step in steps if step["name"] == "network")

    for default in "none", "allow_public", "deny":
        workspace.put("configs/c", {"network": {"default": default, "allow": ["allowed.test"]}})
        assert network_step()["status"] == "passed"
    assert not internet.log

    assert network_step(url="https://allowed.test/a")["status"] == "passed"
    assert internet.arrivals("http") == ["GET allowed.test/a"]
    refused = network_step(url="https://denied.test/")
    assert refused["status"] == "failed" and "network.allow" in refused["detail"]
    workspace.post("configs/c/verify", {"url": "file:///etc/hosts"}, expect="invalid_field")
