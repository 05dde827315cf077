"""A pickled layer holds the attributes that it had in its release. Here it gets the newer ones."""

import contextlib
from collections.abc import Callable
from typing import Any

State = dict[str, Any]


def _attention(old: State) -> State:
    width, unused = old["embed_dim"], "q_proj_weight k_proj_weight v_proj_weight bias_k bias_v"
    sizes = {"kdim": width, "vdim": width, "head_dim": width // old["num_heads"]}
    return sizes | dict.fromkeys(unused.split()) | {"add_zero_attn": False}


# For each class: the attributes that it has gained, from those that it had. A layer that is made
# by nn/settings.py needs no line, because its class holds the defaults.
_GAINED: dict[str, Callable[[State], State]] = {
    "Conv": lambda old: {"padding_mode": "zeros"},
    "Embedding": lambda old: (
        {"max_norm": None, "norm_type": 2.0}
        | dict.fromkeys(("scale_grad_by_freq", "sparse"), False)
    ),
    "LayerNorm": lambda old: {"elementwise_affine": old["affine"]},
    "ModuleList": lambda old: {"_names_in_order": [k for k in old if hasattr(old[k], "forward")]},
    "MultiheadAttention": _attention,
    "ReLU": lambda old: {"inplace": False},
    "TransformerEncoderLayer": lambda old: dict.fromkeys(
        ("dropout1", "dropout2"), old["residual_dropout"]
    ),
}


def restore(module: Any, state: State) -> None:
    """A Module's `__setstate__`."""
    vars(module).update(state)
    for cls in type(module).__mro__:
        if cls.__module__.startswith("tinyres.nn.") and cls.__name__ in _GAINED:
            with contextlib.suppress(KeyError):  # a subclass that builds itself gained nothing
                vars(module).update(_GAINED[cls.__name__](state) | state)
