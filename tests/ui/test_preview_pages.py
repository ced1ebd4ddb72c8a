"""What a preview's page can reach from its viewer's browser, and what it cannot."""

import json

import pytest
from browser import open_chromium
from support import Daemon, wait_for
from support.clients.previews import await_preview, serve_site, serve_vite
from support.net.egress import Sandbox
from support.net.internet import ALLOWED, DENIED
from support.net.nodes import running

LIBRARY = "library.neighbour.test"

# Each file of /workspace is a whole answer. What is asked for is noted in `asked`.
SERVER = """if True:
    import socketserver
    class Answer(socketserver.StreamRequestHandler):
        def handle(self):
            path = self.rfile.readline().split()[1].decode()
            while self.rfile.readline().strip():
                pass
            print(path, file=open("asked", "a"))
            self.wfile.write(open(path[1:].split("?")[0], "rb").read())
    socketserver.ThreadingTCPServer(("127.0.0.1", 8080), Answer).serve_forever()
"""
HELPERS = """
    const add = (tag, fields) => document.body.appendChild(
        Object.assign(document.createElement(tag), fields));
    const script = code => URL.createObjectURL(new Blob([code], {type: "text/javascript"}));
"""
# What each does with the URL `to`.
WAYS = {
    "fetch": "fetch(to, {method: 'POST', mode: 'no-cors', body: 'a'})",
    "socket": "new WebSocket(to.replace('http', 'ws'))",
    "events": "new EventSource(to)",
    "beacon": "navigator.sendBeacon(to, 'a')",
    "ping": "add('a', {href: '#a', ping: to}).click()",
    "image": "add('img', {src: to})",
    "audio": "add('audio', {src: to, preload: 'auto'})",
    "script": "add('script', {src: to})",
    "style": "add('link', {rel: 'stylesheet', href: to})",
    "background": "add('p', {style: `height: 9px; background: url(${to})`})",
    "font": "new FontFace('a', `url(${to})`).load()",
    "prefetch": "add('link', {rel: 'prefetch', href: to})",
    "frame": "add('iframe', {src: to})",
    "object": "add('object', {data: to, type: 'text/html'})",
    "form": "add('iframe', {name: to});"
    "add('form', {action: to, target: to, method: 'post'}).submit()",
    "blank-frame": "add('iframe').contentWindow.fetch(to)",
    "data-frame": "add('iframe', {src: `data:text/html,<img src=${to}>`})",
    "blob-worker": "new Worker(script(`fetch('${to}')`))",
    "worker": "new Worker(`/worker.js?${to}`)",
    "shared-worker": "new SharedWorker(`/worker.js?${to}`)",
}


@pytest.fixture(scope="module")
def daemon(internet, tmp_path_factory):
    made = Daemon(tmp_path_factory.mktemp("daemon"), f"previews.library_hosts = {LIBRARY}\n")
    made.wrapper = internet.wrapper
    with running(made):
        yield made


@pytest.fixture(scope="module", params=["with the allowlist", "by the security policy alone"])
def driver(request, internet, tmp_path_factory):
    """The second stands for the browsers that don't know Connection-Allowlist."""
    hosts = {"*allowed.test": ALLOWED, LIBRARY: ALLOWED, "denied.test": DENIED}
    knows = request.param == "with the allowlist"
    flags = ["ignore-certificate-errors"] + ["disable-features=ConnectionAllowlists"] * (not knows)
    made = open_chromium(tmp_path_factory.mktemp("profile"), *flags, hosts=hosts)
    made.knows_allowlist = knows
    yield made
    made.quit()


class Site(Sandbox):
    def __init__(self, workspace, *allow, **network):
        super().__init__(workspace, *allow, **network)
        self.start(["python3", "-IS", "-c", SERVER])
        self.url = await_preview(self, 8080).url
        self.publish("page", "<body>")
        self.publish("worker.js", "fetch(location.search.slice(1))", kind="text/javascript")

    def publish(self, name, body="", *lines, status=200, kind="text/html"):
        head = [f"HTTP/1.0 {status} X", f"Content-Type: {kind}", *lines, "", body]
        self.put(f"files/{name}", data="\r\n".join(head).encode())
        return self.url + name


@pytest.fixture
def site(internet, workspace, driver):
    made = Site(workspace, "allowed.test", "port.allowed.test:443")
    driver.get(made.url + "page")
    internet.log.clear()
    yield made
    driver.get("about:blank")


def do(driver, code, to=None):
    """Gives what the code returns, or the name of its error."""
    body = f"{HELPERS} return (async to => {{ {code} }})(arguments[0]).catch(error => error.name)"
    return driver.execute_script(body, to)


