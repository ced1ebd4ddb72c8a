"""A document that a run leaves outside the delivered folders gets a notice."""

import io
import json
import re
import tarfile
import zipfile

import pytest
from support import output
from support.clients.tools import call

pytestmark = pytest.mark.on_node


def notice(run):
    output(run)
    return "".join(item["detail"] for item in run["notices"] if item["code"] == "not_delivered")


def told(run):
    return [json.loads(path) for path in re.findall(r'"(?:[^"\\]|\\.)*"', notice(run))]


def test_the_model_is_told_once_and_how_to_give_the_file(conversation):
    code = 'import pandas as pd; pd.DataFrame({"a": [1]}).to_excel("summary.xlsx")'
    assert (
        'The user has not got "/workspace/summary.xlsx". To give a file, copy it to '
        "/workspace/outputs."
    ) in call(conversation, "run_python", code=code)
    assert told(conversation.run("true")) == told(conversation.python(code)) == []
    conversation.post("stop")
    assert told(conversation.run("cat summary.xlsx")) == []


def test_a_file_that_is_changed_after_it_was_given_is_told_of_again(conversation):
    assert told(conversation.run("echo 1 >a.csv")) == ["/workspace/a.csv"]
    assert told(conversation.run("cp a.csv outputs")) == []
    assert told(conversation.run("echo 22 >>a.csv; rm outputs/a.csv")) == ["/workspace/a.csv"]


def test_documents_count_and_code_does_not(conversation):
    run = conversation.run(
        "mkdir -p a/b; echo 1 | tee a/b/Chart.PNG 'q\"\n.pdf' r.json s.mp3 x.tar.gz "
        "main.py app.js package.json requirements.txt run.log .hidden.csv /tmp/t.pdf; : >empty.csv"
    )
    names = ['q"\n.pdf', "r.json", "s.mp3", "x.tar.gz", "a/b/Chart.PNG"]
    assert told(run) == [f"/workspace/{name}" for name in names]


def test_only_what_a_run_wrote_counts(conversation):
    conversation.put("files/in/a.csv", data=b"put")
    conversation.put("attachments/b.csv", data=b"uploaded")
    assert told(conversation.run("cat in/a.csv; cp uploads/b.csv copy.csv")) == []
    run = conversation.run("echo 1 | tee -a in/a.csv uploads/b.csv")
    assert told(run) == ["/workspace/in/a.csv", "/workspace/uploads/b.csv"]


@pytest.mark.parametrize(
    "giving",
    [
        "cp a.csv outputs/other.csv",
        "cp a.csv /mnt/data",
        "echo other >outputs/a.csv",
        "ln -s ../a.csv outputs/link",
        "zip -q outputs/all.zip a.csv",
    ],
)
def test_a_file_that_was_also_delivered_is_left_out(conversation, giving):
    run = conversation.run(f"echo 1 >a.csv; echo 2 >b.csv; {giving}")
    assert told(run) == ["/workspace/b.csv"] and len(run["artifacts"]) == 1


def test_a_picture_in_a_delivered_document_is_left_out(conversation):
    code = """
import docx, PIL.Image
PIL.Image.effect_noise((99, 99), 50).save("chart.png")
document = docx.Document()
document.add_picture("chart.png")
document.save("outputs/report.docx")
"""
    assert told(conversation.python(code)) == []


def test_repositories_packages_and_unpacked_archives_are_left_out(conversation):
    zipped, tarred = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("top.csv", "1")
        archive.writestr("photos/a.png", "22")
    with tarfile.open(fileobj=tarred, mode="w") as archive:
        member = tarfile.TarInfo("old.pdf")
        member.size = 3
        archive.addfile(member, io.BytesIO(b"333"))
    conversation.put("attachments/a.zip", data=zipped.getvalue())
    conversation.put("attachments/a.tar", data=tarred.getvalue())
    run = conversation.run(
        "python3 -m zipfile -e uploads/a.zip . && tar xf uploads/a.tar && git init -q . && "
        "git init -q repo && mkdir -p node_modules/x env && touch env/pyvenv.cfg && "
        "echo 4444 | tee {repo,node_modules/x,env}/doc.pdf photos/sheet.pdf"
    )
    assert told(run) == ["/workspace/photos/sheet.pdf"]


def test_many_files_give_a_few_names_and_a_count(conversation):
    run = conversation.run("mkdir a; echo 1 | tee a/{10..39}.png z.pdf")
    assert told(run)[:2] == ["/workspace/z.pdf", "/workspace/a/10.png"] and len(told(run)) == 8
    assert " and 23 more files." in notice(run)


def test_a_new_document_is_found_among_many_old_ones(conversation):
    conversation.sh("mkdir d{1..200}; touch -d 2020-01-01 {1..5000}.csv d{1..200}/{1..5}.csv")
    run = conversation.run("echo 1 | tee new.pdf d177/new.png")
    assert told(run) == ["/workspace/new.pdf", "/workspace/d177/new.png"]
