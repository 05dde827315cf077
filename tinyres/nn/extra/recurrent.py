"""RNN, GRU and LSTM, and their cells. The formulas are in cells.py."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ...core import Tensor, check_axes, check_choice, check_range, check_sizes
from ...core.modes import mode
from ...ops.combine import cat, stack
from .. import functional as F
from ..initializers import uniform_
from ..layers import new_parameter
from ..module import Module
from ..utils.rnn import PackedSequence
from .cells import State, WholeLSTM, gru_step, lstm_step, over_time, relu_step, scan, tanh_step

_STEPS: Any = {"RNN_TANH": tanh_step, "RNN_RELU": relu_step, "GRU": gru_step, "LSTM": lstm_step}
_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


class _Recurrent(Module):
    """Holds sets of weights, each with a suffix: "" in a cell, "_l0" or "_l1_reverse" in layers."""

    mode: str
    proj_size = 0

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        check_sizes(input_size=input_size, hidden_size=hidden_size)
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def _add_weights(self, suffix: str, input_size: int, placement: dict[str, Any]) -> None:
        gates = _GATES[self.mode] * self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {"weight_ih": (gates, input_size)}
        shapes["weight_hh"] = (gates, self.proj_size or self.hidden_size)
        if self.bias:
            shapes["bias_ih"] = shapes["bias_hh"] = (gates,)
        if self.proj_size:
            shapes["weight_hr"] = (self.proj_size, self.hidden_size)
        for name, shape in shapes.items():
            setattr(self, name + suffix, new_parameter(*shape, **placement))

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            uniform_(parameter, -bound, bound)

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return F.linear(x, getattr(self, f"weight_{name}"), getattr(self, f"bias_{name}", None))

    def _step(self, suffix: str, from_input: Tensor, *state: Tensor) -> State:
        h, *rest = _STEPS[self.mode](from_input, self._linear(state[0], "hh" + suffix), *state)
        return (self._linear(h, "hr" + suffix) if self.proj_size else h, *rest)

    def _first_state(self, hx: Any, x: Tensor, *leading: int) -> State:
        """The caller's state, checked, or zeros. Each part has the shape (*leading, width)."""
        shapes = [(*leading, self.proj_size or self.hidden_size)]
        if self.mode == "LSTM":
            shapes.append((*leading, self.hidden_size))
        if hx is None:
            return tuple(x.new_zeros(shape) for shape in shapes)
        state = (hx,) if isinstance(hx, Tensor) else tuple(hx)
        if (given := [part.shape for part in state]) != shapes:
            wanted, got = (" and ".join(map(str, each)) for each in (shapes, given))
            raise ValueError(f"{type(self).__name__} needs a state of shape {wanted}, not {got}")
        return state

    def _as_returned(self, state: State) -> Any:
        return state if self.mode == "LSTM" else state[0]


class RNNCellBase(_Recurrent):
    """One step: input (N, input_size) and state (N, hidden_size) give the next state."""

    bias_ih = bias_hh = None  # in a cell without biases

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, **placement: Any
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size, placement)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        check_axes("a cell", input, "[batch], features")
        state = self._first_state(hx, input, *input.shape[:-1])
        return self._as_returned(self._step("", self._linear(input, "ih"), *state))


class _Ungated(_Recurrent):
    """It takes one more argument, the fourth: `nonlinearity`, which is "tanh" or "relu"."""

    def __init__(self, *args: Any, **options: Any) -> None:
        self.nonlinearity = args[3] if len(args) > 3 else options.pop("nonlinearity", "tanh")
        check_choice("nonlinearity", self.nonlinearity, ("tanh", "relu"))
        self.mode = f"RNN_{self.nonlinearity.upper()}"
        super().__init__(*args[:3], *args[4:], **options)


class RNNCell(_Ungated, RNNCellBase):
    """RNNCell(input_size, hidden_size, bias=True, nonlinearity="tanh")"""


class GRUCell(RNNCellBase):
    mode = "GRU"


