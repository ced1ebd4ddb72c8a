"""Skills as people publish and zip them, and the bundles that are refused."""

import gzip
import lzma
import struct
import subprocess
import tarfile
import unicodedata
import zipfile
import zlib

import pytest
from support import quote
from support.skills.bundles import Link, add_skill, paths_of, skill_md, tar_of, warnings_of, zip_of

CLEAN = skill_md("tool")
ABOUT = "Use it for tool."
NEEDS = '{"bot": {"emoji": "\\ud83d\\ude00", "requires": {"env": ["KEY"]}}}'
NESTED = "metadata:\n  bot:\n    requires:\n      env:\n        - KEY\n"

# The file, its description, its warnings, and whether it declares KEY.
ODDITIES = {
    "nested metadata": (skill_md("tool", NESTED), ABOUT, {"nested_metadata"}, True),
    "inline JSON": (
        skill_md("tool", 'metadata: {"bot":{"requires":{"env":["KEY"]},},}\n'),
        ABOUT,
        {"nested_metadata"},
        True,
    ),
    "JSON with an emoji's escapes": (
        skill_md("tool", f"metadata: {NEEDS}\n"),
        ABOUT,
        {"nested_metadata", "invalid_yaml"},
        True,
    ),
    "JSON in a string": (
        skill_md("tool", f"metadata: '{NEEDS}'\n"),
        ABOUT,
        {"nested_metadata"},
        True,
    ),
    "unknown keys": (
        skill_md("tool", "version: 1.10\ntags: [a]\n"),
        ABOUT,
        {"unknown_keys"},
        False,
    ),
    "no front matter": (
        "# The Tool\n\nDoes\nthings.\n\nMore.\n",
        "Does things.",
        {"no_front_matter", "no_name", "no_description"},
        False,
    ),
    "block scalar": ("---\nname: tool\ndescription: >\n  A\n  b\n---\n", "A b", set(), False),
    "invalid name": (CLEAN.replace("name: tool", "name: Tool_"), ABOUT, {"invalid_name"}, False),
    "CRLF": (CLEAN.replace("\n", "\r\n"), ABOUT, {"line_endings"}, False),
    "byte-order mark": ("\ufeff" + CLEAN, ABOUT, set(), False),
    "UTF-16": (CLEAN.encode("utf-16"), ABOUT, {"not_utf8"}, False),
    "Windows-1252": (
        CLEAN.replace("Use", "Üse").encode("cp1252"),
        "Ü" + ABOUT[1:],
        {"not_utf8"},
        0,
    ),
    "invalid YAML": (
        f'---\nname: tool\ndescription: Use when: asked, or "told"\n{NESTED}---\n',
        'Use when: asked, or "told"',
        {"invalid_yaml", "nested_metadata"},
        True,
    ),
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_an_oddity_loads_with_a_warning(workspace, oddity):
    text, description, warnings, declares = ODDITIES[oddity]
    added = add_skill(workspace, {"tool/SKILL.md": text})
    assert (added["name"], added["description"]) == ("tool", description)
    assert warnings_of(added) == warnings
    assert [key["name"] for key in added["keys"]] == ["KEY"] * declares


def test_the_folder_and_the_file_may_be_named_otherwise(workspace):
    added = add_skill(workspace, {"Tool v2 (1)/Skill.MD": CLEAN})
    assert (added["name"], warnings_of(added)) == ("tool", {"folder_name", "file_name"})
    assert paths_of(workspace, "tool") == ["SKILL.md"]


def test_a_skill_md_can_be_sent_by_itself(workspace):
    assert workspace.post("skills", data=CLEAN.encode())["description"] == ABOUT


FILES = {"SKILL.md": CLEAN, "scripts/run.sh": "#!/bin/sh\necho hi\n", "références/é.md": "Voilà.\n"}


def within(folder, files=FILES):
    return {folder + path: contents for path, contents in files.items()}


def with_raw_names(files, encoding):
    """A zip that doesn't say how its names are encoded."""
    names = {path.encode(encoding): contents for path, contents in files.items()}
    stand_ins = {name: f"{number}".ljust(len(name), "@") for number, name in enumerate(names)}
    data = zip_of({stand_ins[name]: contents for name, contents in names.items()})
    for name, stand_in in stand_ins.items():
        data = data.replace(stand_in.encode(), name)
    return data


def as_macos_does():
    files = {unicodedata.normalize("NFD", path): text for path, text in within("tool/").items()}
    litter = {"tool/.DS_Store": "x", "__MACOSX/tool/._SKILL.md": "x", "tool/Icon\r": ""}
    return with_raw_names({"tool/": ""} | files | litter, "utf-8")


def as_windows_does():
    files = {"tool\\" + path.replace("/", "\\"): text for path, text in FILES.items()} | {
        "tool\\scripts\\": "",
        "tool\\Thumbs.db": "x",
    }
    files["tool\\scripts\\run.sh"] = "\ufeff#!/bin/sh\r\necho hi\r\n"
    return with_raw_names(files, "cp437")


PACKINGS = {
    "macOS": as_macos_does,
    "Windows": as_windows_does,
    "wrapped twice": lambda: zip_of(within("Downloads/tool/")),
    "with git and caches": lambda: zip_of(FILES | {".git/HEAD": "x", "__pycache__/a.pyc": "x"}),
    "with a virtual environment": lambda: zip_of(
        FILES | {".venv/pyvenv.cfg": "", ".venv/bin/python": Link("/usr/bin/python3")}
    ),
    "stored": lambda: zip_of(FILES, zipfile.ZIP_STORED),
    "bzip2 in a zip": lambda: zip_of(FILES, zipfile.ZIP_BZIP2),
    "tar": lambda: tar_of(within("./"), ""),
    "tar.gz": lambda: tar_of(within("tool/")),
    "tar.bz2": lambda: tar_of(FILES, "bz2"),
    "tar.xz": lambda: tar_of(FILES, "xz"),
    "tar.zst": lambda: subprocess.check_output(["zstd"], input=tar_of(FILES, "")),
}


@pytest.mark.parametrize("folder", ["", "skills/tool/"])
def test_a_submodule_that_the_archive_lacks_gets_a_warning(workspace, folder):
    paths = f"{folder}vendor/absent", f'"{folder}a b"', f"{folder}present"
    modules = "".join(f'[submodule "x"]\r\n\tpath = {path}\r\n\turl = ../x\r\n' for path in paths)
    files = {
        "repo/.gitmodules": modules + ('[submodule "y"]\n\tpath = other\n' if folder else ""),
        f"repo/{folder}SKILL.md": CLEAN,
        f"repo/{folder}present/file": "here",
    }
    warnings = workspace.post("skills", data=zip_of(files), expect=201)["warnings"]
    absent, spaced = (each["detail"] for each in warnings if each["code"] == "left_out")
    assert "submodule vendor/absent " in absent and "submodule a b " in spaced


@pytest.mark.parametrize("packing", PACKINGS)
def test_however_it_was_packed_it_is_the_same_skill(workspace, packing):
    packed = workspace.post("skills", data=PACKINGS[packing](), expect=201)
    assert add_skill(workspace, FILES, expect=200)["hash"] == packed["hash"]
    assert [(f["path"], f["executable"]) for f in workspace.items("skills/tool/files")] == [
        ("SKILL.md", False),
        ("références/é.md", False),
        ("scripts/run.sh", True),
    ]


def test_beside_other_spellings_the_proper_one_is_the_skills(workspace):
    files = {"SKILL.MD": "older", "SKILL.md": CLEAN, "skill.md": "oldest"}
    assert not warnings_of(add_skill(workspace, files))
    assert sorted(file["path"] for file in workspace.items("skills/tool/files")) == list(files)
    assert workspace.get("skills/tool/files/SKILL.md").body == CLEAN.encode()


def test_names_in_another_character_set_are_pointed_out_and_can_be_read(workspace):
    data = with_raw_names({"SKILL.md": CLEAN, "资料/说明文件.txt": "x"}, "gbk")
    assert "name_encoding" in warnings_of(add_skill(workspace, data))
    assert not warnings_of(add_skill(workspace, data, query={"name_encoding": "GBK"}))
    assert workspace.get(f"skills/tool/files/{quote('资料')}/{quote('说明文件.txt')}").body == b"x"
    refusal = add_skill(workspace, data, query={"name_encoding": "Martian"}, expect=400)
    assert refusal["field"] == "name_encoding"


def special(kind, target=""):
    entry = tarfile.TarInfo()
    entry.type, entry.linkname = kind, target
    return entry


def test_links_that_stay_in_the_archive_are_kept_or_copied_in(workspace):
    files = {
        "kit/shared/lib.txt": "shared",
        "kit/tool/SKILL.md": CLEAN,
        "kit/tool/a/data.txt": "own",
        "kit/tool/a/hard": special(tarfile.LNKTYPE, "kit/tool/a/data.txt"),
        "kit/tool/b/roundabout": Link("../../tool/a/hard"),
        "kit/tool/common": Link("../shared"),
        "kit/tool/dangling": Link("nothing"),
    }
    assert warnings_of(add_skill(workspace, tar_of(files))) == {"link_copied", "left_out"}
    assert {f["path"]: f["link"] for f in workspace.items("skills/tool/files") if f["link"]} == {
        "a/hard": "a/data.txt",
        "b/roundabout": "a/data.txt",
    }
    assert workspace.get("skills/tool/files/b/roundabout").body == b"own"
    assert workspace.get("skills/tool/files/common/lib.txt").body == b"shared"


def claiming(size):
    """A zip whose index and header state this size for a small file."""
    data = zip_of({"SKILL.md": CLEAN, "big": "x" * 12345})
    return data.replace(struct.pack("<I", 12345), struct.pack("<I", size))


def encrypted():
    data = bytearray(zip_of({"SKILL.md": CLEAN}))
    data[6] |= 1
    data[data.index(b"PK\1\2") + 8] |= 1
    return bytes(data)


def beside(files):
    return tar_of({"tool/SKILL.md": CLEAN} | files)


def with_front_matter(front_matter):
    return zip_of({"SKILL.md": skill_md("tool", front_matter)})


YAML_BOMB = "a0: &a0 [ha]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)
)


