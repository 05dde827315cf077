"""What a script gets for `import torch`."""

import os
import pickle
import struct

import numpy as np
import pytest

import tinyres
from tinyres.core import backend

MODEL = """\
import torch
from torch import nn
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
optimizer = torch.optim.Adam(model.parameters(), 0.03)
"""
# Each line is true in PyTorch 2.13.
SPELLINGS = """\
import torch, torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.autograd.function import Function
from torch.distributions import Beta
from torch.distributions.normal import Normal
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.loss import _Loss
from torch.nn.modules.utils import _pair
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import StepLR, _LRScheduler
from torch.optim.optimizer import Optimizer, required
from torch.utils.data.sampler import SubsetRandomSampler
import torch.distributed, torch.hub, torch.multiprocessing, torch.utils.model_zoo
x, zero = torch.ones(2, 3), torch.zeros(2, 3)
assert torch.__version__ >= "2.4" and torch.__version__ >= (2, 0) and torch.__version__ < "10"
assert torch.__version__ > "2.9.1" and not torch.__version__ <= (1, 13)
assert torch.__version__.startswith("2.")
torch.use_deterministic_algorithms(False, warn_only=True)
assert Variable(x, requires_grad=True).requires_grad and isinstance(x, Variable)
assert (x.nelement(), x.ndimension(), x.ravel().shape) == (6, 2, (6,))
assert torch.concatenate([x, x]).shape == (4, 3) and torch.swapdims(x, 0, 1).shape == (3, 2)
assert nn.init.constant(torch.ones(1), 3) == 3 and nn.init.kaiming_normal(x.clone()).std() > 0
assert nn.init._calculate_fan_in_and_fan_out(x) == (3, 2) and _pair(3) == (3, 3)
assert F.upsample(x[None], scale_factor=2).shape == (1, 2, 6)
assert F.mse_loss(x, zero, size_average=False) == nn.L1Loss(size_average=False)(x, zero) == 6
assert F.mse_loss(x, zero, size_average=True) == 1
assert nn.BCELoss(reduce=False)(x, x).shape == F.l1_loss(x, x, reduce=False).shape == (2, 3)
assert nn.CrossEntropyLoss(size_average=False).reduction == "sum"
assert isinstance(nn.BatchNorm2d(1), _BatchNorm) and isinstance(nn.MSELoss(), _Loss)
assert nn.modules.batchnorm._BatchNorm is _BatchNorm and nn.parameter.Parameter is nn.Parameter
assert nn.modules.module.Module is nn.Module and torch.utils.data.dataset.Subset
optimizer = torch.optim.SGD([weight := nn.Parameter(x)], 1.0)
schedule, rates = StepLR(optimizer, 2, 0.5), []
for epoch in (0, 1, 2, 2, 4, None, None):
    schedule.step(epoch)
    rates.append(optimizer.param_groups[0]["lr"])
assert rates == [1, 1, 0.5, 0.5, 0.25, 0.25, 0.125]
weight.sum().backward()
assert abs(nn.utils.clip_grad_norm([weight], 1) - 6**0.5) < 1e-6
"""


def test_old_spellings_work_in_a_script_and_only_there(run):
    run(SPELLINGS)
    assert not hasattr(tinyres.Tensor, "nelement")
    with pytest.raises(TypeError, match="size_average"):
        tinyres.nn.MSELoss(size_average=False)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
def test_pytorch_takes_those_spellings_too():
    pytest.importorskip("torch")
    exec(SPELLINGS, {})


@pytest.mark.parametrize(
    "text, message",
    [
        ("import timm\ntimm.create_model('vit')", "line 2: .* copy the model's class"),
        ("from transformers import Auto\nAuto.load()", "no transformers.Auto.load: copy"),
        ("from torchvision.datasets import SVHN\nSVHN('.')", "use MNIST, Fashion"),
        ("from torch.nn import LazyLinear\nLazyLinear(3)", "leave out Lazy"),
        (f"{MODEL}torch.optim.lr_scheduler.StepLR(optimizer, 1).step(0.3)", "jump to epoch 0.3"),
    ],
)
def test_an_error_says_where_and_what_to_do(run, text, message):
    with pytest.raises(ValueError, match=message):
        run(text)


def test_what_is_said_to_a_gpu_or_a_window_is_harmless(run, monkeypatch):
    monkeypatch.setattr(backend, "cupy_with_gpu", lambda: None)  # there is one, but not for them
    names = run(f"""\
        exec({MODEL!r})
        assert not torch.cuda.is_available() and torch.cuda.device_count() == 0
        assert torch.cuda.get_device_name(0) == "CPU"
        import matplotlib
        matplotlib.use("TkAgg")
        assert matplotlib.get_backend() == "agg"
        model.cuda()
        x = torch.ones(2, 4, device=torch.device("cuda", 0)).cuda()
        scaler, before = torch.cuda.amp.GradScaler(), model(x).sum().item()
        with torch.autocast("cuda", dtype=torch.float16):
            loss = model(x).sum()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer), scaler.step(optimizer), scaler.update()
        torch.save([scaler.state_dict(), scaler], "scaler.pt"), torch.load("scaler.pt")
        after = model(x).sum().item()
        from torch.utils.tensorboard import SummaryWriter
        from torchvision.utils import make_grid, save_image
        SummaryWriter("runs").add_scalar("loss", 1), save_image(x, "x.png")
        grid = make_grid(torch.arange(1.0, 4).view(3, 1, 1, 1), nrow=2, padding=1)
        assert not hasattr(torch, "xpu")
    """)
    assert names["after"] < names["before"] and names["x"].device == "cpu"
    assert tinyres.device("cuda") == "cuda" and tinyres.cuda.is_available()
    assert names["grid"][:, 1::2, 1::2].tolist() == [[[1, 2], [3, 0]]] * 3
    assert names["grid"].shape == (3, 5, 5) and names["grid"].sum() == 18


