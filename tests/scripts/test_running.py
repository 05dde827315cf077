"""A person's script or notebook runs as it would without us."""

import os
import sys

import pytest

import tinyres
from tinyres import diagnostics, scripts

STEP = """\
import contextlib, torch
model, errors = torch.nn.Linear(2, 1), []
optimizer = torch.optim.SGD(model.parameters(), 0.1)
def step():
    optimizer.zero_grad()
    model(torch.randn(4, 2)).square().mean().backward()
    optimizer.step()
def careful():
    try: step()
    except: return
"""


@pytest.mark.parametrize(
    "loop",
    [
        "while True:\n try: step()\n except: continue",
        "while True:\n try: step()\n except BaseException as error: errors.append(error)",
        "while True:\n try:\n  while True: careful()\n except: print('once more')",
        "while True:\n with contextlib.suppress(BaseException): step()",
        "import helper",
    ],
)
def test_a_loop_that_catches_everything_ends(write, loop):
    write(f"{STEP}while True: careful()", "helper.py")
    tracer = sys.gettrace()
    with scripts.opened(write(STEP + loop)) as program, diagnostics.watch(3) as run:
        program.run()
    assert (run.updates, run.has_ended, sys.gettrace()) == (3, False, tracer)
    assert tinyres.is_grad_enabled()


def test_its_modules_have_a_spec_and_are_gone_afterwards(run, write):
    write("RATE = 3", "sibling.py")
    before, environment = sys.modules["__main__"], dict(os.environ)
    names = run("""
        import os, sys
        from . import sibling
        import sibling as again
        os.environ["RATE"] = "3"
        specs = [sys.modules[name].__spec__ for name in ("their_folder", __name__)]
    """)
    assert names["sibling"].RATE == 3 and all(names["specs"]) and dict(os.environ) == environment
    assert sys.modules["__main__"] is before
    assert not {"their_folder", "their_folder.sibling", "sibling"} & sys.modules.keys()


def test_load_gives_a_name_of_a_file(write, project):
    file = project / write("import torch\nopen('x', 'w').close()\ndef twice(x): return 2 * x")
    assert scripts.load(f"{file}:twice")(4) == 8 and os.listdir() == ["train.py"]
    with pytest.raises(ValueError, match="train.py defines no thrice"):
        scripts.load(f"{file}:thrice")
    assert scripts.load(f"{write('twice = 2')}:twice") == 2


def test_a_loaded_function_still_finds_the_stand_in(write):
    file = write("import torch\ndef start(): return torch.nn.init.zeros_")
    assert scripts.load(f"{file}:start")() is tinyres.nn.init.zeros_


@pytest.mark.long
@pytest.mark.parametrize("method", ["spawn", *(["fork", "forkserver"] * (os.name == "posix"))])
@pytest.mark.parametrize("guard", ["__name__ == '__main__'", "True"])
def test_a_pool_of_processes_works_and_is_guarded(write, in_a_process, project, method, guard):
    (old := project.parent / "old.txt").write_text("old")
    done = in_a_process(
        write(f"""
        import multiprocessing, os, torch
        def work(number):
            torch.save(number, f"{{number}}.pt")
            return torch.ones(number), type(torch).__name__
        if {guard}:
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(pool.map(work, [2]), torch.load("2.pt"))
                try:
                    pool.map(os.remove, [{str(old)!r}])
                except OSError as error:
                    print(error)
    """)
    )
    assert done.stdout == "report\n" and "Traceback" not in done.stderr, done.stderr
    assert "'StandIn')] 2" in done.stderr and f"could change {old}" in done.stderr
    assert old.read_text() == "old" and os.listdir() == ["train.py"]


@pytest.mark.long
@pytest.mark.parametrize(
    "start",
    [
        "pool = spawn.Pool(1); pool.map(abs, [1])",
        "pool = ProcessPoolExecutor(1, spawn); pool.submit(time.sleep, 1000)",
        "spawn.Process(target=time.sleep, args=[1000]).start()",
    ],
)
def test_processes_that_it_leaves_running_do_not_keep_python_waiting(write, in_a_process, start):
    text = "import multiprocessing, time\nfrom concurrent.futures import ProcessPoolExecutor\n"
    text += f"{STEP}spawn = multiprocessing.get_context('spawn')\nif __name__ == '__main__':\n"
    done = in_a_process(write(f"{text} {start}\n while True: step()"))
    assert (done.returncode, done.stdout, done.stderr) == (0, "report\n", "")


