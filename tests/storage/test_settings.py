"""`alcove check-config` and [storage]."""

import pytest
from objectstore import SECRET_KEY, alcove, succeeds


@pytest.mark.parametrize(
    "wrong, cause",
    [
        ({"url": f"https://key:{SECRET_KEY}@allowed.test"}, "storage.url must have the form"),
        ({"url": "https://allowed.test/bucket"}, "with no bucket"),
        ({"url": "allowed.test"}, "storage.url must have the form"),
        ({"url": "http://allowed.test:99999"}, "storage.url must have the form"),
        ({"bucket": "a/b"}, "storage.bucket must be"),
        ({"region": "a:b"}, "storage.region must be"),
        ({"prefix": "a/../b"}, "storage.prefix must be"),
        ({"prefix": "Отчёты"}, "storage.prefix must be"),
        ({"access_key": SECRET_KEY}, "storage.access_key must be"),
        ({"secret_key": SECRET_KEY + "\n"}, "storage.secret_key must not"),
        ({"addressing": "virtual_host"}, "storage.addressing must be path"),
        ({"previous.bucket": "other"}, "storage.previous.url is needed"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_check_config_names_a_mistake_and_asks_no_store(new_daemon, relay, bucket, wrong, cause):
    daemon = new_daemon(relay.config(bucket), start=False)
    succeeds(alcove(daemon, "check-config"))
    daemon.config = relay.config(bucket, **wrong)
    done = alcove(daemon, "check-config")
    assert done.returncode == 1 and cause in done.stderr and SECRET_KEY not in done.stderr
    assert not relay.requests
