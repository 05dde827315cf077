"""A new op fails here until tests/support/op_cases.py has a case for it."""

import ast
import inspect
import re
import sys
from pathlib import Path

import tinyres
from tests.extra import method_cases
from tests.extra.layer_cases import FUNCTIONS, call_of
from tests.support import op_checks
from tests.support.op_cases import CASES, sample
from tinyres.core.modes import mode

# Public names through which no gradient passes.
NO_GRADIENT = """
    all any argmax argmin bool eq ge gt int isfinite isnan le long lt ne sign
    add_ copy_ div_ fill_ mul_ normal_ resize_ sub_ uniform_ zero_
    array device dim dtype is_floating_point item ndim numel numpy shape size tolist xp
    backward data detach grad is_leaf requires_grad requires_grad_ retain_grad register_hook
    arange as_tensor empty eye from_numpy full linspace multinomial ones ones_like rand rand_like
    randint randn randn_like randperm tensor zeros zeros_like
    allclose equal full_like inference_mode is_tensor set_num_threads
    enable_grad fork_rng get_rng_state is_grad_enabled load manual_seed no_grad save set_rng_state
    bernoulli bernoulli_ exponential_ normal random_ empty_like new new_empty new_full new_ones
    new_tensor bincount count_nonzero isclose isinf nonzero unique logical_and logical_not
    logical_or logical_xor detach_ grad_fn is_contiguous is_cuda
    finfo get_default_dtype byte half bfloat16
"""
SPELLINGS_OF_TO = "cpu cuda double float type"


def has_a_rule(call):
    return not all(ast.unparse(pair).endswith(", None)") for pair in call.args[2:])


def record_calls():
    """(file, first line, last line) of each call of `record` with a rule."""
    for path in (Path(tinyres.__file__).parent / "ops").rglob("*.py"):
        if "record" in (source := path.read_text(encoding="utf-8")):
            for node in ast.walk(ast.parse(source)):
                if (
                    isinstance(node, ast.Call)
                    and getattr(node.func, "id", "").startswith("record")
                    and has_a_rule(node)
                ):
                    yield str(path), node.lineno, node.end_lineno


def test_every_call_of_record_is_reached_with_a_gradient(monkeypatch):
    reached = set()

    def observer(op, output, inputs, settings):
        if output.requires_grad:
            caller = sys._getframe(2)
            for frame in (caller, caller.f_back):  # the second, for record_view
                reached.add((frame.f_code.co_filename, frame.f_lineno))

    monkeypatch.setattr(mode, "observer", observer)
    for name in CASES:
        for call in sample(name, 8):
            op_checks.derivatives(tinyres, call, "float32")
    for case in FUNCTIONS:
        op_checks.derivatives(tinyres, call_of(*case), "float32")
    for expression in method_cases.METHODS:
        op_checks.derivatives(tinyres, method_cases.call_of(expression), "float32")
    calls = list(record_calls())
    assert len(calls) > 30
    assert [
        f"{file}:{first}"
        for file, first, last in calls
        if not any((file, line) in reached for line in range(first, last + 1))
    ] == []


def test_every_public_function_has_a_case_or_no_gradient():
    public = {*dir(tinyres.Tensor), *tinyres.nn.functional.__all__}
    for module in (tinyres, tinyres.nn.functional):
        public |= {name for name, value in vars(module).items() if inspect.isroutine(value)}
    known = {name.split("/")[0] for name in CASES} | {*f"{NO_GRADIENT} {SPELLINGS_OF_TO}".split()}
    known |= {name for text, *_ in FUNCTIONS for name in re.findall(r"(\w+)\(", text)}
    known |= set(re.findall(r"(\w+)\(", " ".join(method_cases.METHODS)))
    assert sorted(name for name in public - known if not name.startswith("_")) == []
