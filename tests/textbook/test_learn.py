"""`tinyres learn`, as students use it."""

import ast
import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import psutil
import pytest

from tinyres.learn import grade, grading, hand_out
from tinyres.learn.cases import KINDS, case_of
from tinyres.learn.checking import Checker
from tinyres.learn.exercises import EXERCISES
from tinyres.learn.workbook import FILE_OF, FILES, TEXTBOOK, definitions, original

NAMED = {exercise.name: exercise for exercise in EXERCISES}
FIRST_PART = [name for name in NAMED if FILE_OF[NAMED[name].function] != "clinic.py"]
SECOND_PART = [name for name in NAMED if name not in FIRST_PART]


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert text.count(old) == 1
    path.write_text(text.replace(old, new), encoding="utf-8")


def line_of(path, text):
    lines = path.read_text(encoding="utf-8").splitlines()
    return next(number for number, line in enumerate(lines, start=1) if text in line)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def blank(tmp_path):
    hand_out(tmp_path / "course")
    return tmp_path / "course"


def fill(folder, name, code):
    path, number = folder / FILE_OF[NAMED[name].function], list(NAMED).index(name) + 1
    line = path.read_text("utf-8").splitlines()[line_of(path, f"# exercise {number}:") - 1]
    indent = line[: line.index("raise")]
    edit(path, line, "\n".join(indent + each for each in code.splitlines()))


def solve_first_part(folder):
    for path in TEXTBOOK.glob("*.py"):
        shutil.copy(path, folder)
    return folder


@pytest.fixture
def solved(blank):
    return solve_first_part(blank)


class InThisProcess(grading.Journal):
    @contextlib.contextmanager
    def running(self, name, report, patience=1):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            yield
        self.output.write_text(output.getvalue(), encoding="utf-8")


@pytest.fixture
def verdict(tmp_path):
    """Grades one exercise alone and with no second process, to save time."""
    folder = tmp_path / "course"

    def run(name, seed=None, failing=()):
        journal = InThisProcess(Path(tempfile.mkdtemp(dir=tmp_path)), seconds=0)
        for each in FIRST_PART:
            journal.write(each, {"passed": each not in failing})
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                report = Checker(folder, journal, seed).report(NAMED[name])
        finally:
            sys.path.remove(str(folder))
            for each in [*sys.modules]:
                if each.split(".")[0] in ("course", "far"):
                    del sys.modules[each]
        return grading.with_hint(NAMED[name], report)

    return run


@pytest.fixture
def answer(blank, verdict):
    """Fills in one blank, leaves all the others, and grades it."""

    def run(name, code):
        fill(blank, name, code)
        return verdict(name)

    return run


def solutions(seed):
    """The second part, worked out as the textbook says. Diagnoses are looked up."""
    case = case_of(seed)
    return {
        "predict the gradient": f"return ({case.width} * {case.variance} / 2) ** {case.layers / 2}",
        "predict the cosine": f"cosine, weight = 0, {case.scale} ** 2\n"
        f"for _ in range({case.blocks}):\n"
        "    branch = cosine_after_relu(cosine_after_relu(cosine))\n"
        "    cosine = (cosine + weight * branch) / (1 + weight)\n"
        "return cosine",
        "diagnose four networks": f"return {case.kinds}",
        "diagnose one layer": f"return {case.odd_layer}, {case.odd_factor}",
        "repair the weights": f"draw_normal_(weight, 2 / ({case.slope**2 + case.leak**2} * 48))",
        "repair the depth": blocks(case, f"Residual(plain(2, W), scale={case.deep / 2} ** -0.5)"),
    }


def blocks(case, block, then=""):
    return (
        f"W = {case.narrow}\nmodel = Sequential(*({block} for _ in range({case.deep // 2})))\n"
        f"{then}\nreturn model"
    )


