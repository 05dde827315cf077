"""ResNet-18 against the same network written out in PyTorch's functions, straight from its keys."""

import numpy as np
import pytest

import tinyres
from tinyres import models, nn

torch = pytest.importorskip("torch")
load_file = pytest.importorskip("safetensors.torch").load_file
F = torch.nn.functional


def reference(weights, x, training):
    def conv_norm(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts), training)

    x = F.max_pool2d(conv_norm(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for at in (f"layer{stage}.{block}." for stage in (1, 2, 3, 4) for block in (0, 1)):
        stride = 2 if at in ("layer2.0.", "layer3.0.", "layer4.0.") else 1
        skip = x if stride == 1 else conv_norm(x, at + "downsample.0", at + "downsample.1", 2)
        x = conv_norm(x, at + "conv1", at + "bn1", stride).relu()
        x = (skip + conv_norm(x, at + "conv2", at + "bn2")).relu()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def differences(model, path, shape, dtype):
    """The relative error of the logits and of the input gradient."""
    x = tinyres.randn(shape, dtype=dtype, requires_grad=True)
    logits = model.to(dtype).requires_grad_(False)(x)
    upstream = tinyres.randn_like(logits)
    logits.backward(upstream)

    twin = torch.tensor(x.array, requires_grad=True)
    weights = {key: value.to(twin.dtype) for key, value in load_file(path).items()}
    expected = reference(weights, twin, model.training)
    expected.backward(torch.tensor(upstream.array))
    pairs = (logits.array, expected.detach().numpy()), (x.grad.array, twin.grad.numpy())
    return [float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in pairs]


def test_random_weights_give_pytorch_s_logits_and_input_gradient(tmp_path):
    model = models.ResNet18()
    for key, value in model.state_dict().items():
        if value.ndim == 1:
            nn.init.uniform_(value, *(0.5, 1.5) if key.endswith(("var", "weight")) else (-0.5, 0.5))
    tinyres.save(model.state_dict(), tmp_path / "weights")
    for training in (False, True):
        model.train(training)
        assert max(differences(model, tmp_path / "weights", (2, 3, 33, 20), tinyres.float64)) < 1e-9


@pytest.mark.pretrained
@pytest.mark.parametrize(
    ("dtype", "for_logits", "for_gradient"),
    # In float32, rounding can tip a ReLU or a pool the other way, which moves the gradient.
    [(tinyres.float64, 1e-12, 1e-12), (tinyres.float32, 1e-5, 1e-2)],
)
def test_published_weights_give_pytorch_s_logits_and_input_gradient(
    dtype, for_logits, for_gradient
):
    hub = pytest.importorskip("huggingface_hub")
    path = hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    model = models.ResNet18().eval()
    model.load_state_dict(tinyres.load(path))
    logits, gradient = differences(model, path, (2, 3, 224, 224), dtype)
    print(f"{dtype}: logits differ by {logits:.1e}, the input gradient by {gradient:.1e}")
    assert logits < for_logits and gradient < for_gradient
