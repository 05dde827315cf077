"""The functions and layers in extra/, as text that runs under either library.

A case is an expression in the tracked tensors x, y and z, followed by their shapes. A layer's case
starts with the layer, which its expression calls m.
"""

import numpy as np

from tests.support.op_cases import Call, fixed

IMAGES, LINES, LOGITS = (2, 4, 7, 6), (2, 4, 9), (5, 3)

FUNCTIONS = [
    *((f"{name}(4 * x)", (3, 8)) for name in ("silu", "mish", "hardswish", "hardsigmoid", "relu6")),
    *((f"{name}(x)", (3, 4)) for name in ("selu", "logsigmoid", "softsign", "glu", "elu")),
    ("hardtanh(x, -0.3, 0.5)", (9,)),
    ("elu(x, 0.5)", ()),
    ("celu(x, 0.5)", (9,)),
    ("softplus(x, 3, 2)", (9,)),
    ("prelu(x, y)", LINES, (4,)),
    ("prelu(x, y)", (5,), (1,)),
    ("dropout1d(x, 0.5, False)", LINES),
    ("dropout2d(x, 1.0)", IMAGES),
    ("conv1d(x, y, z, 2, 1, 2, 2)", LINES, (6, 2, 3), (6,)),
    ("conv1d(x, y, padding='same')", (4, 9), (2, 4, 3)),
    ("conv_transpose1d(x, y, z, 3, 1, 2, 2)", LINES, (4, 3, 2), (6,)),
    ("conv_transpose2d(x, y, z, (2, 3), (1, 0), (1, 2), 2, (1, 2))", IMAGES, (4, 1, 3, 2), (2,)),
    ("conv_transpose2d(x, y, output_padding=2, dilation=3)", (2, 3, 2), (2, 3, 2, 2)),
    ("conv_transpose2d(x, y, stride=2, padding=1)", (48, 2, 3, 3), (2, 3, 4, 4)),
    ("unfold(x, (2, 3), 2, 1, (1, 2))", IMAGES),
    ("fold(x, (4, 5), (2, 3), (2, 1), 1, (1, 2))", (2, 12, 12)),
    ("embedding(labels(3, 2, 4), x, scale_grad_by_freq=False)", (3, 2)),
    ("one_hot(labels(3, 5), 3) * x", LOGITS),
    *(
        (f"{name}(x, labels(3, 5, 2), fixed([0.5, 2, 1]), ignore_index=1, {options})", (5, 3, 2))
        for name in ("cross_entropy", "nll_loss")
        for options in ("", "reduction='none'", "reduction='sum'")
    ),
    ("cross_entropy(x, labels(3, 5), fixed([0.5, 2, 1]), label_smoothing=0.2)", LOGITS),
    ("cross_entropy(x, y.softmax(1), fixed([0.5, 2, 1]), label_smoothing=0.2)", LOGITS, LOGITS),
    ("cross_entropy(x, y.sigmoid(), label_smoothing=0.2)", LOGITS, LOGITS),
    ("binary_cross_entropy(x.sigmoid(), fixed([0, 1, 0.3]), fixed([0.5, 2, 1]))", (3,)),
    ("binary_cross_entropy_with_logits(x, y.sigmoid(), fixed([[2.0]] * 5))", LOGITS, LOGITS),
    ("binary_cross_entropy_with_logits(x, y.sigmoid(), pos_weight=fixed([2.0]))", (4,), (4,)),
    ("l1_loss(x, y)", (3,), (3,)),
    ("huber_loss(x, y, 'none', 0.7)", LOGITS, LOGITS),
    *((f"smooth_l1_loss(x, y, beta={beta})", LOGITS, LOGITS) for beta in (0.0, 1.5)),
    ("kl_div(x, y.softmax(1), reduction='batchmean')", LOGITS, LOGITS),
    ("kl_div(x, y, reduction='sum', log_target=True)", LOGITS, LOGITS),
    ("instance_norm(x, weight=y, bias=z)", IMAGES, (4,), (4,)),
    ("rms_norm(x, (4, 9), y)", LINES, (4, 9)),
    ("local_response_norm(x, 2, 0.5)", IMAGES),
    ("normalize(x, 3, -1)", LINES),
    ("cosine_similarity(x, y)", LINES, (4, 1)),
    ("pairwise_distance(x, y)", LOGITS, LOGITS),
    *(
        (f"pad(x, {amounts}, {mode!r})", IMAGES)
        for mode in ("reflect", "replicate", "circular")
        for amounts in ((1, 4, 2, 0), (-1, 2, 3, -2))
    ),
    ("pad(x, (3, -1), 'reflect')", (1, 2, 4)),  # it copies what it then crops
    ("max_pool2d(x, 3, 2, ceil_mode=True)", IMAGES),
    ("max_pool2d(x, (2, 3), 2, 1, (2, 1), True)", (4, 7, 6)),
    ("max_pool1d(x, 2, 3, 1, 2, True)", LINES),
    ("max_unpool2d(*max_pool2d(x, 2, return_indices=True), 2, output_size=(7, 6))", IMAGES),
    ("avg_pool2d(x, 3, 2, 1, True)", IMAGES),
    ("avg_pool2d(x, 3, 2, 1, True, False)", IMAGES),
    ("avg_pool2d(x, 2, divisor_override=3)", IMAGES),
    ("avg_pool1d(x, 2, 2, 1, True)", LINES),
    ("adaptive_avg_pool2d(x, (None, 4))", IMAGES),
    ("adaptive_avg_pool2d(x, (7, 2))", IMAGES),
    ("adaptive_avg_pool1d(x, 4)", (4, 9)),
    ("stack(adaptive_max_pool2d(x, (3, 4), True))", IMAGES),
    ("stack(adaptive_max_pool1d(x, 2, True))", LINES),
    *(
        (f"interpolate(x, {size}, mode={mode!r}{corners})", IMAGES)
        for size in ("(5, 11)", "scale_factor=1.7", "scale_factor=2")
        for mode, corners in (
            *((mode, "") for mode in ("nearest", "nearest-exact", "area", "bilinear", "bicubic")),
            *((mode, ", align_corners=True") for mode in ("bilinear", "bicubic")),
        )
    ),
    ("interpolate(x, scale_factor=0.6, mode='linear', recompute_scale_factor=True)", LINES),
    ("interpolate(x, 1, mode='bilinear', align_corners=True)", IMAGES),
    ("pixel_shuffle(x, 2)", IMAGES),
    ("pixel_unshuffle(x, 2)", (3, 4, 6)),
    ("softmax(x) + log_softmax(x)", LINES),
    ("scaled_dot_product_attention(x, y, z, enable_gqa=True)", (4, 3, 2), (2, 5, 2), (2, 5, 3)),
]

