"""A value is found in UTF-16, and inside zips, tars and gzips."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile

import pytest
from support import notices
from support.users import Person

MB = 1 << 20


@pytest.fixture
def ann(workspace):
    yield Person(workspace, "ann")
    workspace.delete()


class Pipe(io.BytesIO):
    """A zip that is written to one has each member's length after the member."""

    def seek(self, *_):
        raise OSError


def zipped(*members, method=zipfile.ZIP_DEFLATED, into=io.BytesIO):
    with zipfile.ZipFile(out := into(), "w", method) as archive:
        for number, data in enumerate(members):
            archive.writestr(f"é/{number}", data)
    return out.getvalue()


def tarred(*members):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        for number, data in enumerate(members):
            header = tarfile.TarInfo(f"é/{number}")
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return out.getvalue()


def nested(data, levels):
    return nested(zipped(data), levels - 1) if levels else data


def with_wrong_checksum(archive):
    return archive[:14] + b"\1\2\3\4" + archive[18:]


def with_folder(contents):
    with zipfile.ZipFile(out := Pipe(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("folder/", contents)
    return out.getvalue()


def publish(chat, data, expect=None):
    chat.put("files/file", data=data)
    return chat.post("links", {"path": "file"}, expect=expect)


def given(person):
    chat = person.chat()
    chat.sh("true")
    return chat


FORMS = {
    "zip": lambda data: zipped(b"", os.urandom(MB), data),
    "piped zip": lambda data: zipped(os.urandom(MB), data, into=Pipe),
    "zip with a folder": lambda data: with_folder(b"").split(b"PK\1\2")[0] + zipped(data),
    "long member": lambda data: zipped(b"x" * (256 * 1024 - 9) + data),
    "stored zip": lambda data: zipped(b"1", gzip.compress(data), method=0, into=Pipe),
    "gzip": gzip.compress,
    "joined gzips": lambda data: gzip.compress(b"first") + gzip.compress(data),
    "tar.gz": lambda data: gzip.compress(tarred(b"first", data)),
    "zip in tar.gz": lambda data: gzip.compress(tarred(os.urandom(MB), zipped(data))),
    "deepest": lambda data: nested(data, 8),
    "cut zip": lambda data: zipped(data, os.urandom(MB))[: MB // 2],
    "wrong checksum": lambda data: with_wrong_checksum(zipped(data)),
    "after a zip": lambda data: zipped(b"first") + os.urandom(MB) + data,
    "after a false start": lambda data: b"\x1f\x8b\x08" + b"\xff" * MB + data,
    "UTF-16LE": lambda data: data.decode().encode("utf-16"),
    "UTF-16BE": lambda data: data.decode().encode("utf-16-be"),
    "UTF-16 in a zip": lambda data: zipped(data.decode().encode("utf-16")),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_is_published_as_it_is_unless_a_value_is_in_it(ann, form):
    values = ann.set("KEY"), ann.set("WORD", "pässwörd-秘密-🔑")
    chat = given(ann)
    for name, value in zip(("KEY", "WORD"), values):
        refusal = publish(chat, FORMS[form](f"A={value}\n".encode() * 9), "holds_secret")
        assert f"[secret:{name}]" in refusal["detail"]
    harmless = FORMS[form](b"A=harmless\n" * 9)
    assert publish(chat, harmless)["size"] == len(harmless)


def test_a_zipped_project_and_a_workbook_are_delivered_only_without_the_value(ann):
    ann.set("KEY")
    chat = ann.chat()
    pack = """mkdir -p app; cd app; seq 999 >main.py; zip -qr ../outputs/app.zip .
        python3 -c 'import openpyxl, os; book = openpyxl.Workbook()
book.active["A1"] = os.environ["KEY"]; book.save("../outputs/book.xlsx")'"""
    run = chat.run(f"mkdir app; env >app/.env; {pack}")
    assert (run["artifacts"], notices(run)) == ([], ["artifact_skipped"] * 2)
    assert '[secret:KEY] in its member ".env"' in run["notices"][0]["detail"]
    run = chat.run(f"rm app/.env outputs/*; KEY=harmless; {pack}")
    assert [each["name"] for each in run["artifacts"]] == ["app.zip", "book.xlsx"]
    run = ann.client.post("runs", {"command": "env | gzip >outputs/env.gz"})
    assert (run["artifacts"], notices(run)) == ([], ["artifact_skipped"])


def test_an_encrypted_member_is_passed_over(ann):
    ann.set("KEY")
    chat = ann.chat()
    run = chat.run(
        "env >env; head -c 6M /dev/urandom >big; zip -qP word outputs/locked.zip big env;"
        "zip -qP word outputs/mixed.zip big; zip -q outputs/mixed.zip env"
    )
    assert [each["name"] for each in run["artifacts"]] == ["locked.zip"]
    assert "mixed.zip" in run["notices"][0]["detail"]


@pytest.mark.parametrize(
    "make, why",
    [
        (lambda: nested(b"harmless", 9), "more than 8 deep"),
        (lambda: gzip.compress(bytes(MB)) * 300, "unpacks to more than"),
        (lambda: with_folder(bytes(MB)), "a folder's entry"),
        (
            lambda: gzip.compress(tarfile.TarInfo("empty").tobuf() * 200_001, 1),
            "more than 200000 members",
        ),
    ],
)
def test_what_is_too_much_to_search_is_refused_only_where_a_value_was_given(ann, make, why):
    ann.set("BOUND", hosts=["api.test"])
    chat, data = given(ann), make()
    publish(chat, data)
    ann.set("KEY")
    publish(chat, data)
    run = chat.run("cp file outputs")
    assert run["artifacts"] == [] and why in run["notices"][0]["detail"]
    assert why in publish(chat, data, "too_large")["detail"]


def test_archives_that_are_slow_to_search_wait_for_later_calls(ann):
    ann.set("KEY")
    chat = given(ann)
    chat.put("files/slow", data=gzip.compress(bytes(MB)) * 250)
    run = chat.run("for n in $(seq 400); do cp slow outputs/$n; done")
    assert 0 < len(run["artifacts"]) < 400 and "the rest follow" in run["notices"][0]["detail"]
    chat.delete("files/outputs?recursive=true")


@pytest.mark.parametrize(
    "pack",
    [
        lzma.compress,
        bz2.compress,
        lambda data: zipped(data, method=zipfile.ZIP_LZMA),
        lambda data: zipped(data, method=zipfile.ZIP_BZIP2),
        lambda data: tarred(lzma.compress(data)),
        lambda data: b"\x28\xb5\x2f\xfd" + data,
        lambda data: b"7z\xbc\xaf\x27\x1c" + data,
    ],
)
def test_other_compression_is_refused_only_where_a_value_was_given(ann, pack):
    chat, data = given(ann), pack(b"harmless")
    publish(chat, data)
    ann.set("KEY")
    run = chat.run("cp file outputs")
    assert run["artifacts"] == [] and ".tar.gz" in run["notices"][0]["detail"]
    publish(chat, data, "not_searchable")
    publish(chat, b"BZh is how this text begins")
