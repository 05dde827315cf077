"""A pickled layer holds the attributes that it had in its release. Here it gets the newer ones."""

import contextlib
from typing import Any

State = dict[str, Any]


def _attention(old: State) -> State:
    width, unused = old["embed_dim"], "q_proj_weight k_proj_weight v_proj_weight bias_k bias_v"
    sizes = {"kdim": width, "vdim": width, "head_dim": width // old["num_heads"]}
    return sizes | dict.fromkeys(unused.split()) | {"add_zero_attn": False}


# For each class: the attributes that it has gained, or how they follow from those that it had.
_GAINED: dict[str, Any] = {
    "AvgPool2d": {"ceil_mode": False, "count_include_pad": True, "divisor_override": None},
    "BCEWithLogitsLoss": {"pos_weight": None},
    "Conv": {"padding_mode": "zeros"},
    "Embedding": {"max_norm": None, "norm_type": 2.0, "scale_grad_by_freq": False, "sparse": False},
    "LayerNorm": lambda old: {"elementwise_affine": old["affine"]},
    "MaxPool2d": {"dilation": 1, "return_indices": False, "ceil_mode": False},
    "Numbered": lambda old: {"_names_in_order": [k for k in old if hasattr(old[k], "forward")]},
    "MultiheadAttention": _attention,
    "TransformerEncoderLayer": lambda old: {f"dropout{n}": old["residual_dropout"] for n in (1, 2)},
    "WeightedLoss": {"weight": None},
    **{name: {"inplace": False} for name in ("Dropout", "LeakyReLU", "ReLU")},
}


def restore(module: Any, state: State) -> None:
    """A Module's `__setstate__`."""
    vars(module).update(state)
    for cls in type(module).__mro__:
        if cls.__name__ in _GAINED and cls.__module__.startswith("tinyres."):
            gained = _GAINED[cls.__name__]
            with contextlib.suppress(KeyError):  # a subclass that builds itself gained nothing
                vars(module).update((gained(state) if callable(gained) else gained) | vars(module))