def endlessly_sparse():
    """One file whose list of holes takes 5 MB."""
    head = bytearray(special(tarfile.GNUTYPE_SPARSE).tobuf(tarfile.GNU_FORMAT))
    piece = b"%011o\0%011o\0" % (0, 1)
    head[0], head[386:483], head[148:156] = ord("x"), piece * 4 + b"\1", b" " * 8
    head[148:156] = b"%06o\0 " % sum(head)
    return gzip.compress(head + (piece * 21 + b"\1").ljust(512, b"\0") * 10000)


def xz_with_dictionary(megabytes):
    packed = bytearray(lzma.compress(tar_of(FILES, "")))
    packed[16] = 2 * (megabytes.bit_length() + 7)
    packed[20:24] = struct.pack("<I", zlib.crc32(packed[12:20]))
    return bytes(packed)


UNSAFE, LARGE, YAML, DAMAGED = "unsafe_bundle", "too_large", "yaml_too_large", "invalid_archive"

REFUSALS = {
    "dots": (zip_of({"SKILL.md": CLEAN, "a/../../x": ""}), UNSAFE, "a/../../x"),
    "dots with backslashes": (zip_of({"SKILL.md": CLEAN, "..\\x": ""}), UNSAFE, "leaves"),
    "absolute path": (beside({"/x": ""}), UNSAFE, "absolute"),
    "drive": (zip_of({"SKILL.md": CLEAN, "C:\\x": ""}), UNSAFE, "absolute"),
    "control character": (beside({"tool/a\nb": ""}), UNSAFE, "control"),
    "long path": (beside({"tool/" + "a/" * 600 + "b": ""}), UNSAFE, "too long"),
    "absolute link": (zip_of({"SKILL.md": CLEAN, "x": Link("/elsewhere")}), UNSAFE, "leaves"),
    "link upwards": (beside({"tool/x": Link("../../y")}), UNSAFE, "leaves"),
    "link to the folder above": (beside({"tool/x": Link("..")}), UNSAFE, "leaves"),
    "two links": (beside({"tool/a": Link("."), "tool/b": Link("a/../../y")}), UNSAFE, "leaves"),
    "SKILL.md as a link": (tar_of({"SKILL.md": Link("/elsewhere")}), UNSAFE, "leaves"),
    "file beneath a link": (beside({"tool/a": Link("."), "tool/a/b": ""}), UNSAFE, "folder"),
    "circle": (beside({"tool/a": Link("b"), "tool/b": Link("a")}), UNSAFE, "circle"),
    "hard link": (beside({"tool/x": special(tarfile.LNKTYPE, "../y")}), UNSAFE, "leaves"),
    "pipe": (beside({"tool/x": special(tarfile.FIFOTYPE)}), UNSAFE, "pipe"),
    "513 MB": (claiming(513 << 20), LARGE, "512 MB"),
    "more than it states": (claiming(100), DAMAGED, "size"),
    "long SKILL.md": (zip_of({"SKILL.md": CLEAN + "x" * (1 << 20)}), LARGE, "1 MB"),
    "aliases": (with_front_matter(YAML_BOMB), YAML, "expands"),
    "aliases in invalid YAML": (
        with_front_matter("x: y: z\n" + f"m: {{{YAML_BOMB.replace(chr(10), ', ')}}}\n"),
        YAML,
        "expands",
    ),
    "alias within itself": (with_front_matter("a: &a [*a]\n"), YAML, "without end"),
    "deep YAML": (with_front_matter(f"a: {'[' * 50000}\n"), YAML, "deep"),
    "cut short": (zip_of(FILES)[:-30], DAMAGED, "cut short"),
    "tar.gz cut short": (tar_of(FILES)[:60], DAMAGED, "cut short"),
    "tar.xz cut short": (tar_of(FILES, "xz")[:60], DAMAGED, "cut short"),
    "endless header": (endlessly_sparse(), DAMAGED, "too long"),
    "greedy xz": (xz_with_dictionary(256), DAMAGED, "128 MB"),
    "password": (encrypted(), DAMAGED, "password"),
    "a web page": (b"<!doctype html><h1>Sign in</h1>", DAMAGED, "neither"),
    "empty": (zip_of({}), "no_skill", "empty"),
    "no SKILL.md": (zip_of({"README.md": "x"}), "no_skill", "README.md"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_names_its_cause(workspace, case):
    data, code, words = REFUSALS[case]
    assert words in add_skill(workspace, data, expect=code)["detail"]
    assert workspace.items("skills") == []


def test_xz_may_have_the_dictionary_of_its_highest_level(workspace):
    assert add_skill(workspace, xz_with_dictionary(64))["file_count"] == len(FILES)


def test_a_large_file_in_a_zip_must_be_deflated(workspace):
    files = {"SKILL.md": CLEAN, "large": bytes(65 << 20)}
    refusal = add_skill(workspace, zip_of(files, zipfile.ZIP_BZIP2), expect=DAMAGED)
    assert "deflate" in refusal["detail"]
    assert add_skill(workspace, zip_of(files))["file_count"] == 2


def test_a_file_that_tar_was_given_twice_is_there_once(workspace, tmp_path):
    (tmp_path / "SKILL.md").write_text(CLEAN)
    packed = subprocess.check_output(["tar", "-cz", ".", "SKILL.md", "./SKILL.md"], cwd=tmp_path)
    assert add_skill(workspace, packed)["file_count"] == 1


def test_aliases_within_the_limit_are_read(workspace):
    front_matter = (
        "metadata:\n  a: &needs {requires: {env: [KEY]}}\n  b: {<<: *needs, primaryEnv: MAIN}\n"
    )
    keys = add_skill(workspace, with_front_matter(front_matter))["keys"]
    assert [key["name"] for key in keys] == ["KEY", "MAIN"]


def test_a_skill_may_have_20000_files(workspace):
    files = {"SKILL.md": CLEAN} | {f"d/{number}": "" for number in range(19999)}
    assert add_skill(workspace, zip_of(files, zipfile.ZIP_STORED))["file_count"] == 20000
    refusal = add_skill(workspace, zip_of(files | {"more": ""}, zipfile.ZIP_STORED), expect=LARGE)
    assert "20,000 files" in refusal["detail"]


def test_an_upload_is_refused_before_its_body_if_that_is_too_long_or_a_form(workspace):
    with workspace.begin("POST", "skills", {"Content-Length": str(601 << 20)}, None) as sending:
        assert sending.getresponse().status == 413
    multipart = {"Content-Type": "multipart/form-data; boundary=x"}
    assert "--data-binary" in add_skill(workspace, FILES, headers=multipart, expect=400)["detail"]
