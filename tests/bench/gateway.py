#!/usr/bin/python3 -B
"""
Times one client against one server, from a sandbox through the gateway and directly from the
daemon's machine. All of it happens in private network namespaces.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from support import Daemon  # noqa: E402
from support.net.egress import Sandbox  # noqa: E402
from support.net.internet import Internet  # noqa: E402

PORT = 8000
ROUNDS = 9
BLOCK_MB, DOWNLOAD_MB = 16, 1024
CONNECTIONS = 200  # in each round

# Prints the median of its times, in seconds.
CLIENT = """
import socket, statistics, time

def get(size_mb, buffer=bytearray(1 << 20)):
    started = time.perf_counter()
    with socket.create_connection(("allowed.test", {port})) as server:
        server.sendall(b"GET /%d HTTP/1.1\\r\\nHost: allowed.test\\r\\n\\r\\n" % size_mb)
        received = sum(iter(lambda: server.recv_into(buffer), 0))
    assert 0 < received - (size_mb << 20) < 100
    return time.perf_counter() - started

print(statistics.median(get({size_mb}) for _ in range({count})))
"""


def serve(connection, _, block=bytes(BLOCK_MB << 20)):
    size_mb = int(connection.recv(4096).split()[1][1:])
    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (size_mb << 20))
    for _ in range(size_mb // BLOCK_MB):
        connection.sendall(block)


def compare(internet, sandbox, size_mb, count):
    """Gives the median seconds, direct and through the gateway. The two take turns."""
    code = CLIENT.format(port=PORT, size_mb=size_mb, count=count)
    direct, through = [], []
    for _ in range(ROUNDS):
        direct.append(subprocess.check_output([*internet.wrapper, sys.executable, "-c", code]))
        through.append(sandbox.script(code)["stdout"])
    return median(map(float, direct)), median(map(float, through))


def measure(scratch):
    with closing(Internet(scratch)) as internet, internet.at_server():
        with internet.at_hosts():
            internet.serve_tcp(PORT, serve)
        daemon = Daemon(scratch)
        daemon.wrapper = internet.wrapper
        try:
            sandbox = Sandbox(daemon.start().new_workspace(), "allowed.test")
            download = compare(internet, sandbox, DOWNLOAD_MB, 1)
            return download, compare(internet, sandbox, 0, CONNECTIONS)
        finally:
            daemon.stop()


def main():
    if os.geteuid() != 0:
        sys.exit("run it as root")
    with tempfile.TemporaryDirectory(prefix="alcove-bench-", dir="/var/tmp") as scratch:
        download, connection = measure(scratch)
    direct, through = (DOWNLOAD_MB / seconds for seconds in download)
    before, after = (seconds * 1000 for seconds in connection)
    verdict = {True: "met", False: "MISSED"}
    print("\n| Gateway scenario | Direct | From a sandbox | Difference | Target |")
    print("| --- | --- | --- | --- | --- |")
    print(
        f"| Download {DOWNLOAD_MB} MB by HTTP | {direct:.0f} MB/s | {through:.0f} MB/s "
        f"| {through / direct:.2f} times | at least 0.5, {verdict[through >= direct / 2]} |"
    )
    print(
        f"| Look up, connect, one request | {before:.2f} ms | {after:.2f} ms "
        f"| {after - before:+.2f} ms | under 1 ms, {verdict[after - before < 1]} |"
    )


if __name__ == "__main__":
    main()
