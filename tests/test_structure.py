"""The source can be read from the bottom up, because imports run one way."""

import ast
import graphlib
import importlib
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import tinyres
from tinyres import nn

ROOT = Path(__file__).parents[1]
# From the bottom up. Each part imports only from floors below its own, and from itself.
FLOORS = [
    ["missing", "backends", "textbook"],
    ["core kernels ops"],  # Tensor lists the ops, and the ops take Tensors
    ["autograd", "cuda", "distributions", "files"],
    ["nn"],
    ["optim", "accelerator"],
    ["models", "data", "utils", "checkpoint"],
    ["diagnostics", "learn"],
    ["pickles"],
    [""],  # tinyres/__init__.py
    ["scripts"],
    ["demos"],
]
PART_OF = {name: part for floor in FLOORS for part in floor for name in part.split() or [""]}
HEIGHT = {part: height for height, floor in enumerate(FLOORS) for part in floor}
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for folder in ("tinyres", "demos")
    for path in (ROOT / folder).rglob("*.py")
    if not path.is_relative_to(ROOT / "tinyres" / "demos")  # it only points at demos/
}
LOOKUPS = ("import_module", "__import__", "sys.modules", "sys.modules.get")


def folder_of(module):
    return module.removeprefix("tinyres").lstrip(".").partition(".")[0]


def imports_in(source, package):
    """(module, name, only for types) of each import: at the top, deferred, or by string.

    For a string that is computed, the module is "?".
    """
    nodes = list(ast.walk(ast.parse(source)))
    blocks = [n for n in nodes if isinstance(n, ast.If) and ast.unparse(n.test) == "TYPE_CHECKING"]
    for_types = {node for block in blocks for node in block.body}
    for node in nodes:
        found = []
        if isinstance(node, ast.Import):
            found = [(alias.name, None) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            found = [("." * node.level + (node.module or ""), alias.name) for alias in node.names]
        elif isinstance(node, ast.Call | ast.Subscript):
            is_call = isinstance(node, ast.Call)
            is_read = is_call or isinstance(node.ctx, ast.Load)
            if is_read and ast.unparse(node.func if is_call else node.value).endswith(LOOKUPS):
                found = [(getattr(node.args[0] if is_call else node.slice, "value", None), None)]
        for module, name in found:
            module = resolve_name(module, package) if isinstance(module, str) else "?"
            module = module.replace("tinyres.demos", "demos")
            whole = f"{module}.{name}"
            yield *((whole, None) if whole in FILES else (module, name)), node in for_types


IMPORTS = {
    module: list(
        imports_in(
            path.read_text(encoding="utf-8"),
            module if path.name == "__init__.py" else module.rpartition(".")[0],
        )
    )
    for module, path in FILES.items()
}
# The one thing that points back: the ops and the graph name the class that is built on them.
NEEDS = {
    module: {
        source
        for source, _, is_for_types in imports
        if source in FILES
        and not (is_for_types and {folder_of(module), folder_of(source)} <= {"core", "ops"})
    }
    for module, imports in IMPORTS.items()
}


def test_every_way_to_import_is_seen():
    source = """
if TYPE_CHECKING:
    from ..optim import SGD
def later(name):
    from .. import models
    return importlib.import_module("tinyres.data"), sys.modules["tinyres.utils"], __import__(name)
"""
    assert set(imports_in(source, "tinyres.nn")) == {
        ("tinyres.optim", "SGD", True),
        ("tinyres.models", None, False),
        ("tinyres.data", None, False),
        ("tinyres.utils", None, False),
        ("?", None, False),
    }


def test_no_files_import_each_other_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(NEEDS).static_order())) == len(FILES)


@pytest.mark.parametrize("package", ["tinyres.diagnostics", "tinyres.scripts", "demos"])
def test_no_folders_import_each_other_in_a_circle(package):
    def inside(module):
        return module.split(".")[package.count(".") + 1 :][:1]

    needs = {}
    for module in (name for name in FILES if name.startswith(f"{package}.")):
        others = {inside(name)[0] for name in NEEDS[module] if name.startswith(f"{package}.")}
        needs.setdefault(*inside(module), set()).update(others - {*inside(module)})
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(needs)


def test_a_floor_imports_only_those_below_it():
    parts = {module: PART_OF[folder_of(module)] for module in FILES}
    assert [
        (module, source)
        for module, part in parts.items()
        for source in NEEDS[module]
        if parts[source] != part and HEIGHT[parts[source]] >= HEIGHT[part]
    ] == []


def test_a_computed_import_could_be_any_so_it_stands_above_the_whole_library():
    computed = {name for name in FILES if any(source == "?" for source, *_ in IMPORTS[name])}
    assert {
        name for name in computed if HEIGHT[PART_OF[folder_of(name)]] < HEIGHT["pickles"]
    } == set()


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("textbook", ()),
        ("learn", ("textbook", "data")),
        ("kernels", ("core.axes", "core.backend", "core.dtypes")),  # which know no Tensor
    ],
)
def test_some_folders_need_less_than_all_below_them(folder, allowed):
    places = tuple(f"tinyres.{place}" for place in (folder, *allowed))
    for module in (name for name in FILES if folder_of(name) == folder):
        assert [name for name in NEEDS[module] if not name.startswith(places)] == [], module


def test_there_is_one_tensor_class_and_its_results_are_plain_tensors():
    bases = [cls.__module__ for cls in tinyres.Tensor.__mro__[1:]]
    assert bases == ["tinyres.ops.extra.methods", "builtins"]
    assert type(-tinyres.nn.Parameter(tinyres.ones(1))) is tinyres.Tensor


def test_everyday_steps_run_no_line_of_an_extra():
    def step():
        layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(True), nn.MaxPool2d(2), nn.GELU()
        model = nn.Sequential(*layers, nn.Dropout(), nn.Flatten(), nn.LayerNorm(2), nn.Linear(2, 3))
        logits = model.append(nn.LinearBlock(3))(tinyres.randn(4, 1, 4, 4))
        (nn.CrossEntropyLoss()(logits, tinyres.randint(3, (4,))) + logits.sum()).backward()
        tinyres.optim.Adam(model.parameters()).step()

    step()  # the first use imports tinyres.optim
    files = set()
    sys.setprofile(lambda frame, *_: files.add(Path(frame.f_code.co_filename)))
    try:
        step()
    finally:
        sys.setprofile(None)
    assert ROOT / "tinyres/ops/pool.py" in files
    assert [file for file in files if file.parent.name == "extra"] == []


def test_demos_use_only_public_names():
    for module in (name for name in FILES if name.startswith("demos")):
        for source, name, _ in IMPORTS[module]:
            if source.startswith("tinyres."):
                place = importlib.import_module(source)  # a package lists its names, a file may not
                public = getattr(place, "__all__", None) or (place.__path__ and dir(place))
                assert name is None or name in public, f"{module} imports {source}.{name}"


def test_importing_loads_numpy_and_no_other_package():
    program = (
        "import sys, numpy; before = set(sys.modules); import tinyres;"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert set(loaded.split()) - sys.stdlib_module_names - {"numpy"} == {"tinyres"}


def test_diagnostics_are_imported_on_first_use():
    program = (
        "import sys, tinyres; print('tinyres.diagnostics' in sys.modules);"
        "print(tinyres.diagnostics.probe.__name__)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert printed.split() == ["False", "probe"]