@pytest.mark.long
def test_blank_fails_and_solved_passes_with_no_litter(tmp_path):
    folder = tmp_path / "week [3]" / "my course"

    def learn(*flags):
        line = [sys.executable, "-m", "demos", "learn", folder.relative_to(tmp_path), "--json"]
        environment = os.environ | {"PYTHONPATH": str(TEXTBOOK.parents[1])}
        return json.loads(subprocess.check_output([*line, *flags], cwd=tmp_path, env=environment))[
            "exercises"
        ]

    first = learn("--seed", "7")
    assert len(first) >= 12 and not any(each["passed"] for each in first)
    for number, each in enumerate(first, start=1):
        assert each["line"] == line_of(folder / each["file"], f"# exercise {number}:")
    assert all((folder / path.name).exists() for path in TEXTBOOK.glob("*.py"))
    solve_first_part(folder)
    for name, code in solutions(7).items():
        fill(folder, name, code)
    before = contents(tmp_path)
    assert [(each["name"], each["passed"]) for each in learn()] == [(name, True) for name in NAMED]
    assert contents(tmp_path) == before and len(before) == len([*TEXTBOOK.glob("*.py")]) + 1
    assert os.listdir(tmp_path) == ["week [3]"]


def test_only_the_exercises_bodies_are_left_out(blank):
    for path in TEXTBOOK.glob("*.py"):
        whole = ast.parse(path.read_bytes())
        for exercise in EXERCISES:
            if FILE_OF[exercise.function] == path.name:
                function = definitions(whole)[exercise.function]
                assert ast.get_docstring(function)
                function.body[1:] = ast.parse("raise NotImplementedError").body
        assert ast.dump(ast.parse((blank / path.name).read_bytes())) == ast.dump(whole)


def test_no_two_files_have_a_function_of_the_same_name():
    assert sum(len(definitions(ast.parse(original(file)))) for file in FILES) == len(FILE_OF)


def test_nothing_is_overwritten_and_a_deleted_file_comes_back(blank):
    (blank / "notes.txt").write_text("mine")
    (blank / "ops.py").write_text("")
    before = contents(blank)
    (blank / "conv.py").unlink()
    assert hand_out(blank) == ["conv.py"] and hand_out(blank) == []
    assert contents(blank) == before


def test_a_file_is_no_folder(command, tmp_path):
    (tmp_path / "notes").write_text("mine")
    status, out, err = command("learn", tmp_path / "notes")
    assert (status, out) == (2, "") and "needs a folder" in err


