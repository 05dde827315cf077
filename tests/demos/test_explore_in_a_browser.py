"""Both editions of the explorer, in headless Chromium. Run them with -m browser."""

import re
import shlex
import shutil
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from urllib.parse import quote

import pytest

from tinyres.demos.explorer import export, server

pytestmark = pytest.mark.browser

SMALL = "a.depth=20&a.width=32&b.depth=6&b.width=32"
WIDE, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
QUIET += ["--disable-background-networking", "--disable-component-update"]
IS_DIMMED = "() => getComputedStyle(document.querySelector('#verdicts')).opacity < 0.5"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on PATH"
    with import_module("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@contextmanager
def serving(listening):
    with listening:
        threading.Thread(target=listening.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{listening.server_address[1]}/"
        finally:
            listening.shutdown()


class Tab:
    def __init__(self, browser, address, **device):
        self.address, self.errors, self.requests = address, [], []
        self.page = page = browser.new_context(**{"viewport": WIDE} | device).new_page()
        page.set_default_timeout(90_000)
        page.on("console", lambda message: message.type == "error" and self.errors.append(message))
        page.on("pageerror", lambda error: self.errors.append(error))
        page.context.on("request", lambda request: self.requests.append(request.url))

    def open(self, state):
        self.page.goto(f"{self.address}#{state}")
        self.settle()

    def settle(self):
        self.page.wait_for_selector("main[aria-busy=false]")

    def wait_for(self, selector, pattern):
        self.page.locator(selector, has_text=re.compile(pattern)).wait_for()

    def text(self, selector):
        return self.page.inner_text(selector)

    def cell(self, row, side):
        cells = self.page.locator(".numbers tr", has_text=row).locator("td")
        return cells.nth("ab".index(side)).inner_text()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """An export, in a subfolder as on GitHub Pages."""
    return export.export(str(tmp_path_factory.mktemp("host") / "course"))


@pytest.fixture(scope="module", params=["served", "exported"])
def edition(request, browser):
    """One tab for all tests, since Pyodide takes seconds to start."""
    if request.param == "served":
        listening, folder = server.listen(0, "cpu"), ""
    else:  # a plain file server
        root, folder = request.getfixturevalue("site").parent, "course/"
        files = partial(SimpleHTTPRequestHandler, directory=root)
        listening = ThreadingHTTPServer(("127.0.0.1", 0), files)
    with serving(listening) as address:
        tab = Tab(browser, address + folder)
        tab.page.goto(f"{tab.address}#{SMALL}")
        if request.param == "exported":
            tab.page.wait_for_selector("progress[value]")
        yield tab
        tab.page.context.close()


@pytest.fixture
def tab(edition):
    edition.open(SMALL)
    yield edition
    errors, edition.errors = edition.errors, []
    assert errors == []
    own = edition.address, f"blob:{edition.address.removesuffix('course/')}"  # a blob is in memory
    assert [url for url in edition.requests if not url.startswith(own)] == []


def numbers_in(text):
    plain = text.replace("×10", "e").translate(str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789", "()"))
    return [float(word) for word in plain.split()]


def test_a_control_changes_the_verdict_and_back_undoes_it(tab):
    assert "vanishes" not in tab.text("#verdicts .a")
    tab.page.select_option("#a-init", "small")
    tab.wait_for("#verdicts .a", "vanishes")
    assert "vanishes" not in tab.text("#verdicts .b") and "a.init=small" in tab.page.url
    tab.page.go_back()
    tab.wait_for("#verdicts .a", "keeps its size|within safe limits")
    assert tab.page.input_value("#a-init") == "kaiming"


def test_the_keyboard_moves_a_slider(tab):
    tab.page.press("#a-gain", "End")
    tab.wait_for("#verdicts .a", "explodes")
    assert "--gain 3" in tab.text("#commands .a code")


def test_the_numbers_are_those_of_the_command_that_it_shows(tab, demo_json):
    tab.open(f"{SMALL}&a.norm=layer&a.activation=tanh&a.seed=2&layer=7")
    (network,) = demo_json(*shlex.split(tab.text("#commands .a code"))[1:])["networks"]
    assert network["conclusion"] in tab.text("#verdicts .a h2")
    assert network["why"] in tab.text("#verdicts .a .why")
    keys = {"Gradient": "gradient_rms", "Activation": "activation_rms", "Cosine": "cosine"}
    for name, key in keys.items():
        expected = [network["layers"][6][each] for each in (key, f"predicted_{key}")]
        assert numbers_in(tab.cell(f"{name} (theory)", "a")) == pytest.approx(expected, rel=0.005)

    question = "depth=20&width=32&norm=layer&activation=tanh&seed=2"
    unrounded = tab.page.evaluate(f"import('./python.js').then(({{ask}}) => ask('{question}'))")
    for ours, theirs in zip(unrounded["start"]["layers"], network["layers"], strict=True):
        for key in [*keys.values(), *(f"predicted_{key}" for key in keys.values())]:
            assert ours[key] == pytest.approx(theirs[key], rel=1e-4)


def test_training_lowers_the_loss_and_a_link_restores_it(tab):
    tab.page.click("#once")
    tab.wait_for("#step", "^1$")
    tab.page.click("#train")
    tab.wait_for("#step", r"^([4-9]\d|\d{3,})$")
    tab.page.click("text=Pause")
    tab.page.press("#layer", "ArrowRight")
    tab.page.wait_for_url(re.compile("layer=2"))
    tab.settle()
    assert float(tab.cell("Loss now", "b")) < 0.7 * float(tab.cell("First loss", "b"))

    before = tab.text("main")
    tab.page.reload()
    tab.settle()
    assert tab.text("main") == before
    tab.page.click("#reset")
    tab.settle()
    assert tab.text("#step") == "0" and tab.cell("Loss now", "b") == tab.cell("First loss", "b")


def test_a_run_that_diverges_says_so_and_the_other_goes_on(tab):
    tab.open(f"{SMALL}&a.gain=3&step=20")
    assert "diverged" in tab.text("#verdicts .a") and tab.text("#step") == "20"
    tab.page.select_option("#a-norm", "layer")
    tab.wait_for("#verdicts .a .training", "Press Train")


def test_pointing_at_a_layer_shows_its_numbers_and_histograms(tab):
    def details():
        return tab.cell("Gradient (theory)", "a"), tab.page.inner_html("#activations svg")

    before = details()
    tab.page.hover("#cosine svg")
    assert 5 < int(tab.text("#layer-number")) < 15
    assert all(old != new for old, new in zip(before, details(), strict=True))


def test_a_drag_asks_only_about_its_start_and_its_end(tab):
    tab.page.evaluate("""() => {
        window.seen = new Set();
        const command = document.querySelector("#commands .b code");
        const note = () => seen.add(command.textContent.match(/depth (\\d+)/)?.[1]);
        new MutationObserver(note).observe(command, { childList: true });
        const slider = document.querySelector("#b-depth");
        for (let notch = 4; notch <= 14; notch++) {
            slider.value = notch;
            slider.dispatchEvent(new Event("input"));
        }
        slider.dispatchEvent(new Event("change"));
    }""")
    tab.settle()
    assert tab.page.evaluate("[...seen]") == ["7", "17"]


def test_a_chart_is_saved_as_a_picture(tab):
    with tab.page.expect_download() as saving:
        tab.page.click("#gradient button")
    picture = import_module("matplotlib.image").imread(saving.value.path(), format="png")
    assert picture.shape[:2] == (1080, 1920)
    assert (picture[300:, :, 2] - picture[300:, :, 0] > 0.5).any()  # A's blue, below the legend


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ("a.depth=99999", "depth cannot be '99999': it takes 3 to 100"),
        ("step=-1", "step cannot be '-1': it takes 0 to 1000"),
        ("a.steps=5", "no setting 'a.steps'"),
        ("%E0%A4%A", "no setting"),
        (f"b.init={quote('<img src=x>')}", "cannot be '<img src=x>'"),
        (quote("<img src=x>"), "no setting '<img src=x>'"),
    ],
)
def test_a_broken_address_gets_a_message_that_stays_text(state, message, tab):
    tab.open(f"{SMALL}&{state}")
    assert message in tab.text("#status") and not tab.page.locator("img").count()
    assert tab.text("#controls .b output") == "6" and "--width 32" in tab.text("#commands .a")
    assert "" not in [menu.input_value() for menu in tab.page.locator("select").all()]
    tab.open(SMALL)
    assert tab.page.is_hidden("#status")


def test_the_tour_leads_to_the_textbook_and_fits_a_phone(tab):
    tab.page.set_viewport_size(PHONE)
    tab.page.click("#tour >> text=Exploding")
    tab.wait_for("#verdicts .b", "explodes")
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 360
    with tab.page.context.expect_page() as opening:
        tab.page.click("#tour p:visible a")
    opening.value.set_viewport_size(PHONE)
    assert "variance" in opening.value.inner_text("pre")
    assert opening.value.evaluate("document.querySelector('pre').scrollWidth") <= 360
    opening.value.close()
    tab.page.set_viewport_size(WIDE)


def test_the_page_says_when_the_server_has_gone_and_goes_on_when_it_is_back(browser):
    with serving(first := server.listen(0, "cpu")) as address:
        tab = Tab(browser, address)
        tab.open(SMALL)
    tab.wait_for("#status", "The server has gone")
    tab.page.select_option("#a-init", "small")
    tab.page.wait_for_function(IS_DIMMED)
    with serving(server.listen(first.server_address[1], "cpu")):
        tab.wait_for("#verdicts .a", "vanishes")
        assert tab.page.is_hidden("#status")
        tab.page.context.close()


# What the page says


def test_the_verdict_stays_on_the_start_and_training_stands_beside_it(tab):
    tab.open(f"{SMALL}&a.init=small")
    start = tab.text("#verdicts .a h2"), tab.text("#verdicts .a .why")
    tab.open(f"{SMALL}&a.init=small&step=60")
    assert (tab.text("#verdicts .a h2"), tab.text("#verdicts .a .why")) == start
    assert "At the start" in start[0] and "stuck" in tab.text("#verdicts .a .training")
    assert "is learning" in tab.text("#verdicts .b .training")


def test_the_reason_is_in_sight_and_its_fix_names_a_control_and_works(tab):
    tab.open(f"{SMALL}&a.init=xavier")
    tab.page.evaluate("scrollTo(0, 0)")
    box = tab.page.locator("#verdicts .a .why").bounding_box()
    assert box["y"] + box["height"] < 600
    assert "Variance: 2/(n + m)" in tab.text("#controls")
    tab.page.click("text=Set Initializer to kaiming.")
    tab.wait_for("#verdicts .a h2", "keeps its size|within safe limits")
    assert tab.page.input_value("#a-init") == "kaiming"


def test_a_setting_that_clashes_overrules_the_earlier_one(tab):
    tab.open(f"{SMALL}&a.norm=none")
    tab.page.select_option("#a-init", "zero-gamma")
    tab.wait_for("#verdicts .a .why", "Your choice of Norm")
    assert tab.page.input_value("#a-norm") == "batch" and tab.page.is_hidden("#status")
    assert tab.text("#controls .a output") == "20"


def test_a_saved_chart_explains_its_crosses_and_wraps_a_long_command(tab):
    long = "a.activation=leaky_relu&a.init=kaiming-truncated&a.gain=3&a.branch_scale=1.95&a.seed=12"
    tab.open(f"{SMALL}&{long}&a.order=post-activation&a.lr=0.5&step=10")
    tab.page.evaluate("""() => {
        const { serializeToString } = XMLSerializer.prototype;
        XMLSerializer.prototype.serializeToString = function (svg) {
            window.saved = svg;
            return serializeToString.call(this, svg);
        };
    }""")
    with tab.page.expect_download():
        tab.page.click("#loss button")
    lines = tab.page.evaluate("""() => {
        const lines = [...document.body.appendChild(saved).querySelectorAll(":scope > text")];
        const read = (it) => [it.textContent, +it.getAttribute("font-size"), it.getBBox().width];
        return [lines.map(read), saved.remove()][0];
    }""")
    assert all(size >= 14 and width < 776 for _, size, width in lines)
    text = "".join(line for line, _, _ in lines)
    assert " ".join(tab.text("#commands .a code").split()) in text and "× at the top" in text


# The address, and training's buttons


def test_a_drag_away_and_back_leaves_the_address_at_the_step_shown(tab):
    tab.open(f"{SMALL}&step=20")
    tab.page.locator("#a-gain").scroll_into_view_if_needed()
    box = tab.page.locator("#a-gain").bounding_box()
    x, y = box["x"] + 8 + (box["width"] - 16) / 3, box["y"] + box["height"] / 2
    tab.page.mouse.move(x, y)
    tab.page.mouse.down()
    for place in x + 30, x:
        tab.page.mouse.move(place, y)
    tab.page.mouse.up()
    tab.settle()
    assert tab.text("#step") == "0" and "step" not in tab.page.url
    tab.page.go_back()
    tab.wait_for("#step", "^20$")


def test_a_held_arrow_key_is_one_entry_in_the_history(tab):
    tab.page.focus("#a-gain")
    for _ in range(50):
        tab.page.keyboard.down("ArrowRight")
    tab.page.keyboard.up("ArrowRight")
    tab.settle()
    assert "a.gain=1.5" in tab.page.url
    tab.page.go_back()
    assert tab.page.url.endswith(f"#{SMALL}")


def test_a_replay_can_be_paused(tab):
    tab.page.goto(f"{tab.address}#{SMALL}&step=1000")
    tab.wait_for("#step", r"^[1-9]\d+$")
    tab.page.click("text=Pause")
    tab.settle()
    step = tab.text("#step")
    assert 0 < int(step) < 1000 and tab.page.url.endswith(f"step={step}")
    assert tab.text("#train") == "Train"


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ("step=1000", "ends at step 1000"),
        ("a.activation=linear&b.activation=linear&a.lr=5&b.lr=5&step=50", "diverged"),
    ],
)
def test_it_says_why_training_cannot_go_on(state, reason, tab):
    tab.open(f"a.depth=3&a.width=8&b.depth=4&b.width=8&{state}")
    tab.page.click("#train")
    assert reason in tab.text("#ended") and tab.text("#train") == "Train"


