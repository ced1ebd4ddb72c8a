"""What the skill in the working folder says that it needs. Nothing of it is run or imported."""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

Json = dict[str, Any]

VENV = ".venv"
# What is in these is shown or copied, and not run by the skill itself.
SAMPLES = set("assets docs evals example examples reference references".split())
SAMPLES |= set("fixtures samples template templates test tests __tests__".split())
PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]")
INLINE_BLOCK = re.compile(r"(?m)^# /// script[ \t]*\n((?:^#(?: .*)?\n)+?)^# ///[ \t]*$")


class Failure(Exception):
    """Its text is the reason that the administrator reads."""


def read_text(path: str) -> str:
    with open(path, "rb") as file:
        data = file.read()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return re.sub(r"\r\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig", "replace"))


def is_sample(path: str) -> bool:
    *folders, name = path.lower().split("/")
    return bool(SAMPLES.intersection(folders) or re.search(r"^test_|^conftest\.|[._]test\.", name))


def files() -> Iterator[str]:
    for folder, below, names in os.walk("."):
        below[:] = sorted(name for name in below if name[0] != "." and name != "node_modules")
        paths = (os.path.normpath(f"{folder}/{name}") for name in sorted(names))
        yield from filter(os.path.isfile, paths)


def parse(path: str, text: str, language: str) -> Json:
    try:
        parsed = json.loads(text) if language == "JSON" else __import__("tomllib").loads(text)
    except (ValueError, RecursionError) as error:
        raise Failure(f"{path} is not valid {language}: {error}") from None
    return as_table(parsed)


def as_table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_words(value: object) -> list[str]:
    return [w for w in (value if isinstance(value, list) else [value]) if isinstance(w, str) and w]


def poetry_range(version: str) -> str:
    """Poetry's ^1.2 and ~1.2 as ranges; a bare version is exact."""
    if loose := re.fullmatch(r"([~^])\s*(\d+(?:\.\d+)*)", version):
        parts = [int(part) for part in loose[2].split(".")]
        first = next((i for i, part in enumerate(parts) if part), len(parts) - 1)
        place = first if loose[1] == "^" else min(1, len(parts) - 1)
        return f">={loose[2]},<{'.'.join(map(str, parts[:place] + [parts[place] + 1]))}"
    return "" if version == "*" else f"=={version}" if version[:1].isdigit() else version


def poetry_marker(rule: Json) -> str:
    def of_python(versions: str) -> str:
        bounds = re.findall(r"([<>=!~]+)\s*([\d.*]+)", poetry_range(versions.strip()))
        each = (
            f"python{'_full' if version.count('.') > 1 else ''}_version {sign} '{version}'"
            for sign, version in bounds
        )
        return " and ".join(each)

    python = " or ".join(filter(None, map(of_python, str(rule.get("python", "*")).split("||"))))
    platform = rule.get("platform") and f"sys_platform == '{rule['platform']}'"
    return " and ".join(f"({part})" for part in (rule.get("markers"), platform, python) if part)


def from_poetry(folder: str, name: str, rule: Json) -> str:
    """One that comes from elsewhere must not be taken from the index, where anyone can name one."""
    extras, marker = ",".join(as_words(rule.get("extras"))), poetry_marker(rule)
    if "path" in rule:
        source = f" @ {Path(folder, str(rule['path'])).resolve().as_uri()}"
    elif "git" in rule:
        revision = rule.get("rev") or rule.get("tag") or rule.get("branch")
        source = f" @ git+{rule['git']}" + (f"@{revision}" if revision else "")
        source += f"#subdirectory={rule['subdirectory']}" if "subdirectory" in rule else ""
    elif "url" in rule:
        source = f" @ {rule['url']}"
    else:
        source = poetry_range(str(rule.get("version", "*")).strip())
    return name + (extras and f"[{extras}]") + source + (marker and f" ; {marker}")


def as_tables(value: object) -> list[Json]:
    return [as_table(item) for item in value] if isinstance(value, list) else []