# The exercise, a piece of the textbook, what a student writes instead, and words of the hint.
WRONG = [
    ("backward walk", "grads.get(x, 0) + share", "share", "used twice"),
    ("backward walk", "y.grad += grads[y]", "y.grad = grads[y]", "over calls"),
    ("backward walk", "rule(grads[y])", "rule(y.grad)", "over calls"),
    ("backward walk", "sum_to_shape(rule(grads[y]), x.shape)", "rule(grads[y])", "sum_to_shape"),
    ("col2im", "+= grad[", "= grad[", "+="),
    ("col2im", "padded[:, :, padding : padding + height, padding : padding + width]\n\n\ndef c",
     "padded[:, :, padding:-padding, padding:-padding]\n\n\ndef c", "is empty"),
    ("im2col", "column * stride\n            patches", "column\n            patches", "stride"),
    ("broadcasting", "grad = grad.sum(axis=0)", "grad = grad[0]", "add up"),
    ("broadcasting", "if length == 1:", "if False:", "keepdims"),
    ("chain rule", "grad * b.array", "b.array", "multiplies `grad`"),
    ("linear", "grad @ weight.array", "grad @ weight.array.T", "shapes"),
    ("linear", "bias.reshape(weight.shape[0])", "bias.array", "as a Tensor"),
    ("sigmoid", "(1 + x.xp.tanh(x.array / 2)) / 2", "x.xp.exp(x.array) / (1 + x.xp.exp(x.array))",
     "overflows"),
    ("sigmoid", "grad * y * (1 - y)", "y.__imul__(1 - y) * grad if y.ndim else grad * y * (1 - y)",
     "new array"),
    ("sigmoid", "x.xp.tanh(x.array / 2)", "x.xp.tanh(x * 0.5)", "not an array"),
    ("ReLU", "x.xp.maximum(x.array, 0)", "x.xp.maximum(x.array, 0, out=x.array)", "its input"),
    ("ReLU", "grad * (x.array > 0)", "x.xp.multiply(grad, x.array > 0, out=grad)", "new array"),
    ("ReLU", "(x.array > 0)", "x.array.clip(0, 1)", "that mask"),
    ("ReLU", "(x.array > 0)", "(x.array >= 1)", "that mask"),
    ("ReLU", "(x.array > 0)", "(x.array > 0.01)", "that mask"),
    ("ReLU", "(x.array > 0)", "(x.array > 0) * (grad > 0)", "that mask"),
    ("ReLU", "(x.array > 0)", "y / x.array", "that mask"),
    ("ReLU", "x.xp.maximum(x.array, 0)", "x.array.clip(0).round()", "entry by entry"),
    ("broadcasting", "grad.sum(axis=0)", "grad.sum(axis=0, dtype=int)", "add up"),
    ("im2col", "xp.zeros((batch, channels, height +", "xp.zeros((batch, channels, width +",
     "H and W may differ"),
    ("im2col", "kh, kw))", "kh, kw), int)", "array of zeros"),
    ("normal draw", "0, std, weight.shape", "0, std, weight.shape[1:]", "each entry"),
    ("backward walk", "grads[x] = grads.get(x, 0) + share",
     "grads[x] = __import__('operator').iadd(grads[x], share) if x in grads else share", "a += b"),
    ("cross-entropy", "(p - t) / batch", "(p - t)", "divides by N"),
    ("cross-entropy", "(p - t) / batch", "(t - p) / batch", "p - t"),
    ("cross-entropy", "(p - t) / batch", "p.__isub__(t) / batch", "new array"),
    ("cross-entropy", " - logits.array.max(axis=1, keepdims=True)", "", "largest score"),
    ("cross-entropy", "(t * log_p)", "(t * xp.log(p))", "rounded to 0"),
    ("convolution", "permute(0, 3, 1, 2)", "reshape(batch, -1, rows, columns)", "permute"),
    ("standardize", "(grad - average(grad) - y * average(grad * y)) / std", "grad / std", "three"),
    ("standardize", " - y * average(grad * y)", "", "three terms"),
    ("standardize", "sqrt(variance + eps)", "sqrt(variance) + eps", "under the root"),
    ("LayerNorm", "    return y * weight + bias", "    return y * weight.array + bias", "Tensors"),
    ("BatchNorm", "        running_mean.array +=",
     "        y = (x - mean) * (variance + eps) ** -0.5\n        running_mean.array +=",
     "no constants"),
    ("BatchNorm", " * n / (n - 1)", "", "n/(n - 1)"),
    ("BatchNorm", "(0, 2, 3) if is_image", "(0,) if is_image", "axes (0, 2, 3)"),
    ("BatchNorm", "lambda grad: grad / std", "lambda grad: grad / std.__imul__(2)", "new array"),
    ("fans", "math.prod(kernel)", "1", "kh·kw"),
    ("Kaiming He's variance", "lecun_variance(weight, mode) /",
     "1 / weight.shape[mode == 'fan_in'] /", "kernel's area"),
    ("Kaiming He's variance", "lecun_variance(weight, mode) /", "lecun_variance(weight) /", "mode"),
    ("Kaiming He's variance", "(1 + a**2)", "(1 + a)", "square"),
    ("Kaiming He's variance", "/ fraction_kept", "** 0.5 / fraction_kept**0.5", "not σ"),
    ("Xavier's variance", "2 / (fan_in + fan_out)", "math.sqrt(2 / (fan_in + fan_out))", "not σ"),
    ("normal draw", "math.sqrt(variance)", "variance", "takes σ"),
    ("uniform draw", "generator.uniform", "np.random.default_rng(0).uniform", "fixed seed"),
    ("uniform draw", "uniform(-bound, bound,", "normal(0, variance**0.5,", "evenly"),
    ("uniform draw", "uniform(-bound, bound,", "uniform(0, bound,", "-bound"),
    ("gradient descent", "self.momentum * self.velocity[weight] + ", "", "next step"),
    ("residual block", "return skip +", "return Tensor(skip.array) +", "Add Tensors"),
    ("residual block", "skip + self.scale *", "self.scale * skip + self.scale *", "leave the skip"),
    ("Fixup's scale", "2 * layers_per_branch - 2", "layers_per_branch", "2m - 2"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "right", "wrong", "hint"), WRONG, ids=[row[0] for row in WRONG])