def await_arrivals(internet, *ends):
    def missing():
        return [end for end in ends if not any(a.endswith(end) for a in internet.arrivals("http"))]

    try:
        wait_for(lambda: not missing(), "requests")
    except AssertionError:
        pytest.fail(f"these never arrived: {missing()}")


def denied_requests(internet):
    return [what for what in internet.arrivals("http") if "denied.test" in what]


@pytest.mark.parametrize("allowed", ["http://allowed.test", "https://port.allowed.test"])
def test_each_way_out_leads_only_to_an_allowed_host(internet, driver, site, allowed):
    for origin in "http://denied.test", "https://denied.test", allowed:
        for way, code in WAYS.items():
            do(driver, code, f"{origin}/by-{way}")
    await_arrivals(internet, *(f"/by-{way}" for way in WAYS))
    assert denied_requests(internet) == []


def test_a_servers_headers_lead_only_to_an_allowed_host(internet, driver, site):
    for host in "denied.test", "allowed.test":
        to = f"http://{host}/by"
        watched = f"img-src 'none'; report-uri {to}-report"
        for way, status, body, lines in [
            ("location", 302, "", [f"Location: {to}-location"]),
            ("refresh", 200, "", [f"Refresh: 0; url={to}-refresh"]),
            ("link", 200, "", [f"Link: <{to}-link>; rel=preload; as=image"]),
            (
                "policy",
                200,
                f"<img src=/image><script>fetch('{to}-policy')</script>",
                [
                    f"Content-Security-Policy: connect-src *; {watched}",
                    f"Content-Security-Policy-Report-Only: {watched}",
                ],
            ),
        ]:
            driver.get(site.publish(way, body, *lines, status=status))
            if host == "allowed.test":
                await_arrivals(internet, f"allowed.test/by-{way}")
    assert denied_requests(internet) == []
    assert "/image" not in site.sh("cat asked")


def test_a_signed_exchange_leads_nowhere(internet, driver, site):
    """A browser that can't verify one goes to the URL that its first bytes name."""
    url = "https://denied.test/by-exchange"
    body = f"sxg1-b3\0\0{chr(len(url))}{url}" + "\0" * 64
    driver.get(site.publish("exchange", body, kind="Application/Signed-Exchange;v=b3"))
    assert denied_requests(internet) == []
    assert "ask an administrator to allow" in driver.page_source


def test_no_window_and_no_service_worker_escapes(driver, site):
    register = "await navigator.serviceWorker.register('/worker.js'); return 'registered'"
    assert do(driver, "return !!open(to)", "http://denied.test/popup") is False
    assert do(driver, register) == "TypeError"

    site.config.patch("", {"network": {"default": "allow_public"}})
    driver.refresh()
    assert do(driver, register) == "registered"
    assert do(driver, "const it = open(to); it.close(); return !!it", site.url + "page") is True


def test_a_reloaded_page_has_the_changed_policy(internet, driver, site):
    call = "await fetch(to, {mode: 'no-cors'}); return 'sent'"
    driver.get(site.publish("cached", "<body>", "Cache-Control: max-age=9999"))
    assert do(driver, call, "http://allowed.test/") == "sent"
    site.config.patch("", {"network": {"default": "none"}})
    driver.get("about:blank")
    driver.get(site.url + "cached")
    assert do(driver, call, "http://allowed.test/") == "TypeError"


def test_a_worker_from_the_cache_has_the_changed_policy(driver, site):
    code = """
        fetch("http://allowed.test/", {mode: "no-cors"})
            .then(() => "sent", error => error.name).then(outcome => postMessage(outcome));
    """
    site.publish("kept.js", code, "Cache-Control: max-age=9999, immutable", kind="text/javascript")
    call = "return new Promise(got => new Worker('/kept.js').onmessage = event => got(event.data))"
    assert do(driver, call) == "sent"
    site.config.patch("", {"network": {"default": "none"}})
    driver.refresh()
    assert do(driver, call) == "TypeError"


@pytest.mark.parametrize("driver", ["with the allowlist"], indirect=True)
@pytest.mark.parametrize(
    "way",
    [
        "location = to",
        "add('a', {href: to}).click()",
        "add('meta', {httpEquiv: 'refresh', content: `0; url=${to}`})",
    ],
)
def test_the_tab_itself_goes_only_to_an_allowed_host(internet, driver, site, way):
    do(driver, way, "http://denied.test/away")
    wait_for(lambda: driver.current_url != site.url + "page", "the browser's refusal")
    driver.get(site.url + "page")
    do(driver, way, "http://allowed.test/away")
    await_arrivals(internet, "allowed.test/away")
    assert denied_requests(internet) == []


