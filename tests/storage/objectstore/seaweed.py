"""SeaweedFS in the calling thread's network namespace, with signatures checked."""

import http.client
import json
import os
import pathlib
import subprocess
import urllib.parse
import uuid

from support import ROOT, wait_for

WEED = pathlib.Path(os.environ.get("ALCOVE_WEED") or ROOT / "build/seaweedfs/bin/weed")
ACCESS_KEY, SECRET_KEY = "ALCOVETESTKEY", "not/for+any=log: 7c1f0b9e4d"
DOMAIN = "allowed.test"  # a bucket's host name is below this
S3_PORT, FILER_PORT, MASTER_PORT = 8333, 8888, 9333
PIECE = 8 << 20


def _call(port, method, path, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method, path, body, {"Accept": "application/json"})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def _add_volume(collection):
    """Left to itself, a new server would take 15 s over its first one."""
    return _call(MASTER_PORT, "GET", f"/vol/grow?count=1&collection={collection}")[0] == 200


class Bucket:
    """
    A new one. It is reached behind the S3 server's back, so no fault applies. `at_store()` is a
    context in which this thread is in the store's network namespace.
    """

    def __init__(self, at_store):
        self._at_store = at_store
        self.name = f"b-{uuid.uuid4().hex[:12]}"
        self._root = f"/buckets/{self.name}/"
        self._filer("POST", self._root)
        with at_store():
            assert _add_volume(self.name)

    def _filer(self, method, path, body=None):
        with self._at_store():
            status, reply = _call(FILER_PORT, method, path, body)
        assert status < 300 or status == 404, (status, reply)
        return None if status == 404 else reply

    def objects(self, folder=""):
        """The size of each, by its key."""
        listing = self._filer("GET", f"{self._root}{urllib.parse.quote(folder)}?limit=100000")
        found = {}
        for entry in json.loads(listing or "{}").get("Entries") or []:
            key = entry["FullPath"].removeprefix(self._root)
            found |= self.objects(key + "/") if entry["Mode"] >> 31 else {key: entry["FileSize"]}
        return found

    def pieces(self, area=""):
        """The keys of all but the daemons' marks, or of "blobs" or "workspaces", in order."""
        return sorted(k for k in self.objects() if f"/{area}" in k and not k.endswith("/mark"))

    def read(self, key):
        return self._filer("GET", self._root + key)

    def write(self, key, data):
        self._filer("PUT", self._root + key, data)

    def delete(self, key):
        self._filer("DELETE", self._root + key)

    def drop(self):
        self._filer("DELETE", f"{self._root[:-1]}?recursive=true")


class Seaweed:
    def __init__(self, directory):
        assert WEED.exists(), f"{WEED} is missing; `make test-storage` installs it"
        self.directory = pathlib.Path(directory)
        (self.directory / "data").mkdir()
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "alcove", "credentials": credentials}
        identity["actions"] = ["Read", "Write", "List"]
        (self.directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = {
            "dir": "data",
            "ip": "127.0.0.1",
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 2000,
            "volume.minFreeSpace": "100MiB",
            "filer.port": FILER_PORT,
            "s3.port": S3_PORT,
            "s3.port.iceberg": 0,
            "s3.config": "s3.json",
            "s3.domainName": DOMAIN,
        }
        flags = [f"-{name}={value}" for name, value in options.items()]
        # Its sockets have fixed names in /tmp, where two servers would find each other's.
        own_tmp = ["unshare", "--mount", "sh", "-ec", 'mount --bind . /tmp; cd /tmp; exec "$@"', ""]
        with open(self.directory / "weed.log", "wb") as log, open(WEED, "rb") as binary:
            server = [f"/proc/self/fd/{binary.fileno()}", "server", "-filer", "-s3", *flags]
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *own_tmp, *server],
                pass_fds=[binary.fileno()],
                cwd=self.directory,
                env={"PATH": os.defpath},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_for(self._refuses_strangers, "SeaweedFS to start", timeout_s=120)
        except BaseException:
            self.close()
            raise

    def _refuses_strangers(self):
        assert self._process.poll() is None, (self.directory / "weed.log").read_text()
        try:
            return _call(S3_PORT, "GET", "/any/key")[0] == 403 and _add_volume("")
        except OSError:
            return False

    def close(self):
        self._process.kill()
        self._process.wait()
