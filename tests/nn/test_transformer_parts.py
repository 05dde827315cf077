"""The parts of an encoder layer that PyTorch's users replace."""

import tinyres
from tinyres import nn


def test_a_subclass_s_branches_are_the_ones_that_run():
    class Constant(nn.TransformerEncoderLayer):
        def _sa_block(self, x, attn_mask, key_padding_mask, is_causal=False):
            return 0 * x + 1

        def _ff_block(self, x):
            return 0 * x + 2

    x = tinyres.randn(3, 2, 8)
    assert tinyres.allclose(Constant(8, 2, 8, norm_first=True)(x), x + 3, atol=1e-6)


def test_each_branch_ends_in_its_own_dropout():
    layer, x = nn.TransformerEncoderLayer(8, 2, 8, 0, norm_first=True), tinyres.randn(3, 2, 8)
    layer.dropout1 = nn.Dropout(1)
    assert not tinyres.equal(layer(x), x)
    layer.dropout2 = nn.Dropout(1)
    assert tinyres.equal(layer(x), x)
