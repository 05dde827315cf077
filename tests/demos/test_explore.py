"""The explorer without a browser: its numbers, its tour, its server's guards and its export."""

import html
import http.client
import json
import re
import shlex
import signal
import socket
import subprocess
import sys
import threading
import zipfile
from contextlib import closing
from io import BytesIO
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode

import numpy as np
import pytest

from tinyres.demos.explorer import answers, export, server

SMALL = "depth=6&width=8"
PAGE = server.files()["index.html"].decode()
STOPS = {title: link for link, title in re.findall(r'<a href="#(a\..*?)">(.*?)</a>', PAGE)}


def ask(question, device="cpu"):
    return json.loads(answers.answer(question, device), parse_constant=pytest.fail)


def run_command(found, demo_json):
    (network,) = demo_json(*shlex.split(found["command"])[1:])["networks"]
    return network


def assert_is_part_of(ours, theirs):
    if isinstance(ours, dict):
        for key in ours.keys() - {"name", "start_name", "parameter"}:  # `flow` has its own modules
            assert_is_part_of(ours[key], theirs[key])
    elif isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_is_part_of(*pair)
    else:
        assert ours == (pytest.approx(theirs, rel=1e-9, abs=0) if type(ours) is float else theirs)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "activation=tanh&init=xavier&gain=1.5&seed=3",
        "norm=batch&block=residual&order=post-activation",
        "branch_scale=auto&init=lsuv",
        "init=fixup",
    ],
)
def test_the_command_gives_the_same_numbers(flags, demo_json):
    found = ask(f"{SMALL}&{flags}")
    del found["start"]["try"]  # the command line gives it as flags
    assert_is_part_of(found["start"], run_command(found, demo_json))


def test_the_command_trains_the_same_way(demo_json):
    found = ask(f"{SMALL}&norm=batch&lr=0.05&seed=1&steps=12")
    past = run_command(found, demo_json)["training"]
    assert [point["step"] for point in found["curve"]] == [0, 5, 10, 12]
    assert found["curve"][-1]["loss"] == pytest.approx(past["loss"][-1], rel=1e-5)
    assert found["curve"][-1]["loss"] < found["curve"][0]["loss"]
    assert [row["gradient_rms"] for row in found["layers"]] == past["gradient_rms"][-1]
    assert found["training"] == {"state": past["state"], "conclusion": past["conclusion"]}


@pytest.mark.parametrize("strides", [[1000], [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1000], [10, 20]])
def test_a_run_diverges_at_the_commands_step_however_it_is_advanced(strides, demo_json):
    answers._run_of.cache_clear()
    for steps in strides:
        found = ask(f"{SMALL}&gain=2&lr=2&steps={steps}")
    past = run_command(found, demo_json)["training"]
    assert found["diverged"] and found["training"]["conclusion"] == past["conclusion"]
    assert found["curve"][-1]["step"] == len(past["batch_losses"]) > 1


def test_training_leaves_the_verdict_and_the_advice_on_the_start():
    before, after = ask(f"{SMALL}&init=small"), ask(f"{SMALL}&init=small&steps=30")
    assert (after["start"], after["advice"]) == (before["start"], before["advice"])
    assert after["layers"] != before["layers"] and after["training"]["state"] == "stuck"


def test_fixup_is_said_to_wake_and_weights_of_zero_are_not():
    assert "until the first step" in ask(f"{SMALL}&init=fixup")["start"]["conclusion"]
    assert "first step" not in ask(f"{SMALL}&init=zeros")["start"]["conclusion"]


@pytest.mark.long
@pytest.mark.parametrize("init", answers.CHOICES["init"])
def test_every_initializer_has_a_formula_and_a_reason_without_code(init):
    assert ask("choices")["formulas"][init]
    for others in "depth=6&width=4&norm=batch", "depth=8&width=5&branch_scale=0&gain=0":
        found = ask(f"{others}&init={init}")
        assert "error" not in found and found["settings"]["init"] == init
        words = found["start"]["why"] + " " + found["advice"]["words"]
        assert not re.search(r"\w\(\)|\w\.\w*[a-z]|[a-z]\.\d|--|_", words), words


