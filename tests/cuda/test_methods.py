"""PyTorch's further Tensor methods and functions give on the device what they give on the CPU."""

import warnings

import pytest

import tinyres
from tests.cuda.test_same_answer_or_error import assert_alike
from tests.extra.method_cases import METHODS, call_of
from tests.extra.test_methods import WITHOUT_GRADIENTS, plain
from tests.support import op_checks


@pytest.mark.parametrize("expression", METHODS)
def test_value_and_two_derivatives(expression, cuda):
    call = call_of(expression)
    on_host, on_device = (op_checks.derivatives(tinyres, call, device=d) for d in ("cpu", cuda))
    op_checks.assert_same(op_checks.flat(on_device), op_checks.flat(on_host), 1e-9)


def evaluate(expression, device):
    x, n = tinyres.tensor([[1, -2], [0, 4]]).double(), tinyres.tensor([3, -7, 3])
    names = {"x": x.to(device), "n": n.to(device), "i": lambda v: tinyres.tensor(v, device=device)}
    return eval(expression.strip(), names | {"T": tinyres, "F": tinyres.nn.functional})


def on_cpu(value):
    if isinstance(value, tuple):
        return tuple(map(on_cpu, value))
    return value.cpu() if isinstance(value, tinyres.Tensor) else value


LINES = [line.strip() for line in WITHOUT_GRADIENTS.strip().splitlines() if "is_cuda" not in line]


@pytest.mark.parametrize("line", LINES)
def test_results_without_gradients(line, cuda):
    with warnings.catch_warnings(action="ignore"):
        assert plain(on_cpu(evaluate(line, cuda))) == plain(evaluate(line, "cpu"))


ODD_CALLS = """
    x.gather(0, i([[2]]))
    x.index_select(0, i([2]))
    x.index_copy(0, i([1, 0]), x)
    x.index_copy(0, i([0]), x)
    x.index_add(0, i([0]), x)
    x.scatter(0, i([[2]]), 1.0)
    n.index_add(0, i([1, 1, 0]), n)
    n.byte().scatter_add(0, i([1, 1]), n.byte())
    n.int().scatter_add(0, i([1, 1]), n.int())
    n.bool().scatter_add(0, i([1, 1]), n.bool())
    n.repeat_interleave(i([1, -1, 1]))
    n.repeat_interleave(0)
    n.new_full((2,), 10**30)
    x.new_full((2,), 10**30)
    T.full((2,), 300, dtype=T.uint8, device=x.device)
    T.full((2,), 10**30, dtype=T.float32, device=x.device)
    T.zeros(-1, device=x.device)
    T.tensor([x[0, 0], x[1, 1]])
    T.cat([n, x.flatten()])
    n // 0
    n % 0
    x.reshape(3)
    (x.T * 2).view(-1)
    (y := x.T * 2, y.reshape(-1).zero_())
    x.expand(3, 2)
    x + x.flatten()[:3]
    x[:, :0] @ x[:0]
    T.stack([x, x, x]) @ T.stack([x, x])
    x[None][:0] @ x
    F.one_hot(n, 4)
    F.embedding(n, x)
    F.conv2d(n.reshape(1, 1, 1, 3), n.reshape(1, 1, 1, 3), padding=1)
    F.max_pool2d(n.reshape(1, 1, 1, 3), (1, 2))
    F.max_unpool2d(x[None], i([[[0, 2], [8, 99]]]), 2)
    F.pad(n, (1, 1), value=2)
    F.layer_norm(x[:0], 2)
    F.group_norm(x[:, :, None][:, :, :0], 1)
"""


@pytest.mark.parametrize("line", ODD_CALLS.strip().splitlines(), ids=str.strip)
def test_an_odd_call_gets_the_same_answer_or_error(line, cuda):
    assert_alike(lambda device: evaluate(line, device))
