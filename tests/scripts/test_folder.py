"""A look at a script leaves every file as it was."""

import gzip
import hashlib
import os
import sqlite3
import sys
import tempfile
import threading
import warnings
from contextlib import closing
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from tinyres import scripts
from tinyres.data import sources
from tinyres.scripts import guard, twin

START = """\
import atexit, glob, logging, mmap, os, shutil, sqlite3, subprocess, tempfile, threading
from pathlib import Path
import numpy as np, tinyres, torch
from safetensors.numpy import load_file, save_file
def read(name): return Path(name).read_text()
def sql(name, command):
    rows = (db := sqlite3.connect(name, uri=True)).execute(command).fetchall()
    db.commit(), db.close()
    return rows
"""
OLD = "1\n2\n"
posix = partial(pytest.param, marks=pytest.mark.skipif(os.name != "posix", reason="needs sh"))


def contents(folder):
    def about(path):
        status = path.lstat()
        return path.is_file() and (path.read_bytes(), status.st_mode, status.st_mtime_ns)

    return {path: about(path) for path in folder.rglob("*") if path.stem not in ("train", "src")}


@pytest.fixture
def results(project):
    """Earlier results, in the project and beside it. They have to be the same afterwards."""
    for folder in (project, project.parent / "beside"):
        for name in ("losses.csv", "runs/best.pt", "runs/last.pt", "runs/old/log.txt"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(OLD.encode())
        with closing(sqlite3.connect(folder / "runs/log.db")) as db:
            db.executescript("create table t(x); insert into t values (1)")
    before = contents(project.parent)
    yield
    assert contents(project.parent) == before


@pytest.fixture(params=["copied", "linked", "hard links"])
def kind_of_twin(request, monkeypatch):
    """Small files are copied. Large ones are linked, on Windows without a symbolic link."""
    if request.param != "copied":
        monkeypatch.setattr(twin, "MOST_BYTES", 0)
        monkeypatch.setattr(twin, "DATA_SET", 0)
    if request.param == "hard links":
        monkeypatch.setattr(os, "symlink", lambda *_: os.stat("no such privilege"))


# Each changes what lies in the folder F, and sees its own change.
CHANGES = [
    "shutil.rmtree(F + 'runs'); os.makedirs(F + 'runs'); assert not os.listdir(F + 'runs')",
    "shutil.rmtree(F + 'runs/old', ignore_errors=True); assert not os.path.exists(F + 'runs/old')",
    "os.remove(F + 'runs/old/log.txt'); os.rmdir(F + 'runs/old')",
    "np.savetxt(f := F + 'losses.csv', [5, 6]); assert np.loadtxt(f)[0] == 5",
    "np.ones(1).tofile(f := F + 'runs/best.pt'); assert np.fromfile(f) == 1",
    "with open(f := F + 'runs/best.pt', 'a') as log: log.write('3')\nassert read(f) == '1\\n2\\n3'",
    "torch.save([1], f := F + 'runs/best.pt'); assert torch.load(f) == [1]",
    "tinyres.save([1], f := F + 'runs/best.pt'); assert tinyres.load(f) == [1]",
    "save_file({'a': np.ones(2)}, f := F + 'runs/best.pt'); assert 'a' in load_file(f)",
    "from safetensors.torch import load_file, save_file\n"
    "save_file({'a': torch.ones(2)}, f := F + 'runs/best.pt'); assert load_file(f)['a'].sum() == 2",
    "a = np.memmap(f := F + 'losses.csv'); a[0] = 55; a.flush(); assert read(f)[0] == '7'",
    "os.close(os.open(f := F + 'losses.csv', os.O_WRONLY | os.O_TRUNC)); assert read(f) == ''",
    "os.truncate(f := F + 'runs/best.pt', 1); assert read(f) == '1'",
    "os.chmod(F + 'runs/best.pt', 0o400); Path(F + 'losses.csv').touch()",
    "os.rename(F + 'runs', F + 'kept'); Path(F + 'kept/old/log.txt').write_text('new')",
    "os.replace(F + 'runs/last.pt', f := F + 'runs/best.pt'); Path(f).write_text('new')",
    "shutil.move(F + 'runs/best.pt', 'here.pt'); assert read('here.pt') == '1\\n2\\n'",
    "shutil.copy(__file__, f := F + 'runs/best.pt'); assert read(f) == read(__file__)",
    "os.chdir(F + 'runs/old'); os.remove('../best.pt'); Path('log.txt').write_text('new')",
    "log = logging.FileHandler(F + 'runs/old/log.txt', 'w'); log.close()",
    "atexit.register(np.savetxt, F + 'losses.csv', [5])",
    "for e in range(4):\n torch.save(e, f'{F}runs/z{e}.pt')\n"
    " for f in sorted(glob.glob(F + 'runs/*.pt'))[:-2]: os.remove(f)\n"
    "assert torch.load(sorted(glob.glob(F + 'runs/*.pt'))[0]) == 2",
]
# We cannot hear whether these read or write.
UNHEARD = [
    "sql(f := F + 'runs/log.db', 'delete from t'); assert sql(f, 'select * from t') == []",
    "sql(f'file:{F}runs/log.db?mode=rw', 'drop table t')",
    posix("os.system(f'rm -rf {F}runs/*'); assert not os.listdir(F + 'runs')"),
    posix("os.system(f'echo 3 >>\"{F}runs/old/log.txt\"')"),
    posix("subprocess.run(['cp', __file__, F + 'losses.csv'], check=True)"),
    posix("subprocess.run(['rm', 'old/log.txt'], cwd=F + 'runs', check=True)"),
]
NEW = "os.makedirs(F + 'runs/a/b'); Path(F + 'runs/a/b/c').touch(); torch.save(1, F + 'new.pt')"


@pytest.mark.parametrize("code", [*CHANGES, *UNHEARD, NEW])
def test_in_its_own_folder_a_script_does_as_it_likes(run, results, kind_of_twin, code):
    run(f"{START}F = ''\n{code}")


@pytest.mark.parametrize("code", CHANGES)
def test_a_change_to_a_neighbour_stops_the_run(run, results, project, code):
    with pytest.raises(ValueError, match="stopped before it could change") as refusal:
        run(f"{START}F = '../beside/'\n{code}")
    assert str(project.parent / "beside") in str(refusal.value) and "\n" not in str(refusal.value)


@pytest.mark.parametrize("code", [*CHANGES, *UNHEARD])
def test_a_change_by_a_full_path_stops_the_run(run, results, project, code):
    with pytest.raises(ValueError, match="stopped before it could change") as refusal:
        run(f"{START}F = {str(project.parent / 'beside') + os.sep!r}\n{code}")
    assert str(project.parent / "beside") in str(refusal.value)


@pytest.mark.skipif(os.name != "posix", reason="needs sh")
@pytest.mark.parametrize(
    "system, folder",
    [("bes", "beside"), ("proj", "project"), ("project", "project"), ("", "project")],
)
def test_their_files_do_not_pass_for_the_systems(
    run, results, project, monkeypatch, system, folder
):
    monkeypatch.setattr(guard, "SYSTEM", [str(project.parent / system)])
    with pytest.raises(ValueError, match="stopped before it could change"):
        run(f"import os\nos.system('rm -rf {project.parent / folder}/runs/*')")


@pytest.mark.skipif(os.name != "posix", reason="needs sh")
def test_their_file_may_have_a_programs_name_or_rights(project, request, run, kind_of_twin):
    (project / "sort").write_text("old")
    (project / "sort").chmod(0o755)
    request.getfixturevalue("results")
    run("import os\nos.system('echo new >> sort')")
    with pytest.raises(ValueError, match="stopped before it could change"):
        run(f"import os\nos.system('rm {project}/sort')")


@pytest.mark.parametrize("code", [*UNHEARD, NEW])
def test_a_neighbour_is_copied_for_code_that_we_cannot_hear(run, results, code):
    run(f"{START}F = '../beside/'\n{code}")


@pytest.mark.parametrize("folder", ["project", "beside"])
def test_what_it_makes_by_a_full_path_is_removed(run, results, project, folder):
    again = "torch.save(2, F + 'new.pt'); os.rename(F + 'new.pt', F + 'newer.pt')"
    run(f"{START}F = {str(project.parent / folder) + os.sep!r}\n{NEW}\n{again}")


def test_a_folder_that_is_moved_out_of_the_twin_is_removed(run, results, project, kind_of_twin):
    run(f"import shutil\nshutil.move('runs', {str(project.parent / 'backup')!r})")


@pytest.mark.parametrize(
    "way",
    [
        "os.path.dirname(os.path.abspath(__file__))",
        "Path(__file__).resolve().parent",
        "os.getcwd()",
        "os.environ['PWD']",
        "'../project'",
        "__import__('sys').argv[1].removeprefix('--out=')",
        "os.chdir(REAL) or '.'",
    ],
)
def test_every_way_to_its_own_folder_leads_to_the_twin(run, results, project, kind_of_twin, way):
    code = f"{START}REAL = {str(project)!r}\nF = f'{{({way})}}/'".replace("'{(", '"""{(')
    run(code.replace(")}/'", ')}/"""') + f"\n{CHANGES[0]}", flags=[f"--out={project}"])


@pytest.mark.parametrize("script", ["src/train.py", "../beside/train.py", "../train.py"])
def test_the_current_folder_is_covered_as_well_as_the_scripts(run, results, kind_of_twin, script):
    here = "Path(__file__).with_name('losses.csv').write_text('new')"
    run(f"{START}F = ''\n{CHANGES[0]}\n{here}", script)


@pytest.mark.long
def test_a_run_from_the_root_folder(write, results, project, monkeypatch):
    file = project / write(f"{START}F = os.path.dirname(__file__) + '/'\n{CHANGES[0]}")
    monkeypatch.setattr(twin, "MOST_BYTES", 0)
    monkeypatch.chdir(project.anchor)
    with scripts.opened(str(file)) as program:
        program.run()


def test_the_twin_may_lie_in_the_folder_itself(run, results, project, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(project))
    assert len(run(f"{START}found = list(Path().rglob('best.pt'))")["found"]) == 1


@pytest.mark.parametrize(
    "handler",
    ["except OSError: pass", "except: pass", "except Exception as error: errors.append(error)"],
)
def test_a_refusal_that_is_caught_ends_the_run_all_the_same(run, results, handler):
    loop = f"errors = []\nwhile True:\n try: open('../beside/losses.csv', 'w')\n {handler}"
    with pytest.raises(ValueError, match="^train.py, line 3: stopped .*losses.csv"):
        run(loop)


def test_a_refusal_in_a_thread_counts(run, results):
    pool = "from concurrent.futures import ThreadPoolExecutor\nwith ThreadPoolExecutor() as pool:"
    with pytest.raises(ValueError, match="stopped .*losses.csv"):
        run(f"import os\n{pool} pool.submit(os.remove, '../beside/losses.csv')")


def test_what_it_reads_is_there(run, results, kind_of_twin, project):
    names = run(f"""{START}
walked = sorted(name for _, _, files in os.walk('.') for name in files)
age = os.path.getmtime('runs/best.pt')
rows = sql({(project / "runs/log.db").as_uri()!r} + '?mode=ro', 'select * from t')
""")
    assert names["walked"] == ["best.pt", "last.pt", "log.db", "log.txt", "losses.csv", "train.py"]
    assert names["rows"] == [(1,)] and names["age"] == os.path.getmtime("runs/best.pt")


def test_neighbours_can_be_read(run, results):
    text = f"{START}seen = read('../beside/losses.csv'), list(Path('../beside').rglob('*.txt'))"
    assert run(text)["seen"] == (OLD, [Path("../beside/runs/old/log.txt")])


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_their_own_links(project, request, run):
    (project / "latest.pt").symlink_to("runs/best.pt")
    (project / "far").symlink_to(project.parent / "beside/runs")
    (project / "broken").symlink_to(project.parent / "beside/missing")
    (project / "circle").symlink_to(".")
    request.getfixturevalue("results")
    run(f"""{START}
Path('latest.pt').write_text('new')
assert read('runs/best.pt') == read('circle/latest.pt') == 'new'
Path('far/best.pt').write_text('new'); os.remove('far/old/log.txt')
Path('broken').write_text('new')
os.symlink({str(project / "losses.csv")!r}, 'own'); Path('own').write_text('new')
os.link({str(project / "losses.csv")!r}, 'hard'); Path('hard').write_text('new')
""")


def test_h5py_is_heard(project, request, run, kind_of_twin):
    with pytest.importorskip("h5py").File(file := project / "a.h5", "w") as data:
        data["x"] = 1
    request.getfixturevalue("results")
    for mode in "wa":
        run(f"from h5py import File\nFile({str(file)!r}).close(), File('a.h5', {mode!r}).close()")
        with pytest.raises(ValueError, match="could change .*a.h5"):
            run(f"from h5py import File\nFile({str(file)!r}, {mode!r})")


def test_large_data_is_not_copied(run, project, monkeypatch):
    monkeypatch.setattr(twin, "MOST_BYTES", 1000)
    monkeypatch.setattr(twin, "DATA_SET", 5)
    (project / "images").mkdir()
    for name in ("large.bin", *(f"images/{number}" for number in range(5))):
        (project / name).write_bytes(bytes(1000 if name == "large.bin" else 1))
    (project / "small.bin").write_bytes(bytes(10))
    names = "large.bin", "images/0", "small.bin"
    same = f"[os.path.samefile(name, os.path.join({str(project)!r}, name)) for name in {names}]"
    assert run(f"import os\nsame = {same}")["same"] == [True, True, False]


def test_caches_streams_and_temporary_files_are_no_change(run, project, monkeypatch):
    (cache := project.parent / "cache").mkdir()
    (cache / "index").write_text("old")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    run(f"""{START}
Path({str(cache / "index")!r}).write_text('new'); Path({str(cache / "more")!r}).touch()
Path(os.devnull).write_text('a'); os.makedirs({str(project)!r}, exist_ok=True)
with tempfile.TemporaryDirectory() as f: torch.save(1, f + '/a'); torch.save(2, f + '/a')
with tempfile.TemporaryFile() as a, tempfile.NamedTemporaryFile() as b: a.write(b'a')
subprocess.run([{sys.executable!r}, '-S', '-c', 'print(1 / 2)'], check=True)
""")
    assert (cache / "index").read_text() == "new" and (cache / "more").exists()


@pytest.mark.parametrize("root", ["data", "../data", "{project}/data"])
def test_a_downloaded_data_set_stays(run, project, tmp_path_factory, monkeypatch, root):
    site, md5s = tmp_path_factory.mktemp("site"), {}
    for name in sources.CHECKSUMS["mnist"]:
        header = b"\0\0\x08\3" + b"\0\0\0\1" * 3 if "images" in name else b"\0\0\x08\1\0\0\0\1"
        (site / name).write_bytes(content := gzip.compress(header + b"\7"))
        md5s[name] = f"md5:{hashlib.md5(content).hexdigest()}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    root = root.format(project=project)
    text = f"from torchvision.datasets import MNIST\nsets = MNIST({root!r}, download=True)"
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        sources.SITES["mnist"] = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setitem(sources.CHECKSUMS, "mnist", md5s)
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        try:
            run(f"{text}, MNIST({root!r}, train=False)")
        finally:
            server.shutdown()
    assert sorted(os.listdir(f"{root}/MNIST/raw")) == sorted(md5s)
    assert run(text)["sets"][0][1] == 7  # with the server gone


def test_messages_name_the_real_files(run, write, project):
    write("import os\nopen(os.path.abspath('lost.csv'))", "helper.py")
    with pytest.raises(ValueError, match="^helper.py, line 2: FileNotFoundError") as error:
        run("import helper")
    assert str(error.value).endswith(repr(str(project / "lost.csv")))
    shown = []
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda message, *_: shown.append(str(message))
        run("import warnings\nwarnings.warn(__file__)")
    assert shown == [str(project / "train.py")]


def test_ctrl_c_leaves_nothing_behind(write, results, project):
    file = write(f"{START}F = {str(project) + os.sep!r}\n{NEW}\nraise KeyboardInterrupt")
    with pytest.raises(KeyboardInterrupt), scripts.opened(file) as program:
        program.run()
    assert Path.cwd() == project and not program.twin.base.exists()


def test_a_thread_that_outlasts_the_run_changes_nothing(run, results):
    names = run(f"""{START}
go, errors = threading.Event(), []
def late(name):
    go.wait()
    try: np.savetxt(name, [5])
    except SystemExit as end: errors.append(end)
threads = [threading.Thread(target=late, args=[name]) for name in ('losses.csv', 'new.csv')]
for thread in threads: thread.start()
""")
    names["go"].set()
    for thread in names["threads"]:
        thread.join()
    assert len(names["errors"]) == 2


@pytest.mark.long
def test_nothing_changes_as_python_exits(write, results, in_a_process):
    text = f"""{START}
import time, weakref
class Log:
    def __del__(self, open=open): open('losses.csv', 'w')
log = Log()
weakref.finalize(Log, np.savetxt, 'runs/best.pt', [5])
atexit.register(lambda: print(torch.save(1, 'runs/last.pt'), 'saved'))
threading.Thread(target=time.sleep, args=[1000]).start()
"""
    done = in_a_process(write(text))
    assert (done.returncode, done.stdout) == (0, "report\n") and "None saved" in done.stderr
