"""Where an initializer starts to refuse, and what its very first call sets up."""

import pytest

import tinyres
from tinyres import nn


@pytest.mark.parametrize("side", [1, -1])
def test_trunc_normal_takes_a_tail_down_to_one_draw_in_a_thousand(side):
    def tail(sigmas):
        a, b = sorted(1 + side * 4 * distance for distance in (sigmas, 50))
        return nn.init.trunc_normal_(tinyres.empty(20), mean=1, std=4, a=a, b=b)

    assert (side * (tail(3.0) - 1) >= 12).all()  # 1.35 in a thousand
    with pytest.raises(ValueError, match="hardly ever"):
        tail(3.2)  # 0.69 in a thousand


def test_fixups_shifts_act_from_the_first_call():
    model = nn.init.fixup_(nn.Residual(nn.Sequential(nn.Linear(1, 1))))
    (layer,) = model.branch
    nn.init.ones_(layer.weight)
    nn.init.constant_(layer.shift, 3)
    assert layer(tinyres.ones(1)).item() == 4
