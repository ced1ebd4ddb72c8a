"""The conversation panel, and a member's secrets."""

import http.server
import io
import threading

import openpyxl
import pytest
from browser import CHAT_PORT, HOSTILE
from selenium.webdriver.common.keys import Keys
from support import Conversation, quote
from support.skills.installs import Config, says
from support.users import digest, sees

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="alert(1)"/>'
KEEP_SOCKETS = """
window.made = [];
WebSocket = class extends WebSocket { constructor(url) { super(url); made.push(this); } };
"""
CHAT_PAGE = b"""<link rel=icon href=data:,><iframe id=panel width=480 height=800></iframe>
<script>panel.src = decodeURIComponent(location.search.slice(1))</script>"""


@pytest.fixture
def chat(page, workspace):
    """chat(**settings) opens Ann's conversation, on a configuration with those settings."""

    def make(name=HOSTILE, **settings):
        workspace.put("configs/own", settings)
        made = Conversation(workspace.acting("ann"), name)
        made.put("", {"config": "own"})
        page.sign_in(workspace, "member", "ann", "conversations", name)
        page.sees(name, at="h1")
        return made

    return make


def run(page, code):
    page.click("Bash")
    page.fill({"Code": code})
    page.press(Keys.CONTROL, Keys.ENTER)


def has_picture(page):
    return page.until(lambda: page.find("img.picture").get_property("naturalWidth"), "the image")


def test_the_example_gives_a_chart_and_a_download(page, chat):
    chat("Sales by region")
    page.review("panel-empty")
    page.click("Run an example")
    page.sees("Succeeded", "38.5", at=".run")
    assert has_picture(page) == 600
    page.review("panel")
    page.click("Download sales.xlsx")
    sheet = openpyxl.load_workbook(io.BytesIO(page.downloaded("sales.xlsx"))).active
    assert sheet["B4"].value == 57
    page.click("Conversations")
    page.sees("Sales by region", "Running", at="table")
    page.review("conversations")
    page.click("Delete Sales by region")
    page.submit("Delete")
    page.sees("No conversations yet")


def test_output_is_live_and_stays_text_and_a_run_can_be_stopped(page, chat):
    conversation = chat()
    conversation.put("files/said", data=f"\x1b[31m{HOSTILE}\x1b[0m {'x' * 500}\n".encode())
    run(page, "cat said; until [ -e go ]; do sleep 0.02; done; echo later >&2; sleep 100")
    page.sees(f"{HOSTILE} xxx", at="[aria-label=Output]")
    conversation.put("files/go", data=b"")
    page.sees("later", at="[aria-label=Errors]")
    shown = page.text("[role=timer]")
    page.until(lambda: page.text("[role=timer]") > shown, "the timer to go on")
    page.review("panel-running")
    page.click("Stop")
    page.sees("Cancelled", HOSTILE, at=".run")

    script = 'cd outputs; printf %s "$1" >"$2.svg"; exit 3'
    conversation.run(language="bash", code=script, args=[SVG, HOSTILE])
    page.sees("Exit code 3", f"{HOSTILE}.svg")
    assert has_picture(page) == 9


def test_a_refused_run_says_why(page, workspace, chat):
    chat()
    workspace.patch("features", {"run_code": False})
    run(page, "true")
    page.sees("administrator", at="[role=alert]")


def test_an_approval_card_shows_all_that_would_run(page, chat):
    conversation = chat("Tidy the folder", approval="risky")
    conversation.run("rm -rf uploads # \u202e", env={"MODE": HOSTILE}, expect=202)
    page.sees("rm -rf uploads # ⟨U+202E⟩", "MODE=", at=".approval")
    page.review("panel-approval")
    page.click("Deny")
    page.sees("Denied", at=".run")
    run(page, "rm -rf old; echo $((6 * 7))")
    page.click("Approve")
    page.sees("42", at="[aria-label=Output]")
    assert [
        it["approver"]
        for it in conversation.daemon.admin.items("/v1/audit", conversation=conversation.id)
    ] == ["ann"] * 2