def test_a_usual_wrong_answer_gets_a_hint_that_fits(name, right, wrong, hint, solved, verdict):
    edit(solved / FILE_OF[NAMED[name].function], right, wrong)
    report = verdict(name)
    assert not report["passed"] and not report["blank"] and report["input"]
    assert not report["problem"].startswith("NameError")  # wrong, and not a typo
    assert hint in report["hint"], report


def test_a_walk_along_every_path_is_rejected(answer):
    every_path = (
        "stack = [(root, gradient)]\nwhile stack:\n    y, grad = stack.pop()\n    y.grad += grad\n"
        "    stack += [(x, sum_to_shape(rule(grad), x.shape)) for x, rule in y.edges]"
    )
    report = answer("backward walk", every_path)
    assert "rule calls" in report["problem"] and "every path" in report["hint"]
    assert int(report["got"]) > int(report["expected"])


def test_a_failure_shows_the_simplest_input_every_time(solved, verdict):
    edit(solved / "tensor.py", "grads.get(x, 0) + share", "share")
    report = verdict("backward walk")
    assert report["input"]["program"].endswith("])\ny = a + a")
    assert (report["expected"], report["got"]) == ("2.", "1.")
    assert report["line"] == line_of(solved / "tensor.py", "def backpropagate")
    assert verdict("backward walk") == report


DIFFERENT = {
    "sigmoid": "import numpy\ns = numpy.e ** -numpy.logaddexp(0, -x.array)\n"
    "return record('σ', s, (x, lambda g: g * (s - s * s)))",
    "ReLU": "return x * (x.array >= 0)",
    "fans": "size = weight.array.size\nreturn [size // weight.shape[0], size // weight.shape[1]]",
    "normal draw": "weight.array = generator.standard_normal(weight.shape) * variance**0.5",
    "uniform draw": "for at in np.ndindex(weight.shape):\n"
    "    weight.array[at] = (generator.random() - 0.5) * (12 * variance) ** 0.5",
    "backward walk": "order = newest_first(root)\nsums = {t: np.zeros(t.shape) for t in order}\n"
    "sums[root] += gradient\nfor t in order:\n    t.grad = t.grad + sums[t]\n"
    "    for x, rule in t.edges:\n        sums[x] += sum_to_shape(rule(sums[t]), x.shape)",
    "residual block": "return self.branch.forward(x) * self.scale + (self.shortcut or (lambda t: t))(x)",  # noqa: E501
}


@pytest.mark.long
@pytest.mark.parametrize("name", DIFFERENT)
def test_a_right_answer_passes_however_it_is_written_and_whatever_is_still_blank(name, answer):
    assert answer(name, DIFFERENT[name])["passed"]


