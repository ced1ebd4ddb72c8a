"""The template cache."""

from support import Conversation, notices, output, wait_for

from . import stored_since


def listed(server):
    """The words of each line of `template list`: size, date and source."""
    rows = map(str.split, server.command("template", "list").splitlines())
    return {row[0]: set(row) for row in rows if row}


@stored_since("91ab6e8")
def templates_are_listed_run_and_extended(server, workspace):
    workspace.put("configs/imported", {"template": "imported"})
    before = listed(server)
    yield
    after = listed(server)
    assert before["imported"] <= after["imported"] and before["standard"] <= after["standard"]
    # It is from another source, so this must leave it alone.
    server.build_template("imported", "from_template standard\n", "--if-changed")
    line = "echo $ORIGIN $BUILT; test ! -e /etc/built || stat -c %a /etc/built"
    assert Conversation(workspace).sh(line) == "release\n"
    chat = Conversation(workspace)
    chat.put("", {"config": "system-default"})
    assert chat.sh(line) == "release by-recipe\n640\n"
    assert "A small Python." in chat.get("tools")["prompt"]
    preloaded = "import sys; print('decimal' in sys.modules)"
    wait_for(lambda: chat.py(preloaded) == "True\n", "a warm run")

    server.build_template("extended", "from_template standard\nset_env ORIGIN=today\n")
    workspace.put("configs/extended", {"template": "extended"})
    run = workspace.post("runs", {"config": "extended", "command": line})
    assert output(run) == "today by-recipe\n640\n"


def disk_on(template, server, workspace):
    server.import_template(template, "old")
    workspace.put("configs/own", {"template": template})
    chat = Conversation(workspace)
    chat.sh("echo inside >note; echo outside >/etc/note")
    chat.post("stop")
    return chat


def check_replaced(chat):
    """It keeps the old image with all its changes, or says that only /workspace is kept."""
    run = chat.run("echo $ORIGIN; cat note; test ! -e /etc/note || cat /etc/note")
    assert (output(run).split(), notices(run)) in [
        (["old", "inside", "outside"], []),
        (["new", "inside"], ["packages_lost"]),
    ]
    assert Conversation(chat).sh("echo $ORIGIN") == "new\n"


@stored_since("91ab6e8")
def a_disk_opens_whose_template_the_release_replaced(server, workspace):
    chat = disk_on("replaced-then", server, workspace)
    server.import_template("replaced-then", "new")
    yield
    check_replaced(chat)


@stored_since("91ab6e8")
def a_disk_opens_whose_template_is_replaced_today(server, workspace):
    chat = disk_on("replaced-today", server, workspace)
    yield
    server.import_template("replaced-today", "new")
    check_replaced(chat)