def test_an_answer_does_not_depend_on_earlier_questions():
    answers._run_of.cache_clear()
    direct = ask(f"{SMALL}&steps=10")
    for question in "steps=20", "steps=5&histograms=1", "seed=1&steps=5":
        ask(f"{SMALL}&{question}")
    assert ask(f"{SMALL}&steps=10") == direct


def test_a_run_that_diverges_stops_and_says_so():
    found = ask(f"{SMALL}&gain=3&lr=5&steps=1000&histograms=1")
    assert found["diverged"] and found["curve"][-1]["step"] < 5
    assert not ask(f"{SMALL}&gain=3&lr=5")["diverged"]


def test_histograms_are_shares_with_zero_in_the_middle():
    found = ask(f"{SMALL}&histograms=1")
    shares = np.array(found["histograms"])  # (layer, activation or gradient, bin)
    assert shares.shape == (5, 2, 41) and np.allclose(shares.sum(2), 1)
    assert not shares[:, 0, :20].any() and shares[:, 1, :20].any()  # ReLU has no negative values


def test_of_two_settings_that_clash_the_later_wins():
    def built(flags):
        settings = ask(f"{SMALL}&{flags}")["settings"]
        return settings["block"], settings["branch_scale"]

    assert built("block=plain&branch_scale=0.5") == ("residual", 0.5)
    assert built("branch_scale=0.5&block=plain") == ("plain", 1)


@pytest.mark.parametrize(
    ("flags", "kept", "overruled"),
    [
        ("norm=none&init=zero-gamma", {"init": "zero-gamma", "norm": "batch"}, ["norm"]),
        ("init=zero-gamma&norm=none", {"init": "kaiming", "norm": "none"}, ["init"]),
        ("init=lsuv&width=4", {"init": "kaiming", "width": 4}, ["init"]),  # a layer is all dead
    ],
)
def test_a_setting_that_cannot_be_built_gives_way_and_the_others_stay(flags, kept, overruled):
    found = ask(f"depth=30&gain=1.1&{flags}")
    assert found["settings"].items() >= (kept | {"gain": 1.1}).items()
    assert found["overruled"] == overruled and "error" not in found


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ("depth=1000000000", "depth cannot be '1000000000': it takes 3 to 100"),
        ("width=257", "it takes 4 to 256"),
        ("depth=3.5", "depth cannot be"),
        ("depth=", "depth cannot be"),
        ("gain=nan", "it takes 0 to 3"),
        ("lr=inf", "it takes 1e-05 to 5"),
        ("steps=1001", "it takes 0 to 1000"),
        ("branch_scale=-1", "it takes auto, 0 to 2"),
        ("activation=os.system", "it takes relu, "),
        ("files=model.py:build", "no setting 'files'"),
        ("data=mnist", "no setting 'data'"),
        ("%ff%", "no setting"),
    ],
)
def test_a_bad_setting_gets_its_cause_and_the_others_stay(question, cause):
    found = ask(f"{SMALL}&norm=layer&{question}")
    assert cause in found["error"] and found["settings"] == ask(f"{SMALL}&norm=layer")["settings"]


def test_cupy_gives_numpys_numbers(cuda):
    def numbers(device):
        found = ask(f"{SMALL}&steps=2&histograms=1", device)
        sizes = [row["gradient_rms"] for row in found["layers"]]
        return [*sizes, found["curve"][-1]["loss"], len(found["histograms"])]

    assert numbers(cuda) == pytest.approx(numbers("cpu"), rel=1e-3)


# The tour


def at_stop(title, side, steps=0):
    flags = [(key[2:], value) for key, value in parse_qsl(STOPS[title]) if key[0] == side]
    return ask(urlencode([*flags, ("steps", steps)]))


