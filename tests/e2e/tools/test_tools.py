"""Ready-made tools for a model."""

import base64
import codecs
import concurrent.futures
import io
import urllib.request

import jsonschema
import PIL.Image
import pytest
from support import Conversation
from support.clients.interfaces import mcp_session, tool_call
from support.clients.tools import call, names, refusal
from support.skills.installs import Config

pytestmark = pytest.mark.on_node

CODE_TOOLS = ["run_python", "run_node", "run_shell"]
FILE_TOOLS = ["read_file", "write_file", "edit_file", "list_files", "view_image"]
LINK_TOOLS = ["pull_link", "publish_file"]


def test_definitions_come_in_each_makers_shape(workspace):
    conversation = Conversation(workspace)
    assert names(conversation) == CODE_TOOLS + FILE_TOOLS + LINK_TOOLS
    shapes = ("openai", "openai_responses", "anthropic")
    for chat, flat, anthropic in zip(*(conversation.items("tools", format=x) for x in shapes)):
        assert chat == {"type": "function", "function": chat["function"]}
        assert flat == {"type": "function", "strict": False} | chat["function"]
        assert set(anthropic) == {"name", "description", "input_schema"}
        assert anthropic["input_schema"] == flat["parameters"]
        jsonschema.Draft7Validator.check_schema(flat["parameters"])
    assert workspace.items("conversations") == []


@pytest.mark.local_only("a node refuses secrets that are bound to hosts")
def test_the_prompt_is_made_of_the_facts(new_conversation):
    conversation = new_conversation(
        timeout_s=45,
        approval="risky",
        resources={"memory_mb": 512},
        network={"allow": ["*.example.test"]},
    )
    conversation.put("attachments/%E5%A0%B1%E5%91%8A%20%221%22.csv", data=b"a")
    conversation.put("accounts/git", {"value": "a-token", "hosts": ["git.example.test"]})
    prompt = conversation.acting(turn="t").get("tools")["prompt"]
    for fact in ["/workspace/outputs", '"報告 \\"1\\".csv"', "python-docx", "exceljs", "45 s"]:
        assert fact in prompt
    for fact in ["512 MB", "16 runs", "approval", "only these hosts: *.example.test."]:
        assert fact in prompt
    assert '"git" signs in by itself to git.example.test' in prompt and "a-token" not in prompt
    assert len(prompt) < 1800

    conversation.patch("", {"protected": True})
    assert "network is closed" in conversation.get("tools")["prompt"]
    assert names(conversation) == CODE_TOOLS + FILE_TOOLS


def test_code_runs_and_its_outcome_is_told(conversation):
    assert call(conversation, "run_python", code="print(6 * 7, end='')") == "42\n"
    assert call(conversation, "run_node", code="console.log('a\\0b')") == "a\ufffdb\n"
    assert "printed nothing" in call(conversation, "run_shell", command="true", timeout_s=9999)

    result = conversation.post("tools/run_shell", {"command": "echo a >outputs/é.txt; ls /x"})
    assert result["is_error"] and result["error"] is None and result["run"]["exit_code"] == 2
    assert result["text"].splitlines()[0::2] == ["[stderr]", "[It failed with exit code 2.]"]
    assert '[Given to the user: "/workspace/outputs/é.txt", 2 bytes]' in result["text"]
    assert conversation.get(result["artifacts"][0]["url"]).body == b"a\n"

    late = conversation.post("tools/run_shell", {"command": "echo a; sleep 99", "timeout_s": 0.5})
    assert late["is_error"] and "[It timed out.]" in late["text"]
    assert late["run"]["notices"][0]["detail"] in late["text"]