def test_an_approval_card_shows_a_guessed_skill(page, workspace):
    config = Config(workspace, approval="always")
    config.install("weather", says("hi"))
    conversation = Conversation(workspace.acting("ann"))
    conversation.put("", {"config": config.id})
    conversation.post("tools/run_shell", {"command": "sh scripts/say.sh"}, expect=202)
    page.sign_in(workspace, "member", "ann", "conversations", conversation.id)
    page.sees("Skill", "weather", at=".approval")


def test_a_models_link_is_approved_on_a_card(page, chat):
    conversation = chat("Share the report", approval="risky")
    conversation.put("files/report.txt", data=b"a")
    conversation.post("tools/publish_file", {"path": "report.txt"}, expect=202)
    page.sees("anyone can download the file for 1 hour", "report.txt", at=".approval")
    page.click("Approve")
    page.sees("Publish file", "/v1/links/", at=".run")


def test_an_approval_is_not_buried_by_later_runs(page, chat):
    conversation = chat(approval="risky")
    conversation.run("rm -rf old", expect=202)
    for number in range(11):
        conversation.sh(f"echo later-{number}")
    page.sees("later-10", "Allow this to run?")
    page.loses("later-0")
    page.click("Show more")
    page.sees("later-0")
    assert page.text(".approval").count("Allow this") == 1


def test_files_are_uploaded_previewed_replaced_and_downloaded(page, chat, tmp_path):
    conversation = chat()
    table, markup, binary = (tmp_path / name for name in ("Städte.CSV", f"{HOSTILE}.html", "a.bin"))
    table.write_text("city;n\r\n東京;1\r\n", "utf-16")
    markup.write_text(HOSTILE)
    binary.write_bytes(bytes(range(256)))
    page.click("Files")
    page.choose_files(table, markup, binary)
    for path, shown in ((table, "東京;1"), (markup, HOSTILE), (binary, "No preview")):
        page.click(path.name)
        page.sees(shown, at="dialog")
        page.click("Close")
    page.review("panel-files")
    page.click("Download a.bin")
    assert page.downloaded("a.bin") == binary.read_bytes()

    table.write_text("city;n\nKöln;2\n", "cp1252")
    page.choose_files(table)
    page.sees(f"Replace {table.name}?")
    page.submit("Replace")
    assert conversation.get(f"attachments/{quote(table.name)}").body == table.read_bytes()
    page.click("Delete a.bin")
    page.submit("Delete")
    page.loses("a.bin")

    conversation.sh("echo made >outputs/note.txt")
    page.click("Outputs")
    page.sees("note.txt", at="table")
    page.click("All files")
    page.click("uploads")
    page.click(table.name)
    page.sees("Köln;2", at="dialog")
    page.review("panel-preview")


def in_frame(page, css):
    page.driver.switch_to.frame(page.find(css))


def type_in_terminal(page, line, answer):
    page.sees("Connected")
    in_frame(page, "iframe[title=Terminal]")
    page.find("textarea").send_keys(line, Keys.ENTER)
    page.sees(answer)
    page.driver.switch_to.parent_frame()


def test_the_terminal_is_a_shell_that_outlasts_the_page_and_its_connection(page, chat):
    chat("Sales by region")
    page.click("Terminal")
    page.click("Open a terminal")
    type_in_terminal(page, "n=$((6 * 7)); ls --color -l /; echo $n-$(tput cols | wc -c)", "42-4")
    page.review("panel-terminal")
    page.driver.refresh()
    page.script(KEEP_SOCKETS)
    page.click("Terminal")
    type_in_terminal(page, "echo still-$n", "still-42")
    page.script("made[0].close()")
    page.until(lambda: page.script("return made[1]?.readyState === WebSocket.OPEN"), "a new socket")
    type_in_terminal(page, "echo again-$n", "again-42")
    in_frame(page, "iframe")
    page.press(Keys.SHIFT, Keys.ESCAPE)
    page.driver.switch_to.parent_frame()
    assert page.focused() == "Close the terminal"
    page.press(Keys.ENTER)
    page.sees("The shell has ended")


