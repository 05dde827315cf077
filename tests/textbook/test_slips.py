"""A student's ordinary slip gives the right value, or an error that names its cause."""

import numpy as np
import pytest

from tinyres.textbook.collapse import mean_cosine
from tinyres.textbook.conv import conv2d
from tinyres.textbook.layers import SGD, Conv2d, Linear, Module, Parameter, Sequential
from tinyres.textbook.normalize import BatchNorm, LayerNorm
from tinyres.textbook.ops import cross_entropy, linear, relu
from tinyres.textbook.residual import Plain, Residual, fixup_, zero_last_layer_
from tinyres.textbook.tensor import Tensor


def ones(*shape):
    return Tensor(np.ones(shape))


def in_eval_mode(model):
    model.eval()
    return model


def step_by_hand():
    for weight in Linear(1, 1).parameters():
        weight -= 0.1 * weight.grad


def backward_after_a_step():
    model = Linear(1, 1)
    loss = model(ones(1, 1)).sum()
    loss.backward()
    SGD(model.parameters()).step()
    loss.backward()


def backward_after_the_next_batch():
    x = ones(1, 1)
    loss = Linear(1, 1)(x).sum()
    x.array[...] = 2
    loss.backward()


SLIPS = {
    "no batch axis": (lambda: linear(ones(2), ones(2, 2)), r"each row.*\(N, 2\), not \(2,\)"),
    "an axis too many": (lambda: Linear(2, 2)(ones(2, 2, 2)), r"\(N, 2\), not \(2, 2, 2\)"),
    "other features": (lambda: Linear(2, 2)(ones(4, 3)), r"\(N, 2\), not \(4, 3\)"),
    "a flat weight": (lambda: linear(ones(2, 2), ones(2)), r"weight.*\(out, in\)"),
    "a bare array": (lambda: Linear(2, 2)(np.ones((1, 2))), "must be a Tensor"),
    "one-hot labels": (lambda: cross_entropy(ones(1, 3), Tensor([[0, 1, 0]])), "one class number"),
    "one label for all": (lambda: cross_entropy(ones(4, 3), ones(1)), r"\(4,\), not \(1,\)"),
    "labels first": (lambda: cross_entropy(ones(4), ones(4, 3)), r"logits.*\(N, classes\)"),
    "labels in a list": (lambda: cross_entropy(ones(1, 3), [0]), "must be a Tensor, not a list"),
    "channels last": (lambda: Conv2d(3, 1, 1)(ones(1, 8, 8, 3)), r"\(N, 3, H, W\)"),
    "a kernel too large": (lambda: conv2d(ones(1, 1, 2, 2), ones(1, 1, 3, 3)), "does not fit"),
    "a norm of other width": (lambda: LayerNorm(4)(ones(3, 1)), r"\(3, 4\), not \(3, 1\)"),
    "a norm of one channel": (lambda: in_eval_mode(BatchNorm(1))(ones(3, 4)), r"\(N, 1\)"),
    "a norm of sequences": (lambda: in_eval_mode(BatchNorm(2))(ones(2, 2, 2)), r"\(N, 2, H, W\)"),
    "a narrow branch": (lambda: Residual(Linear(4, 1))(ones(3, 4)), "added to the skip"),
    "the cosine of images": (lambda: mean_cosine(ones(2, 2, 2, 2)), r"\(N, features\)"),
    "Fixup with no skips": (lambda: fixup_(Plain(Linear(1, 1))), "Residual blocks"),
    "no weights to zero": (lambda: zero_last_layer_(Residual(Sequential(relu))), "weights in its"),
    "no parameters": (lambda: SGD(Module().parameters()), "at least one Parameter"),
    "uphill": (lambda: SGD(Linear(1, 1).parameters(), -0.1), "negative"),
    "a Tensor for a weight": (lambda: setattr(Linear(1, 1), "bias", ones(1)), "stop learning"),
    "layers in a generator": (lambda: Plain(Linear(1, 1) for _ in "ab"), "make it a list"),
    "a step by hand": (step_by_hand, r"use x\.array"),
    "PyTorch's .data": (lambda: setattr(ones(1), "data", np.zeros(1)), r"use x\.array"),
    "NumPy on a Tensor": (lambda: np.argmax(Tensor([0, 1])), r"use x\.array"),
    "accuracy": (lambda: np.mean(np.ones(2) == ones(2)), r"use x\.array"),
    "Tensors in a Tensor": (lambda: Tensor([ones(), ones()]), r"use x\.array"),
    "an old loss": (backward_after_a_step, "changed since the forward pass"),
    "a reused input": (backward_after_the_next_batch, "changed since the forward pass"),
}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_is_named(slip):
    action, message = SLIPS[slip]
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        action()


def test_layers_are_found_in_any_nest_of_containers():
    a, b, c = (Linear(1, 1) for _ in range(3))
    model = Plain({"a": a, "more": [(b, relu), {c}]})
    assert model.parameters() == [p for layer in (a, b, c) for p in layer.parameters()]
    assert not in_eval_mode(model).branch["a"].training


def test_sgd_takes_a_generator_and_steps_a_repeated_weight_once():
    weight = Parameter(5)
    optimizer = SGD((weight for _ in range(2)), lr=1)
    weight.backward()
    optimizer.step()
    assert weight.array == 4


def test_a_bias_in_a_column_is_added_to_the_outputs():
    assert linear(ones(2, 1), ones(2, 1), Tensor([[1], [2]])).array.tolist() == [[2, 3], [2, 3]]


def test_axes_may_be_counted_from_the_end():
    x, grad = ones(2, 3, 4), np.arange(24).reshape(4, 2, 3)
    x.permute(-1, 0, -2).backward(grad)
    np.testing.assert_array_equal(x.grad, grad.transpose(1, 2, 0))