def test_the_models_mistakes_go_to_the_model_and_the_callers_to_the_caller(conversation):
    assert refusal(conversation, "run_python", source="1") == "invalid_field"
    assert refusal(conversation, "run_shell", command="rm -rf /") == "command_refused"
    assert refusal(conversation, "read_file", path="/etc/passwd") == "invalid_field"
    assert refusal(conversation, "read_file", path="/workspace/../etc/passwd") == "invalid_field"
    assert refusal(conversation, "read_file", path="/workspace") == "is_a_folder"
    assert refusal(conversation, "read_file", path="none") == "not_found"
    assert conversation.post("tools/run_python", [1])["is_error"]
    assert "run_python" in conversation.post("tools/python", {}, expect="tool_not_found")["detail"]

    call(conversation.acting(user="ann"), "list_files")
    conversation.acting(user="bob").post("tools/list_files", {}, expect="not_owner")
    conversation.acting(user="bob").get("tools", expect="not_owner")
    conversation.delete()
    conversation.get("tools", expect="conversation_deleted")


def test_a_held_call_is_sent_again_for_its_outcome(new_conversation):
    ann = new_conversation(approval="always").acting(user="ann")
    request = {"body": {"command": "echo ran | tee -a log"}, "headers": {"Idempotency-Key": "c1"}}
    held = ann.post("tools/run_shell", **request, expect=202)
    assert "approval" in held["text"] and held["run"]["approval"]["reasons"]
    ann.post(f"runs/{held['run']['id']}/approval", {"decision": "approve"})
    assert ann.post("tools/run_shell", **request, expect=200)["text"] == "ran\n"
    assert call(ann, "read_file", path="log") == "ran\n"


def test_files_are_written_listed_and_edited(conversation):
    call(conversation, "write_file", path="/workspace/app/a b.sh", content="echo one\necho one\n")
    conversation.sh("chmod +x app/*; ln -s app link")
    edit = dict(path="app/a b.sh", old_text="one", new_text="two")
    assert "2 times" in conversation.post("tools/edit_file", edit)["text"]
    assert "2 places" in call(conversation, "edit_file", **edit, replace_all=True)
    assert "not in the file" in conversation.post("tools/edit_file", edit)["text"]
    assert conversation.sh("app/a*") == "two\ntwo\n"

    assert '"app" folder\n"link" link\n' in call(conversation, "list_files", path="/workspace")
    assert '"app/a b.sh" 18 bytes' in call(conversation, "list_files", recursive=True)
    conversation.sh("ln -s 'a b.sh' app/short")
    back = dict(old_text="two", new_text="one", replace_all=True)
    assert refusal(conversation, "edit_file", path="app/short", **back) == "is_a_link"
    call(conversation, "edit_file", path="link/a b.sh", **back)
    assert conversation.sh("app/short") == "one\none\n"
    conversation.sh("cd app; touch {1..400}")
    assert "There are more" in call(conversation, "list_files", path="app")


def test_write_file_refuses_a_symbolic_link(conversation):
    conversation.sh("mkdir app; echo old >app/real; ln -s app/real link; ln -s absent dangling")
    conversation.sh("ln -s app folder; ln -s /etc/hostname outside")
    for path in "link", "dangling", "folder", "outside":
        assert refusal(conversation, "write_file", path=path, content="new\n") == "is_a_link"
    assert conversation.sh("find . -type l | wc -l; cat link") == "4\nold\n"
    call(conversation, "write_file", path="folder/real", content="new\n")
    call(conversation, "write_file", path="folder/more/file", content="made\n")
    assert conversation.sh("cat link app/more/file") == "new\nmade\n"


def test_edits_that_are_sent_at_once_all_hold(conversation):
    conversation.put("files/a", data="".join(f"<{n}>\n" for n in range(40)).encode())

    def edit(n):
        call(conversation, "edit_file", path="a", old_text=f"<{n}>", new_text="done")

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(edit, range(40)))
    assert conversation.get("files/a").body == b"done\n" * 40


def test_what_a_file_tool_saves_in_outputs_is_an_artifact(conversation):
    turn = conversation.acting(turn="t")
    assert turn.post("tools/write_file", {"path": "a.md", "content": "a"})["artifacts"] == []
    turn.post("tools/write_file", {"path": "outputs/a.md", "content": "draft"})
    turn.post("tools/edit_file", {"path": "outputs/a.md", "old_text": "draft", "new_text": "done"})
    artifacts = conversation.items("artifacts", turn="t")
    assert [conversation.get(item["url"]).body for item in artifacts] == [b"draft", b"done"]
    assert conversation.run("true")["artifacts"] == []


