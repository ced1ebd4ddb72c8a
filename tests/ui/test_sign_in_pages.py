"""Signing in and out, and what each role is shown."""

import pytest
from browser import DESK, HOSTILE, PHONE
from selenium.webdriver.common.keys import Keys

OWN = ["Conversations", "My secrets"]
WORKSPACE = ["Features", "Agents", "Skills"]
SYSTEM = [
    "Workspaces",
    "Configurations",
    "Network",
    "Installer models",
    "Keys",
    "Inspector",
    "Audit",
]


def test_a_key_signs_in_by_keyboard_and_no_script_can_read_the_cookie(page, workspace):
    page.driver.get(page.url)
    page.control("Key")
    page.review("sign-in")
    page.press(Keys.TAB)
    page.press("alcove_wrong", Keys.ENTER)
    assert "unknown" in page.complaint_beside("Key")
    page.fill({"Key": f" {workspace.as_role('member', HOSTILE).key} {Keys.ENTER}"})
    page.sees(HOSTILE, "No conversations yet")
    page.driver.refresh()
    page.sees(HOSTILE)
    assert (
        page.script("return document.cookie + JSON.stringify([localStorage, sessionStorage])")
        == "[{},{}]"
    )
    page.click("Sign out")
    page.sees("Sign in to Alcove")
    page.driver.refresh()
    page.sees("Sign in to Alcove")
    actions = [record["action"] for record in workspace.items("audit", user=HOSTILE)]
    assert actions == ["session.sign_out", "session.sign_in"]


def test_a_link_works_once_and_a_removed_user_is_shown_out(page, workspace):
    url = workspace.as_role("backend").post("sign-in-links", {"user": "ann"})["url"]
    page.driver.get(url)
    page.sees("ann", "No conversations yet")
    assert "session_" not in page.driver.current_url
    workspace.delete("users/ann")
    page.click("My secrets")
    page.sees("Your sign-in has ended")
    page.driver.get(url)
    page.sees("This link has been used")


@pytest.mark.parametrize(
    "role, pages, closed, keeper",
    [
        ("member", OWN, "skills", "a workspace administrator"),
        ("workspace_admin", OWN + WORKSPACE, "audit", "a system administrator"),
        ("system_admin", OWN + WORKSPACE + SYSTEM, None, None),
    ],
)
def test_a_role_has_its_own_pages_and_is_told_whom_to_ask(
    page, workspace, role, pages, closed, keeper
):
    page.sign_in(workspace, role, "ann")
    assert page.text("nav a").split(",") == pages
    for title in pages:
        page.click(title)
        page.sees(title, at="h1")
        page.loses("Loading")
        assert page.text("[role=alert]") == ""
    if closed:
        page.go(closed)
        page.sees(f"ask {keeper}", at="main")
        page.review(f"closed-to-{role}")


def test_the_menu_opens_on_a_phone_and_the_theme_is_kept(page, workspace):
    page.sign_in(workspace, "member", "ann")
    page.emulate(PHONE, "light")
    page.click("Menu")
    page.click("Switch light and dark")
    page.click("My secrets")
    page.sees("My secrets", at="h1")
    assert page.text("nav") == ""
    page.emulate(DESK, "light")
    page.driver.refresh()
    page.sees("My secrets", at="h1")
    assert page.find("html").value_of_css_property("color-scheme") == "dark"


def test_an_address_that_names_nothing_says_so(page, workspace):
    page.sign_in(workspace, "workspace_admin", "ann", "nowhere")
    page.sees("Not found")
    page.go("skills", "absent")
    page.sees("absent", at="[role=alert]")
    page.go("conversations", "..")
    page.sees("No conversations yet")
    page.driver.get(f"{page.url}/ui/#/w/default/skills")
    page.sees("is not yours")


def test_dialogs_and_tabs_work_by_keyboard(page, workspace):
    page.sign_in(workspace, "member", "ann")
    page.control("New conversation").send_keys(Keys.ENTER)
    page.until(lambda: page.focused() == "Name", "the focus in the dialog")
    page.press(Keys.ESCAPE)
    page.until(lambda: page.focused() == "New conversation", "the focus to return")
    page.press(Keys.ENTER)
    page.fill({"Name": f"by-keys{Keys.ENTER}"})
    page.sees("by-keys", at="h1")
    page.control("Runs").send_keys(Keys.ARROW_RIGHT)
    page.sees("No uploads")
    assert page.focused() == "Files"


def test_a_failed_load_says_so_and_can_be_tried_again(page, workspace):
    page.sign_in(workspace, "workspace_admin", "ann")
    page.sees("No conversations yet")
    line = {"latency": 0, "download_throughput": -1, "upload_throughput": -1}
    page.driver.set_network_conditions(offline=True, **line)
    try:
        page.click("Agents")
        page.sees("Alcove can't be reached")
    finally:
        page.driver.delete_network_conditions()
    page.click("Try again")
    page.sees("No agents yet")
    assert all("DISCONNECTED" in complaint for complaint in page.complaints())
