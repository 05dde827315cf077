"""The workloads that DeZero can build. Its interface is its own, so they are written again."""

from collections.abc import Callable
from typing import Any

import numpy as np

NAMES = ("convnet", "resnet20", "mlp100")


def training_step(name: str, x: np.ndarray, y: np.ndarray) -> Callable[[], float]:
    np.int = int  # type: ignore[attr-defined]  # DeZero 0.0.13 predates this alias's removal
    import dezero
    import dezero.functions as F
    import dezero.layers as L

    model = dezero.Model()

    def layer(key: str, kind: Any, *args: Any, **options: Any) -> Any:
        if not hasattr(model, key):
            setattr(model, key, kind(*args, **options))
        return getattr(model, key)

    def convnet(h: Any) -> Any:
        for width in (16, 32):
            h = F.pooling(F.relu(layer(f"conv{width}", L.Conv2d, width, 3, pad=1)(h)), 2, 2)
        return F.relu(layer("hidden", L.Linear, 128)(F.flatten(h)))

    def conv_bn(key: str, h: Any, width: int, stride: int = 1) -> Any:
        conv = layer(f"conv{key}", L.Conv2d, width, 3, stride, pad=1, nobias=True)
        return layer(f"bn{key}", L.BatchNorm)(conv(h))

    def resnet20(h: Any) -> Any:
        h = F.relu(conv_bn("stem", h, 16))
        for index, width in enumerate([16] * 3 + [32] * 3 + [64] * 3):
            skip, stride = h, width // h.shape[1]
            if stride == 2:  # DeZero has no pad, so a constant 1×1 convolution adds the zeros
                skip = F.conv2d(h, np.eye(width, width // 2, dtype="f")[..., None, None], stride=2)
            h = F.relu(conv_bn(f"{index}a", h, width, stride))
            h = F.relu(skip + conv_bn(f"{index}b", h, width))
        return F.sum(h.reshape(len(h), 64, 64), axis=2) * np.float32(1 / 64)

    def mlp100(h: Any) -> Any:
        for index in range(100):
            h = h + layer(f"linear{index}", L.Linear, 64)(F.relu(h)) * np.float32(0.1)
        return h

    body = {"convnet": convnet, "resnet20": resnet20, "mlp100": mlp100}[name]
    optimizer = dezero.optimizers.MomentumSGD(1e-3, 0.9).setup(model)

    def step() -> float:
        model.cleargrads()
        loss = F.softmax_cross_entropy(layer("head", L.Linear, 10)(body(dezero.Variable(x))), y)
        loss.backward()
        optimizer.update()
        return float(loss.data)

    return step