@pytest.mark.parametrize(
    "mark, encoding, line_end",
    [
        (b"", "utf-8", "\n"),
        (codecs.BOM_UTF8, "utf-8", "\r\n"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "\n"),
    ],
)
def test_a_file_reads_like_a_clean_one_and_keeps_its_form(conversation, mark, encoding, line_end):
    def saved(text):
        return mark + text.replace("\n", line_end).encode(encoding)

    conversation.put("files/a.csv", data=saved("名,n\nViệt,1\n😀,2\n"))
    assert call(conversation, "read_file", path="a.csv") == "名,n\nViệt,1\n😀,2\n"
    call(conversation, "edit_file", path="a.csv", old_text="1\n😀", new_text="1\nb,3\né")
    assert conversation.get("files/a.csv").body == saved("名,n\nViệt,1\nb,3\né,2\n")


def test_a_long_or_odd_file_is_read_in_parts(conversation):
    conversation.sh(
        "seq 2000000 >big; seq 5 >five; head -c 30000 /dev/zero | tr '\\0' x >wide;"
        "printf 'caf\\351' >latin; touch empty; cp /bin/true program"
    )
    read = lambda **arguments: call(conversation, "read_file", **arguments)  # noqa: E731
    assert read(path="five", first_line=2, lines=2) == "2\n3\n[Lines 2 to 3 of 5.]\n"
    assert read(path="five", first_line=9) == "[The file has 5 lines.]\n"
    assert read(path="empty") == "[The file has 0 lines.]\n"
    text = read(path="big", lines=10**6)
    assert len(text) < 20200 and "4221\n[Lines 1 to 4221 of" in text and "first 8 MB" in text
    assert "line goes on" in read(path="wide")
    assert refusal(conversation, "read_file", path="latin") == "wrong_encoding"
    assert refusal(conversation, "read_file", path="program") == "not_text"
    assert refusal(conversation, "edit_file", path="big", old_text="1", new_text="") == "too_large"


def test_the_tools_writes_are_audited(workspace, conversation):
    ann = conversation.acting(user="ann", turn="t")
    call(ann, "write_file", path="a b/é.txt", content="private")
    edit = tool_call("edit_file", path="/workspace/a b/é.txt", old_text="private", new_text="x")
    mcp_session(ann, [edit], conversation=ann.id)
    call(ann, "read_file", path="a b/é.txt")
    assert refusal(ann, "edit_file", path="a b/é.txt", old_text="y", new_text="") == "invalid_field"

    records = workspace.items("audit", action="file.write")
    assert [record["interface"] for record in records] == ["mcp", "tool"]
    for record in records:
        assert (record["user"], record["conversation"], record["turn"]) == ("ann", ann.id, "t")
        assert record["target"] == "/workspace/a b/é.txt" and "private" not in str(record)
    assert refusal(ann, "write_file", path="a b", content="") == "is_a_folder"
    outcomes = [record["outcome"] for record in workspace.items("audit", action="file.write")]
    assert outcomes == ["failed", "succeeded", "succeeded"]


def test_a_secret_in_a_file_stays_hidden(workspace, new_conversation):
    ann = new_conversation(timeout_s=60).acting(user="ann")
    workspace.put(f"users/ann/configs/{ann.id}/secrets/TOKEN", {"value": "very-secret"})
    ann.sh("echo $TOKEN >a; touch $TOKEN")
    assert call(ann, "read_file", path="a") == "[secret:TOKEN]\n"
    assert "very" not in call(ann, "list_files")
    ann.sh("(yes | head -c 8388600; echo $TOKEN) >cut")
    assert "very" not in call(ann, "read_file", path="cut", first_line=4194300)
    assert refusal(ann, "edit_file", path="a", old_text="very", new_text="") == "holds_secret"


def test_an_image_is_shown_by_what_it_is_not_by_its_name(conversation):
    for kind in "PNG", "JPEG", "GIF", "WEBP":
        conversation.py(f"import PIL.Image; PIL.Image.new('RGB', (7, 5)).save('a.PNG', '{kind}')")
        [image] = conversation.post("tools/view_image", {"path": "a.PNG"})["images"]
        assert image["media_type"] == f"image/{kind.lower()}"
        assert PIL.Image.open(io.BytesIO(base64.b64decode(image["data"]))).size == (7, 5)
    conversation.sh("echo '<svg xmlns=\"a\"></svg>' >a.svg; echo text >a.PNG")
    for path in "a.svg", "a.PNG":
        assert refusal(conversation, "view_image", path=path) == "not_an_image"