# On a phone


@pytest.fixture
def phone(browser):
    with serving(server.listen(0, "cpu")) as address:
        tab = Tab(browser, address, viewport=PHONE, has_touch=True, is_mobile=True)
        tab.open(f"{SMALL}&step=10")
        tab.page.tap("summary")
        yield tab
        tab.page.context.close()


def swipe(tab, selector, right, down):
    """From a point on the slider's track, away from its thumb."""
    box, touch = (
        tab.page.locator(selector).bounding_box(),
        tab.page.context.new_cdp_session(tab.page),
    )
    x, y = box["x"] + 0.6 * box["width"], box["y"] + box["height"] / 2
    for n, kind in enumerate(["touchStart", *["touchMove"] * 10]):
        point = {"x": x + right * n / 10, "y": y + down * n / 10}
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    tab.settle()


def test_a_finger_that_starts_on_a_slider_scrolls_the_drawer(phone):
    before = phone.page.url, phone.page.input_value("#a-gain")
    swipe(phone, "#a-gain", 4, -120)
    assert phone.page.evaluate("document.querySelector('#panel').scrollTop") > 50
    assert (phone.page.url, phone.page.input_value("#a-gain")) == before
    assert phone.text("#step") == "10"


def test_a_finger_that_goes_sideways_or_taps_moves_the_slider(phone):
    swipe(phone, "#a-gain", 40, 2)
    assert re.search(r"a\.gain=[23]", phone.page.url)
    phone.page.tap("#b-gain")
    phone.page.wait_for_url(re.compile(r"b\.gain=1\.[45]"))


