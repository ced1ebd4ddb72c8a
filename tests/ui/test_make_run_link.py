"""The link that `make run` prints."""

import re

from guides.test_make_run import terminal  # noqa: F401


def test_the_link_opens_a_box_that_runs_code(page, terminal):  # noqa: F811
    page.driver.get(re.search(r"^http://\S+/ui/\S+$", terminal.screen.read_text(), re.M)[0])
    page.fill({"Code": "print(6 * 7)"})
    page.click("Run")
    page.sees("42", at="[aria-label=Output]")
    page.sees("tour", at="h1")
    page.driver.get("about:blank")
    terminal.press_ctrl_c()