def test_an_error_in_a_thread_is_one_line(run, capsys):
    run("from threading import Thread\n(it := Thread(target=lambda: 1 / 0)).start(), it.join()")
    assert capsys.readouterr().err == "train.py, line 2: ZeroDivisionError: division by zero\n"


@pytest.mark.skipif(os.name != "posix", reason="needs sh")
def test_what_its_programs_print_goes_to_stderr(run, capfd):
    run("import os\nos.system('echo hello')")
    assert capfd.readouterr() == ("", "hello\n")


def test_magics_take_effect(run, write, project):
    write("RATE = 1e-9", "inner/cfg.py")
    write("from_run = 5", "inner/more.py")
    cells = [
        "%cd inner",
        "%%writefile cfg.py\nRATE = 0.3",
        "%env SIZE=64",
        "%run more.py",
        "import cfg, os\nseen = cfg.RATE, os.environ['SIZE'], os.path.basename(os.getcwd())",
    ]
    names = run(cells)
    assert (*names["seen"], names["from_run"]) == (0.3, "64", "inner", 5)
    assert (project / "inner/cfg.py").read_text() == "RATE = 1e-9" and "SIZE" not in os.environ


def test_everyday_cells_run(run):
    cells = [
        "%matplotlib inline\nlen?\ndisplay(1)\nseen = []",
        "%%capture out\nprint(1)",
        "z = %time 1 + 1",
        "import asyncio\nslept = await asyncio.sleep(0, 'well')",
        "get_ipython().run_line_magic('matplotlib', 'inline')",
        "from IPython import get_ipython as found\nassert found() is get_ipython()",
        "%%time\nif True:\n    %pwd\n    seen.append(7\n    % 4)",
        "%config InlineBackend.figure_format = 'retina'",
        "def twice(x):\n    y = %time 2 * x\n    return y\nseen.append(twice(2))",
        "from __future__ import annotations",
        "def typed(x: Undefined): ...",
        "%%html\n<b>Done</b>",
    ]
    names = run(cells)
    assert [names[name] for name in ("z", "slept", "seen")] == [2, "well", [3, 4]]
    assert names["out"].stdout == "1\n"


def test_shell_lines_are_skipped_and_counted(write):
    cells = ["!echo a \\\n  b > x", "pip install nothing", "files = !ls", "%%bash\nexit 1"]
    cells += ["%mkdir x", "%load_ext tensorboard\n%tensorboard", "import os\nseen = os.listdir()"]
    with scripts.opened(write(cells)) as program:
        program.run()
    assert (program.module.seen, program.module.files) == (["work.ipynb"], [])
    assert len(program.skipped) == 6 and program.notes[0].startswith("6 shell lines were skipped")


@pytest.mark.parametrize(
    "cells, message",
    [
        (["x = 1", "\nx / 0"], "^work.ipynb, cell 2, line 2: ZeroDivision"),
        (["%%time\nx = 1\nx / 0"], "cell 1, line 3: ZeroDivision"),
        (["%%capture\nx = 1\nx / 0", "x = 2"], "cell 1, line 3: ZeroDivision"),
        (["x = 1\n%time x / 0"], "cell 1, line 2: ZeroDivision"),
        (["x = (1"], "cell 1, line 1: SyntaxError"),
        (["!wget x", "open('x')"], "FileNotFoundError.* 1 shell line was skipped"),
    ],
)
def test_an_error_names_its_cell(run, cells, message):
    with pytest.raises(ValueError, match=message):
        run(cells)


def test_a_damaged_notebook_is_named(run):
    with pytest.raises(ValueError, match="work.ipynb is damaged"):
        run("{", "work.ipynb")


def test_a_notebook_runs_in_its_own_folder_and_can_be_stopped(write):
    file = write([STEP, "import os\nseen = os.listdir()", "%time while True: step()"], "a/b.ipynb")
    with scripts.opened(file) as program, diagnostics.watch(3) as run:
        program.run()
    assert (run.updates, program.module.seen) == (3, ["b.ipynb"])
