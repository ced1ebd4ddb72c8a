"""A skill's instructions give paths from its own folder, beside paths from /workspace."""

import pytest
from support import notices, output, wait_for
from support.skills.bundles import add_skill, skill_md
from support.skills.installs import Config

pytestmark = pytest.mark.on_node

FOLDER = "/workspace/skills/kit"
STAMP = """import subprocess, sys
from office.words import WORD
text = open("references/r.txt").read().strip()
subprocess.run(["sed", "-i", f"s/$/ {WORD} {text}/", sys.argv[1]], check=True)
"""
NOTES = """import json, os, pathlib
assert os.path.isdir("data") and pathlib.Path("data/seed.json").is_file()
os.makedirs("data/cache", exist_ok=True)
pathlib.Path("data/cache/new").write_text(json.dumps(json.load(open("data/seed.json")) + 1))
os.replace("data/cache/new", "data/seed.json")
print(pathlib.Path("data/seed.json").resolve().read_text())
"""
KIT = {
    "top.py": "print(__file__)",
    "README.md": "the skill's\n",
    "references/r.txt": "ref\n",
    "references/with space.txt": "spaced\n",
    "assets/kit/a.txt": "asset\n",
    "data/seed.json": "0",
    "scripts/__init__.py": "",
    "scripts/stamp.py": STAMP,
    "scripts/notes.py": NOTES,
    "scripts/x.py": "y = 'skill'\nif __name__ == '__main__':\n    print(__file__)",
    "scripts/office/words.py": "WORD = 'stamped'",
    "scripts/lib.js": "module.exports = 'lib'",
    "scripts/read.js": "const fs = require('fs');\n"
    "console.log(require.main === module, __dirname, fs.readFileSync('references/r.txt') + '')",
    "scripts/read.mjs": "import { readFile } from 'node:fs/promises';\n"
    "console.log(process.argv[1], await readFile(process.argv[2], 'utf8'))",
    "scripts/read.sh": '#!/bin/bash\nset -eu\necho "$0 $*"\ncat references/r.txt\n',
    "scripts/table.sh": "declare -A TABLE=([a]=b)\nexport SET=set\n",
    "scripts/sources.sh": 'cd "$SKILL_DIR"\nsource scripts/table.sh\necho "${TABLE[a]}"\n',
}
READ_JS = f"true {FOLDER}/scripts ref\n"
COMMANDS = {
    "python scripts/stamp.py outputs/f.txt && cat outputs/f.txt": "f stamped ref",
    "timeout 60 python3 -u -X utf8 ./scripts/x.py": f"{FOLDER}/scripts/x.py",
    "cd /tmp && python top.py": f"{FOLDER}/top.py",
    "python -m scripts.x": f"{FOLDER}/scripts/x.py",
    "python -c 'from scripts.x import y; import office.words; print(y)'": "skill",
    "cd $SKILL_DIR && python scripts/stamp.py outputs/f.txt && cat outputs/f.txt": "f stamped ref",
    "cd skills/kit; cp references/r.txt outputs/f.txt; cat /workspace/outputs/f.txt": "ref",
    "node scripts/read.js": READ_JS,
    "node scripts/read.mjs references/r.txt": f"{FOLDER}/scripts/read.mjs ref\n",
    "cd skills/kit && node scripts/read.mjs outputs/f.txt": f"{FOLDER}/scripts/read.mjs f\n",
    "node -p \"require('./scripts/lib')\"": "lib",
    "bash -e scripts/read.sh a 'b c'": f"{FOLDER}/scripts/read.sh a b c\nref",
    "chmod +x scripts/read.sh && ./scripts/read.sh a": f"{FOLDER}/scripts/read.sh a\nref",
    "sh scripts/table.sh 2>&1 | grep -c 'No such'; true": "0",
    "source scripts/table.sh; echo $SET": "set",
    "bash scripts/sources.sh": "b",
    "set -eu; x=$(head -1 references/r.txt); cat 'references/with space.txt' README.md; echo $x": (
        "spaced\nthe skill's\nref"
    ),
    "cat references/*.txt | wc -l; ls assets; grep -h --file=references/r.txt references/r.txt": (
        "2\nkit\nref"
    ),
    "cp -r assets/kit /tmp/copy && cat /tmp/copy/a.txt; echo scripts/x.py": "asset\nscripts/x.py",
}
LISTING = "find . -path ./skills -prune -o -name __pycache__ -prune -o -print | sort"


