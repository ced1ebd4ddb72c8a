"""What a person sees in place of a preview that can't be shown."""

from browser import SCREENSHOTS
from support import Conversation


def test_a_dead_preview_says_what_happened_and_what_to_do(chromium, workspace):
    conversation = Conversation(workspace)
    conversation.sh("echo '<h1>Alive</h1>' > index.html")
    server = conversation.run("python3 -m http.server", background=True)
    url = server["ports"][0]["url"]

    def shown():
        chromium.get(url)
        return chromium.find_element("css selector", "body").text

    assert shown() == "Alive"
    conversation.post(f"runs/{server['id']}/cancel")
    fetched = "return fetch('/').then(reply => reply.json()).then(problem => problem.code)"
    assert chromium.execute_script(fetched) == "port_closed"
    assert "Ask in the conversation to start it again" in shown()
    assert chromium.title == "This preview is not running"
    assert chromium.find_element("css selector", "main").size["width"] < 600  # its style applies
    if SCREENSHOTS:
        chromium.save_screenshot(f"{SCREENSHOTS}/dead-preview.png")

    conversation.start("python3 -m http.server")
    assert shown() == "Alive"
    conversation.delete()
    assert "This preview does not exist" in shown()
    chromium.get("about:blank")
    chromium.get_log("browser")  # the failed loads, which would count against the next test