PACKED = "rnn.pack_padded_sequence(x, [2, 5, 3], enforce_sorted=False)"
LAYERS = [
    *(
        (f"{name}()", "m(3 * x)", (3, 4))
        for name in """CELU ELU GLU Hardsigmoid Hardswish Hardtanh LogSigmoid LogSoftmax Mish PReLU
            ReLU6 SELU SiLU Softmax Softplus Softsign""".split()  # noqa: SIM905
    ),
    *(
        (f"{kind}{ndim}d({settings})", "m(x)", shape)
        for ndim, shape in ((1, LINES), (2, IMAGES))
        for kind, settings in (
            *((kind, "2") for kind in ("CircularPad", "ReflectionPad", "ReplicationPad")),
            ("ZeroPad", (1, 2) * ndim),
            ("ConstantPad", "1, 0.5"),
            ("AdaptiveAvgPool", "3"),
            ("AdaptiveMaxPool", "3, True"),
            ("AvgPool", "3, 2, 1, True, False"),
            ("MaxPool", "3, 2, 1, 2, True, True"),
            ("Dropout", "0.0"),
            ("InstanceNorm", "4"),
            ("InstanceNorm", "4, 0.1, 0.3, affine=True, track_running_stats=True"),
            ("BatchNorm", "4, bias=False"),
            ("Conv", "4, 6, 3, 2, 1, 1, 2, padding_mode='reflect'"),
            ("Conv", "4, 2, 2, padding='same', dilation=3, padding_mode='circular'"),
            ("ConvTranspose", "4, 6, 3, 2, 1, 1, 2"),
        )
    ),
    ("InstanceNorm2d(2, affine=True)", "m(x)", (2, 3, 3)),
    ("GroupNorm(2, 4, bias=False)", "m(x)", IMAGES),
    ("RMSNorm(9)", "m(x)", LINES),
    ("PReLU(4, 0.1)", "m(x)", LINES),
    ("LocalResponseNorm(3)", "m(x)", IMAGES),
    ("MaxUnpool2d(2)", "m(*max_pool2d(x, 2, return_indices=True))", IMAGES),
    ("PixelShuffle(2)", "m(x)", IMAGES),
    ("PixelUnshuffle(3)", "m(x)", (1, 6, 3)),
    ("Unflatten(-1, (3, -1))", "m(x)", LINES),
    ("Fold(3, 2)", "m(x)", (8, 4)),
    ("Unfold(2, stride=2)", "m(x)", IMAGES),
    ("Upsample(scale_factor=2, mode='bilinear', align_corners=True)", "m(x)", IMAGES),
    ("UpsamplingBilinear2d(9)", "m(x)", IMAGES),
    ("UpsamplingNearest2d(scale_factor=3)", "m(x)", IMAGES),
    ("Embedding(3, 4, 0, 1.0, scale_grad_by_freq=True)", "m(labels(3, 2, 5)) * x", (4,)),
    *(
        (layer, "m(x, y)", LOGITS, LOGITS)
        for layer in (
            *("CosineSimilarity()", "PairwiseDistance()", "HuberLoss(delta=0.5)"),
            *("L1Loss(reduction='none')", "MSELoss(reduction='sum')", "SmoothL1Loss()"),
            "KLDivLoss(reduction='batchmean', log_target=True)",
        )
    ),
    ("BCELoss(T.arange(3.0))", "m(x.sigmoid(), y.sigmoid())", LOGITS, LOGITS),
    ("BCEWithLogitsLoss(pos_weight=T.arange(3.0))", "m(x, y.sigmoid())", LOGITS, LOGITS),
    ("CrossEntropyLoss(T.arange(1.0, 4))", "m(x, labels(3, 5))", LOGITS),
    ("NLLLoss(T.arange(1.0, 4))", "m(x, labels(3, 5))", LOGITS),
    ("RNNCell(3, 2, False, 'relu')", "m(x, y)", LOGITS, (5, 2)),
    ("GRUCell(3, 2)", "m(x)", (3,)),
    ("LSTMCell(3, 2)", "m(x, (y, z))", LOGITS, (5, 2), (5, 2)),
    ("RNN(9, 3, 2, 'relu', False, True)", "m(x, y)", LINES, (2, 2, 3)),
    ("RNN(3, 2, bidirectional=True)", "m(x)", LOGITS),
    ("GRU(9, 3, 2, dropout=1.0, bidirectional=True)", "m(x, y)", LINES, (4, 4, 3)),
    ("LSTM(9, 3, 2, batch_first=True, bidirectional=True)", "m(x)", LINES),
    ("LSTM(3, 4, 2, proj_size=2)", "m(x, (y, z))", LOGITS, (2, 2), (2, 4)),
    ("GRU(2, 3, 2, bidirectional=True)", f"m({PACKED}, y)", (6, 3, 2), (4, 3, 3)),
    ("LSTM(2, 3)", f"rnn.pad_packed_sequence(m({PACKED})[0], True, 7.0)", (6, 3, 2)),
    ("RNN(3, 2)", "m(rnn.pack_sequence([x, y])), rnn.pad_sequence([y, x], True)", LOGITS, (2, 3)),
    ("MultiheadAttention(4, 2, kdim=3, vdim=5)", "m(x, y, z)", (3, 2, 4), (5, 2, 3), (5, 2, 5)),
    ("MultiheadAttention(4, 2, 0.0, True, True, True)", "m(x, x, x, attn_mask=y)", (3, 4), (3, 3)),
    ("TransformerDecoderLayer(4, 2, 3, 0.0, 'gelu', norm_first=True)", "m(x, y)", (3, 4), (5, 4)),
    (
        "TransformerDecoder(TransformerDecoderLayer(4, 2, 3, 0.0, bias=False), 2)",
        "m(x, y, None, z, memory_key_padding_mask=fixed([[0, 0, -np.inf]] * 2))",
        *((5, 2, 4), (3, 2, 4), (5, 3)),
    ),
    (
        "Transformer(4, 2, 1, 2, 3, 0.0, batch_first=True)",
        "m(x, y, tgt_mask=m.generate_square_subsequent_mask(3).to(x))",
        *((2, 5, 4), (2, 3, 4)),
    ),
    ("ParameterList([T.ones(3), T.ones(1)])", "m[0] * x + m[-1] * len(m[1:])", (3,)),
    ("ParameterDict({'b': T.ones(3), 'a': T.ones(1)})", "m['a'] * x + m['b']", (3,)),
    ("DataParallel(Linear(3, 2))", "m(x)", LOGITS),
    ("utils.weight_norm(Conv1d(4, 2, 3))", "m(x)", LINES),
    ("utils.weight_norm(Linear(3, 2), dim=None)", "m(x)", LOGITS),
    ("utils.remove_weight_norm(utils.weight_norm(Linear(3, 2), dim=1))", "m(x)", LOGITS),
    ("utils.spectral_norm(Linear(3, 2))", "m(x) + m(2 * x)", LOGITS),
    ("utils.spectral_norm(ConvTranspose2d(4, 2, 3), n_power_iterations=2)", "m(x)", IMAGES),
]


def evaluate(T, expression, tensors, **more):
    def labels(classes, *shape):
        return fixed(T, np.random.default_rng(1).integers(classes, size=shape), tensors[0])

    names = {name: getattr(T.nn.functional, name) for name in dir(T.nn.functional)}
    names |= {"labels": labels, "fixed": lambda values: fixed(T, values, tensors[0]), "np": np}
    names |= {"rnn": T.nn.utils.rnn, "stack": T.stack}
    return eval(expression, names | dict(zip("xyz", tensors, strict=False)) | more)


def call_of(expression, *shapes):
    arrays = [np.random.default_rng(seed).standard_normal(each) for seed, each in enumerate(shapes)]
    layouts = ["contiguous"] * len(arrays)
    return Call(
        lambda T, *tensors: evaluate(T, expression, tensors), arrays, layouts, 0, expression
    )


def build(T, layer):
    return eval(layer, {name: getattr(T.nn, name) for name in dir(T.nn)} | {"T": T})