@pytest.mark.parametrize(
    "value",
    [
        "np.where(a >= 0, 1 / (1 + np.exp(-a)), np.exp(a) / (1 + np.exp(a)))",
        "1 / (1 + np.exp(-a))",
        "1 / (1 + np.exp(-a.clip(-50, 50)))",
    ],
)
def test_an_overflow_that_leaves_the_value_right_is_no_mistake(value, answer):
    code = f"import numpy as np\na = x.array\ny = {value}\n"
    code += "return record('s', y, (x, lambda g: g * y * (1 - y)))"
    assert answer("sigmoid", code)["passed"]


def test_their_own_helpers_and_imports_work(blank, answer):
    (blank / "near.py").write_text("two = 2")
    (blank / "far.py").write_text("one = 1")
    with open(blank / "tensor.py", "a") as file:
        file.write("\ndef power(a, b):\n    return a**b\n")
    imports = "import far\nfrom .near import two\nfrom course.tensor import power\n"
    code = "return power(blocks, -far.one / (two * layers_per_branch - two))"
    assert answer("Fixup's scale", imports + code)["passed"]
    assert not list(blank.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("return undefined", "NameError: name 'undefined'"),
        ("return x.reshape(7, 7)", "ValueError: cannot reshape"),
        ("return record('r', x.array, (x, lambda grad: 1 / 0))", "ZeroDivisionError"),
        ("raise SystemExit(3)", "exit()"),
        ("return (x", "ops.py cannot be run. SyntaxError"),
    ],
)
def test_an_accident_is_a_short_message_with_their_line(code, problem, blank, answer):
    report = answer("ReLU", code)
    assert (report["file"], report["line"]) == ("ops.py", line_of(blank / "ops.py", code))
    assert not report["passed"] and problem in report["problem"] and len(report["problem"]) < 100


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("pass", "returned None, where a Tensor"),
        ("return x.array", "returned an array"),
        ("return relu(x)", "RecursionError"),
        ("return record('r', x.array, (x, lambda grad: None))", "rule for an input"),
        ("return record('r', x.array, (x.array, lambda grad: grad))", "no attribute 'op'"),
        ("return record('r', x.array, (x, x.array))", "each rule as a function"),
        ("return x.reshape(-1)", "Your result is wrong"),
    ],
)
def test_a_result_of_the_wrong_kind_is_named(code, problem, answer):
    assert problem in answer("ReLU", code)["problem"]


