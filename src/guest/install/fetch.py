"""The steps that run the template's package managers."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

from needs import VENV, Failure, Json, Needs, as_table

PYTHON = f"{VENV}/bin/python3"
PIP_DEFAULTS = ["https://pypi.org/", "https://files.pythonhosted.org/"]
NPM_DEFAULT = "https://registry.npmjs.org/"
COMPLAINT = re.compile(r"(ERROR|E|error):|npm (error|ERR!) ")
PIP = "-m pip install --no-input --prefer-binary --progress-bar=off".split()
PIP += ["--disable-pip-version-check"]
NPM = "npm install --omit=dev --no-audit --no-fund --fetch-retry-maxtimeout=2000".split()
NPM += ["--fetch-retry-mintimeout=500"]
NPM_HOOKS = {"preinstall", "install", "postinstall", "prepare"}
NPM_RANGE = re.compile(r"((?:@\w[\w.-]*/)?\w[\w.-]*)(?:@([\d^~<>=*][^/:]*))?")
# The gateway would report each lookup of an SRV record as a refusal.
APT = "apt-get -q -oDpkg::Use-Pty=false -oAcquire::EnableSrvRecords=false".split()


def run(*command: str, cwd: str = ".") -> None:
    """Passes its output on, and fails with the lines in which it complained."""
    print("$", shlex.join(command), flush=True)
    if not shutil.which(command[0]):
        raise Failure(f"the template has no {command[0]}")
    complaints: list[str] = []
    with subprocess.Popen(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as process:
        for line in process.stdout or []:
            print(line, end="", flush=True)
            if COMPLAINT.match(line) and len(complaints) < 4:
                complaints.append(line.strip())
    if process.returncode:
        tool = "pip" if command[0] == PYTHON else command[0]
        raise Failure(f"{tool} failed: {' '.join(complaints) or 'see the log'}")


def ask(*command: str) -> str:
    """What a tool prints; nothing if the template lacks it."""
    if not shutil.which(command[0]):
        return ""
    return subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout


def links_in(text: str) -> list[str]:
    return re.findall(r"https?://[^\s'\"\\]+", text)


def mirrors(_: Json) -> Json:
    """Asked in a sandbox that has never held a skill, since the answer opens the network."""
    pip = ask("python3", "-m", "pip", "config", "list")
    links = links_in("\n".join(re.findall(r"(?m)^\S+(?:index-url|find-links)=.*", pip)))
    if not re.search(r"\.index-url=", pip) or any("//pypi.org/" in link for link in links):
        links += PIP_DEFAULTS
    npm = ask("npm", "config", "list")
    links += links_in("\n".join(re.findall(r"(?m)^(?:@\S+:)?registry = .*", npm)))
    if not re.search(r"(?m)^registry = ", npm):
        links.append(NPM_DEFAULT)
    apt = ask("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    return {"mirrors": sorted(set(links + links_in(apt)))}


def prepare(_: Json) -> Json:
    """A virtual environment that also sees the template's packages, so they are not fetched again.

    One that came with the skill was made for another machine.
    """
    if os.path.islink(VENV) or os.path.isfile(VENV):
        os.remove(VENV)
    # Made through a link, it would look for its library beside the link, and may find another's.
    python = os.path.realpath(sys.executable)
    run(python, *"-m venv --without-pip --system-site-packages --clear --symlinks".split(), VENV)
    for name in "pip", "pip3":
        with open(f"{VENV}/bin/{name}", "w") as script:
            script.write('#!/bin/sh\nexec "${0%/*}/python3" -m pip "$@"\n')
        os.chmod(script.name, 0o755)
    return chosen({})


def apt_install(names: list[str]) -> None:
    run(*APT, "update")
    run(*APT, "install", "--yes", "--no-remove", "--", *names)


def respell(folder: str, name: str) -> None:
    """On Windows and macOS the package managers find their file in any letter case."""
    spellings = [found for found in sorted(os.listdir(folder)) if found.lower() == name]
    if spellings and name not in spellings:
        os.symlink(spellings[0], f"{folder}/{name}")


def missing_from_debian(names: list[str]) -> list[str]:
    states = names and ask("dpkg-query", "--show", "--showformat= ${Package}=${db:Status-Status} ")
    return [name for name in names if f" {name}=installed " not in states]


def template_has_node(wanted: str) -> bool:
    """Whether it has a version in the range, where both `require` and `import` find it."""
    parts = NPM_RANGE.fullmatch(wanted)
    if not parts or not os.path.isdir(f"/node_modules/{parts[1]}"):
        return False
    if parts[2] in (None, "*"):
        return True
    listed = ask(*"npm ls --global --depth=0 --json --no-update-notifier".split(), wanted)
    return parts[1] in json.loads(listed or "{}").get("dependencies", {})


def template_serves(manifest: Json) -> bool:
    """Whether npm would bring the folder nothing that it lacks."""
    return (
        not NPM_HOOKS.intersection(as_table(manifest.get("scripts")))
        and not manifest.keys() & {"optionalDependencies", "peerDependencies", "workspaces"}
        and all(template_has_node(f"{n}@{v}") for n, v in manifest["dependencies"].items())
    )


def install(given: Json) -> Json:
    needs = Needs(given)
    for folder in needs.projects:
        respell(folder, "pyproject.toml")
    for folder in needs.node_folders:
        respell(folder, "package.json")
    if missing := missing_from_debian(needs.packages):
        apt_install(missing)
    if needs.of_python():
        listed = [f"--requirement={path}" for path in needs.requirement_files]
        run(PYTHON, *PIP, *listed, "--", *dict.fromkeys(needs.requirements), *needs.projects)
    for folder, manifest in needs.node_folders.items():
        if not template_serves(manifest):
            run(*NPM, cwd=folder)
    if not all(map(template_has_node, needs.node_packages)):
        os.makedirs("node_modules", exist_ok=True)  # by which npm knows the folder for a project
        run(*NPM, "--no-save", "--", *needs.node_packages)
    return {}


def chosen(_: Json) -> Json:
    """The system packages that were asked for by name, in the template or since."""
    return {"packages": ask("apt-mark", "showmanual").split()}


def packages(given: Json) -> Json:
    """All that this changes outside /workspace becomes a layer."""
    apt_install(given["packages"])
    run("apt-get", "clean")
    if shutil.which("update-ca-certificates"):
        run("update-ca-certificates")  # drops those that the gateway gave this sandbox
    return {}
