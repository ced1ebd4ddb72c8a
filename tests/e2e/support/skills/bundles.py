"""Skills as archives, for the catalogue."""

import io
import stat
import tarfile
import typing
import zipfile


class Link(typing.NamedTuple):
    """In place of a file's contents, a symbolic link."""

    target: str


def skill_md(name, front_matter="", body="Follow these steps.\n"):
    """`front_matter` follows the name and the description."""
    return f"---\nname: {name}\ndescription: Use it for {name}.\n{front_matter}---\n{body}"


def _as_bytes(contents):
    return contents.encode() if isinstance(contents, str) else contents


def zip_of(files, compression=zipfile.ZIP_DEFLATED):
    """`files` has text, bytes or a Link by path."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for path, contents in files.items():
            entry = zipfile.ZipInfo(path)
            linked = isinstance(contents, Link)
            entry.external_attr = ((stat.S_IFLNK if linked else stat.S_IFREG) | 0o644) << 16
            archive.writestr(entry, contents.target if linked else contents, compression)
    return out.getvalue()


def tar_of(files, compression="gz"):
    """Here a value may also be a TarInfo."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=f"w:{compression}") as archive:
        for path, contents in files.items():
            entry = contents if isinstance(contents, tarfile.TarInfo) else tarfile.TarInfo()
            entry.name = path
            if isinstance(contents, Link):
                entry.type, entry.linkname = tarfile.SYMTYPE, contents.target
            data = _as_bytes(contents) if isinstance(contents, (str, bytes)) else b""
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return out.getvalue()


def add_skill(workspace, files, **options):
    """Uploads a zip of the files, or an archive's bytes."""
    data = files if isinstance(files, bytes) else zip_of(files)
    headers = {"Content-Type": "application/zip"} | options.pop("headers", {})
    return workspace.post("skills", data=data, headers=headers, **options)


def warnings_of(skill):
    return {warning["code"] for warning in skill["warnings"]}


def paths_of(workspace, name, **query):
    return [file["path"] for file in workspace.items(f"skills/{name}/files", **query)]
