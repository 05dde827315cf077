"""In-place writes: they reach the memory they should, and never give a wrong gradient."""

import numpy as np
import pytest

import tinyres
import tinyres.nn.functional as F
from tinyres import no_grad, ones, tensor

WRITES = {  # on x = [[1, 2], [3, 4]]
    "x.zero_()": [[0, 0], [0, 0]],
    "x.data.fill_(7)": [[7, 7], [7, 7]],
    "x.detach().copy_(tensor([5, 6]))": [[5, 6], [5, 6]],
    "x.copy_(np.eye(2))": [[1, 0], [0, 1]],
    "x += 1": [[2, 3], [4, 5]],
    "x -= [1, 2]": [[0, 0], [2, 2]],
    "x *= tensor([2.0]).double()": [[2, 4], [6, 8]],
    "x /= 2": [[0.5, 1], [1.5, 2]],
    "x.add_(x, alpha=2)": [[3, 6], [9, 12]],
    "x.sub_(3, alpha=2)": [[-5, -4], [-3, -2]],
    "x.data -= 1": [[0, 1], [2, 3]],
    "x.data = ones(2, 2)": [[1, 1], [1, 1]],
    "x[0, 1] = 9": [[1, 9], [3, 4]],
    "x[x > 2] = 0": [[1, 2], [0, 0]],
    "x[1, [1, 0]] = tensor([7, 8])": [[1, 2], [8, 7]],
    "x[0] += 1": [[2, 3], [3, 4]],
    "x[0][1].zero_()": [[1, 0], [3, 4]],
    "x[tensor(1)].zero_()": [[1, 2], [0, 0]],
    "x.view(-1)[2] = 0": [[1, 2], [0, 4]],
    "x.T[0] = 0": [[0, 2], [0, 4]],
    "x.mT[0] = 0": [[0, 2], [0, 4]],
    "x[:, 1].view(1, 2).zero_()": [[1, 0], [3, 0]],
    "x.expand(1, 2, 2).zero_()": [[0, 0], [0, 0]],
    "x.contiguous().float().cpu().zero_()": [[0, 0], [0, 0]],
    "x.chunk(2)[1].zero_()": [[1, 2], [0, 0]],
}


def square_then(code):
    x = tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    loss = (x * x).sum()
    with no_grad():
        exec(code, {"x": x, "np": np, "tensor": tensor, "ones": ones, "F": F})
    return x, loss


@pytest.mark.parametrize("code", WRITES)
def test_a_write_arrives_and_makes_the_graph_stale(code):
    x, loss = square_then(code)
    assert (x.tolist(), x.dtype) == (WRITES[code], tinyres.float32)
    with pytest.raises(RuntimeError, match="'mul' used was overwritten"):
        loss.backward()


@pytest.mark.parametrize(
    "copy",
    [
        "x.clone()",
        "x[[0]]",
        "x.T.reshape(-1)",
        "x.T.contiguous()",
        "x.double()",
        "tensor(x)",
        "x.amax(0, keepdim=True)",
        "x[0, 0].sum()",
        "x[0, 0].max(0).values",
        "F.embedding(tensor(0), x)",
        "F.max_pool2d(x[None], 1)",
        "F.avg_pool2d(x[None], 1)",
    ],
)
def test_a_write_to_a_copy_disturbs_nothing(copy):
    x, loss = square_then(f"{copy}.zero_()")
    loss.backward()
    assert x.grad.tolist() == [[2, 4], [6, 8]]


@pytest.mark.parametrize("view", [lambda c: c, lambda c: c.expand(2, 2), lambda c: c[None].T])
def test_an_untracked_operand_is_watched_through_its_views(view):
    c = ones(2)
    loss = (ones(2, requires_grad=True) * view(c)).sum()
    c += 1
    with pytest.raises(RuntimeError, match="'mul'"):
        loss.backward()


def test_new_data_brings_its_own_count_of_writes():
    x, source = ones(2, requires_grad=True), ones(2)
    x.data = source
    loss = (x * x).sum()
    source.zero_()
    with pytest.raises(RuntimeError, match="'mul'"):
        loss.backward()


def test_an_output_is_watched_only_if_its_rule_reads_it():
    x = ones(1, requires_grad=True)
    read, unread = x.exp(), x * 2
    read.data.zero_()
    unread.data.zero_()
    unread.backward()
    assert x.grad.item() == 2
    with pytest.raises(RuntimeError, match="'exp'"):
        read.backward()


def test_second_derivatives_are_watched_too():
    x = ones(1, requires_grad=True)
    (slope,) = tinyres.autograd.grad(x.sin(), x, create_graph=True)
    x.data.zero_()
    with pytest.raises(RuntimeError, match="overwritten"):
        slope.backward()


def test_rules_keep_their_own_masks_indices_and_raw_arrays():
    x = tensor([1.0, 2.0], requires_grad=True)
    mask, index, raw = tensor([True, False]), tensor([0, 0]), np.float32([10, 20])
    values, position = x.max(0)
    picked = x[index] + x.gather(0, index) + F.embedding(index, x)
    loss = (x.where(mask, 0) + picked + x * raw).sum() + values
    mask.zero_(), index.fill_(1), raw.fill(0), position.zero_()
    loss.backward()
    assert x.grad.tolist() == [1 + 6 + 10, 20 + 1]


def test_amax_remembers_its_winner_when_its_result_is_overwritten():
    x = tensor([1.0, 2.0], requires_grad=True)
    largest = x.amax()
    largest.data.fill_(1)
    largest.backward()
    assert x.grad.tolist() == [0, 1]


def test_batch_norm_in_evaluation_survives_a_later_training_step():
    x, mean, variance = ones(2, 1, requires_grad=True), ones(1), ones(1)
    y = F.batch_norm(x, mean, variance, eps=3)
    F.batch_norm(tensor([[1.0], [9.0]]), mean, variance, training=True)
    y.sum().backward()
    assert x.grad.tolist() == [[0.5], [0.5]]


def test_augmented_assignment_with_gradients_writes_in_place_and_keeps_the_dtype():
    w = ones(2, requires_grad=True, dtype=tinyres.float64)
    total = start = tinyres.zeros(2)
    total += w
    total *= w
    total.sum().backward()
    assert (total.dtype, start.tolist(), w.grad.tolist()) == (tinyres.float32, [1, 1], [2, 2])


def test_augmented_assignment_under_no_grad_writes_in_place():
    h = same = ones(2, requires_grad=True) * 2
    with no_grad():
        h += h
    assert h is same
    assert h.tolist() == [4, 4]


def test_writes_keep_the_precision_of_the_target():
    precise, count = tinyres.zeros(1).double(), tensor([5], dtype=tinyres.uint8)
    precise += [0.1]
    count -= 1
    assert (precise.item(), count.item()) == (0.1, 4)


def test_from_numpy_shares_memory_and_tensor_copies():
    array = np.zeros(2)
    shared, also_shared, own = tinyres.from_numpy(array), tinyres.as_tensor(array), tensor(array)
    array += 1
    assert (shared.tolist(), also_shared.tolist(), own.tolist()) == ([1, 1], [1, 1], [0, 0])