def test_a_preview_is_framed_and_cannot_use_the_sign_in(page, chat):
    conversation = chat("Sales by region", network={"default": "allow_public"})
    page.click("Previews")
    page.sees("Nothing is listening")
    content = f"""<link rel=icon href=data:,><h1>Dashboard</h1><p id=sent></p><script>
        fetch("{page.url}{conversation.base}/runs", {{
            method: "POST", mode: "no-cors", credentials: "include", body: '{{"command": "true"}}',
        }}).then(() => sent.innerText = "Sent")</script>"""
    conversation.put("files/index.html", data=content.encode())
    conversation.start("python3 -m http.server 8000")
    in_frame(page, "iframe[title=Preview]")
    page.sees("Dashboard", "Sent")
    page.driver.switch_to.parent_frame()
    page.review("panel-previews")
    assert len(conversation.items("runs")) == 1


def test_without_a_desktop_the_pane_names_the_template(page, chat):
    chat()
    page.click("Desktop")
    page.click("Open the desktop")
    page.sees("template", "desktop", at="[role=alert]")


@pytest.mark.desktop
def test_the_desktop_is_drawn(page, chat):
    chat("Slides", template="desktop")
    page.click("Desktop")
    page.click("Open the desktop")
    page.sees("Connected")
    corner = "return arguments[0].getContext('2d').getImageData(5, 5, 1, 1).data[3]"
    page.until(lambda: page.script(corner, page.find(".screen canvas")), "the screen's pixels")
    page.review("panel-desktop")
    page.click("Screenshot")
    assert page.downloaded("screenshot.png").startswith(b"\x89PNG")
    page.click("Disconnect")
    page.control("Open the desktop")


@pytest.fixture
def chat_product():
    """Serves a page that frames the address in its query."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(CHAT_PAGE)

    with http.server.ThreadingHTTPServer(("127.0.0.1", CHAT_PORT), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield lambda url, host="localhost": f"http://{host}:{CHAT_PORT}/?{quote(url)}"
        server.shutdown()


def test_another_site_embeds_the_panel_by_a_scoped_link(page, workspace, chat_product):
    wish = {"user": "ann", "conversation": HOSTILE}
    url = workspace.as_role("backend").post("sign-in-links", wish)["url"]
    page.driver.get(chat_product(f"{url}?theme=dark"))
    in_frame(page, "iframe")
    run(page, "echo $((6 * 7)) | tee outputs/answer.txt")
    page.click("Download answer.txt")
    assert page.downloaded("answer.txt") == b"42\n"
    assert page.find("html").value_of_css_property("color-scheme") == "dark"
    page.driver.refresh()
    in_frame(page, "iframe")
    page.sees("42", at="[aria-label=Output]")
    page.click("Terminal")
    page.click("Open a terminal")
    type_in_terminal(page, "cat outputs/*", "42")
    Conversation(workspace, HOSTILE).delete()
    page.sees("This link no longer works")
    assert page.complaints() == []

    for framed in (chat_product(f"{page.url}/ui/"), chat_product(url, "other.localhost")):
        page.driver.get(framed)
        page.until(lambda: "frame-ancestors" in str(page.complaints()), "the frame's refusal")


def test_a_member_sets_secrets_and_sees_only_that_they_are_set(page, workspace):
    config = Config(workspace, name="Analysis")
    config.add("weather", says("hi"))
    workspace.patch("skills/weather", {"keys": [{"name": "WEATHER_KEY", "description": HOSTILE}]})
    config.install("weather")
    page.sign_in(workspace, "member", "ann", "secrets")
    page.sees("Not set", "Needs a value", HOSTILE)
    page.click("Add a value", within="All your runs")
    page.fill({"Name": "PATH", "Value": "for-every-run"})
    page.click("Save")
    assert "PATH" in page.complaint_beside("Name")
    page.fill({"Name": "MY_TOKEN"})
    page.submit("Save")
    page.sees("MY_TOKEN")
    page.review("secrets")
    page.click("Set WEATHER_KEY")
    page.fill({"Value": "for-the-skill"})
    page.submit("Save")
    page.loses("Not set")
    assert "for-the-skill" not in page.driver.page_source

    conversation = Conversation(workspace.acting("ann"))
    assert sees(conversation, "MY_TOKEN") == digest("for-every-run")
    assert sees(conversation, "WEATHER_KEY", skill="weather") == digest("for-the-skill")
    page.click("Remove WEATHER_KEY")
    page.submit("Remove")
    page.sees("Not set")
