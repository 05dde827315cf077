"""A result shares memory with its input exactly where PyTorch's does.

Otherwise a later write to one of them gives other numbers, in silence. The risk lies where a call
has nothing to do, so most settings here are those that change nothing.
"""

import copy
import warnings

import numpy as np
import pytest

import tinyres
from tests.extra.layer_cases import FUNCTIONS, LAYERS, build, call_of, evaluate
from tests.extra.test_layers import tensors_in
from tinyres import nn

# x is (2, 4, 4, 4), and s is (4, 4, 4), m (4, 4), v (4,) and o () of it. n is m as integers.
CALLS = """
    x.add(0); x.sub(0); x.div(1); x.div(1, rounding_mode="trunc"); n // 1; n % 9; x.fmod(9); +x
    x.square(); x.reciprocal(); x.rsqrt(); x.lerp(x, 0); x.addcmul(x, x, value=0)
    x.addcdiv(x, x, value=0); m.addmm(m, m, alpha=0); s.baddbmm(s, s, alpha=0)
    x.log1p(); x.expm1(); x.log2(); x.log10(); x.tan(); x.sinh(); x.cosh(); x.erf()
    x.asin(); x.acos(); x.atan(); x.atan2(x); n.floor(); n.ceil(); n.round(); n.trunc()
    x.clip(-9, 9); x.clamp_min(-9); x.clamp_max(9); x.nan_to_num(); n.nan_to_num()
    b.logical_and(b); b.logical_or(b); b.logical_xor(b); b.logical_not(); x.isinf(); x.isclose(x)
    x[:1].logsumexp(0); x[:1].cumsum(0); o.cumsum(0); n[:1].cumsum(0); x[:1].cumprod(0)
    x[:1].prod(0); o.prod(); n[:1].count_nonzero(0); x[:1].median(0); o.median()
    x[:1].sort(0); n.argsort(); n.nonzero(); x.bernoulli(); T.unique(v[:1])
    v.dot(v); m.mv(v); m.mm(m); s.bmm(s); v.outer(v); m[:1, :1].trace()
    m.t(); v.t(); o.t(); x.swapaxes(0, 1); x.movedim(0, 0); x.movedim(0, -1)
    x.broadcast_to(x.shape); v.expand_as(m); x.view_as(x); x.reshape_as(x); x.unflatten(1, (2, 2))
    x.select(1, 0); x.narrow(1, 0, 4); x.unbind(1); x.flip(0); x.flip(()); x[:1].flip(0); o.flip(0)
    x.roll(0, 0); x.roll(0); x.repeat(1, 1, 1, 1); o.repeat(()); x.tile(1); x.repeat_interleave(1)
    x.unfold(1, 4, 1); x.unfold(2, 2, 2); x.unfold(3, 2, 1)
    m.diagonal(); x.diagonal(1, -1, 1); m.diag(); v[:1].diag(); v[:1].diag_embed()
    m.tril(9); m.triu(-9); x.index_select(0, i); x.masked_select(b)
    x.index_add(0, i[:0], x[:0]); x.index_copy(0, i[:0], x[:0]); x.index_fill(0, i[:0], 1)
    v.scatter(0, i[:0], v); v.scatter_add(0, i[:0], v); v.take_along_dim(i, 0)
    x.type(x.dtype); x.type(T.FloatTensor); x.type_as(x); n.int(); n.byte(); b.bool()
    x.new(x); x.new_tensor(x); T.FloatTensor(x); T.Tensor(x); T.LongTensor(n)
    x.new_zeros(2); x.new_ones(2); x.new_empty(2); x.new_full((2,), 1); T.full_like(x, 1)
    T.FloatTensor(x.numpy()); T.Tensor(x.numpy()); x.new(x.numpy()); T.normal(x, 0.0)
    T.hstack([x]); T.vstack([x]); T.concat([x]); T.meshgrid(v, v); T.meshgrid(v)
    T.broadcast_tensors(x, v); T.diff(x, 0); T.cdist(m, m); T.bincount(i); T.var_mean(x[:1], 0)
    T.einsum("ij", m); T.einsum("ij->ji", m); T.einsum("ij->j", m[:1])
    T.einsum("ij,->ij", m, o); T.linalg.norm(o); T.linalg.vector_norm(o); T.std_mean(x[:1], 0)
    nn.Identity()(x); nn.Flatten()(x); nn.Flatten()(m); nn.Unflatten(1, (2, 2))(x)
    nn.PixelShuffle(1)(x); nn.PixelUnshuffle(1)(x); nn.PixelShuffle(2)(x[..., :1, :1])
    nn.PixelUnshuffle(4)(x); nn.Unfold(1)(x); nn.Unfold(4)(x); nn.Fold(2, 1)(s)
    nn.Upsample(4)(x); nn.Upsample(4, mode="nearest-exact")(x); nn.Upsample(4, mode="area")(x)
    nn.Upsample(4, mode="bilinear")(x); nn.Upsample(4, mode="bicubic")(x); nn.Upsample(4)(s)
    nn.UpsamplingNearest2d(4)(x); nn.UpsamplingBilinear2d(4)(x); nn.Upsample(4, mode="area")(s)
    nn.MaxPool2d(1)(x); nn.AvgPool2d(1)(x); nn.MaxPool1d(1)(s); nn.AvgPool1d(1)(s)
    nn.AdaptiveAvgPool2d(4)(x); nn.AdaptiveMaxPool2d(4)(x)
    nn.AdaptiveAvgPool2d(1)(x[..., :1, :1]); nn.AdaptiveMaxPool2d(4, True)(x)
    nn.AdaptiveAvgPool1d(4)(s); nn.AdaptiveMaxPool1d(4)(s)
    nn.MaxUnpool2d(1)(*nn.MaxPool2d(1, return_indices=True)(x))
    nn.ZeroPad2d(0)(x); nn.ZeroPad2d(-1)(x); nn.ConstantPad1d(0, 1)(s); nn.ReflectionPad2d(0)(x)
    nn.ReplicationPad2d(0)(x); nn.CircularPad2d(0)(x); nn.ReplicationPad1d(-1)(s)
    nn.Dropout(0)(x); nn.Dropout().eval()(x); nn.Dropout(1)(x); nn.Dropout(0.5, True)(x)
    nn.Dropout1d(0)(s); nn.Dropout1d().eval()(m); nn.Dropout1d(0.5, True)(s)
    nn.Dropout2d(0)(x); nn.Dropout2d().eval()(x); nn.Dropout2d(0.5, True)(x)
    nn.LeakyReLU(1)(x); nn.ReLU()(n); nn.Hardtanh(-9, 9)(x); nn.Softplus(1, -9)(x)
    nn.ReLU(True)(x); nn.LeakyReLU(inplace=True)(x); nn.ELU(inplace=True)(x); nn.SiLU(True)(x)
    nn.CELU(inplace=True)(x); nn.SELU(True)(x); nn.Mish(True)(x); nn.ReLU6(True)(x)
    nn.Hardtanh(inplace=True)(x); nn.Hardswish(True)(x); nn.Hardsigmoid(True)(x)
    nn.Sequential()(x); nn.DataParallel(nn.Identity())(x); nn.Parameter(x); copy.copy(x)
    nn.ParameterList([x])[0]; nn.ParameterDict({"a": x})["a"]
    nn.utils.parameters_to_vector([v]); rnn.pad_sequence([x]); rnn.pack_sequence([x]).data
    rnn.pack_padded_sequence(s, [4] * 4).data; nn.utils.weight_norm(holding(m)).weight_v
    rnn.pad_packed_sequence(rnn.PackedSequence(m, T.tensor([2, 2])))
    nn.utils.spectral_norm(holding(m)).weight_orig; holding(m).state_dict()["weight"]
    nn.utils.vector_to_parameters(v, [p := T.ones(2, 2)]) or p
    data.TensorDataset(x)[0]; data.Subset(x, [1])[0]; data.ConcatDataset([x])[0]
    data.default_collate([x]); tuple(next(iter(data.DataLoader(data.TensorDataset(x), 2))))
    D.Normal(x, 1).loc; D.Normal(0, x).stddev; D.Normal(v, m).mean; D.Bernoulli(x).probs
    D.Bernoulli(logits=x).logits; D.Categorical(x).probs; D.Categorical(logits=x).logits
    T.utils.checkpoint.checkpoint(nn.Identity(), x, use_reentrant=False)
"""
CALLS = [call.strip() for line in CALLS.strip().splitlines() for call in line.split(";")]