@pytest.mark.long
@pytest.mark.parametrize(
    ("title", "side", "verdict", "factor", "collapsed"),
    [
        ("Vanishing", "a", "vanishes", 0.7, True),
        ("Vanishing", "b", "vanishes", 0.23, True),
        ("Exploding", "a", "explodes", 1.25, True),
        ("Exploding", "b", "explodes", 1.5, True),
        ("Kaiming’s fix", "a", "vanishes", 0.7, True),
        ("Kaiming’s fix", "b", "holds", 1, True),
        ("Collapse", "a", "holds", 1, True),
        ("Collapse", "b", "holds", 1, False),
        ("BatchNorm’s growth", "a", "holds", 1, True),
        ("BatchNorm’s growth", "b", "explodes", 1.21, False),
        ("Unscaled skips", "a", "holds", 1, True),
        ("Unscaled skips", "b", "explodes", 2**0.25, None),  # a block has two layers
        ("Scaled skips", "a", "explodes", 2**0.25, None),
        ("Scaled skips", "b", "holds", 1, False),
    ],
)
def test_the_tour_tells_the_truth(title, side, verdict, factor, collapsed):
    flow = at_stop(title, side)["start"]
    assert flow["verdict"] == verdict and collapsed in (None, flow["collapsed"])
    assert flow["growth_per_layer"] == pytest.approx(factor, rel=0.03)


@pytest.mark.long
@pytest.mark.parametrize(
    ("title", "side", "early", "at_the_end"),
    [
        ("Vanishing", "a", "stuck", (0, 0.4)),
        ("Vanishing", "b", "stuck", (0, 0.2)),
        ("Exploding", "a", "diverged", None),
        ("Exploding", "b", "diverged", None),
        ("Kaiming’s fix", "b", "slow", (0.9, 1)),
        ("Collapse", "a", "slow", (0, 0.9)),
        ("Collapse", "b", "learning", (0.97, 1)),
        ("BatchNorm’s growth", "b", "stuck slow", (0, 0.95)),
        ("Unscaled skips", "b", "diverged", None),
        ("Scaled skips", "a", "diverged", None),
        ("Scaled skips", "b", "learning", (0.97, 1)),
    ],
)
def test_each_stop_shows_its_lesson_to_the_end(title, side, early, at_the_end):
    """`at_the_end` bounds the accuracy over the last 100 steps. Rounding steers a slow run."""
    assert at_stop(title, side, 100)["training"]["state"] in early.split()
    if at_the_end:
        curve = [point["accuracy"] for point in at_stop(title, side, 1000)["curve"]]
        assert at_the_end[0] <= np.median(curve[-20:]) <= at_the_end[1]
        assert early != "learning" or min(curve[20:]) > 0.9  # it never falls back


def test_each_stop_links_to_a_passage_of_the_textbook():
    links, files = re.findall(r'href="(textbook/.*?)#:~:text=(.*?)"', PAGE), server.files()
    assert len(links) == len(STOPS) == 7
    for chapter, passage in links:
        assert unquote(passage) in html.unescape(files[chapter].decode())


# The server


@pytest.fixture(scope="module")
def fetch():
    with server.listen(0, "cpu") as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()

        def request(path, method="GET", **headers):
            connection = http.client.HTTPConnection(*running.server_address, timeout=30)
            connection.request(method, path, headers=headers)
            with connection.getresponse() as response:
                return response.status, response.read()

        request.port = running.server_address[1]
        yield request
        running.shutdown()


def test_it_serves_the_page_and_the_answers(fetch):
    assert fetch("/") == (200, PAGE.encode())
    own = {"Host": f"localhost:{fetch.port}", "Origin": f"http://localhost:{fetch.port}"}
    assert fetch(f"/answer?{SMALL}", "POST", **own) == (200, answers.answer(SMALL).encode())


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Host": "localhost.example.com"},
        {"Host": "example.com", "Origin": "http://example.com"},
        {"Host": ""},
        {"Origin": "http://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
    ids=str,
)
def test_a_foreign_host_or_origin_is_refused(headers, fetch):
    assert fetch("/", **headers)[0] == fetch(f"/answer?{SMALL}", "POST", **headers)[0] == 403