@pytest.mark.long
@pytest.mark.parametrize("damage", [b"def f(:", b"raise SystemExit", b"\xff\xfe\x00", b"import no"])
def test_a_broken_file_does_not_stop_later_exercises(damage, solved, verdict):
    (solved / "tensor.py").write_bytes((solved / "tensor.py").read_bytes() + damage)
    assert "tensor.py cannot be run" in verdict("chain rule")["problem"]
    assert verdict("sigmoid")["passed"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("file", ["residual.py", "helper.py"])
def test_a_file_in_another_encoding_is_named(file, encoding, solved, verdict):
    (solved / "helper.py").write_text("# α·F(x)\n", encoding="utf-8")
    edit(solved / "residual.py", "class Plain", "from . import helper\nclass Plain")
    (solved / file).write_text((solved / file).read_text("utf-8"), encoding, errors="replace")
    assert re.search(rf": {file} is .* save it as UTF-8$", verdict("Fixup's scale")["problem"])


def test_a_renamed_function_is_missed(solved, verdict):
    edit(
        solved / "residual.py",
        'def forward(self, x: Tensor) -> Tensor:\n        "',
        'def f():\n        "',
    )
    assert "has no Residual.forward" in verdict("residual block")["problem"]


def test_a_file_as_notepad_saves_it(solved, verdict):
    path = solved / "residual.py"
    path.write_text(path.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    assert verdict("Fixup's scale")["passed"]


@pytest.mark.long
def test_the_report_in_a_terminal_and_as_json(blank, answer, command, demo_json):
    answer("Fixup's scale", "print('[bold] got', blocks)\nreturn 1 / blocks")
    with open(blank / "conv.py", "a") as file:
        file.write("print('loading')\n1 / 0\n")
    status, out, err = command("learn", blank)
    assert (status, err) == (0, "") and "loading" not in out and "Traceback" not in out
    assert "To fix: conv.py" in out and out.count("cannot run") == 3
    assert out.count("conv.py cannot be run. ZeroDivisionError") == 1
    assert f"{blank / 'conv.py'}:{line_of(blank / 'conv.py', '1 / 0')}" in out
    assert "Next: chain rule" in out and "[bold] got 2" in out and f"{2**-0.5}"[:8] in out
    assert demo_json("learn", blank)["exercises"][len(FIRST_PART) - 1]["got"] == "0.5"


# The process of its own

# Each goes into another exercise of one folder, so that the grader has to go on after each.
RUNAWAYS = {
    "chain rule": ("while True: pass", "endless loop"),
    "linear": ("while True:\n try:\n  while True: print('again')\n except: pass", "endless loop"),
    "sigmoid": ("while True: __import__('time').sleep(0.05)", "endless loop"),
    "ReLU": ("return 10**10**10", "endless loop"),
    "cross-entropy": ("return input()", "EOFError"),
    "im2col": ("__import__('os')._exit(0)", "ended Python"),
    "col2im": ("raise KeyboardInterrupt", "KeyboardInterrupt"),
}


@pytest.mark.long
def test_code_that_never_comes_back_is_stopped_and_the_rest_is_graded(tmp_path, monkeypatch):
    monkeypatch.setattr(grading, "MOST_SECONDS", 1)
    folder = tmp_path / "Übung ∂"
    hand_out(folder)
    for name, (code, _) in RUNAWAYS.items():
        fill(folder, name, code)
    fill(folder, "fans", DIFFERENT["fans"])
    with open(folder / "normalize.py", "a") as file:
        file.write("while True: pass\n")
    children = psutil.Process().children()
    reports = {each["name"]: each for each in grade(folder)}
    for name, (code, problem) in RUNAWAYS.items():
        report = reports[name]
        assert not report["passed"] and problem in report["problem"] and report["input"]
        if "\n" not in code and "_exit" not in code:
            assert report["line"] == line_of(folder / report["file"], code)
    assert reports["linear"]["printed"].count("again") > 10 and reports["fans"]["passed"]
    assert "cannot be run. Your code was still running" in reports["LayerNorm"]["problem"]
    assert reports["LayerNorm"]["line"] == line_of(folder / "normalize.py", "while True")
    assert psutil.Process().children() == children


@pytest.mark.long
def test_a_loop_that_allocates_is_stopped(blank, monkeypatch):
    monkeypatch.setattr(grading, "MOST_BYTES", 4 * 10**8)
    fill(
        blank, "ReLU", "return [x.xp.ones(10**6) for _ in range(250)]"
    )  # 2 GB, if nothing stops it
    assert "over 0.4 GB of memory" in grade(blank)[FIRST_PART.index("ReLU")]["problem"]


def test_the_watch_on_memory_counts_a_process_s_children(tmp_path, monkeypatch):
    """As it must on Windows, where a virtual environment's Python only starts the real one."""
    monkeypatch.setattr(grading, "MOST_BYTES", 10**8)
    child = "import time; data = b'x' * 2 * 10**8; time.sleep(60)"
    launcher = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    journal = grading.Journal(tmp_path, seconds=0)
    assert "0.1 GB" in grading.run(["-c", launcher], journal)
    finishing = f"print('∂'); raise SystemExit({grading.FINISHED})"
    assert grading.run(["-c", finishing], journal) == "" and journal.printed() == "∂"


# The second part


@pytest.mark.long
def test_a_folder_from_before_the_second_part_gains_it(solved, verdict):
    for name in ("clinic.py", "collapse.py", "slips.py"):
        (solved / name).unlink()
    tensor = (solved / "tensor.py").read_text("utf-8")
    tensor = re.sub(r"    def __(neg|rsub)__.*?\n\n", "", tensor, flags=re.DOTALL)
    tensor = tensor.replace("-as_tensor(other, self.xp)", "other * -1").replace("(NotAnArray)", "")
    tensor = re.sub(r".*(slips|check_unchanged|leaves_then).*\n", "", tensor)
    (solved / "tensor.py").write_text(tensor, encoding="utf-8")
    before = contents(solved)
    assert hand_out(solved) == ["clinic.py", "collapse.py", "slips.py"]
    assert before.items() < contents(solved).items()
    fill(solved, "repair the weights", solutions(0)["repair the weights"])
    assert verdict("repair the weights")["passed"] and verdict("chain rule")["passed"]


@pytest.mark.long
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_textbook_s_reasoning_passes_and_a_copy_from_another_seed_does_not(
    seed, tmp_path, verdict
):
    def passes(answers):
        shutil.rmtree(tmp_path / "course", ignore_errors=True)
        hand_out(tmp_path / "course", seed)
        for name, code in answers.items():
            fill(solve_first_part(tmp_path / "course"), name, code)
        return [verdict(name)["passed"] for name in SECOND_PART]

    assert all(passes(solutions(seed)))
    assert sum(passes(solutions(seed + 1))) <= 1


def test_another_seed_s_file_is_refused(solved, verdict):
    fill(solved, "diagnose one layer", solutions(0)["diagnose one layer"])
    assert verdict("diagnose one layer", seed=0)["passed"]
    assert "those of seed 0" in verdict("diagnose one layer", seed=5)["problem"]


def test_it_runs_on_their_engine_and_waits_for_what_it_needs(solved, verdict):
    name = "diagnose one layer"
    fill(solved, name, solutions(0)[name])
    assert verdict(name, failing=["im2col", "BatchNorm"])["passed"]
    report = verdict(name, failing=["linear"])
    assert report["waits"] and not report["passed"] and 'needs "linear"' in report["problem"]
    edit(solved / "ops.py", "    y = record(\n", "    print('my linear')\n    y = record(\n")
    edit(solved / "clinic.py", f"return {case_of(0).odd_layer},", "return 0,")
    assert "my linear" in verdict(name)["printed"]


def test_the_measurements_are_enough_to_find_the_odd_layer(solved, verdict):
    report, case = verdict("diagnose one layer"), case_of(0)
    sizes = np.array([float(line.split()[-1]) for line in report["printed"].splitlines()])
    odd = abs(np.log(sizes / np.median(sizes))).argmax()
    assert report["blank"] and odd + 1 == case.odd_layer
    assert 1 / 3 < np.median(sizes) / sizes[odd] / case.odd_factor < 3


def diagnosis(signal, gradient, cosine):
    """As the hints reason."""
    forward, backward = signal[-1] / signal[0], gradient[0] / gradient[-1]
    if backward < 0.01:
        return "small weights" if forward < 0.01 else "sigmoid"
    if backward > 100:
        return "large weights" if forward > 100 else "BatchNorm"
    return "Kaiming" if cosine[-1] > 0.8 else "residual"


@pytest.mark.long
def test_the_measurements_are_enough_to_tell_the_networks_apart(tmp_path, verdict):
    seen = set()
    for seed in range(6):
        shutil.rmtree(tmp_path / "course", ignore_errors=True)
        hand_out(tmp_path / "course", seed)
        solve_first_part(tmp_path / "course")
        lines = verdict("diagnose four networks")["printed"].splitlines()[1:]
        table = np.array([line.split()[-5:] for line in lines], float).reshape(4, 3, 5)
        assert [diagnosis(*rows) for rows in table] == case_of(seed).kinds
        seen |= set(case_of(seed).kinds)
    assert seen == set(KINDS)


CASE = case_of(0)
FACTOR = CASE.width * CASE.variance
VARIANCE = 2 / (48 * (CASE.slope**2 + CASE.leak**2))
NOT_YET = [
    ("predict the gradient", f"return {(FACTOR / 2) ** CASE.layers}", "root of the mean square"),
    ("predict the gradient", f"return {FACTOR ** (CASE.layers / 2)}", "Each ReLU also"),
    ("predict the gradient", "return 'tiny'", "where a number"),
    ("predict the cosine", "return 1", "only α²"),
    ("predict the cosine", "return float('nan')", "where a number"),
    (
        "diagnose four networks",
        f"return {CASE.kinds[::-1]}",
        f'A is not "{CASE.kinds[-1]}"',
    ),
    ("diagnose four networks", f"return {[*CASE.kinds, 'more']}", "a list of four"),
    ("diagnose one layer", f"return {CASE.odd_layer}, {1 / CASE.odd_factor}", "only sound one"),
    ("repair the weights", "pass", "make up for that"),
    ("repair the weights", f"weight.array[...] = {VARIANCE**0.5}", "must also be random"),
    ("repair the depth", blocks(CASE, "plain(2, W)"), "No variance cures"),
    ("repair the depth", blocks(CASE, "Residual(plain(2, W))"), "too strong"),
    ("repair the depth", blocks(CASE, "Residual(plain(2, W), scale=0)"), "able to learn"),
    ("repair the depth", f"return plain(2, {CASE.narrow})", f"must have {CASE.deep}"),
]


@pytest.mark.long
@pytest.mark.parametrize(("name", "code", "words"), NOT_YET, ids=[name for name, *_ in NOT_YET])
def test_a_wrong_answer_to_the_second_part_is_explained(name, code, words, solved, answer):
    report = answer(name, code)
    assert not report["passed"] and words in report["problem"] + report["hint"], report


@pytest.mark.long
@pytest.mark.parametrize(
    "how",
    [
        ("Residual(plain(2, W))", "fixup_(model)"),
        ("Residual(Sequential(BatchNorm(W), plain(2, W)))",),
        ("Residual(Sequential(LayerNorm(W), plain(2, W)))",),
        ("Residual(Sequential(BatchNorm(W), plain(1, W), BatchNorm(W), plain(1, W)))",),
    ],
)
def test_the_other_cures_for_depth_pass(how, solved, answer):
    assert answer("repair the depth", blocks(CASE, *how))["passed"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("variance", "words"),
    [
        ("1 / (a * a + b * b) / 48", "with a 2 in it"),
        ("2 / a**2 / 48", "both slopes"),
        ("4 / (a + b) ** 2 / 48", "both slopes"),
        ("(2 / (a * a + b * b) / 48) ** 0.5", "not σ"),
    ],
)
def test_a_wrong_variance_fails_on_any_seed(variance, words, seed, tmp_path, verdict):
    hand_out(folder := tmp_path / "course", seed)
    code = f"a, b = {case_of(seed).slope}, {case_of(seed).leak}\ndraw_normal_(weight, {variance})"
    fill(solve_first_part(folder), "repair the weights", code)
    report = verdict("repair the weights")
    assert not report["passed"] and words in report["hint"]


@pytest.mark.long
def test_a_clinic_of_the_first_edition_keeps_its_questions(solved, verdict):
    edit(solved / "clinic.py", "EDITION = 2\n", "")
    fill(solved, "repair the weights", "draw_normal_(weight, 2 / (48 * (1.86**2 + 0.42**2)))")
    assert verdict("repair the weights")["passed"]


@pytest.mark.long
def test_a_changed_helper_does_not_change_the_questions(solved, answer):
    edit(solved / "clinic.py", "    model.eval()\n", "    return 1.0\n")
    assert not answer("repair the weights", f"weight.array[...] = {VARIANCE**0.5}")["passed"]