@pytest.fixture
def torch():
    with warnings.catch_warnings(action="ignore"):  # about such idle settings
        pytest.importorskip("torch.utils.checkpoint")
        yield pytest.importorskip("torch")


def sharing(outputs, inputs):
    """For each output: which inputs, and which earlier outputs, lie in its memory."""
    arrays = [tensor.detach().numpy() for tensor in (*inputs, *tensors_in(outputs))]
    places = range(len(inputs), len(arrays))
    return [[np.shares_memory(arrays[i], other) for other in arrays[:i]] for i in places]


def called(T, call, is_transposed):
    def holding(weight):
        layer = T.nn.Linear(4, 4)
        layer.weight = T.nn.Parameter(weight)
        return layer

    x = T.linspace(0.1, 0.9, 128).reshape(2, 4, 4, 4)
    x = x.mT if is_transposed else x
    names = {"x": x, "s": x[0], "m": x[0, 0], "v": x[0, 0, 0], "o": x[0, 0, 0, 0]}
    names |= {"n": (9 * x[0, 0]).long(), "b": x > 0, "i": T.arange(2), "holding": holding}
    names |= {"T": T, "nn": T.nn, "rnn": T.nn.utils.rnn, "data": T.utils.data, "copy": copy}
    return sharing(eval(call, names | {"D": T.distributions}), [names[key] for key in "xnbi"])


