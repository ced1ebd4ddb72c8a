"""What code written for `python3 main.py`, `node main.js` or `bash main.sh` relies on."""

import pytest
from support import output

pytestmark = pytest.mark.on_node

BOM = "\ufeff"


def test_a_python_traceback_has_the_source_lines_and_only_the_codes_frames(python):
    run = python("def divide(n):\n    return n / 0  # 除\n\ndivide(1)\n")
    assert (run["status"], run["exit_code"]) == ("failed", 1)
    assert "line 2, in divide\n    return n / 0  # 除\n" in run["stderr"]
    assert run["stderr"].count('  File "') == 2
    assert run["stderr"].endswith("ZeroDivisionError: division by zero\n")

    stderr = python("print('never')\nif x\n")["stderr"]
    assert "line 2\n    if x\n" in stderr and "SyntaxError" in stderr
    assert stderr.count('  File "') == 1


def test_python_ends_with_the_status_that_the_code_chose(python):
    def end(code):
        run = python(code)
        return run["exit_code"], run["signal"], run["stderr"]

    assert end("exit()") == (0, None, "")
    assert end("import sys; sys.exit(3)") == end("import os; os._exit(3)") == (3, None, "")
    assert end("raise SystemExit('why')") == (1, None, "why\n")
    assert end("import os; os.abort()") == (None, 6, "")


def test_python_imports_from_the_working_folder(conversation, python):
    conversation.put("files/app/helper.py", data=b"VALUE = 1")
    assert output(python("import helper; print(helper.VALUE)", cwd="app")) == "1\n"
    conversation.put("files/app/helper.py", data=b"VALUE = 22")
    assert output(python("import helper; print(helper.VALUE)", cwd="app")) == "22\n"
    assert "ModuleNotFoundError" in python("import helper")["stderr"]


def test_python_code_is_the_main_module(python):
    code = """if True:
        import dataclasses, inspect, pickle, unittest

        @dataclasses.dataclass
        class Point:
            x: int

        class Check(unittest.TestCase):
            def test_it(self):
                self.assertEqual(pickle.loads(pickle.dumps(Point(1))), Point(1))
                self.assertIn("x: int", inspect.getsource(Point))

        if __name__ == "__main__":
            unittest.main()"""
    run = python(code)
    assert output(run) == "" and "Ran 1 test" in run["stderr"]


def test_python_can_use_processes_threads_and_asyncio(python):
    code = """
import asyncio, concurrent.futures, multiprocessing, subprocess

def square(n):
    return n * n

if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(sum(pool.map(square, range(4))))
    with concurrent.futures.ProcessPoolExecutor() as pool:
        print(pool.submit(square, 2).result())
    subprocess.run(["echo", "child"])
    print(asyncio.run(asyncio.to_thread(square, 3)))
"""
    run = python(code)
    assert (output(run), run["stderr"]) == ("14\n14\n14\n4\nchild\n9\n", "")


def test_python_finishes_its_work_at_exit(conversation, python):
    code = """if True:
        import atexit, gzip, threading, zipfile
        never_closed = open("outputs/a.txt", "w")
        never_closed.write("text")
        packed = gzip.open("b.gz", "wt")
        packed.write("packed")
        archive = zipfile.ZipFile("c.zip", "w")
        archive.writestr("c", "zipped")
        atexit.register(print, "atexit")
        main = threading.main_thread()
        threading.Thread(target=lambda: main.join() or print("thread")).start()"""
    run = python(code)
    assert (output(run), run["artifacts"][0]["size"]) == ("thread\natexit\n", 4)
    assert conversation.sh("zcat b.gz && unzip -p c.zip") == "packedzipped"


def test_node_takes_commonjs_modules_and_a_mix_with_top_level_await(conversation):
    conversation.put("files/old.cjs", data=b"exports.n = 1")
    conversation.put("files/new.mjs", data=b"export const n = 1")
    for code in [
        "if (require.main === module) console.log(require('./old.cjs').n)",
        "import('./new.mjs').then(({ n }) => console.log(n))",
        "import { n } from './new.mjs'; console.log(n)",
        "console.log(await Promise.resolve(require('./old.cjs').n))",
        "for await (const n of [1]) console.log(n)",
        "console.log(`${await 1}`)",
        "import { createRequire } from 'module'; const require = createRequire(import.meta.url);"
        "const __dirname = '.'; console.log(require(__dirname + '/old.cjs').n)",
        "#!/usr/bin/env node\nsetTimeout(() => console.log(+(__dirname === '/workspace')), 1)",
    ]:
        run = conversation.node(code)
        assert (output(run), run["stderr"]) == ("1\n", ""), code


@pytest.mark.parametrize("first_line", ["// CommonJS", "import 'fs';"])
def test_node_reports_errors_with_their_source_line_and_status(conversation, first_line):
    def run(code):
        return conversation.node(f"{first_line}\n{code}")

    for code in ("null.field;", "const = 1;", "(async () => { throw new Error('late'); })();"):
        failed = run(code)
        assert failed["exit_code"] == 1 and f".js:2\n{code}\n" in failed["stderr"]
    assert run("process.exitCode = 4")["exit_code"] == 4
    ended = run("console.log('x'.repeat(500000) + 'end'); process.exit(3)")
    assert ended["exit_code"] == 3 and ended["stdout"].endswith("end\n")


def test_node_does_not_call_an_await_that_never_ends_a_success(conversation):
    assert conversation.node("await new Promise(() => {})")["exit_code"] == 13
    assert conversation.node("await new Promise(() => process.exit())")["exit_code"] == 0


@pytest.mark.parametrize(
    "language, code",
    [
        ("python", "if True:\n    print('''é\nb''')\n"),
        ("node", "#!/usr/bin/env node\nconsole.log(`é\nb`);\n"),
        ("node", "import 'fs';\nconsole.log(`é\nb`);\n"),
        ("bash", "#!/bin/bash\nif true; then\n  cat <<END\né\nb\nEND\nfi\n"),
    ],
    ids=["python", "commonjs", "module", "bash"],
)
def test_code_saved_on_windows_runs_like_any_other(conversation, language, code):
    for saved in (BOM + code, code.replace("\n", "\r\n"), BOM + code.replace("\n", "\r\n")):
        run = conversation.run(language=language, code=saved)
        assert (output(run), run["stderr"]) == ("é\nb\n", "")


def test_a_carriage_return_that_a_script_means_is_kept(conversation):
    assert conversation.sh("cat <<END\na\r\nEND\n") == "a\r\n"
    assert conversation.sh("printf 'a\r\nb\r\n'") == "a\r\nb\r\n"
    assert conversation.sh("tr -d '\r'", stdin="a\r\n") == "a\n"


def test_a_script_may_have_other_line_ends(conversation):
    for code in ("# it's\recho a\r", "true # it's\r\necho a\r\n", "true\r\ntrue\necho a\r\n"):
        assert conversation.sh(code) == "a\n"


def test_a_script_does_not_read_itself_from_standard_input(conversation):
    assert conversation.sh("cat\necho after") == "after\n"