def test_the_focus_is_never_under_the_drawer(phone):
    is_in_sight = """() => {
        const it = document.activeElement, { x, y, width, height } = it.getClientRects()[0];
        const onTop = document.elementFromPoint(x + width / 2, y + height / 2);
        return it === document.body || it.contains(onTop);
    }"""
    for key in ["Tab"] * 50 + ["Shift+Tab"] * 50:
        phone.page.keyboard.press(key)
        assert phone.page.evaluate(is_in_sight), phone.page.evaluate(
            "document.activeElement.outerHTML"
        )


# When the server or the host fails


def test_results_are_dimmed_while_the_server_hangs(browser, monkeypatch):
    with serving(server.listen(0, "cpu")) as address:
        tab, awake, answer = Tab(browser, address), threading.Event(), server.answer
        tab.open(SMALL)
        monkeypatch.setattr(server, "answer", lambda *args: awake.wait(60) and answer(*args))
        tab.page.select_option("#a-init", "small")
        tab.page.wait_for_function(IS_DIMMED)
        tab.wait_for("#status", "No answer has come")
        awake.set()
        tab.wait_for("#verdicts .a", "vanishes")
        assert tab.page.is_hidden("#status") and not tab.page.evaluate(IS_DIMMED)
        tab.page.context.close()