def test_a_published_file_needs_no_key(conversation):
    conversation.put("files/a.txt", data=b"hello")
    url = call(conversation, "publish_file", path="/workspace/a.txt").splitlines()[0]
    assert url.startswith(conversation.daemon.url)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        assert reply.read() == b"hello"


def test_where_code_is_off_its_tools_are_absent(workspace, conversation):
    call(conversation, "write_file", path="a", content="a")
    assert names(conversation.acting(channel="widget")) == []
    workspace.patch("features", {"run_code": False})
    assert names(conversation) == []
    assert conversation.get("tools")["prompt"] == "You can't run code here.\n"
    assert refusal(conversation, "run_python", code="1") == "code_execution_off"
    assert refusal(conversation, "write_file", path="a", content="b") == "code_execution_off"


def test_a_skill_is_loaded_also_while_code_is_off_and_run_while_it_is_on(workspace):
    config = Config(workspace)
    files = {"scripts/greet.sh": 'echo "$1 $(cat) ${#API_KEY}"', "notes/Ü.md": "\ufeffa\r\nb"}
    config.install("greeter", files, "metadata: {x: {requires: {env: [API_KEY]}}}\n")
    ann = config.conversation().acting(user="ann")
    assert names(ann)[-2:] == ["load_skill", "run_skill_script"]
    assert '- greeter: "Use it for greeter."' in ann.get("tools")["prompt"]

    run = dict(skill="greeter", script="greet", args=["hi"], input={"a": 1})
    error = ann.post("tools/run_skill_script", run)["error"]
    assert (error["code"], error["skill"]) == ("secret_required", "greeter") and error["keys"]
    config.api.put("skills/greeter/secrets/API_KEY", {"value": "12345678"})
    assert call(ann, "run_skill_script", **run) == 'hi {"a":1} 8\n'
    assert call(ann, "run_shell", command="echo ${#API_KEY}", skill="greeter") == "8\n"
    assert call(ann, "run_shell", command="echo ${#API_KEY}") == "0\n"

    workspace.patch("features", {"run_code": False})
    assert names(ann) == ["load_skill"]
    loaded = call(ann, "load_skill", name="greeter")
    assert loaded.startswith("Follow these steps.") and "can't run" in loaded
    assert call(ann, "load_skill", name="greeter", file="notes/Ü.md") == "a\nb"
    assert refusal(ann, "load_skill", name="other") == "skill_not_available"
    assert ann.post("tools/load_skill", {"name": "greeter", "file": "../x"})["is_error"]
    assert refusal(ann, "run_skill_script", **run) == "code_execution_off"
    workspace.patch("features", {"run_code": True})
    assert '- "scripts/greet.sh"' in call(ann, "load_skill", name="greeter")


def test_with_no_sandbox_there_is_a_calculator(new_daemon):
    conversation = Conversation(new_daemon("system_default.enabled = false").new_workspace())
    assert names(conversation) == ["calculate"]
    for expression, value in {
        "1 + 2 * 3": "7",
        "0.1 + 0.2": "0.3",
        "(1200 * 1.07^3 - 50) / 12": "118.337633333333",
        "-2^2 + 2**3**2 + 2^-1": "508.5",
        "123456789 × 987654321 − 10 ÷ 2 % 3": "121932631112635267",
        "sqrt(abs(-16)) + log10(1e3) + ln(e) + round(pi) + exp(0)": "12",
        "0 * -1": "0",
        "2^100": "1.26765060022823e+30",
    }.items():
        assert call(conversation, "calculate", expression=expression) == value
    for bad in "1/0", "1 +", "(1", "1,000", "sqrt(-1)", "__import__('os')", "(" * 999, ".", "2 e":
        assert refusal(conversation, "calculate", expression=bad) == "invalid_field"