class LSTMCell(RNNCellBase):
    mode = "LSTM"


class RNNBase(_Recurrent):
    """Takes (T, N, input_size), (N, T, …) with `batch_first`, (T, …) or a PackedSequence.

    Returns the top layer's h at every time, and each layer's last state, (layers·directions, N, …).
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        **placement: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        check_sizes(num_layers=num_layers)
        check_range("dropout", dropout, 0, 1)
        if proj_size and not (self.mode == "LSTM" and 0 < proj_size < hidden_size):
            raise ValueError("proj_size is for an LSTM, and must be below its hidden_size")
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, dropout
        self.bidirectional, self.proj_size = bidirectional, proj_size
        for layer in range(num_layers):
            suffixes = self._suffixes(layer)
            width = len(suffixes) * (proj_size or hidden_size) if layer else input_size
            for suffix in suffixes:
                self._add_weights(suffix, width, placement)
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    def flatten_parameters(self) -> None:
        """In PyTorch this arranges memory for cuDNN. Here there is nothing to arrange."""

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        count = self.num_layers * len(self._suffixes(0))
        if isinstance(input, PackedSequence):
            sizes = input.batch_sizes.tolist()
            state = self._first_state(hx, input.data, count, sizes[0])
            rows, state = self._run(input.data, sizes, _reorder(state, input.sorted_indices))
            state = _reorder(state, input.unsorted_indices)
            return input._replace(data=rows), self._as_returned(state)
        if input.ndim not in (2, 3) or 0 in input.shape:
            raise ValueError(f"{type(self).__name__} takes sequences of vectors, not {input.shape}")
        swap = self.batch_first and input.ndim == 3
        x = input.transpose(0, 1) if swap else input
        batch = x.shape[1:-1]  # (N,), or () for one sequence
        state = self._first_state(hx, x, count, *batch)
        state = tuple(part.reshape(count, -1, part.shape[-1]) for part in state)
        rows, state = self._run(x.flatten(0, -2), [math.prod(batch)] * len(x), state)
        output = rows.reshape(len(x), *batch, -1)
        state = tuple(part.reshape(count, *batch, -1) for part in state)
        return output.transpose(0, 1) if swap else output, self._as_returned(state)

    def _run(self, rows: Tensor, batch_sizes: list[int], first: State) -> tuple[Tensor, State]:
        last: list[State] = []
        for layer in range(self.num_layers):
            if layer:
                rows = F.dropout(rows, self.dropout, self.training)
            outputs = []
            for suffix in self._suffixes(layer):
                start = tuple(part[len(last)] for part in first)
                order = -1 if suffix.endswith("reverse") else 1
                output, state = scan(*self._prepared(rows, suffix), batch_sizes, start, order)
                outputs.append(output)
                last.append(state)
            rows = cat(outputs, -1) if self.bidirectional else output
        return rows, tuple(stack(parts) for parts in zip(*last, strict=True))

    def _prepared(self, rows: Tensor, suffix: str) -> tuple[Callable[..., State], Tensor]:
        """What runs through time, and the input's share of every step."""
        # The diagnostics measure every gate. A run that they only watch must not differ by a digit.
        is_examined = mode.observer is not None and not getattr(mode.watcher, "is_passive", False)
        shares = self._linear(rows, "ih" + suffix)
        if self.mode != "LSTM" or self.proj_size or is_examined:
            return partial(over_time, partial(self._step, suffix)), shares
        weight, bias = (getattr(self, f"{name}_hh{suffix}", None) for name in ("weight", "bias"))
        shares = shares if bias is None else shares + bias
        return lambda a, *state: WholeLSTM.apply(a, weight, *state), shares


def _reorder(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple(part[:, order] for part in state)


class RNN(_Ungated, RNNBase):
    """RNN(input_size, hidden_size, num_layers=1, nonlinearity="tanh"), then RNNBase's arguments."""


class GRU(RNNBase):
    mode = "GRU"


class LSTM(RNNBase):
    mode = "LSTM"
