"""`alcove template`, on a cache of each test's own and with no network."""

import fcntl
import io
import json
import os
import re
import shutil
import signal
import stat
import subprocess
import tarfile
from pathlib import Path

import pytest
from support.daemon import BINARY, ROOT
from support.waiting import wait_for

BUSYBOX = Path("/bin/busybox").read_bytes()
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def entry(name, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, data


def folder(name, **fields):
    return entry(name, type=tarfile.DIRTYPE, **{"mode": 0o755, **fields})


def link(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def tar(*entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def rootfs_tar(*entries):
    tools = "sh", "cat", "chmod", "mkdir", "rm", "sleep"
    return tar(
        entry("bin/busybox", BUSYBOX, mode=0o755),
        *(link(f"bin/{tool}", "/bin/busybox") for tool in tools),
        *entries,
    )


def descendants(pid):
    children = [int(c) for c in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return children + [d for child in children for d in descendants(child)]


def is_running(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


class Cache:
    def __init__(self, path):
        self.path = path
        self.started = []

    def command(self, *arguments):
        return [BINARY, "template", *map(str, arguments), "--template-dir", str(self.path)]

    def run(self, *arguments, status=0, stdin=b"", **options):
        done = subprocess.run(
            self.command(*arguments), input=stdin, capture_output=True, timeout=120, **options
        )
        assert done.returncode == status, done.stderr.decode()
        return (done.stdout + done.stderr).decode()

    def start(self, *arguments):
        process = subprocess.Popen(
            self.command(*arguments),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.started.append(process)
        return process

    def add(self, name, *entries):
        self.run("import", name, "-", stdin=rootfs_tar(*entries))
        return self.rootfs(name)

    def recipe(self, name, text):
        path = self.path.parent / f"{name}.recipe"
        path.write_text(text)
        return path

    def image(self, name):
        return (self.path / "names" / name).resolve(strict=True)

    def rootfs(self, name):
        return self.image(name) / "private/rootfs"

    def names(self):
        return [line.split()[0] for line in self.run("list").splitlines()[1:]]

    def contents(self):
        return {part: os.listdir(self.path / part) for part in ("names", "images", "staging")}

    def staged(self, path):
        return list(self.path.glob(f"staging/*/image/private/rootfs/{path}"))

    def refuses(self, *arguments, **options):
        """Gives the message of a command that fails and changes nothing."""
        self.run("list")
        before = self.contents()
        message = self.run(*arguments, status=1, **options)
        assert self.contents() == before
        return message


@pytest.fixture
def cache(tmp_path):
    cache = Cache(tmp_path / "the cache")
    yield cache
    for process in cache.started:
        process.kill()
        process.communicate()


def mode(path):
    return stat.S_IMODE(path.lstat().st_mode)


def test_an_import_has_the_cache_format_and_can_be_listed_and_removed(cache):
    root = cache.add("small")
    image = cache.image("small")
    assert os.readlink(cache.path / "names/small") == f"../images/{image.name}"
    modes = {part.name: mode(part) for part in image.iterdir()}
    assert modes == {"manifest.json": 0o644, "env": 0o644, "private": 0o700}
    manifest = json.loads((image / "manifest.json").read_text())
    assert (manifest["format"], manifest["name"], manifest["recipe_hash"]) == (1, "small", None)
    assert len(BUSYBOX) <= manifest["size_bytes"] < 2 * len(BUSYBOX)
    assert subprocess.check_output(["chroot", root, "/bin/sh", "-c", "echo ran"]) == b"ran\n"

    cache.add("another")
    assert cache.names() == ["another", "small"]
    cache.run("remove", "small")
    assert not image.exists() and cache.contents()["staging"] == []
    assert cache.names() == ["another"]
    assert 'no template "small"' in cache.refuses("remove", "small")


@pytest.mark.parametrize("compressor", ["cat", "gzip", "zstd", "xz"])
def test_a_compressed_archive_imports_whole_and_is_refused_when_cut(cache, tmp_path, compressor):
    packed = subprocess.check_output([compressor], input=rootfs_tar())
    file = tmp_path / "根 fs.TAR"
    file.write_bytes(packed)
    cache.run("import", "small", file)
    assert (cache.rootfs("small") / "bin/busybox").read_bytes() == BUSYBOX
    assert "archive 根 fs.TAR" in cache.run("list")
    assert "truncated" in cache.refuses("import", "small", "-", stdin=packed[: len(packed) // 2])


def test_an_archive_cut_between_two_entries_is_refused(cache):
    whole = rootfs_tar(entry("last", b"x"))
    cut = tarfile.open(fileobj=io.BytesIO(whole)).getmember("last").offset
    assert "truncated" in cache.refuses("import", "small", "-", stdin=whole[:cut])


@pytest.mark.parametrize(
    "archive, cause",
    [
        (b"", "no tar archive"),
        (b"words\n" * 500, "no tar archive"),
        (tar(entry("notes.txt", b"x")), "no /bin/sh"),
        (tar(link("bin", "/bin")), "no /bin/sh"),
        (tar(entry("manifest.json", b"[]"), entry("0f/layer.tar", tar())), "docker export"),
        (rootfs_tar(link("etc", "/bin")), "/etc is a link"),
        (rootfs_tar(entry("d/" * 300 + "file")), "256 deep"),
    ],
    ids=["empty", "text", "documents", "host-shell", "docker-save", "linked-etc", "deep"],
)
def test_what_is_no_root_file_system_is_refused_with_the_cause(cache, archive, cause):
    assert cause in cache.refuses("import", "small", "-", stdin=archive)


def test_a_folder_or_a_missing_file_is_refused(cache, tmp_path):
    assert "is a folder" in cache.refuses("import", "small", tmp_path)
    assert "No such file" in cache.refuses("import", "small", tmp_path / "missing.tar")


def test_an_import_keeps_owners_modes_links_times_and_names(cache):
    names = ["報告.txt", "Vie\u0323\u0302t", "caf\udce9", "long" * 60]
    root = cache.add(
        "small",
        entry("./usr/bin/su", b"x", mode=0o4755, mtime=1700000000),
        entry("usr/bin/same", type=tarfile.LNKTYPE, linkname="./usr/bin/su", mode=0o4755),
        folder("home/user", uid=1000, gid=42, uname="root", mode=0o2500, mtime=1600000000),
        *(entry(f"home/user/{name}") for name in names),
        entry("root/.profile", b"kept"),
    )
    su, home = root / "usr/bin/su", root / "home/user"
    assert (mode(su), su.stat().st_mtime, su.stat().st_nlink) == (0o4755, 1700000000, 2)
    assert (mode(home), home.stat().st_uid, home.stat().st_gid) == (0o2500, 1000, 42)
    assert home.stat().st_mtime == 1600000000
    assert sorted(os.listdir(home)) == sorted(names)
    assert (root / "root/.profile").read_text() == "kept"


def test_an_import_is_normalised_without_following_its_links(cache, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("untouched")
    root = cache.add(
        "small",
        *(link(name, outside) for name in ("tmp", "root", "workspace")),
        link("etc/resolv.conf", outside / "file"),
        folder("etc/hosts"),
        entry("proc/leftover"),
        entry("sys"),
        entry("dev/null", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
        entry("opt/whiteout", type=tarfile.CHRTYPE),
        folder("opt", pax_headers={"SCHILY.xattr.trusted.overlay.opaque": "y"}),
        entry("far", b"x", uid=100000, gid=5, mode=0o4755),
    )
    for name in "proc", "sys", "dev", "workspace", ".alcove", "tmp", "root", "opt":
        assert not (root / name).is_symlink() and os.listdir(root / name) == []
    assert mode(root / "tmp") == 0o1777
    assert os.listxattr(root / "opt") == []
    far = root / "far"
    assert (far.stat().st_uid, far.stat().st_gid, mode(far)) == (65534, 5, 0o755)
    assert (root / "etc/resolv.conf").read_text() == "nameserver 127.0.0.53\n"
    assert (root / "etc/hostname").read_text() == "alcove\n"
    assert "127.0.0.1 localhost alcove\n" in (root / "etc/hosts").read_text()
    assert [file.read_text() for file in outside.iterdir()] == ["untouched"]


def test_entries_cannot_leave_the_root(cache, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("untouched")
    for entries in (
        [entry("../" * 7 + "outside/file\x1b[2J", b"x")],
        [link("way", outside), entry("way/file", b"x")],
        [entry("copy", type=tarfile.LNKTYPE, linkname=str(outside / "file"))],
    ):
        message = cache.refuses("import", "small", "-", stdin=rootfs_tar(*entries))
        assert "is refused" in message and "\x1b" not in message
    root = cache.add("small", entry(str(outside / "file"), b"x"), entry("/absolute", b"inside"))
    assert (root / "absolute").read_text() == "inside"
    assert [file.read_text() for file in outside.iterdir()] == ["untouched"]


def start_import(cache, name):
    """Gives an import that has unpacked a part of its archive, and the rest of that."""
    archive = rootfs_tar()
    process = cache.start("import", name, "-")
    process.stdin.write(archive[: len(archive) // 2])
    process.stdin.flush()
    wait_for(lambda: cache.staged("bin/busybox"))
    return process, archive[len(archive) // 2 :]


def test_the_unpacking_child_is_confined_and_other_commands_leave_it_alone(cache):
    process, rest = start_import(cache, "small")
    child = Path(f"/proc/{descendants(process.pid)[0]}")
    for namespace in "mnt", "pid", "net":
        assert os.readlink(child / "ns" / namespace) != os.readlink(f"/proc/self/ns/{namespace}")
    assert os.listdir(child / "root") == ["bin"]
    assert len((child / "mountinfo").read_text().splitlines()) == 1
    status = (child / "status").read_text()
    assert "Seccomp:\t2\n" in status and "CapPrm:\t000000000000001b\n" in status
    assert cache.names() == []
    process.communicate(rest)
    assert cache.names() == ["small"]


def test_the_limits_on_size_and_entries_hold(cache):
    archive = rootfs_tar(entry("zeros", bytes(4 << 20)))
    assert "than 4 MB" in cache.refuses("import", "a", "-", "--max-size-mb=4", stdin=archive)
    assert "than 7 entries" in cache.refuses("import", "a", "-", "--max-entries=7", stdin=archive)
    cache.run("import", "a", "-", "--max-size-mb=8", "--max-entries=8", stdin=archive)
    huge, _ = entry("huge", size=33 << 30)
    assert "than 32768 MB" in cache.refuses("import", "a", "-", stdin=huge.tobuf())


def test_an_import_takes_variables(cache):
    cache.run("import", "a", "-", "--env", "PATH=/bin", "--env", "TITLE=报 告", stdin=rootfs_tar())
    assert (cache.image("a") / "env").read_text() == "LANG=C.UTF-8\nPATH=/bin\nTITLE=报 告\n"
    for bad in "TITLE", "1A=b", "A=b\nC=d":
        assert "NAME=value" in cache.refuses("import", "a", "-", "--env", bad, stdin=rootfs_tar())


def test_an_image_in_use_is_neither_removed_nor_collected(cache):
    cache.add("small")
    old = cache.image("small")
    holder = os.open(old / "private", os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_SH)
    assert "in use" in cache.refuses("remove", "small")
    assert (cache.add("small", entry("new")) / "new").exists()
    assert cache.names() == ["small"] and (old / "private/rootfs/bin/busybox").exists()
    os.close(holder)
    assert cache.names() == ["small"] and not old.exists()


def test_simultaneous_imports_leave_one_whole_image_for_each_name(cache, tmp_path):
    archive = tmp_path / "small.tar"
    archive.write_bytes(rootfs_tar())
    processes = [cache.start("import", name, archive) for name in "abababab"]
    assert [process.wait() for process in processes] == [0] * 8
    assert cache.names() == ["a", "b"] and len(cache.contents()["images"]) == 2
    assert (cache.rootfs("a") / "bin/busybox").read_bytes() == BUSYBOX


def test_a_damaged_template_is_listed_as_such_and_can_be_removed(cache):
    cache.add("small")
    (cache.image("small") / "manifest.json").write_text("{")
    assert "damaged" in cache.run("list")
    shutil.rmtree(cache.image("small"))
    cache.run("remove", "small")
    assert cache.names() == []


def test_a_recipe_extends_a_template(cache):
    base = cache.add("base")
    recipe = cache.recipe(
        "more",
        "\ufefffrom_template base\r\n"
        "echo hello | write_file /opt/greeting 600\r\n"
        "set_env 'WHO=two words'\r\n"
        "inside sh -c 'echo $WHO >/opt/who; echo >/tmp/leftover'\r\n"
        'mkfifo "$ROOTFS/opt/pipe"\r\n'
        "/usr/bin/python3 -c 'import os, sys\r\n"
        'os.setxattr(sys.argv[1], "trusted.own", b"y")\' "$ROOTFS/opt"\r\n',
    )
    assert "==>" in cache.run("build", recipe)
    root = cache.rootfs("more")
    assert {file.name: file.read_text() for file in (root / "opt").iterdir()} == {
        "greeting": "hello\n",
        "who": "two words\n",
    }
    assert mode(root / "opt/greeting") == 0o600 and os.listxattr(root / "opt") == []
    assert "WHO=two words\n" in (cache.image("more") / "env").read_text()
    assert os.listdir(root / "tmp") == [] and not (base / "opt").exists()
    assert (root / "etc/resolv.conf").read_text() == "nameserver 127.0.0.53\n"


@pytest.mark.parametrize("file, line_end", [("More.RECIPE", "\n"), ("more.recipe", "\r")])
def test_a_recipes_letter_case_and_line_ends_do_not_matter(cache, tmp_path, file, line_end):
    cache.add("base")
    lines = "# A comment", "from_template base", "write_file /a <<END", "hello", "END"
    (tmp_path / file).write_text(line_end.join(lines))
    cache.run("build", file, cwd=tmp_path)
    assert (cache.rootfs("more") / "a").read_bytes() == b"hello\n"


def test_a_build_uses_the_hosts_proxy_and_keeps_no_credentials(cache):
    cache.add("base", entry("etc/apt/sources.list", b"deb https://me:hunter2@apt.test/ a main\n"))
    recipe = cache.recipe(
        "more",
        "from_template base\n"
        "inside sh -c 'echo $https_proxy $PIP_INDEX_URL $NPM_CONFIG_REGISTRY'\n"
        "{ host_pip_mirrors; host_npm_mirrors; } | write_file /mirrors\n",
    )
    settings = {
        "https_proxy": "http://me:hunter2@proxy.test",
        "PIP_INDEX_URL": "https://me:hunter2@pip.test/simple",
        "npm_config_registry": "https://me:hunter2@npm.test/",
    }
    assert " ".join(settings.values()) in cache.run("build", recipe, env=os.environ | settings)
    kept = subprocess.run(["grep", "-r", "-e", "hunter2", "-e", "proxy.test", cache.image("more")])
    assert kept.returncode == 1
    mirrors = (cache.rootfs("more") / "mirrors").read_text()
    assert "index-url = https://pip.test/simple" in mirrors
    assert "registry=https://npm.test/" in mirrors


def tree_of(root):
    return {
        str(path.relative_to(root)): path.read_text() if path.is_file() else None
        for path in root.rglob("*")
    }


def test_an_extension_shares_what_it_left_alone_and_outlasts_its_parent(cache):
    names = "same edited private gone/a anew/a old/a old/sub/b far/c to-link/a to-folder".split()
    base = cache.add(
        "base",
        entry("big", os.urandom(20 << 20)),
        folder("t/kept", mode=0o1750, uid=7, gid=8, mtime=1234),
        *(entry(f"t/{name}", name.encode()) for name in names),
    )
    before = tree_of(base / "t")
    steps = """from_template base
        cd "$ROOTFS/t"
        echo ' more' >>edited && chmod 600 private && rm -r gone anew to-link to-folder
        mkdir anew to-folder && echo new >anew/b && ln -s same to-link
        /usr/bin/python3 -c 'import os; os.rename("old", "new"); os.rename("far", "new/near")'
        rm new/a"""
    cache.run("build", cache.recipe("more", steps))
    root = cache.rootfs("more")
    expected = dict.fromkeys("kept anew to-folder new new/sub new/near".split()) | {
        "same": "same",
        "to-link": "same",
        "edited": "edited more\n",
        "private": "private",
        "anew/b": "new\n",
        "new/sub/b": "old/sub/b",
        "new/near/c": "far/c",
    }
    assert tree_of(root / "t") == expected and tree_of(base / "t") == before
    assert (mode(root / "t/private"), mode(base / "t/private")) == (0o600, 0o644)
    kept = (root / "t/kept").stat()
    assert (kept.st_mode & 0o7777, kept.st_uid, kept.st_gid, kept.st_mtime) == (0o1750, 7, 8, 1234)
    assert (root / "big").samefile(base / "big")
    assert json.loads((cache.image("more") / "manifest.json").read_text())["size_bytes"] < 1 << 20

    cache.run("remove", "base")
    assert not base.exists() and tree_of(root / "t") == expected


def arguments_in(recipe):
    """What a recipe passes to each step. No step is defined, and no program is on PATH."""
    script = """PATH=/nonexistent
        command_not_found_handle() { for w in "${@:2}"; do printf '%s %s\\0' "$1" "$w"; done; }
        source "$0"
    """
    printed = subprocess.check_output(
        ["bash", "-c", script, recipe], text=True, stderr=subprocess.DEVNULL
    )
    return [line.split(" ", 1) for line in printed.split("\0")[:-1]]


def test_the_built_in_recipes_bound_every_package_and_describe_it_by_name():
    major = r"([1-9]\d*|\d+\.\d+)"
    python = rf"[\w.,\[\]-]+(~={major}\.0(b0)?|~=0\.0\.\d+|>=20\d\d)"
    forms = {
        "install_python": rf"3\.\d+|{python}",
        "pip_install": python,
        "python_install_alone": python,
        "pip_install_if_served": python,
        "install_node": major,
        "npm_install": rf"[\w@/.-]+@{major}|--ignore-scripts",
        "describe": r"(?!.*(~=|>=|@\d)).*",
    }
    recipes = (ROOT / "etc/templates").glob("*.recipe")
    given = [pair for recipe in recipes for pair in arguments_in(recipe) if pair[0] in forms]
    assert {step for step, _ in given} >= forms.keys() - {"pip_install"}
    assert [word for step, word in given if not re.fullmatch(forms[step], word)] == []


def test_if_changed_builds_only_for_a_new_recipe_or_parent(cache):
    cache.add("base")
    recipe = cache.recipe("more", "from_template base\n")

    def builds():
        return "Built" in cache.run("build", "--if-changed", recipe)

    assert builds() and not builds()
    recipe.write_text("from_template base\nset_env A=b\n")
    assert builds() and not builds()
    cache.add("base")
    assert builds() and not builds()


def test_if_changed_keeps_an_administrators_own_standard(cache):
    cache.add("standard")
    assert "Kept" in cache.run("build", "--if-changed")


def test_simultaneous_builds_of_one_name_build_once(cache):
    cache.add("base")
    recipe = cache.recipe("more", "from_template base\n")
    processes = [cache.start("build", "--if-changed", recipe) for _ in range(3)]
    outcomes = sorted(process.communicate()[0].split()[0] for process in processes)
    assert outcomes == [b"Built", b"Kept", b"Kept"]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("from_template base\ninside sh -c 'exit 3'\ntrue\n", "failed at line 2"),
        ("from_template base\nset_env nonsense\n", "NAME=value"),
        ("from_template base\nif then\n", "syntax error"),
        ("from_template missing\n", 'no template "missing"'),
        ("", "begins with from_debian or from_template"),
    ],
)
def test_a_failed_build_names_the_cause_and_keeps_the_old_template(cache, text, cause):
    cache.add("base")
    assert cause in cache.refuses("build", cache.recipe("broken", text), "--name", "base")


def start_build(cache, name):
    text = "from_template base\ninside sh -c 'sleep 600 & echo >/started; wait'\n"
    process = cache.start("build", cache.recipe(name, text))
    wait_for(lambda: cache.staged("started"))
    assert "in use" in cache.run("remove", "base", status=1)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("start", [start_build, lambda *both: start_import(*both)[0]])
def test_an_interruption_leaves_nothing(cache, start, number):
    cache.add("base")
    before = cache.contents()
    process = start(cache, "new")
    children = descendants(process.pid)
    assert children and cache.path.parent.name not in Path("/proc/self/mountinfo").read_text()
    process.send_signal(number)
    assert process.wait(30) == -number
    wait_for(lambda: not any(map(is_running, children)))
    assert bool(cache.contents()["staging"]) == (number == signal.SIGKILL)
    assert cache.names() == ["base"] and cache.contents() == before


def test_a_full_disk_is_named_and_leaves_nothing(cache, tmp_path):
    cache.path.mkdir()
    (tmp_path / "base.tar").write_bytes(rootfs_tar())
    (tmp_path / "big.tar").write_bytes(rootfs_tar(entry("big", b"x" * (16 << 20))))
    cache.recipe("big", "from_template base\ninside sh -c 'cat /dev/zero >/big'\n")
    script = """
        mount -t tmpfs -o size=12m,mode=755 small "$1"
        for words in "import base base.tar" "import big big.tar" "build big.recipe"; do
            "$0" template $words --template-dir "$1"
        done
        cd "$1" && echo names/* staging/*
    """
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, BINARY, cache.path],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "write big: No space left" in done.stderr and "is full" in done.stderr
    assert done.stdout.splitlines()[-1] == "names/base staging/*"


def test_others_than_root_can_look_but_not_change(cache):
    cache.add("standard")
    with open(BINARY) as binary:
        # By descriptor and from inside, since the folders above both are closed to others.
        options = {
            "executable": f"/proc/self/fd/{binary.fileno()}",
            "pass_fds": [binary.fileno()],
            "cwd": cache.path,
            **NOBODY,
        }
        inside = Cache(Path("."))
        assert "standard" in inside.run("list", **options)
        assert "Kept" in inside.run("build", "--if-changed", **options)
        for words in ["build"], ["import", "a", "-"], ["remove", "standard"]:
            assert "sudo" in inside.run(*words, status=1, **options)


def test_the_configuration_file_names_the_cache(cache, tmp_path):
    cache.add("small")
    config = tmp_path / "alcove.conf"
    config.write_text(f"template_dir = {cache.path}\n")
    assert b"small" in subprocess.check_output([BINARY, "template", "list", "--config", config])
    assert "small" not in Cache(tmp_path / "other").run("list", "--config", config)


def test_a_cache_that_others_can_write_to_is_refused(cache):
    cache.add("small")
    cache.path.chmod(0o777)
    assert "root alone" in cache.run("list", status=1)


@pytest.mark.parametrize("name", ["", "..", "a/b", "Big", ".hidden", "a" * 64])
def test_a_bad_name_is_refused(cache, name):
    assert "can't name a template" in cache.refuses("import", name, "-", stdin=rootfs_tar())
    assert "can't name a template" in cache.refuses("remove", name)


@pytest.mark.parametrize(
    "words, cause",
    [
        ([], "build, import, list or remove"),
        (["import", "a"], "a NAME and a FILE"),
        (["list", "--if-changed"], "no option --if-changed"),
        (["list", "--colour"], "no option --colour"),
        (["import", "a", "-", "--max-entries=many"], "takes a number"),
    ],
)
def test_a_wrong_command_line_is_explained(cache, words, cause):
    assert cause in cache.run(*words, status=2)
