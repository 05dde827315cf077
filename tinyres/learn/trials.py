"""How the first part is run. A trial takes a book, its function and inputs, and says what it sees.

The book is the student's or the textbook, and the two must agree. A trial looks only at what the
function's docstring promises, so an answer may reach it in any way.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .inputs import signed

Book = Any  # a package with the textbook's modules
Observed = dict[str, Any]


class Mistake(Exception):
    """A result of the wrong kind, which there is no point in comparing."""


def described(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return f"an array of shape {value.shape}"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def as_tensors(book: Book, arguments: dict[str, Any]) -> dict[str, Any]:
    arrays = {name: x for name, x in arguments.items() if isinstance(x, np.ndarray)}
    return arguments | {name: book.tensor.Tensor(x) for name, x in arrays.items()}


def checked(x: Any, rule: Callable, grad: np.ndarray) -> np.ndarray:
    """Call the rule, with checks. A bad one would fail in the backward walk, far from its line."""
    if not callable(rule):
        raise Mistake(f"record needs each rule as a function of grad, and got {described(rule)}.")
    given = np.array(grad)
    share = rule(given)
    if not isinstance(share, np.ndarray | np.generic) or not fits(x.shape, share.shape):
        needed = f"A rule for an input of shape {x.shape} must return an array of that shape"
        raise Mistake(f"{needed}. Yours returned {described(share)}.")
    if not np.array_equal(given, grad, equal_nan=True):
        raise Mistake("A rule changed the `grad` array that it was given.")
    share = np.array(share)
    rule(np.array(-grad))  # with another ∂y, so that whatever it overwrites gets other values
    if not np.array_equal(rule(given), share, equal_nan=True):
        raise Mistake("A rule gave another result the second time: it changed what it saved.")
    return share


def fits(shape: tuple[int, ...], broadcast: tuple[int, ...]) -> bool:
    """Whether sum_to_shape can get from the second shape to the first."""
    pairs = zip(reversed(shape), reversed(broadcast), strict=False)
    return len(shape) <= len(broadcast) and all(small in (1, large) for small, large in pairs)


def both_passes(book: Book, y: Any, arguments: dict[str, Any]) -> Observed:
    """An op's value, its gradients, and whether it left its inputs alone."""
    if not isinstance(y, book.tensor.Tensor):
        raise Mistake(f"Your code returned {described(y)}, where a Tensor is needed.")
    for each in book.tensor.newest_first(y):
        each.edges = [(x, partial(checked, x, rule)) for x, rule in each.edges]
    y.backward(signed(*y.shape, start=0.5))  # all ones would hide a rule that ignores ∂y
    seen = {"result": y.array}
    for name, x in arguments.items():
        if isinstance(x, book.tensor.Tensor):
            seen |= {f"{name} after the call": x.array, f"∂{name}": x.grad}
    return dict(sorted(seen.items(), key=lambda item: "∂" in item[0]))  # the gradients last


def op(book: Book, function: Callable, **arguments: Any) -> Observed:
    """For a function from Tensors to a Tensor."""
    arguments = as_tensors(book, arguments)
    return both_passes(book, function(*arguments.values()), arguments)


def kinked(book: Book, function: Callable, x: np.ndarray) -> Observed:
    """At x = 0 any slope will do, but not a NaN."""
    seen = op(book, function, x=x)
    return seen | {"∂x": seen["∂x"] * (x != 0)}


def plain(book: Book, function: Callable, **arguments: Any) -> Observed:
    """For a function on arrays and numbers."""
    result = function(*arguments.values())
    return {"result": result, **{f"{name} after the call": x for name, x in arguments.items()}}


def of_weight(book: Book, function: Callable, weight_shape: tuple, **options: Any) -> Observed:
    return {"result": function(book.tensor.Tensor(np.zeros(weight_shape)), *options.values())}


def drawn(book: Book, function: Callable, weight_shape: tuple, variance: float) -> Observed:
    weight, second = (book.tensor.Tensor(np.zeros(weight_shape)) for _ in range(2))
    function(weight, variance)
    function(second, variance)
    numbers = np.append(weight.array, second.array)
    if numbers.any() and len(np.unique(numbers)) < 0.9 * len(numbers):
        raise Mistake("Your code gives the same numbers again, so weights would start alike.")
    within_std = np.mean(abs(numbers) < variance**0.5)  # 68% if normal, 58% if uniform
    return {
        "weight's shape": np.shape(weight.array),
        "weights' mean": np.mean(numbers).round(2),
        "weights' variance": np.var(numbers).round(2),
        "percentage of weights within ±σ": (100 * within_std).round(),
    }


def walk(book: Book, _: Callable, program: str, backward_calls: int) -> Observed:
    names: dict[str, Any] = {}
    exec(program, {"Tensor": book.tensor.Tensor}, names)
    grad = np.ones(names["y"].shape)
    calls = []

    def counted(rule: Callable, grad: np.ndarray) -> np.ndarray:
        calls.append(rule)
        return rule(grad)

    for y in book.tensor.newest_first(names["y"]):
        y.edges = [(x, partial(counted, rule)) for x, rule in y.edges]
    for _call in range(backward_calls):
        names["y"].backward(grad)
    if (grad != 1).any():
        raise Mistake("Your code changed the `gradient` array that it was given.")
    grads = {f"{name}.grad": x.grad for name, x in names.items() if name != "_"}
    return grads | {"number of rule calls": len(calls)}


def descent(book: Book, step: Callable, weights: Any, gradients: Any, **options: float) -> Observed:
    params = [book.layers.Parameter([weight]) for weight in weights]
    optimizer, seen = book.layers.SGD(params, **options), {}
    for number, grads in enumerate(gradients, start=1):
        for weight, grad in zip(params, grads, strict=True):
            weight.grad = np.array([grad])
        step(optimizer)
        seen[f"weight vector after step {number}"] = np.ravel([w.array for w in params])
        seen[f".grad after step {number}"] = np.ravel([w.grad for w in params])
    return seen


def standardization(book: Book, function: Callable, **arguments: Any) -> Observed:
    arguments = as_tensors(book, arguments)
    result = function(*arguments.values())
    if not isinstance(result, tuple | list) or len(result) != 3:
        raise Mistake(f"Your code returned {described(result)}, and not (y, mean, variance).")
    y, mean, variance = result
    return {"mean": mean, "variance": variance, **both_passes(book, y, arguments)}


def block(book: Book, forward: Callable, scale: float, **arrays: Any) -> Observed:
    tensors = as_tensors(book, arrays)

    def layer(weight: Any) -> Any:
        linear = partial(book.ops.linear, weight=weight)
        return None if weight is None else book.layers.Sequential(linear)

    layers = layer(tensors["branch_weight"]), layer(tensors["shortcut_weight"])
    return both_passes(book, forward(book.residual.Residual(*layers, scale), tensors["x"]), tensors)
