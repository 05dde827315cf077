"""The page as a folder for a static host, with a Python that runs in the browser: Pyodide."""

import io
import json
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import tinyres

from .server import files

# These three go together. NumPy's range takes the final 2.6.0 as soon as there is one.
PYODIDE, NUMPY = "pyodide@314.0.8", "numpy>=2.6.0rc1,<=2.6.0"
PLATFORM = ["--platform=pyemscripten_2026_0_wasm32", "--python-version=3.14", "--only-binary=:all:"]
ITS_CODE = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm")
ITS_DATA = ("python_stdlib.zip", "pyodide-lock.json")
MARK = "tinyres-explorer.txt"
NOTICE = b"""Written by `tinyres explore --export`, which may write here again.
runtime/ has unchanged copies of Pyodide (MPL-2.0; source at https://github.com/pyodide/pyodide),
of Python's standard library (PSF-2.0) and of NumPy (BSD-3-Clause; its notices are in numpy.zip).
"""


def export(name: str) -> Path:
    """Nothing is written until all is fetched. Files that a person has added stay."""
    folder = Path(name).expanduser().absolute()
    is_taken = folder.is_file() or any(folder.glob("*"))
    if is_taken and not (folder / MARK).is_file():
        raise ValueError(f"{folder} is not an earlier export: name a new or an empty folder")
    runtime = fetch_runtime() | {"tinyres.zip": own_source()}
    sizes = {file: len(content) for file, content in runtime.items()}  # to notice a cut download
    runtime["sizes.json"], size = json.dumps(sizes).encode(), sum(sizes.values())
    site = {MARK: NOTICE} | files() | {f"runtime/{file}": runtime[file] for file in runtime}
    site["index.html"] = site["index.html"].replace(b'data-bytes="0"', b'data-bytes="%d"' % size)
    for file, content in site.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(content)
    return folder


def fetch_runtime() -> dict[str, bytes]:
    if not (npm := shutil.which("npm")):
        raise ValueError("--export needs npm, to fetch Pyodide: it comes with Node.js")
    pip = [sys.executable, "-m", "pip", "download"]
    with TemporaryDirectory() as scratch:
        for command in [npm, "pack", "--fetch-retries=0", PYODIDE], [*pip, *PLATFORM, NUMPY]:
            print(f"Fetching {command[-1]}", file=sys.stderr)
            done = subprocess.run(command, cwd=scratch, capture_output=True, errors="replace")
            if done.returncode:
                raise RuntimeError(f"could not fetch {command[-1]}: {done.stderr[-500:]}")
        with tarfile.open(next(Path(scratch).glob("*.tgz"))) as package:
            parts = {file: package.extractfile(f"package/{file}") for file in ITS_CODE + ITS_DATA}
            found = {file: part.read() for file, part in parts.items() if part}
        return found | {"numpy.zip": next(Path(scratch).glob("*.whl")).read_bytes()}


def own_source() -> bytes:
    """The library, its digits, and the two folders of demos/ that answers.py needs."""
    library, demos = Path(tinyres.__file__).parent, Path(__file__).parents[1]
    paths = [*library.rglob("*.py"), *library.glob("data/digits.*")]
    names = {path.relative_to(library).as_posix(): path for path in paths}
    for path in demos / "__init__.py", *demos.glob("shell/*.py"), *demos.glob("explorer/*.py"):
        names[f"demos/{path.relative_to(demos).as_posix()}"] = path
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, path in names.items():
            archive.writestr(f"tinyres/{name}", path.read_bytes())
    return buffer.getvalue()
