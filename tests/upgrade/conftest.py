"""Each test runs on the daemon's machine of support/net/internet.py, which has no route out."""

import contextlib
import sys

import pytest

pytest.register_assert_rewrite("support", "kinds", "server", "guides")

from release import COMMITS, Release  # noqa: E402
from support import ROOT  # noqa: E402
from support.net import internet as small_internet  # noqa: E402

sys.path.append(str(ROOT / "tests/storage"))


def pytest_configure(config):
    config.addinivalue_line("markers", "bucket: needs SeaweedFS; `make test-upgrade-storage`")


@pytest.fixture(scope="session", params=COMMITS)
def release(request):
    return Release(request.param)


@pytest.fixture(scope="session", autouse=True)
def internet(tmp_path_factory):
    small_internet.ZONE["example.com"] = [small_internet.ALLOWED]  # which the guides name
    small_internet.CERTIFIED.append("example.com")
    made = small_internet.Internet(tmp_path_factory.mktemp("internet"))
    with contextlib.closing(made), made.at_server():
        yield made
