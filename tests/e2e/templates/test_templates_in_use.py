"""What the templates promise, seen from inside a sandbox."""

import json
import subprocess
import tarfile

import pytest
from support import Conversation, output, run_alcove
from support.probe import warm

PYTHON_MODULES = """pandas numpy scipy.stats sklearn.linear_model matplotlib.pyplot sympy openpyxl
    xlsxwriter xlrd docx pptx pypdf pdfplumber reportlab.platypus weasyprint PIL.Image
    dateutil.parser pytz orjson tqdm""".split()
NODE_PACKAGES = """exceljs xlsx csv-parse csv-parse/sync csv-stringify docx pdf-lib jszip mathjs
    dayjs lodash""".split()
LABELS = ["销售额", "營收", "売上ひらがなカタカナ", "매출", "Tiếng Việt ở Đà Nẵng"]


def test_standard_has_its_tools(conversation):
    conversation.sh(
        """set -e
        echo a >a; zip -q a.zip a; unzip -tq a.zip
        git init -q; git add a; git -c user.name=a -c user.email=a@example.com commit -qm a
        test "$(curl -sS file:///workspace/a)" = a
        test "$(sudo --user user sudo id -u)" = 0
        for tool in pdftotext pdftoppm pdfinfo pdfimages; do $tool -v; done
        pip --version; npm --version; python --version
        for code in zh-cn zh-tw ja ko vi ar he th hi; do fc-list :lang=$code | grep -q Noto; done
        """
    )


def test_standard_has_its_python_packages_and_rebuilds_no_cache(conversation):
    code = """if True:
        import importlib, sys
        modules = {name: importlib.import_module(name) for name in sys.argv[1:]}
        modules["weasyprint"].HTML(string="<p>销售 a</p>").write_pdf()
        modules["matplotlib.pyplot"].title("销售 a").figure.canvas.draw()"""
    conversation.sh("touch /tmp/before")
    run = conversation.run(["python3", "-c", code], args=PYTHON_MODULES)
    assert (output(run), run["stderr"]) == ("", "")
    changed = "find /opt /usr/lib /usr/local /root /var/cache -type f -cnewer /tmp/before"
    assert conversation.sh(changed) == ""


def test_standard_has_its_node_packages_by_require_and_import_from_any_folder(conversation):
    code = f"""for (const name of {json.dumps(NODE_PACKAGES)})
        if (!Object.keys(await import(name)).length || !require(name)) throw new Error(name);"""
    output(conversation.node(code))
    conversation.sh(
        """set -e
        mkdir -p /tmp/deep/er; cd /tmp/deep/er
        echo "console.log(require('lodash').sum([1, 2]))" >a.js; node a.js
        echo "import dayjs from 'dayjs'; dayjs()" >b.mjs; node b.mjs"""
    )
    assert (
        output(conversation.node("import _ from 'lodash'; console.log(_.sum([1, 2]))", cwd="/"))
        == "3\n"
    )


@pytest.mark.parametrize("cores, threads", [(0.5, 1), (1, 1), (2, 2)])
def test_thread_pools_follow_the_cpu_limit(new_conversation, cores, threads):
    code = """if True:
        import multiprocessing, os, numpy, threadpoolctl
        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        assert pools
        print(*{*pools, os.cpu_count(), multiprocessing.cpu_count()})"""
    conversation = new_conversation(resources={"cpu_cores": cores})
    assert conversation.sh(["python3", "-c", code]) == conversation.sh("nproc") == f"{threads}\n"
    if threads == 1:  # another count would need an interpreter of its own
        assert warm(conversation, code) == threads


def test_scikit_learn_can_control_the_thread_pools(python):
    code = """if True:
        from sklearn.cluster import KMeans
        print(*sorted(KMeans(2, n_init=3).fit([[0], [2], [10], [12]]).cluster_centers_.flat))"""
    assert output(python(code)) == "1.0 11.0\n"


def test_a_chart_has_every_glyph_with_no_set_up(python):
    code = """if True:
        import json, sys
        import matplotlib.pyplot as plt
        labels = json.load(sys.stdin)
        plt.bar(labels, range(-2, 3), label=labels[0])
        plt.title(" ".join(labels), weight="bold")
        plt.legend()
        plt.savefig("outputs/chart.png")"""
    run = python(code, input=LABELS)
    assert (output(run), run["stderr"]) == ("", "")
    assert "missing from" in python(code, input=["\U0010fffd", *LABELS[1:]])["stderr"]


def test_a_sandbox_runs_on_an_imported_template(new_daemon, tmp_path):
    root, archive, cache = tmp_path / "root", tmp_path / "root.tar", tmp_path / "cache"
    (root / "bin").mkdir(parents=True)
    for tool in subprocess.check_output(["/bin/busybox", "--list"], text=True).split():
        if tool != "busybox":
            (root / "bin" / tool).symlink_to("busybox")
    with tarfile.open(archive, "w") as tar:
        tar.add(root, ".")
        tar.add("/bin/busybox", "bin/busybox")
    flags = ["--template-dir", cache]
    run_alcove("template", "import", "tiny", archive, "--env", "FROM=image", *flags, check=True)
    workspace = new_daemon(f"template_dir = {cache}").new_workspace()

    refusal = Conversation(workspace).run("true", expect=...)
    assert refusal.status >= 400 and "alcove template build" in refusal["detail"]

    workspace.put("configs/tiny", {"template": "tiny"})
    conversation = Conversation(workspace)
    conversation.put("attachments/a.txt", data=b"upload ")
    run = conversation.run("(cat uploads/a.txt; echo $FROM) >outputs/b.txt")
    assert output(run) == ""
    (artifact,) = run["artifacts"]
    assert conversation.get(artifact["url"]).body == b"upload image\n"
    missing = conversation.python("print(1)")
    assert missing["exit_code"] == 127 and "python3" in missing["stderr"]
    assert "in use" in run_alcove("template", "remove", "tiny", *flags).stderr
