"""A real daemon on a state directory of its own."""

import functools
import http.client
import json
import os
import pathlib
import re
import signal
import socket
import subprocess
import uuid

from .client import Client
from .contract import Contract
from .waiting import PATIENCE_S, wait_for

ROOT = pathlib.Path(__file__).resolve().parents[3]
PROGRAMS = ROOT / "tests/e2e/support/programs"
BINARY = pathlib.Path(os.environ.get("ALCOVE_BIN") or ROOT / "build" / "alcove").resolve()
STOP_TIMEOUT_S = 2 * PATIENCE_S

_SANITIZER_REPORT = re.compile(r"(Address|Leak|Thread|UndefinedBehavior)Sanitizer|runtime error:")


def run_alcove(*arguments, binary=BINARY, **options):
    """Runs a command of the binary to its end."""
    done = subprocess.run(
        [binary, *arguments], capture_output=True, text=True, timeout=STOP_TIMEOUT_S, **options
    )
    assert not _SANITIZER_REPORT.search(done.stderr), done.stderr
    return done


@functools.cache
def _contract(binary):
    return Contract(json.loads(run_alcove("openapi", binary=binary, check=True).stdout))


class Daemon:
    """`config` is text for the configuration file. Change it or `binary`, and then restart()."""

    def __init__(self, directory, config="", binary=BINARY):
        self.directory = pathlib.Path(directory)
        self.state_dir = self.directory / "state"
        self.config = config
        self.binary = binary
        self.wrapper = []  # a command that ends by executing its arguments
        self.process = None
        self.address = None
        self.trust = None  # an ssl.SSLContext, if it speaks TLS
        self.admin = None
        self.idle_connections = []
        self._log_path = self.directory / "daemon.log"
        self._log_start = 0

    @property
    def contract(self):
        return _contract(self.binary)

    @property
    def log(self):
        """What it has logged since it last started."""
        return self._log_path.read_bytes()[self._log_start :].decode(errors="replace")

    @property
    def url(self):
        return f"{'https' if self.trust else 'http'}://{self.address[0]}:{self.address[1]}"

    def connect(self):
        plain = socket.create_connection(self.address, PATIENCE_S)
        return (
            self.trust.wrap_socket(plain, server_hostname=self.address[0]) if self.trust else plain
        )

    def http_connection(self, timeout_s):
        if self.trust:
            return http.client.HTTPSConnection(*self.address, timeout=timeout_s, context=self.trust)
        return http.client.HTTPConnection(*self.address, timeout=timeout_s)

    def spawn(self):
        """Starts it without waiting for it."""
        config = self.config
        templates = os.environ.get("ALCOVE_TEMPLATE_DIR")
        if templates and "template_dir" not in config:
            config = f"template_dir = {json.dumps(os.path.abspath(templates))}\n{config}"
        if "stop_grace_s" not in config:
            config = f"stop_grace_s = 0\n{config}"
        if "free_failures" not in config:
            config = f"http.free_failures = 1000000\n{config}"
        config_path = self.directory / "alcove.conf"
        config_path.write_text(config)
        flags = ["--config", config_path, "--state-dir", self.state_dir, "--listen", "127.0.0.1:0"]
        with open(self._log_path, "ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                [*self.wrapper, self.binary, "serve", *flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _listening(self):
        assert self.process.poll() is None, f"the daemon did not start:\n{self.log}"
        return re.search(r"listening on https?://([\d.]+):(\d+)[\s\"]", self.log)

    def start(self):
        self.spawn()
        found = wait_for(self._listening, "the daemon to listen", timeout_s=4 * PATIENCE_S)
        self.address = (found[1], int(found[2]))
        if self.admin is None:
            self.admin = Client(self, (self.state_dir / "admin.key").read_text().strip())
        return self

    def _end(self, number, expected_status):
        process, self.process = self.process, None
        if process is None:
            return
        process.send_signal(number)
        try:
            status = process.wait(STOP_TIMEOUT_S)
        finally:
            process.kill()
            process.wait()
            while self.idle_connections:
                self.idle_connections.pop().close()
        assert not _SANITIZER_REPORT.search(self.log), self.log
        assert status == expected_status, f"the daemon ended with {status}:\n{self.log}"

    def stop(self, number=signal.SIGTERM):
        self._end(number, 0)

    def kill(self):
        self._end(signal.SIGKILL, -signal.SIGKILL)

    def await_failure(self):
        self._end(0, 1)

    def restart(self):
        self.stop()
        return self.start()

    def check_alive(self):
        assert self.process.poll() is None, f"the daemon died:\n{self.log}"

    def new_workspace(self, name=None):
        """Makes a workspace, and gives the system administrator's client within it."""
        workspace = self.admin.within(name or f"w-{uuid.uuid4().hex[:12]}")
        workspace.put("", {}, expect=201)
        return workspace
