"""The files that `make reference` writes from the field tables."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from support import BINARY, ROOT, run_alcove

Schema = dict[str, Any]

DOCUMENTS = "Config", "Settings", "Workspace", "Features", "Agent", "InstallerModel"


def printed(command: str) -> Schema:
    return json.loads(run_alcove(command, check=True).stdout)


def settings_in(schema: Schema, document: Schema) -> Iterator[tuple[str, Schema]]:
    """Its members, and theirs."""
    if "$ref" in schema:
        named = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        yield from settings_in(named, document)
    for inner in [*schema.get("anyOf", []), *filter(None, [schema.get("items")])]:
        yield from settings_in(inner, document)
    for name, member in schema.get("properties", {}).items():
        yield name, member
        yield from settings_in(member, document)


def test_the_committed_files_are_not_stale(tmp_path: Path) -> None:
    script = ROOT / "etc/scripts/write-reference"
    subprocess.run([sys.executable, script, BINARY, tmp_path], check=True)
    for name in ("docs/settings.md", "etc/alcove.conf", "schema/openapi.json"):
        assert (ROOT / name).read_text() == (tmp_path / name).read_text(), "run: make reference"


@pytest.mark.parametrize("name", DOCUMENTS)
def test_each_setting_of_the_api_has_a_label_a_group_and_a_row(name: str) -> None:
    document = printed("openapi")
    schema = document["components"]["schemas"][f"{name}Input"]
    reference = (ROOT / "docs/settings.md").read_text()
    assert [key for key, it in schema["properties"].items() if "x-group" not in it] == []
    for key, setting in settings_in(schema, document):
        assert f"{key}` | {setting['title']} |" in reference


def test_each_setting_of_the_daemons_file_has_a_label_and_a_row() -> None:
    schema = printed("config-schema")
    reference = (ROOT / "docs/settings.md").read_text()
    for key, setting in settings_in(schema, schema):
        title = setting["title"]
        assert f"{key}` | {title} |" in reference or f"\n### {title}\n" in reference, key


def test_the_examples_in_the_sample_are_valid(tmp_path: Path) -> None:
    sample = (ROOT / "etc/alcove.conf").read_text()
    lines = re.findall(r"(?m)^(?:#   )?([\w.]+ = .*|\[.*\])$", sample)
    # These name files, which must exist.
    given = [line for line in lines if not line.endswith(".pem")]
    assert "bucket = example-alcove" in given
    path = tmp_path / "alcove.conf"
    path.write_text("\n".join(given) + "\n")
    checked = run_alcove("check-config", "--config", path)
    assert checked.returncode == 0, checked.stderr