@pytest.fixture
def config(workspace):
    made = Config(workspace)
    made.install("kit", KIT)
    return made


def tool(conversation, called, **arguments):
    return conversation.post(f"tools/{called}", arguments)["text"]


@pytest.mark.parametrize("own", ["true", "mkdir scripts; echo 'z = 1' >scripts/mine.py"])
def test_commands_run_as_instructions_write_them_and_leave_nothing(config, own):
    conversation = config.conversation()
    before = conversation.sh(f"{own}; touch outputs/f.txt; {LISTING}")
    for command, expected in COMMANDS.items():
        conversation.put("files/outputs/f.txt", data=b"f\n")
        run = conversation.run(command, skill="kit")
        assert (run["stdout"], run["stderr"]) == (expected + "\n", ""), command
    assert conversation.sh(LISTING) == before
    assert "No such file" in conversation.run("python scripts/x.py")["stderr"]


@pytest.mark.smoke
def test_a_script_finds_its_references_and_keeps_its_data_in_its_folder(config):
    conversation = config.conversation()
    assert conversation.sh(None, skill="kit", script="read.js") == READ_JS + "\n"
    assert conversation.sh(None, skill="kit", script="read.sh").endswith("\nref\n")
    notes = "python scripts/notes.py"
    assert [conversation.sh(notes, skill="kit") for _ in range(2)] == ["1\n", "2\n"]
    assert conversation.sh("cat skills/kit/data/seed.json; ls") == "2outputs\nskills\nuploads\n"


@pytest.mark.parametrize(
    "start", ["cold", pytest.param("warm", marks=pytest.mark.local_only("a node has none"))]
)
def test_a_run_in_python_finds_them_too(config, start):
    conversation, probe = config.conversation(), "import sys; print('pandas' in sys.modules)"
    fields = {"skill": "kit", "env": {"PYTHONHASHSEED": "random"} if start == "cold" else {}}
    warm = f"{start == 'warm'}\n"
    wait_for(lambda: conversation.py(probe, **fields) == warm, f"a {start} run", timeout_s=120)
    conversation.sh("echo f >outputs/f.txt")
    conversation.sh(None, script="stamp", args=["outputs/f.txt"], **fields)
    assert conversation.sh("cat outputs/f.txt") == "f stamped ref\n"
    assert [conversation.sh(None, script="notes", **fields) for _ in range(2)] == ["1\n", "2\n"]
    code = f"""{probe}
import pathlib, subprocess, pandas
from scripts.x import y
print(y, pandas.read_csv("references/r.txt").columns[0], *pathlib.Path("assets").glob("*/*.txt"))
print(subprocess.check_output([sys.executable, "top.py"], text=True), end="")"""
    expected = f"{warm}skill ref {FOLDER}/assets/kit/a.txt\n{FOLDER}/top.py\n"
    assert conversation.py(code, **fields) == expected


def test_a_run_in_node_finds_them_too(config):
    conversation = config.conversation()
    for code in "const lib = require('./scripts/lib');", "import lib from './scripts/lib.js';":
        code += "console.log(lib, require('fs').readdirSync('assets'))"
        assert output(conversation.node(code, skill="kit")) == "lib [ 'kit' ]\n"
    absent = conversation.node("import './scripts/absent.js'", skill="kit")
    assert "'/workspace/scripts/absent.js'" in absent["stderr"]


def test_the_conversations_own_files_come_first_and_are_the_ones_written(config):
    conversation = config.conversation()
    conversation.sh("mkdir scripts; echo 'print(1)' >scripts/x.py; echo 'z = 2' >scripts/mine.py")
    own = """
        python scripts/x.py
        python -c 'import scripts.mine, scripts.office.words as w; print(scripts.mine.z, w.WORD)'
        rm -rf assets references/r.txt
        python -c 'import os; print(os.path.exists("assets")); open("README.md", "w").write("3\\n")'
        mkdir references && cp README.md references/r.txt && cat README.md references/r.txt
        node -e 'fs.cpSync("assets/kit", "assets/kit", {recursive: true})'
        cat /workspace/assets/*/*
        python -c 'import shutil; shutil.copy(shutil.os.environ["SKILL_DIR"] + "/top.py", "top.py")'
        cat /workspace/top.py
    """
    printed = conversation.sh("set -e" + own, skill="kit")
    assert printed == "1\n2 stamped\nFalse\n3\n3\nasset\nprint(__file__)"
    kept = conversation.sh("cd skills/kit; cat README.md references/r.txt assets/kit/a.txt")
    assert kept == "the skill's\nref\nasset\n"


