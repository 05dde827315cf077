"""Do NumPy and CuPy agree, and from what size does the GPU win?

The same seed gives both the same inputs and weights. This times a training
step at several batch sizes, and compares the outputs and the gradients. A GPU
pays a fixed price for every operation that it starts, so it needs a large
batch to come out ahead.
"""

import time

import tinyres
from tinyres import nn, optim
from tinyres.demos.kit import Chart, Claims, Network, Outcome, Parts, Record, Table
from tinyres.demos.kit import claim, cli, on_every_seed, options, progress

# Rounding moves a result by about 1e-6. But it can also flip a ReLU whose input is almost 0.
ROUNDING = 1e-2


def network(width: int) -> nn.Module:
    """A small ResNet, for colour images of 32×32 pixels."""

    def conv(channels: int) -> nn.Module:
        layer = nn.Conv2d(channels, width, 3, padding=1, bias=False)
        return nn.Sequential(layer, nn.BatchNorm2d(width), nn.ReLU())

    blocks = [nn.Residual(nn.Sequential(conv(width), conv(width))) for _ in range(3)]
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))
    return nn.Sequential(conv(3), *blocks, head)


def measure(width: int, batch: int, device: str, seed: int) -> tuple:
    """The first step's outputs and gradients, and the best time of three later steps.

    CuPy compiles each kernel when it is first used, and momentum is first used in the second step.
    """
    tinyres.manual_seed(seed)
    model, times, results = network(width).to(device), [], []
    optimizer = optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    x, y = tinyres.randn(batch, 3, 32, 32).to(device), tinyres.randint(10, (batch,)).to(device)
    for _ in range(5):
        start = time.perf_counter()
        optimizer.zero_grad()
        logits = model(x)
        nn.functional.cross_entropy(logits, y).backward()
        optimizer.step()
        if device == "cuda":
            tinyres.cuda.synchronize()  # a GPU works on after the call has returned
        times.append(time.perf_counter() - start)
        grads = tinyres.cat([weight.grad.flatten() for weight in model.parameters()])
        results.append((logits.detach().cpu(), grads.cpu()))
    return results[0], 1000 * min(times[2:])


def compare(width: int, batch: int, has_gpu: bool, seed: int) -> Record:
    expected, on_cpu = measure(width, batch, "cpu", seed)
    row = {"batch": batch, "numpy_ms": on_cpu}
    if has_gpu:
        found, on_gpu = measure(width, batch, "cuda", seed)
        gaps = [(a - b).norm() / a.norm() for a, b in zip(expected, found, strict=True)]
        difference = tinyres.stack(gaps).max().item()  # a NaN stays a NaN
        row |= {"cupy_ms": on_gpu, "speedup": on_cpu / on_gpu, "difference": difference}
    return row


def conclude(rows: list[Record], gpu: str | None, missing: str | None) -> Claims:
    if not gpu:
        none = "No GPU can be used here, so these are NumPy's times alone."
        how = "Google Colab and Kaggle lend you a GPU, and have CuPy already. Choose a GPU in the "
        how += "notebook's settings, install tinyres there, and run !tinyres backends"
        yield claim(Outcome("unclear", f"The reason: {missing}.", none), "They agree.", how)
        return
    yield claim(
        on_every_seed([all(row["difference"] < ROUNDING for row in rows)], f"The GPU is {gpu}."),
        yes="NumPy and CuPy agree. Outputs and gradients differ no more than rounding explains.",
        no="NumPy and CuPy disagree. Outputs or gradients differ by more than rounding explains.",
    )
    wins, last = [row["speedup"] > 1 for row in rows], rows[-1]
    first = next((row for index, row in enumerate(rows) if all(wins[index:])), last)
    evidence = f"At a batch of {last['batch']}, it has {last['speedup']:.3g} times NumPy's speed."
    yield claim(
        on_every_seed([wins[-1]], evidence),
        yes=f"The GPU is faster from a batch of {first['batch']} up.",
        no="The GPU is slower, even at the largest batch tried.",
        try_next="More work suits a GPU: try --width 64, or tinyres train --backend cupy",
    )


def explain(result: Record) -> Parts:
    rows, lines = result["batches"], {}
    headers = ["batch size", "NumPy, ms", "CuPy, ms", "speed-up", "relative difference"]
    cells = [[f"{x:.0f}" if x >= 100 else x for x in row.values()] for row in rows]
    yield Table("One training step of a small ResNet", headers[: len(rows[0])], cells)
    for name in ("NumPy", "CuPy") if result["gpu"] else ("NumPy",):
        lines[name] = [{row["batch"]: row[f"{name.lower()}_ms"] for row in rows}]
    title = f"One training step (GPU: {result['gpu'] or 'none found'})"
    yield Chart(title, "batch size", "milliseconds", lines, log_x=True)


def add_arguments(parser: options.Parser) -> None:
    options.add_count(parser, "--width", 16, "channels in the network")
    options.add(parser, "--batches", [1, 4, 16, 64, 256], "batch sizes", options.integer())


def run(args: options.Flags) -> Record:
    sizes, gpu, missing = sorted(set(args.batches)), None, None
    Network("conv", depth=7, width=args.width).room((sizes[-1], 3, 32, 32))
    try:
        tinyres.zeros(1, device="cuda")
    except RuntimeError as error:
        missing = str(error)
    else:
        import cupy

        gpu = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    rows = [compare(args.width, size, bool(gpu), args.seed) for size in progress(sizes, "timing")]
    result = {"gpu": gpu, "no_gpu_reason": missing, "batches": rows}
    return result | {"claims": [*conclude(rows, gpu, missing)]}


if __name__ == "__main__":
    cli.run_this_file()
