"""Do NumPy and CuPy agree, and from what size does the GPU win?

The same seed gives both the same inputs and weights. This times a training step of one network at
several batch sizes, and compares the results of that network and of single operations. A GPU pays
a fixed price for every operation that it starts, so it needs a large batch to come out ahead.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import tinyres
from tinyres import Tensor, nn, optim
from tinyres.demos import cli
from tinyres.demos.shell import options, report
from tinyres.demos.shell.claims import Claims, Outcome, on_every_seed
from tinyres.demos.shell.report import Chart, Parts, Table
from tinyres.demos.shell.terminal import number, progress
from tinyres.demos.shell.training import Record
from tinyres.nn import functional as F

Step = Callable[[], list[Tensor]]  # returns the value, then the gradients

# How far float32's rounding can move a result. In a network it can also flip a ReLU that is at 0.
ROUNDING = {"ops": 1e-4, "batches": 1e-2}


def network(width: int) -> nn.Module:
    """A small ResNet, for colour images of 32×32 pixels."""

    def conv(channels: int) -> nn.Module:
        layer = nn.Conv2d(channels, width, 3, padding=1, bias=False)
        return nn.Sequential(layer, nn.BatchNorm2d(width), nn.ReLU())

    blocks = [nn.Residual(nn.Sequential(conv(width), conv(width))) for _ in range(3)]
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))
    return nn.Sequential(conv(3), *blocks, head)


def training_step(width: int, batch: int, device: str) -> Step:
    model = network(width).to(device)
    optimizer = optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    x = tinyres.randn(batch, 3, 32, 32, device=device)
    y = tinyres.randint(10, (batch,), device=device)

    def step() -> list[Tensor]:
        optimizer.zero_grad()
        logits = model(x)
        F.cross_entropy(logits, y).backward()
        optimizer.step()
        return [logits, *(weight.grad for weight in model.parameters())]

    return step


OPS: dict[str, tuple[Callable[..., Tensor], list[tuple[int, ...]]]] = {
    "matmul": (tinyres.matmul, [(512, 512), (512, 512)]),
    "conv2d": (partial(F.conv2d, padding=1), [(32, 32, 16, 16), (32, 32, 3, 3)]),
    "max_pool2d": (partial(F.max_pool2d, kernel_size=2), [(32, 32, 16, 16)]),
    "batch_norm": (lambda x: F.batch_norm(x, None, None, training=True), [(32, 32, 16, 16)]),
    "layer_norm": (lambda x: F.layer_norm(x, (512,)), [(512, 512)]),
    "gelu": (F.gelu, [(512, 512)]),
    "dropout": (F.dropout, [(512, 512)]),
    "attention": (F.scaled_dot_product_attention, [(32, 4, 32, 32)] * 3),
}


def op_step(name: str, device: str) -> Step:
    op, shapes = OPS[name]
    inputs = [tinyres.randn(shape, device=device, requires_grad=True) for shape in shapes]
    upstream = tinyres.randn_like(op(*inputs))

    def step() -> list[Tensor]:
        output = op(*inputs)
        return [output, *tinyres.autograd.grad(output, inputs, upstream)]

    return step


def measure(prepare: Callable[[str], Step], device: str, seed: int, repeats: int) -> tuple:
    """The first step's value and gradients, and the median time of the steps after the second.

    CuPy compiles each kernel when it is first used, and momentum is first used in the second step.
    """
    tinyres.manual_seed(seed)
    step, times = prepare(device), []
    value, *grads = (tensor.detach().cpu() for tensor in step())
    for _ in range(1 + repeats):
        start = time.perf_counter()
        step()
        if device == "cuda":
            tinyres.cuda.synchronize()  # a GPU works on after the call has returned
        times.append(time.perf_counter() - start)
    return value, tinyres.cat([grad.flatten() for grad in grads]), statistics.median(times[1:])


def compare(
    name: str, prepare: Callable[[str], Step], gpu: bool, seed: int, repeats: int
) -> Record:
    *expected, on_cpu = measure(prepare, "cpu", seed, repeats)
    row = {"name": name, "numpy_seconds": on_cpu, "cupy_seconds": None}
    if gpu:
        *found, on_gpu = measure(prepare, "cuda", seed, repeats)
        gaps = [(a - b).abs().max() / a.abs().max() for a, b in zip(expected, found, strict=True)]
        difference = tinyres.stack(gaps).max().item()  # a NaN stays a NaN
        row |= {"cupy_seconds": on_gpu, "speedup": on_cpu / on_gpu, "difference": difference}
    return row


def conclude(result: Record) -> Claims:
    claims, batches = Claims(), result["batches"]
    if not result["gpu"]:
        none = "There is no GPU to compare with here, so these are NumPy's times alone."
        how = "Google Colab and Kaggle lend you a GPU, and have CuPy already. Choose a GPU in the "
        how += "notebook's settings, install tinyres there, and run !tinyres backends"
        reason = f"The reason: {result['no_gpu_reason']}."
        claims.state(Outcome("unclear", reason, none), "NumPy and CuPy agree.", try_next=how)
        return claims
    cases = [(case, limit) for part, limit in ROUNDING.items() for case in result[part]]
    wrong = [case["name"] for case, limit in cases if not case["difference"] < limit]
    claims.state(
        on_every_seed([not wrong], "The table compares their values and their gradients."),
        yes="NumPy and CuPy agree, apart from rounding.",
        no=f"NumPy and CuPy disagree on {', '.join(wrong)}. That is more than rounding explains.",
    )
    wins = [case["speedup"] > 1 for case in batches]
    first = next((case for index, case in enumerate(batches) if all(wins[index:])), batches[-1])
    evidence = f"At {batches[-1]['name']}, it has {number(batches[-1]['speedup'])} times NumPy's"
    claims.state(
        on_every_seed([wins[-1]], f"{evidence} speed."),
        yes=f"The GPU is faster from {first['name']} up. It works on many numbers at once.",
        no="The GPU is slower, even at the largest batch tried.",
        try_next="More work suits a GPU: try --width 64, or tinyres train --backend cupy",
    )
    return claims


def explain(result: Record) -> Parts:
    gpu, batches = result["gpu"], result["batches"]
    headers, rows = ["case", "NumPy, ms"], []
    for case in batches + result["ops"] if gpu else batches:
        rows.append([case["name"], 1e3 * case["numpy_seconds"]])
        if gpu:
            rows[-1] += [1e3 * case["cupy_seconds"], case["speedup"], case["difference"]]
    if gpu:
        headers += ["CuPy, ms", "speed-up", "difference"]
        yield Table(
            f"A small ResNet's training step, and single operations (GPU: {gpu})", headers, rows
        )
        yield "The difference is the largest one, as a share of the largest number in the result."
    else:
        yield Table("One training step of a small ResNet", headers, rows)
    lines = {}
    for backend in ("NumPy", "CuPy") if gpu else ("NumPy",):
        lines[backend] = [{b["batch"]: 1e3 * b[f"{backend.lower()}_seconds"] for b in batches}]
    yield Chart("One training step", "batch size", "milliseconds", lines, log_x=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_count(parser, "--width", 16, "channels in the network")
    add, help = parser.add_argument, "batch sizes (default 1 4 16 64 256)"
    add("--batches", type=options.integer(), nargs="+", default=[1, 4, 16, 64, 256], help=help)
    options.add_count(parser, "--repeats", 3, "timed runs of each")


def run(args: argparse.Namespace) -> Record:
    floats = args.width * (4e4 * max(args.batches) + 200 * args.width)
    options.check_memory(floats, "lower --batches or --width")
    result: Record = {"gpu": None, "no_gpu_reason": None, "batches": []}
    try:
        tinyres.zeros(1, device="cuda")
    except RuntimeError as error:
        result["no_gpu_reason"] = str(error)
    else:
        import cupy

        result["gpu"] = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()

    case = partial(compare, gpu=bool(result["gpu"]), seed=args.seed, repeats=args.repeats)
    for batch in progress(sorted(set(args.batches)), "batches"):
        found = case(f"batch {batch}", partial(training_step, args.width, batch))
        result["batches"].append(found | {"batch": batch})
    result["ops"] = [case(name, partial(op_step, name)) for name in progress(OPS, "operations")]
    return result | {"claims": conclude(result)}


show, plot = report.of(__doc__, explain)

if __name__ == "__main__":
    cli.run_this_file()