def test_runs_of_two_skills_that_overlap_each_find_their_own(config):
    wait = "touch started; until [ -e go ]; do sleep 0.01; done; cat references/r.txt"
    config.install("other", {"references/r.txt": "other\n"})
    conversation = config.conversation()
    first = conversation.start(wait, skill="kit")
    wait_for(lambda: conversation.run("test -e started")["exit_code"] == 0, "the first run")
    assert conversation.run("cat references/r.txt")["status"] == "failed"
    assert conversation.sh("cat references/r.txt; touch go", skill="other") == "other\n"
    assert output(conversation.finish(first)) == "ref\n"


def test_python_is_otherwise_as_it_was(config):
    conversation = config.conversation()
    conversation.sh("mkdir site; echo 'print(\"own\")' >site/sitecustomize.py")
    code = """import os, pickle, shutil, tempfile
assert pickle.loads(pickle.dumps([open, os.listdir])) == [open, os.listdir]
assert shutil.rmtree.avoids_symlink_attacks
shutil.copytree("assets", tempfile.mkdtemp() + "/copy")
open("references/absent.txt")"""
    run = conversation.run(argv=["python3", "-c", code], skill="kit", env={"PYTHONPATH": "site"})
    assert run["stdout"] == "own\n" and run["stderr"].count('File "') == 1
    assert run["stderr"].endswith("No such file or directory: 'references/absent.txt'\n")


def test_a_model_that_forgets_the_argument_gets_the_skill_but_not_its_keys(workspace, config):
    shared = {"scripts/office/pack.py": "import os; print(os.environ['SKILL_DIR'])"}
    config.install("docx", shared | {"main.py": "print('docx')"})
    config.install("pptx", shared)
    key = {"scripts/key.sh": 'echo "[$API_KEY]"'}
    config.install("keyed", key, "metadata: {x: {requires: {env: [API_KEY]}}}\n")
    config.api.put("skills/keyed/secrets/API_KEY", {"value": "12345678"})
    conversation = config.conversation()

    def shell(command):
        return tool(conversation, "run_shell", command=command)

    for command in "node scripts/read.js", f"node {FOLDER}/scripts/read.js":
        assert shell(command).strip() == READ_JS.strip()
    assert shell("python -c 'from scripts.x import y; print(y)'") == "skill\n"
    assert shell("python scripts/office/pack.py a.pptx") == "/workspace/skills/pptx\n"
    assert 'skill "docx" or "pptx"' in shell("python scripts/office/pack.py a.zip")
    assert shell("python main.py a.docx") == "docx\n" and "No such" in shell("python main.py")
    keyless = shell("bash scripts/key.sh")
    assert keyless.startswith("[]\n") and 'without the keys of the skill "keyed"' in keyless
    native = conversation.run("node scripts/read.js")
    assert (native["status"], notices(native)) == ("failed", [])

    workspace.put("agents/plain", {"config": config.id, "skills": ["docx"]})
    hidden = tool(config.conversation(agent="plain"), "run_shell", command="python scripts/x.py")
    assert "No such file" in hidden


@pytest.mark.parametrize("kind", ["public", "user"])
def test_the_skills_are_where_claude_s_sandbox_has_them_too(config, kind):
    conversation, known = config.conversation(), f"/mnt/skills/{kind}/kit"
    assert "ref" in tool(conversation, "read_file", path=f"{known}/references/r.txt")
    command = f"echo f >/tmp/f; python {known}/scripts/stamp.py /tmp/f; cat /tmp/f"
    assert tool(conversation, "run_shell", command=command) == "f stamped ref\n"
    command = f"cd {known} && python scripts/notes.py && ls /mnt/skills/{kind}"
    assert tool(conversation, "run_shell", command=command) == "1\nkit\n"


def test_other_agents_marks_for_the_folder_are_filled_in(workspace):
    config, body = Config(workspace), "Run {baseDir}/a.sh, then ${CLAUDE_SKILL_DIR}/b.sh.\n"
    add_skill(workspace, {"SKILL.md": skill_md("kit", body=body)})
    config.install("kit")
    loaded = tool(config.conversation(), "load_skill", name="kit")
    assert loaded.startswith(f"Run {FOLDER}/a.sh, then {FOLDER}/b.sh.\n")
