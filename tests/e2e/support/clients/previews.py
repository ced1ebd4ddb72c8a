"""Servers in a sandbox, and a client for their previews."""

import contextlib
import io
import tarfile
import urllib.parse

from ..client import Reply
from ..daemon import PROGRAMS, ROOT
from ..waiting import PATIENCE_S, wait_for
from .websockets import open_socket


class Preview:
    """Like a browser, it connects to the daemon and asks for the preview's host."""

    def __init__(self, daemon, url):
        self.daemon, self.url = daemon, url
        self.origin = url.rstrip("/")
        self.host = urllib.parse.urlsplit(url).netloc

    def connect(self):
        return self.daemon.http_connection(PATIENCE_S)

    @contextlib.contextmanager
    def open(self, path, method="GET", data=None, **headers):
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, data, {"Host": self.host} | headers)
            with connection.getresponse() as response:
                yield response

    def get(self, path="/", method="GET", data=None, **headers):
        with self.open(path, method, data, **headers) as response:
            return Reply(response.status, response.headers, response.read())

    def answering(self, answer):
        """What the client gets when webserver.py answers with these bytes."""
        return self.get("/raw", "POST", answer)

    def socket(self, path="/socket", protocol="echo"):
        return open_socket(
            self.daemon, path, self.host, origin=self.origin, subprotocols=[protocol]
        )


def await_preview(conversation, port):
    def find():
        conversation.post("resume")  # or it might pause before the server is up
        return [item["url"] for item in conversation.items("ports") if item["port"] == port]

    return Preview(conversation.daemon, wait_for(find, f"port {port}")[0])


def serve_site(conversation, port=8000, address="127.0.0.1"):
    conversation.put("files/webserver.py", data=(PROGRAMS / "webserver.py").read_bytes())
    conversation.start(["python3", "-IS", "webserver.py", address, str(port)])
    return await_preview(conversation, port)


def unpack_vite(conversation):
    """Vite with no configuration, on a page whose script takes hot updates."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(ROOT / "tests/clients/vite/node_modules", "node_modules")
    conversation.put("files/vite.tar", data=packed.getvalue())
    files = {
        "index.html": '<p></p><script type="module" src="/word.js"></script>',
        "word.js": 'document.querySelector("p").textContent = "before"; import.meta.hot.accept();',
    }
    for name, text in files.items():
        conversation.put(f"files/{name}", data=text.encode())
    conversation.sh("tar -xf vite.tar --no-same-owner")


def serve_vite(conversation):
    unpack_vite(conversation)
    conversation.start(["node_modules/.bin/vite"])
    return await_preview(conversation, 5173)
