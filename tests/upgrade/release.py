"""The released commits, as build-release leaves them."""

import json
import pathlib
import re

from support import ROOT


class Release:
    def __init__(self, commit):
        self.commit = commit
        self.folder = ROOT / "build/releases" / commit
        self.binary = self.folder / "build/alcove"
        assert self.binary.exists(), f"{self.binary} is missing; `make test-upgrade` builds it"
        self.openapi = json.loads((self.folder / "schema/openapi.json").read_text())

    def config(self, changes, examples=False):
        """
        Its etc/alcove.conf with each default uncommented, and with each indented example if
        `examples`. `changes` has other values, by their full names.
        """
        settings, section = {}, ""
        for line in (self.folder / "etc/alcove.conf").read_text().splitlines():
            if found := re.fullmatch(r"\[(.*)\]", line):
                section = f"{found[1]}."
            elif (found := re.fullmatch(r"#( *)([\w.]+) = (.*)", line)) and (
                examples or not found[1]
            ):
                settings[section + found[2]] = found[3]
        return "".join(f"{name} = {value}\n" for name, value in (settings | changes).items())


_LIST = pathlib.Path(__file__).with_name("releases")
COMMITS = re.findall(r"(?m)^\w+", _LIST.read_text())