@pytest.mark.parametrize(
    "path", ["/../server.py", "/%2e%2e/server.py", "/answers.py", "/textbook/", "/answer?depth=3"]
)
def test_only_its_own_files_are_served(path, fetch):
    assert fetch(path)[0] == 404


def test_it_listens_on_loopback_and_steps_aside_from_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with server.listen(port, "cpu") as ours:
            assert ours.server_address[0] == "127.0.0.1" and ours.server_address[1] != port


@pytest.mark.long
@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGINT to send")
def test_it_prints_its_address_and_ctrl_c_ends_it(ctrl_c_works):
    line = [sys.executable, "-m", "tinyres.demos", "explore", "--no-browser", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, cwd=Path(__file__).parents[2], **pipes) as process:
        try:
            port = int(re.search(r"http://127.0.0.1:(\d+)/", process.stdout.readline())[1])
            with socket.create_connection(("127.0.0.1", port)):  # browsers keep idle ones open
                with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                    connection.request("GET", "/")
                    assert connection.getresponse().read() == PAGE.encode()
                process.send_signal(signal.SIGINT)
                assert process.communicate(timeout=30) == ("", "") and process.returncode == 0
        finally:
            process.kill()


# The export


@pytest.fixture
def no_download(monkeypatch):
    monkeypatch.setattr(export, "fetch_runtime", lambda: {"numpy.zip": b"12345"})
    monkeypatch.setattr(export, "own_source", lambda: b"678")


def test_an_export_can_be_renewed_and_keeps_what_was_added(command, tmp_path, no_download):
    site = tmp_path / "new" / "site"
    assert command("explore", "--export", site)[0] == 0
    (site / "CNAME").write_text("mine")
    (site / "index.html").write_text("old")
    assert command("explore", "--export", site)[0] == 0
    assert 'data-bytes="8"' in (site / "index.html").read_text("utf-8")
    assert (site / "CNAME").read_text() == "mine"


@pytest.mark.parametrize("target", [".", "index.html"])
def test_an_export_overwrites_nothing_of_others(target, command, tmp_path, no_download):
    (tmp_path / "index.html").write_text("mine")
    status, _, err = command("explore", "--export", tmp_path / target)
    assert status == 2 and "name a new or an empty folder" in err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(("missing", "said"), [("npm", "needs npm"), ("pip", "named pip")])
def test_an_export_names_the_missing_program(missing, said, command, tmp_path, monkeypatch):
    monkeypatch.setattr(export.shutil, "which", lambda name: name != missing and name)

    def run(line, **_):
        return subprocess.CompletedProcess(line, int("pip" in line), "", "No module named pip")

    monkeypatch.setattr(export.subprocess, "run", run)
    status, _, err = command("explore", "--export", tmp_path / "site")
    assert status == 2 and said in err and not list(tmp_path.iterdir())


@pytest.mark.long
def test_the_exported_source_answers_with_numpy_alone(tmp_path):
    zipfile.ZipFile(BytesIO(export.own_source())).extractall(tmp_path)
    program = f"""
import sys, numpy.random
before = set(sys.modules)
from tinyres.demos.explorer import answers
assert "curve" in answers.answer("{SMALL}&steps=1&histograms=1")
print(answers.__file__, *{{name.split(".")[0] for name in set(sys.modules) - before}}, sep="\\n")
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    file, *loaded = printed.splitlines()
    assert Path(file).is_relative_to(tmp_path.resolve())
    assert set(loaded) - sys.stdlib_module_names - {"numpy"} == {"tinyres"}


def test_settling_a_clash_makes_one_run_and_drops_no_other():
    """Or each picture during training would replay both networks from step 0."""
    answers._run_of.cache_clear()
    clash = f"{SMALL}&activation=tanh&gain=1.1&init=xavier&norm=layer&block=plain&branch_scale=0.5"
    for question in SMALL, clash:
        assert "error" not in ask(f"{question}&steps=5")
    assert answers._run_of.cache_info().currsize == 2
