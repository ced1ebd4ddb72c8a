"""Uses a page as a person does: by the names of its controls, and by the text that it shows."""

import os
import pathlib
import shutil

from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from support import quote, wait_for

# Text that would run or show as markup, and that is awkward in a path or a fragment.
HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;?#%2F 名"
# Of the chat product that embeds the panel. It is free, since the machine is the tests' own.
CHAT_PORT = 8700
SCREENSHOTS = os.environ.get("ALCOVE_SCREENSHOTS")
DESK, PHONE = (1280, 860), (375, 760)

_HELPERS = """
const top_ = [...document.querySelectorAll("dialog[open]")].pop() ?? document;
const seen = (css, root = top_) => [...root.querySelectorAll(css)].filter(e => e.checkVisibility());
const named = e => (e.ariaLabel ?? e.labels?.[0]?.innerText ?? e.innerText).trim();
const CONTROLS = "a, button, input, select, textarea";
"""
_FIND = """
const [name, within, css] = arguments;
const root = within ? seen("section").find(e => e.ariaLabel === within) : top_;
const found = root && seen(css ?? CONTROLS, root).filter(e => named(e) === name).pop();
found?.scrollIntoView({block: "center"});
return found && found.ariaBusy !== "true" ? found : null;
"""
_FLAWS = """
const root = document.documentElement;
return [
    ...(root.scrollWidth > root.clientWidth ? ["it scrolls sideways"] : []),
    ...seen(CONTROLS).filter(e => !named(e)).map(e => `no name: ${e.outerHTML}`),
    ...seen("img[src=x]", document).map(() => "text became markup"),
];
"""
_IN_FLUX = (
    exceptions.StaleElementReferenceException,
    exceptions.ElementClickInterceptedException,
    exceptions.ElementNotInteractableException,
    exceptions.NoSuchElementException,
)


def open_chromium(profile, *more_flags, hosts=None):
    """`hosts` maps patterns of names to addresses. No other name but localhost's resolves."""
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.ignore_local_proxy_environment_variables()
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    flags = "headless disable-gpu disable-quic no-first-run no-proxy-server disable-dev-shm-usage"
    flags += " disable-background-networking disable-component-update disable-sync hide-scrollbars"
    for flag in [*flags.split(), *more_flags] + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    local = "".join(f", EXCLUDE {host}" for host in ("127.0.0.1", "localhost", "*.localhost"))
    known = "".join(f"MAP {name} {address}, " for name, address in (hosts or {}).items())
    options.add_argument(f"--host-resolver-rules={known}MAP * ~NOTFOUND{local}")
    options.add_argument(f"--user-data-dir={profile}")
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class Page:
    def __init__(self, driver, url, downloads):
        self.driver, self.url, self.downloads = driver, url, downloads / "downloads"
        self.workspace = None
        self._home = driver.current_window_handle
        driver.switch_to.new_window("tab")
        self._cdp("Network.clearBrowserCookies")
        self._cdp("Storage.clearDataForOrigin", origin=url, storageTypes="local_storage")
        self._cdp("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads))
        self.emulate(DESK, "light")

    def close(self):
        self.driver.get("about:blank")
        self.driver.get_log("browser")
        self.driver.close()
        self.driver.switch_to.window(self._home)

    def _cdp(self, command, **arguments):
        return self.driver.execute_cdp_cmd(command, arguments)

    def script(self, body, *arguments):
        return self.driver.execute_script(_HELPERS + body, *arguments)

    def emulate(self, size, scheme):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self._cdp("Emulation.setDeviceMetricsOverride", **metrics)
        self._cdp(
            "Emulation.setEmulatedMedia",
            features=[{"name": "prefers-color-scheme", "value": scheme}],
        )

    def until(self, condition, what):
        def attempt():
            try:
                return condition()
            except _IN_FLUX:
                return False

        try:
            return wait_for(attempt, what)
        except AssertionError as error:
            raise AssertionError(f"{error}, on:\n{self.text()}\n{self.complaints()}") from None

    def sign_in(self, workspace, role, user=None, *place):
        """By a one-time link, and on to a place in the workspace."""
        self.workspace = workspace.workspace
        self.driver.get(workspace.post("sign-in-links", {"role": role, "user": user})["url"])
        self.control("Sign out")
        self.go(*place)

    def go(self, *place):
        fragment = "/".join(quote(part) for part in (self.workspace, *place))
        self.driver.get(f"{self.url}/ui/#/w/{fragment}")

    def control(self, name, within=None, css=None):
        """The last of this name: in the dialog if one is open, or in the card named `within`."""
        return self.until(lambda: self.script(_FIND, name, within, css), f"the control {name}")

    def click(self, name, within=None):
        def press():
            found = self.script(_FIND, name, within, None)
            return found and found.is_enabled() and (found.click() or True)

        self.until(press, f"a click on {name}")

    def fill(self, values, within=None):
        for label, value in values.items():
            field = self.control(label, within, "input, select, textarea")
            if field.tag_name == "select":
                self.until(lambda: Select(field).select_by_visible_text(value) or True, value)
            else:
                field.send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, value)

    def submit(self, action):
        """Presses a dialog's button, and waits for it to close."""
        title = self.until(
            lambda: self.script("return top_.open && top_.querySelector('h2')"), "a dialog"
        )
        self.click(action)
        self.until(lambda: _is_gone(title), f"the dialog to close after {action}")

    def choose_files(self, *paths):
        self.find("input[type=file]").send_keys("\n".join(map(str, paths)))

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)

    def focused(self):
        return self.script("return named(document.activeElement)")

    def find(self, css):
        return self.until(lambda: self.driver.find_element("css selector", css), css)

    def text(self, css="body"):
        return self.script("return seen(arguments[0], document).map(e => e.innerText).join()", css)

    def sees(self, *texts, at="body"):
        self.until(lambda: all(text in self.text(at) for text in texts), f"{texts} at {at}")

    def loses(self, text, at="body"):
        self.until(lambda: text not in self.text(at), f"{text} to go")

    def complaint_beside(self, label):
        """What the field of this name is marked with; it must also have the focus."""
        field = self.control(label, css="[aria-invalid=true]")
        assert field == self.driver.switch_to.active_element
        return self.script("return arguments[0].ariaDescribedByElements[0].innerText", field)

    def downloaded(self, name):
        path = self.downloads / name
        self.until(lambda: path.exists() and path.stat().st_size, f"the download {name}")
        return path.read_bytes()

    def complaints(self):
        """The console's errors, but for the refusals that the API gives."""
        entries = self.driver.get_log("browser")
        return [
            it["message"] for it in entries if "responded with a status of 4" not in it["message"]
        ]

    def review(self, name):
        """Once it has loaded, checks it dark at a phone's width and light at a desk's."""
        self.until(lambda: not self.script("return seen('.waiting', document).length"), "loading")
        for size, scheme in ((PHONE, "dark"), (DESK, "light")):
            self.emulate(size, scheme)
            themed = f"return document.documentElement.dataset.theme === '{scheme}'"
            self.until(
                lambda: self.script(themed) and self.script("return innerWidth") == size[0], scheme
            )
            assert self.script(_FLAWS) == [], f"{name} at {size}"
            if SCREENSHOTS:
                self.script("scrollTo(0, 0)")
                self.driver.save_screenshot(pathlib.Path(SCREENSHOTS, f"{name}-{scheme}.png"))


def _is_gone(element):
    try:
        return not element.is_displayed()
    except exceptions.StaleElementReferenceException:
        return True
