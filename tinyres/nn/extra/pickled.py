"""A pickled layer holds the attributes that it had in its release. Here it gets the newer ones."""

import contextlib
from collections.abc import Callable
from typing import Any

State = dict[str, Any]

# For each class: the attributes that it has gained, with the values under which it does as it did.
_GAINED: dict[str, State] = {
    "AvgPool2d": {"ceil_mode": False, "count_include_pad": True, "divisor_override": None},
    "BCEWithLogitsLoss": {"pos_weight": None},
    "Conv": {"padding_mode": "zeros"},
    "Embedding": {"max_norm": None, "norm_type": 2.0, "scale_grad_by_freq": False, "sparse": False},
    "MaxPool2d": {"dilation": 1, "return_indices": False, "ceil_mode": False},
    "MultiheadAttention": {"add_zero_attn": False, "bias_k": None, "bias_v": None}
    | {"q_proj_weight": None, "k_proj_weight": None, "v_proj_weight": None},
    "WeightedLoss": {"weight": None},
    **{name: {"inplace": False} for name in ("Dropout", "LeakyReLU", "ReLU")},
}
# And those that follow from the ones that it had.
_DERIVED: dict[str, Callable[[State], State]] = {
    "LayerNorm": lambda old: {"elementwise_affine": old["affine"]},
    "ModuleList": lambda old: {"_names_in_order": [k for k in old if hasattr(old[k], "forward")]},
    "MultiheadAttention": lambda old: (
        dict.fromkeys(("kdim", "vdim"), old["embed_dim"])
        | {"head_dim": old["embed_dim"] // old["num_heads"]}
    ),
    "TransformerEncoderLayer": lambda old: {f"dropout{n}": old["residual_dropout"] for n in (1, 2)},
}


def restore(module: Any, state: State) -> None:
    """A Module's `__setstate__`."""
    vars(module).update(state)
    for name in (c.__name__ for c in type(module).__mro__ if c.__module__.startswith("tinyres.")):
        vars(module).update(_GAINED.get(name, {}) | vars(module))
        with contextlib.suppress(KeyError):  # nothing follows, or a subclass builds itself
            vars(module).update(_DERIVED[name](state) | vars(module))