@pytest.mark.parametrize("call", CALLS)
def test_a_call_shares_memory_where_pytorch_s_does(call, torch):
    for is_transposed in (False, True):
        assert called(tinyres, call, is_transposed) == called(torch, call, is_transposed)


@pytest.mark.parametrize("case", [*LAYERS, *((None, *case) for case in FUNCTIONS)], ids=str)
def test_so_does_every_layer_and_function_at_work(case, torch):
    def found(T, training):
        layer = build(T, case[0] or "Identity()").double().train(training)
        inputs = call_of(*case[1:]).tensors(T)
        outputs = evaluate(T, case[1], inputs, m=layer)
        return sharing(outputs, [*inputs, *layer.parameters(), *layer.buffers()])

    for training in (True, False):
        assert found(tinyres, training) == found(torch, training)


@pytest.mark.parametrize("view", ["diagonal()", "diagonal(-1, 1, 0)", "unfold(1, 2, 2)"])
@pytest.mark.parametrize("write", ["view.add_(w[0])", "x.add_(w)", "view[0] = w[1]"])
def test_numbers_and_gradients_follow_a_write_to_a_view_or_to_its_source(view, write, torch):
    def found(T):
        w = T.arange(1.0, 5, requires_grad=True)
        x = w.outer(w + 1)
        names = {"x": x, "w": w, "view": eval(f"x.{view}")}
        exec(write, names)
        (x.sin().sum() + names["view"].square().sum()).backward()
        return [*x.flatten().tolist(), *names["view"].flatten().tolist(), *w.grad.tolist()]

    assert found(tinyres) == pytest.approx(found(torch), rel=1e-5)


def test_a_block_s_result_never_lies_in_its_input():
    x = tinyres.randn(2, 4, 4, 4)
    for layer in nn.ConvBlock(4), nn.Residual(nn.Identity(), scale=0), nn.ZeroPadShortcut(4):
        assert sharing(layer(x), [x]) == [[False]]
