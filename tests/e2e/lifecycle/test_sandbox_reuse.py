"""A conversation has one sandbox: where it comes from, and what stays in it."""

import concurrent.futures

import pytest
from support import Conversation, output, wait_for

pytestmark = pytest.mark.threads

INSTALL = r"""
set -e
mkdir -p /tmp/made && cd /tmp/made
mkdir -p wheel/mine-1.dist-info npm deb/DEBIAN deb/usr/bin

echo 'WORD = "wheel"' >wheel/mine.py
printf 'Metadata-Version: 2.1\nName: mine\nVersion: 1\n' >wheel/mine-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' \
    >wheel/mine-1.dist-info/WHEEL
touch wheel/mine-1.dist-info/RECORD
(cd wheel && zip -qr ../mine-1-py3-none-any.whl .)
pip install --no-index --disable-pip-version-check mine-1-py3-none-any.whl

for name in near far; do
    echo "module.exports = '$name'" >npm/index.js
    echo "{\"name\": \"$name\", \"version\": \"1.0.0\"}" >npm/package.json
    tar czf $name.tgz npm
done
export npm_config_offline=true npm_config_audit=false npm_config_update_notifier=false
npm install --global ./far.tgz
(cd /workspace && npm install /tmp/made/near.tgz)

printf '#!/bin/sh\necho deb\n' >deb/usr/bin/mine && chmod +x deb/usr/bin/mine
printf 'Package: mine\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' \
    >deb/DEBIAN/control
dpkg-deb --build deb mine.deb
sudo --user user sudo dpkg --install mine.deb

echo file | tee /workspace/kept /root/kept /etc/kept
rm -r /tmp/made /usr/bin/jq
"""


def test_a_sandbox_is_taken_from_the_pool_at_first_use_and_the_pool_fills_again(new_daemon):
    daemon = new_daemon("pool_size = 2")

    def pool_is_full():
        return daemon.admin.get("/v1/status")["pool"]["ready"] == 2

    def uptime_ticks():
        with open("/proc/uptime") as uptime:
            return int(uptime.read().split()[0].replace(".", ""))

    conversation = Conversation(daemon.new_workspace())
    assert conversation.put("", {})["state"] == "none"
    wait_for(pool_is_full, "the pool to fill", timeout_s=120)
    filled_at = uptime_ticks()
    wait_for(lambda: uptime_ticks() > filled_at)
    init_started_at = int(conversation.sh("cut -d' ' -f22 /proc/1/stat"))
    assert init_started_at <= filled_at
    assert conversation.get()["state"] == "running"
    wait_for(pool_is_full, "the pool to fill again")


@pytest.mark.vm
def test_simultaneous_first_calls_get_the_same_sandbox(workspace):
    conversation = Conversation(workspace)

    def call(n):
        if n % 2:
            conversation.put(f"files/made/{n}", data=b"")
        else:
            conversation.sh(f"mkdir -p made; touch made/{n}")

    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        list(pool.map(call, range(12)))
    assert len(conversation.items("files/made")) == 12
    assert len(workspace.items("conversations")) == 1


def test_each_run_is_a_new_process(conversation, python):
    conversation.sh("cd /tmp; export LEFT=1; umask 077")
    first = output(
        python("import json, os; left = json.left = os.environ['LEFT'] = '1'; print(os.getpid())")
    )
    second = python(
        "import json, os\n"
        "assert not ('left' in dir() or 'left' in dir(json) or 'LEFT' in os.environ)\n"
        "assert (os.getcwd(), os.umask(0)) == ('/workspace', 0o22)\n"
        "print(os.getpid())"
    )
    assert output(second) != first


def test_files_and_installed_packages_stay_between_runs_and_over_a_restart(new_daemon):
    daemon = new_daemon("pool_size = 0")
    conversation = Conversation(daemon.new_workspace())
    conversation.sh(INSTALL)

    def check():
        assert conversation.sh("cat kept /root/kept /etc/kept; ! which jq") == "file\n" * 3
        assert conversation.py("import mine; print(mine.WORD)") == "wheel\n"
        code = "import far from 'far'; console.log(require('near'), far)"
        assert output(conversation.node(code)) == "near far\n"
        assert conversation.sh("dpkg --status mine >/dev/null && mine") == "deb\n"

    check()
    daemon.restart()
    check()
    neighbour = Conversation(daemon.new_workspace())
    neighbour.sh("which jq && ! which mine && ! test -e /etc/kept")