@contextmanager
def faulty_host(browser, site, faults):
    """`faults` has what to do to a file, by its name. Emptied, it leaves a sound host."""

    class Host(SimpleHTTPRequestHandler):
        def do_GET(self):
            if (fault := faults.get(self.path.rpartition("/")[2])) is None:
                return super().do_GET()
            content = (site / self.path[1:]).read_bytes()
            self.send_response(404 if fault == "missing" else 200)
            self.send_header("Content-Type", "text/plain")
            if fault == "cut":
                self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(content if fault == "wrong type" else content[: len(content) // 2])
            return None

    with serving(ThreadingHTTPServer(("127.0.0.1", 0), partial(Host, directory=site))) as address:
        tab = Tab(browser, address)
        tab.page.goto(f"{address}#{SMALL}")
        yield tab
        tab.page.context.close()


@pytest.mark.parametrize(
    ("file", "fault", "message"),
    [
        ("pyodide.asm.wasm", "cut", "pyodide.asm.wasm failed: the connection broke off"),
        ("pyodide.asm.wasm", "cut unannounced", "pyodide.asm.wasm failed: it arrived incomplete"),
        ("numpy.zip", "missing", "numpy.zip failed: the host does not have it"),
        ("worker.js", "wrong type", "worker.js did not load"),
        ("page.js", "wrong type", "scripts did not load"),
    ],
)
def test_a_failed_download_is_named_and_can_be_tried_again(file, fault, message, browser, site):
    with faulty_host(browser, site, faults := {file: fault}) as tab:
        tab.wait_for("#status", message)
        assert tab.page.is_visible("text=Try again") and tab.page.is_hidden("progress")
        if fault == "cut":
            faults.clear()
            tab.page.click("text=Try again")
            tab.wait_for("#commands .b", "--depth 6")


def test_the_runtime_starts_whatever_type_the_host_gives_it(browser, site):
    with faulty_host(browser, site, dict.fromkeys(export.ITS_CODE, "wrong type")) as tab:
        tab.wait_for("#commands .b", "--depth 6")
        assert tab.page.is_hidden("#status")
