"""etc/scripts/check-layers, on small trees of its own."""

import re
import subprocess

import pytest
from support import ROOT

CLEAN = {
    "etc/layers": "low\nhigh\n",
    "include/alcove/low/low.h": "int low(void);\n",
    "src/low/low.c": '#include "alcove/low/low.h"\nint low(void) { return 0; }\n',
    "src/high/high.c": '#include "alcove/low/low.h"\nint high(void) { return low(); }\n',
    "tests/test_it.py": "",
}


def cycle(length):
    calls = ((i, (i + 1) % length) for i in range(length))
    return {
        f"src/low/f{i}.c": f"int f{to}(void); int f{i}(void) {{ return f{to}(); }}"
        for i, to in calls
    }


def findings(tree, files):
    for name, text in (CLEAN | files).items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    for source in tree.glob("src/*/*.c"):
        made = tree / "build/obj" / source.relative_to(tree).with_suffix(".o")
        made.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cc", "-Iinclude", "-Isrc", "-c", "-o", made, source], cwd=tree, check=True)
    command = [ROOT / "etc/scripts/check-layers", "build"]
    checked = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    assert bool(checked.returncode) == bool(checked.stderr)
    return checked.stderr


def test_a_tree_at_the_limits_passes(tmp_path):
    most_tests = {f"tests/many/test_{i}.py": "" for i in range(25)}
    assert findings(tmp_path, cycle(10) | most_tests) == ""


@pytest.mark.parametrize(
    "files, finding",
    [
        (
            {"src/low/up.c": "int high(void); int up(void) { return high(); }"},
            "src/low/up.c may not use src/high/high.c (high)",
        ),
        (cycle(11), "11 files call each other"),
        ({f"tests/many/test_{i}.py": "" for i in range(26)}, "tests/many has 26 source files"),
        ({"src/other/other.c": "int other;"}, "etc/layers and src/ differ in: other"),
        ({"include/alcove/high/unshared.h": ""}, "unshared.h belongs beside its source"),
        (
            {"src/low/a_private.h": "", "src/high/peek.c": '#include "low/a_private.h"\nint p;'},
            "a_private.h is private to its folder",
        ),
        (
            {"src/high/write.c": 'const char *sql = "UPDATE sandboxes SET state = 1";'},
            "only for src/service/storage/sandbox_row.c",
        ),
    ],
    ids=["upwards", "cycle", "size", "unlisted", "public", "private", "second-writer"],
)
def test_each_fault_is_named(tmp_path, files, finding):
    assert finding in findings(tmp_path, files)


@pytest.mark.parametrize("page", ["architecture.md", "development.md"])
def test_the_sources_that_a_page_names_exist(page):
    tops = "|".join(folder.name for folder in (ROOT / "src").iterdir())
    text = (ROOT / "docs" / page).read_text()
    named = re.findall(rf"`((?:src/|include/alcove/)?(?:{tops})/[\w/.]*)`", text)
    assert named
    places = ROOT, ROOT / "src", ROOT / "include/alcove"
    assert [name for name in named if not any((at / name).exists() for at in places)] == []
