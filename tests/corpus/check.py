"""Runs a case's check in a sandbox of its own, on what the user received. See brief.md."""

import json
import linecache
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

given = json.load(sys.stdin)


def files(ending=""):
    found = Path(given["folder"]).rglob("*")
    return [path for path in found if path.is_file() and path.name.endswith(ending)]


def file(ending):
    (found,) = [path for path in files() if path.name == ending] or files(ending)
    return found


def text_of_office_file(path):
    with zipfile.ZipFile(path) as archive:
        parts = [name for name in archive.namelist() if name.endswith(".xml")]
        trees = [
            ElementTree.fromstring(archive.read(name))
            for name in parts
            if not any(word in name for word in ("Layout", "Master", "docProps", "styles"))
        ]
    blocks = (block for tree in trees for block in tree.iter())
    names = "p", "h", "si", "c"
    return " ".join("".join(b.itertext()) for b in blocks if b.tag.rpartition("}")[2] in names)


def text(path):
    path = Path(path)
    if path.suffix == ".pdf":
        words = subprocess.check_output(["pdftotext", "-layout", path, "-"], text=True)
    elif zipfile.is_zipfile(path):
        words = text_of_office_file(path)
    else:
        words = path.read_text()
    return " ".join(words.split())


def drawn(path):
    return any(low != high for low, high in Image.open(path).convert("RGBA").getextrema())


def probe(path):
    command = "ffprobe -v error -of json -show_format -show_streams".split()
    return json.loads(subprocess.check_output([*command, path]))


def page(path="/"):
    return given["pages"][path]


out = given["out"]
linecache.cache["check"] = 0, None, given["check"].splitlines(True), "check"
exec(compile(given["check"], "check", "exec"))
