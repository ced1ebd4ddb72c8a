"""Package servers for pip, npm and apt on the small internet, and a template that uses them."""

import hashlib
import http.server
import json
import os
import pathlib
import subprocess
import tempfile
import threading

from .bundles import tar_of, zip_of

PORT = 8081
PIP, NPM, APT = (
    f"http://{host}:{PORT}" for host in ("pip.allowed.test", "npm.allowed.test", "private.test")
)

# The bulk of `standard`, which installing does not use.
_LEFT_OUT = """
    ./usr/share/fonts ./usr/share/poppler ./usr/share/perl ./usr/share/tex* ./usr/share/icons
    ./usr/share/tesseract* ./usr/share/libreoffice ./usr/share/i18n ./usr/share/doc
    ./usr/share/mime ./usr/include ./usr/libexec/gcc ./usr/bin/pandoc ./usr/lib/git-core
    ./usr/lib/gcc ./usr/lib/python3* ./usr/lib/chromium ./usr/lib/libreoffice ./usr/lib/*/perl
    ./usr/lib/*/espeak* ./usr/lib/*/libmupdf* ./usr/lib/*/libicu* ./usr/lib/*/libgs.*
    ./usr/lib/*/lib*san.* ./var/lib/apt/lists/*_* ./var/lib/texmf ./opt/python/include
    ./opt/python/share ./opt/python/bin/uv ./opt/python/lib/lib[aA-Z]* ./opt/python/lib/libopen*
    ./opt/python/lib/libg[!c]* ./opt/python/lib/libx* ./opt/python/lib/libh*
    ./opt/python/lib/libp[ary]* *-packages/[a-oA-Zq-z_]* *-packages/p[!i]* *-packages/pi[!p]*
    ./usr/local/lib/node_modules/[!n]*
""".split()


def make_template(cache):
    """A slim copy of `standard` with these mirrors, in which `preloaded` 1.0 is loaded ahead."""
    shared = pathlib.Path(os.environ.get("ALCOVE_TEMPLATE_DIR", "/var/cache/alcove/templates"))
    source = (shared / "names/standard").resolve()
    image = cache / "images" / source.name
    root = image / "private/rootfs"
    root.mkdir(parents=True)
    (cache / "names").mkdir()
    for name in "standard", "other":
        (cache / "names" / name).symlink_to(f"../images/{source.name}")
    options = ["--anchored", *(f"--exclude={pattern}" for pattern in _LEFT_OUT)]
    copy = 'from=$1 to=$2; shift 2; tar -cC "$from" "$@" . | tar -xpC "$to" --numeric-owner'
    subprocess.run(["sh", "-c", copy, "sh", source / "private/rootfs", root, *options], check=True)
    for name in "env", "manifest.json":
        (image / name).write_bytes((source / name).read_bytes())
    (image / "warm").write_text((source / "warm").read_text().split()[0] + "\npreloaded\n")

    site = next(root.glob("*/*/lib/python3*/*-packages/pip")).parent
    for path, text in _wheel_files("preloaded", "1.0").items():
        (site / path).parent.mkdir(exist_ok=True)
        (site / path).write_text(text)
    (root / "etc/pip.conf").write_text(
        f"[global]\nindex-url = {PIP}/simple\ntrusted-host = pip.allowed.test\nretries = 0\n"
        "disable-pip-version-check = true\nroot-user-action = ignore\n"
        "break-system-packages = true\n"
    )
    (root / "usr/local/etc/npmrc").write_text(f"registry={NPM}/npm/\nupdate-notifier=false\n")
    (root / "etc/apt/sources.list").write_text(f"deb [trusted=yes] {APT}/apt ./\n")


def needs_apt(*names):
    steps = [{"kind": "apt", "package": name} for name in names]
    return f"metadata: {json.dumps({'any': {'install': steps}})}\n"


def _wheel_files(name, version, code="", needs=()):
    info = f"{name}-{version}.dist-info"
    about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    return {
        f"{name}.py": f"VERSION = {version!r}\n{code}",
        f"{info}/METADATA": about + "".join(f"Requires-Dist: {need}\n" for need in needs),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }


def wheel_of(name, version, code="", needs=()):
    return zip_of(_wheel_files(name, version, code, needs))


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        mirrors, path = self.server, self.path.replace("/./", "/")
        mirrors.requests.append((path, self.headers))
        if "slow" in path:
            mirrors.slow_asked.set()
            mirrors.slow_released.wait(120)
        body = mirrors.files.get(path)
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Type", "text/html" if path.endswith("/") else "application/json")
        self.send_header("Content-Length", len(body or b""))
        self.end_headers()
        self.wfile.write(body or b"")


class Mirrors:
    """Whatever has "slow" in its name is served only once `slow_released` is set."""

    def __init__(self, internet):
        self.files, self.requests, self._npm = {}, [], {}
        self.slow_asked, self.slow_released = threading.Event(), threading.Event()
        with internet.at_hosts():
            internet.serve_tcp(
                PORT, lambda connection, address: _Handler(connection, address, self)
            )

    def add_wheel(self, name, version, code=""):
        wheel, index = f"{name}-{version}-py3-none-any.whl", f"/simple/{name}/"
        self.files[index + wheel] = wheel_of(name, version, code)
        self.files[index] = self.files.get(index, b"") + f'<a href="{wheel}">{wheel}</a>'.encode()

    def add_npm(self, name, version):
        about, path = {"name": name, "version": version}, f"/npm/{name}-{version}.tgz"
        code = f"exports.version = '{version}'"
        self.files[path] = tar_of({"p/package.json": json.dumps(about), "p/index.js": code})
        versions = self._npm.setdefault(name, {})
        versions[version] = about | {"dist": {"tarball": NPM + path}}
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": versions}
        self.files[f"/npm/{name}"] = json.dumps(listing).encode()

    def add_deb(self, name):
        """It brings a program of its name."""
        control = (
            f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: Test\nDescription: x\n"
        )
        with tempfile.TemporaryDirectory() as folder:
            tree = pathlib.Path(folder, "tree")
            for path, text in ("DEBIAN/control", control), (f"usr/bin/{name}", f"echo {name}\n"):
                (tree / path).parent.mkdir(parents=True)
                (tree / path).write_text(text)
                (tree / path).chmod(0o755)
            subprocess.run(["dpkg-deb", "-Zgzip", "-b", tree], check=True, capture_output=True)
            deb = self.files[f"/apt/{name}.deb"] = tree.with_suffix(".deb").read_bytes()
        digest = hashlib.sha256(deb).hexdigest()
        entry = f"{control}Filename: {name}.deb\nSize: {len(deb)}\nSHA256: {digest}\n\n"
        self.files["/apt/Packages"] = self.files.get("/apt/Packages", b"") + entry.encode()
