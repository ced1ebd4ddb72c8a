"""xdg-open. Libraries show a page or a picture by it, which here means giving it to the user."""

import os
import sys
import urllib.parse

from . import delivery


def main(targets: list[str]) -> None:
    if os.path.exists("/tmp/.X11-unix/X0"):  # the user is watching the desktop
        os.execv("/usr/bin/xdg-open", ["xdg-open", *targets])
    for target in targets:
        address = urllib.parse.urlsplit(target)
        path = urllib.parse.unquote(address.path) if address.scheme == "file" else target
        if os.path.isfile(path):
            delivery.give_file(path)
        elif address.scheme not in ("http", "https"):  # a server's address comes with the result
            sys.exit(f"xdg-open: {target} is not a file")


main(sys.argv[1:])
