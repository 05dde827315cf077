"""Some weights are never trained."""

from typing import Any

import tinyres
from tinyres import Tensor, nn, optim

from .kit import Net, Setup, adam, apply, convnet, digits, mlp, patient, sgd


@patient("untrained-parameters")
def head_missing_from_optimizer(sick: bool) -> Setup:
    body, head = mlp(64, 128, 128, after=nn.ReLU()), nn.Linear(128, 10)
    groups = [{"params": body.parameters(), "lr": 1e-5}, {"params": head.parameters(), "lr": 1e-2}]
    return Setup(nn.Sequential(body, head), *digits(), optim.AdamW(groups[:1] if sick else groups))


@patient("untrained-parameters")
def x_passed_on_in_place_of_out(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        out = m.first(x).relu()
        return m.head(m.second(x if sick else out).relu())

    model = Net(run, first=nn.Linear(64, 64), second=nn.Linear(64, 64), head=nn.Linear(64, 10))
    return Setup(model, *digits(), adam(model))


@patient("untrained-parameters")
def everything_frozen(sick: bool) -> Setup:
    model = mlp(64, 64, 10).requires_grad_(not sick)
    return Setup(model, *digits(), adam(model))


@patient("untrained-parameters")
def the_wrong_part_frozen(sick: bool) -> Setup:
    model = mlp(64, 64, 64, 10).requires_grad_(False)
    for name, p in model.named_parameters():
        p.requires_grad = name.endswith("bias") if sick else name.startswith("4.")
    return Setup(model, *digits(), adam(model, 1e-3 if sick else 1e-2))


@patient("untrained-parameters")
def optimizer_of_another_copy(sick: bool) -> Setup:
    model, other = mlp(64, 64, 10), mlp(64, 64, 10)
    return Setup(model, *digits(), adam(other if sick else model))


@patient("untrained-parameters")
def layer_kept_outside_the_model(sick: bool) -> Setup:
    hidden = nn.Linear(64, 64)
    model = nn.Sequential(
        apply(lambda x: hidden(x)) if sick else hidden, nn.ReLU(), nn.Linear(64, 10)
    )
    return Setup(model, *digits(), adam(model))


@patient("untrained-parameters")
def layer_made_in_forward(sick: bool) -> Setup:
    head = nn.Linear(64, 10)
    fresh = apply(lambda x: nn.Linear(64, 10)(x))
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), fresh if sick else head)
    return Setup(model, *digits(), adam(model))


@patient("untrained-parameters")
def layer_never_called(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        return m.head((m.first if sick else m.second)(m.first(x).relu()).relu())

    model = Net(run, first=nn.Linear(64, 64), second=nn.Linear(64, 64), head=nn.Linear(64, 10))
    return Setup(model, *digits(), adam(model))


@patient("untrained-parameters", held_out=True)
def head_replaced_after_the_optimizer(sick: bool) -> Setup:
    model = Net(lambda m, x: m.head(m.body(x).relu()), body=convnet(), head=nn.Linear(10, 1000))
    early = sgd(model)
    model.head = nn.Linear(10, 10)
    return Setup(model, *digits(1, 8, 8), early if sick else sgd(model))


@patient("untrained-parameters", held_out=True)
def weight_that_is_no_parameter(sick: bool) -> Setup:
    weight = tinyres.randn(64, 10) / 8
    weight = weight.requires_grad_() if sick else nn.Parameter(weight)
    model = Net(lambda m, x: m.first(x).relu() @ m.weight, first=nn.Linear(64, 64), weight=weight)
    return Setup(model, *digits(), adam(model))