def package_of(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def refuse_source(path: str, what: str) -> NoReturn:
    raise Failure(
        f"{path} takes {what}, which pip would not follow: it could install another's package of "
        "the same name. Remove that setting, and give the package by its URL or path, or set "
        "PIP_INDEX_URL in the configuration's env."
    )


def check_sources(path: str, document: Json, requirements: list[str]) -> None:
    """Fails if Poetry, uv or PDM would look for one of these elsewhere than in the public index."""
    tools = as_table(document.get("tool"))
    poetry, uv, pdm = (as_table(tools.get(name)) for name in ("poetry", "uv", "pdm"))
    named = {package_of(line) for line in requirements if "@" not in line}
    for name in as_table(uv.get("sources")):
        if package_of(name) in named:
            refuse_source(path, f"{name} from tool.uv.sources")
    indexes = as_tables(poetry.get("source")) + as_tables(uv.get("index"))
    indexes += as_tables(pdm.get("source"))
    urls = as_words(uv.get("index-url")) + as_words(uv.get("extra-index-url"))
    for index in indexes:
        is_primary = index.get("priority", "primary") in ("primary", "default")
        if is_primary and not index.get("explicit") and not index.get("secondary"):
            urls += as_words(index.get("url"))
    if named and any(not url.startswith("https://pypi.org/") for url in urls):
        refuse_source(path, "its packages from an index of its own")


class Needs:
    """What the skill declares, and the `packages` of the install."""

    def __init__(self, given: Json) -> None:
        metadata, added = given["metadata"], as_table(given["packages"])
        self.requirement_files: dict[str, list[str]] = {}
        self.requirements = as_words(added.get("pip"))
        self.projects: list[str] = []  # folders that pip installs, for the programs they bring
        self.node_folders: dict[str, Json] = {}  # each with its package.json
        self.node_packages = as_words(added.get("npm"))
        self.packages = as_words(added.get("apt"))
        self.programs: list[list[str]] = []  # one of each list will do
        for section in [as_table(metadata), *map(as_table, as_table(metadata).values())]:
            self.read_metadata(section)
        for path in files():
            if not is_sample(path):
                self.read_file(path)

    def read_metadata(self, section: Json) -> None:
        requires, steps = as_table(section.get("requires")), section.get("install")
        self.programs += [[name] for name in as_words(requires.get("bins"))]
        self.programs += filter(None, [as_words(requires.get("anyBins"))])
        for step in map(as_table, steps if isinstance(steps, list) else []):
            names = as_words(step.get("package")) + as_words(step.get("packages"))
            if step.get("kind") == "apt":
                self.packages += [word for name in names for word in name.split()]
            elif step.get("kind") in ("pip", "uv"):
                self.requirements += names
            elif step.get("kind") in ("node", "npm"):
                self.node_packages += names
        for name in self.packages:
            if not PACKAGE_NAME.fullmatch(name):
                raise Failure(f"{name!r} is not the name of a Debian package")

    def read_file(self, path: str) -> None:
        folder, name = os.path.split(path)
        if name.lower() == "requirements.txt":
            lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in read_text(path).split("\n"))
            if wanted := list(filter(None, lines)):
                self.requirement_files[path] = wanted
        elif name.lower() == "pyproject.toml":
            self.read_project(path, parse(path, read_text(path), "TOML"))
        elif name.lower() == "package.json":
            manifest = parse(path, read_text(path), "JSON")
            if as_table(manifest.get("dependencies")):
                self.node_folders[folder or "."] = manifest
        elif name.lower().endswith(".py") or ("." not in name and os.access(path, os.X_OK)):
            if block := INLINE_BLOCK.search(read_text(path)):
                text = re.sub(r"(?m)^# ?", "", block[1])
                table = parse(f"the script block of {path}", text, "TOML")
                wanted = as_words(table.get("dependencies"))
                check_sources(path, table, wanted)
                self.requirements += wanted

    def read_project(self, path: str, document: Json) -> None:
        folder = os.path.dirname(path)
        project = as_table(document.get("project"))
        poetry = as_table(as_table(document.get("tool")).get("poetry"))
        wanted = as_words(project.get("dependencies"))
        for name, rules in as_table(poetry.get("dependencies")).items():
            for given in rules if isinstance(rules, list) else [rules]:
                rule = {"version": given} if isinstance(given, str) else as_table(given)
                if name != "python" and not rule.get("optional"):
                    if str(rule.get("source", "pypi")).lower() != "pypi":
                        refuse_source(path, f"{name} from the source {rule['source']!r}")
                    wanted.append(from_poetry(folder, name, rule))
        check_sources(path, document, wanted)
        self.requirements += wanted
        if project.get("scripts") or "dependencies" in as_words(project.get("dynamic")):
            self.projects.append(f"./{folder}")

    def of_python(self) -> bool:
        return bool(self.requirement_files or self.requirements or self.projects)


def survey(given: Json) -> Json:
    needs = Needs(given)
    wanted = needs.of_python() or needs.node_folders or needs.node_packages or needs.packages
    return {"has_dependencies": bool(wanted)}