@pytest.mark.parametrize("driver", ["with the allowlist"], indirect=True)
def test_an_error_page_with_no_policy_cannot_be_used(internet, driver, site):
    code = """
        const frame = add("iframe", {src: to});
        await new Promise(loaded => frame.onload = loaded);
        await frame.contentWindow.fetch("http://denied.test/").catch(() => {});
        return "scripted";
    """
    assert do(driver, code, "/page") == "scripted"
    assert do(driver, code, "/" + "a" * 100000) == "SecurityError"
    assert denied_requests(internet) == []


def test_a_library_host_gives_scripts_styles_and_fonts_and_takes_nothing(internet, driver, site):
    loading = ["script", "style", "font"]
    for way in sorted(WAYS, key=lambda way: way in loading):
        if way != "prefetch":  # which browsers allow wherever anything may be loaded from
            do(driver, WAYS[way], f"https://{LIBRARY}/by-{way}")
    await_arrivals(internet, *(f"/by-{way}" for way in loading))
    assert sorted(internet.arrivals("http")) == sorted(f"GET {LIBRARY}/by-{way}" for way in loading)


def test_an_ordinary_page_works(driver, site):
    svg = "<svg xmlns='http://www.w3.org/2000/svg' width='3' height='3'/>"
    body = "<style>p { width: 7px }</style><p onclick='window.clicked = true'></p>"
    driver.get(site.publish("usual", body + "<script>window.sum = eval('1 + 2')</script>"))
    site.publish("old", "", "Location: /page", status=302)
    checks = f"""
        const p = document.querySelector("p"), svg = {json.dumps(svg)};
        const width = it => it.decode().then(() => it.width);
        const image = src => width(add("img", {{src}}));
        const worker = new Worker(script("postMessage(5)"));
        const message = new Promise(got => worker.onmessage = event => got(event.data));
        const frame = add("iframe", {{src: "/page"}});
        await new Promise(loaded => frame.onload = loaded);
        p.click();
        localStorage.kept = "yes";
        await WebAssembly.compile(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0]));
        return [sum, clicked, p.offsetWidth, await message, localStorage.kept,
                await image(`data:image/svg+xml,${{svg}}`),
                await image(URL.createObjectURL(new Blob([svg], {{type: "image/svg+xml"}}))),
                (await import(script("export default 6"))).default,
                await (await fetch("/old")).text(), frame.contentDocument.body.tagName];
    """
    assert do(driver, checks) == [3, True, 7, 5, "yes", 3, 3, 6, "<body>", "BODY"]


def test_a_page_calls_its_own_conversations_ports_and_no_other_conversations(
    driver, site, workspace
):
    echo, other = serve_site(site), Site(workspace)
    greeting = """
        const socket = new WebSocket(to.replace("http", "ws") + "socket", "echo");
        return new Promise(got => socket.onmessage = socket.onerror = event => got(event.data));
    """
    assert do(driver, greeting, echo.url) == "hi"
    api = site.publish("api", "answer", "Access-Control-Allow-Origin: *")
    driver.get(echo.url)
    assert do(driver, "return (await fetch(to)).text()", api) == "answer"

    driver.get(site.url + "page")
    other.sh("touch asked")
    for code in [
        *WAYS.values(),
        "await fetch(to)",
        "await fetch(to, {mode: 'no-cors', referrerPolicy: 'no-referrer'})",
        "await fetch(to, {mode: 'no-cors', referrerPolicy: 'unsafe-url'})",
        "await import(to, {with: {type: 'json'}})",
        "await import(to, {with: {type: 'css'}})",
        "add('iframe', {sandbox: 'allow-scripts', srcdoc: `<script>fetch('${to}')</script>`})",
    ]:
        do(driver, code, other.url + "page?leak")
    driver.get(other.url + "page?visit")
    assert [path for path in other.sh("cat asked").split() if "?" in path] == ["/page?visit"]


def test_vite_reloads(driver, workspace):
    chat = Sandbox(workspace)
    driver.get(serve_vite(chat).url)
    shown = "return document.querySelector('p').textContent"
    wait_for(lambda: do(driver, shown) == "before", "the page")
    do(driver, "window.kept = true")

    def updated():  # again and again, since its socket may not be open yet
        chat.sh("sed -i s/before/after/ word.js")
        return do(driver, shown) == "after"

    wait_for(updated, "the update")
    assert do(driver, "return window.kept")