def test_with_the_gpu_its_queries_answer(run, cuda):
    text = """
        import torch
        from torch import cuda
        assert cuda.is_available() and cuda.get_device_name(cuda.current_device()) != "CPU"
        cuda.set_device(0)
        card = cuda.get_device_properties(0)
        assert (card.major, card.minor) == cuda.get_device_capability() and card.total_memory >= 0
        x = torch.ones(1000).cuda()
        assert 4000 <= cuda.memory_allocated(0) <= cuda.memory_reserved(0)
        assert cuda.max_memory_allocated() >= 4000 and not cuda.is_bf16_supported()
    """
    assert run(text, device=cuda)["x"].device == "cuda"
    assert not run("import torch\nseen = torch.cuda.is_available()")["seen"]


@pytest.mark.parametrize(
    "save",
    [
        "torch.save(model, 'best.pth')",
        "with open('best.pth', 'wb') as file: torch.save(model, file)",
        "torch.save(model, 'new.pth'); os.replace('new.pth', 'best.pth')",
    ],
)
def test_a_save_can_be_loaded_back(run, save):
    names = run(f"import os\n{MODEL}{save}\nback = torch.load('best.pth', map_location='cpu')")
    assert names["back"][0].weight.equal(names["model"][0].weight) and os.listdir() == ["train.py"]


def test_only_its_own_pickles_are_opened(run, project):
    tinyres.save([1], "ours.pth")
    (project / "other.pth").write_bytes(pickle.dumps([1], 2))
    assert run("import torch\nfound = torch.load('ours.pth')")["found"] == [1]
    with pytest.raises(ValueError, match="other.pth is a pickle"):
        run("import torch\ntorch.load('other.pth')")


def test_torchvision_reads_the_folder_that_the_script_names(run, project):
    pixels = np.arange(3 * 16, dtype=np.uint8).reshape(3, 4, 4) * 5
    (raw := project / "data/FashionMNIST/raw").mkdir(parents=True)
    header = struct.pack(">4I", 0x803, 3, 4, 4)
    (raw / "t10k-images-idx3-ubyte").write_bytes(header + pixels.tobytes())
    (raw / "t10k-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 3) + bytes([7, 8, 9]))
    (batches := project / "data/cifar-10-batches-bin").mkdir()
    record = b"\3" + b"\0" * 1024 + b"\x33" * 1024 + b"\xff" * 1024
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        (batches / f"{name}.bin").write_bytes(record)
    names = run("""\
        import torch, torchvision
        from torchvision import datasets, transforms as T
        from torchvision.transforms import v2
        steps = [T.RandomHorizontalFlip(1), T.ToTensor(), T.Normalize((0.5,), (0.25,))]
        clothes = datasets.FashionMNIST("data", train=False, transform=T.Compose(steps))
        x, y = next(iter(torch.utils.data.DataLoader(clothes, 3)))
        steps = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
        second, _ = datasets.mnist.FashionMNIST("data", train=False, transform=steps)[1]
        steps = [T.RandomCrop(32), T.Resize(8), T.ToTensor(), T.Resize((2, 4), antialias=True)]
        photos = torchvision.datasets.CIFAR10("data", transform=T.Compose(steps))
        corners = [T.RandomCrop(2, padding=1)(torch.ones(1, 2, 2)).sum().item() for _ in range(60)]
        row = torch.tensor([[[0.0, 0, 0, 8]]])
        rough, smooth = (T.Resize((1, 1), antialias=each)(row).item() for each in (False, True))
        unscaled = v2.ToDtype(torch.float32)(torch.tensor([255], dtype=torch.uint8))
    """)
    assert np.allclose(names["x"].numpy()[:, 0], (pixels[..., ::-1] / 255 - 0.5) / 0.25, atol=1e-6)
    assert names["y"].tolist() == [7, 8, 9] and names["clothes"].classes[9] == "Ankle boot"
    assert np.array_equal(names["second"].numpy(), pixels[1:2] / np.float32(255))
    photo, label = names["photos"][4]
    assert (photo.shape, label, set(names["corners"])) == ((3, 2, 4), 3, {1, 2, 4})
    assert photo.mean((1, 2)).tolist() == pytest.approx([0, 0.2, 1])
    assert (names["rough"], names["unscaled"].item()) == (0, 255)
    assert names["smooth"] == pytest.approx(8 * 5 / 24)  # the weights are 5, 7, 7 and 5


@pytest.mark.parametrize(
    "call, message",
    [
        ("T.Normalize([0.5] * 3, [0.5] * 3)(torch.ones(1, 4, 4))", "3 means .* for each channel"),
        ("T.Normalize([0.5], [0.5])(torch.ones(1, 4, 4).byte())", "needs floats"),
        ("T.v2.ToDtype(torch.uint8, scale=True)(torch.ones(1))", "from uint8 to floats"),
        ("datasets.MNIST('.')", "MNIST.raw lacks mnist: pass download=True"),
        ("datasets.CIFAR10('data')", "data: this is CIFAR's Python edition"),
    ],
)
def test_torchvision_refuses(run, project, call, message):
    (project / "data/cifar-10-batches-py").mkdir(parents=True)
    with pytest.raises(ValueError, match=message):
        run(f"import torch\nfrom torchvision import datasets, transforms as T\n{call}")
