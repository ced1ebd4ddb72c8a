"""Small root file systems for `template import`, made of this host's programs."""

import io
import pathlib
import re
import subprocess
import sys
import sysconfig
import tarfile

_FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n",
    "etc/group": "root:x:0:\nuser:x:1000:\n",
    "etc/ssl/certs/ca-certificates.crt": "",
    "home/user/.profile": "",
    # Stand-ins, in which a package is a program that prints its name.
    "usr/bin/apt-get": """#!/bin/sh
        case " $* " in *" install "*) ;; *) exit 0 ;; esac
        while [ "$1" != -- ]; do shift; done; shift
        for name; do
            printf '#!/bin/sh\\necho %s\\n' $name >/usr/bin/$name
            chmod 755 /usr/bin/$name
            echo $name >>/etc/packages
        done\n""",
    "usr/bin/apt-mark": "#!/bin/sh\n[ ! -e /etc/packages ] || cat /etc/packages\n",
}
_UNUSED = re.compile(r"/(test|config-[^/]*|ensurepip|lib2to3|distutils|pydoc_data|unittest)$")


def _add(tar, name, text="", **attributes):
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(text), 0o755
    for attribute, value in attributes.items():
        setattr(entry, attribute, value)
    tar.addfile(entry, io.BytesIO(text.encode()))


def _add_python(tar):
    library = pathlib.Path(sysconfig.get_path("stdlib"))
    tar.add(library, filter=lambda entry: None if _UNUSED.search(entry.name) else entry)
    tar.add(sys.executable, "usr/bin/python3")
    tar.add("/bin/bash")
    linked = [sys.executable, "/bin/bash", *library.glob("lib-dynload/*.so")]
    needed = subprocess.check_output(["ldd", *linked], text=True)
    for path in set(re.findall(r"(/\S+) \(0x", needed)):
        tar.add(path)


def write_root(path, python=False):
    """A tar archive with BusyBox, and with Python and bash if `python`."""
    with tarfile.open(path, "w", dereference=True) as tar:
        tar.add("/bin/busybox")
        for tool in subprocess.check_output(["/bin/busybox", "--list"], text=True).split():
            if tool != "busybox":
                _add(tar, f"bin/{tool}", type=tarfile.SYMTYPE, linkname="busybox")
        for name, text in _FILES.items():
            _add(tar, name, text)
        if python:
            _add_python(tar)
    return path
