"""What `tinyres flow` found: the gradient through depth, and a short story for each network."""

import math

from tinyres.diagnostics import Flow, plot_flows, some

from . import flow_training, histograms, network_flags, terminal
from .lab import Found
from .networks import Network
from .report import Code, Heading, Parts, Sheet, Table
from .training import Record

LABELS, COLUMN = 10, 17  # the least widths of a table's first column, and of a network's


def explain(result: Record) -> Parts:
    runs: list[Found] = result["networks"]
    nets = {each["model"]: each for each in runs}  # its runs share their start
    flows = {name: net.flow for name, net in nets.items()}
    yield _about(list(nets.values()))
    yield Sheet(plot_flows, flows if len(nets) > 1 else {"": runs[0].flow})
    if len(nets) > 1:
        yield from _side_by_side(flows)
    for name, net in nets.items():
        yield Heading(f"{name}: " * (len(nets) > 1) + net.flow.conclusion)
        yield f"{net.flow.why} {net.flow.expect}"
        yield from _advice(net["try"])
    if len(nets) == 1:
        yield from _in_detail(runs[0].flow)
    for name, net in nets.items():
        if "gradient_histogram" in net["layers"][0]:
            yield from histograms.explain(name, net.flow, net["layers"])
    if trained := {run["name"]: run["training"] for run in runs if "training" in run}:
        yield from flow_training.explain(trained)
    if len(runs) > 1 and "training" not in runs[0]:
        yield "\nNext: `tinyres depth` trains such networks. `tinyres --help` lists all demos."


def _about(nets: list[Found]) -> str:
    first, built_in = nets[0], [net["network"] for net in nets if net["network"]]
    what = ", ".join(net["model"] for net in nets)
    if built_in:
        what = network_flags.in_common(built_in) or "these networks"
    seeds = f" and {first['seeds']} seeds" * (first["seeds"] > 1)
    text = f"Measured on a batch of {first['batch']} ({first['data']}){seeds}: {what}."
    text += " Built by tinyres.models." * any(not Network(**net).is_usual_mlp for net in built_in)
    return text + " The file imports torch, and tinyres stood in for it." * first["stood_in"]


def _advice(text: str) -> Parts:
    """Code, and a command that does not fit in its line, stand apart so that they can be copied."""
    if len(text) > terminal.console().width:
        text = text.replace(": tinyres ", ":\n    tinyres ")
    words, *code = text.split("\n    ", 1)
    yield from filter(None, [words, *(Code(each.replace("\n    ", "\n")) for each in code)])


def _side_by_side(flows: dict[str, Flow]) -> Parts:
    """As many tables as it takes, all on one scale. Backward runs down the page."""
    trunks = {name: {row.layer: row for row in flow.trunk} for name, flow in flows.items()}
    rows = [row for flow in flows.values() for row in flow.trunk if row.gradient_status == "ok"]
    sizes = [row.gradient_rms for row in rows] or [1.0]
    # At least three powers of ten, so that a steady size gives steady bars.
    low, high = min(min(sizes) / 3, max(sizes) / 1000), max(sizes)

    def cell(name: str, number: int) -> str:
        row = trunks[name].get(number)
        if row is None or row.gradient_status != "ok":
            return row.gradient_status if row else ""
        return f"{terminal.log_bar(row.gradient_rms, low, high, 7)} {row.gradient_rms:.1e}"

    tables = math.ceil(len(flows) / max(1, (terminal.console().width - LABELS) // COLUMN))
    columns = math.ceil(len(flows) / tables)
    for start in range(0, len(flows), columns):
        names = list(flows)[start : start + columns]
        own = [trunks[name] for name in names]
        shared = [n for n in max(own, key=max) if all(n in each or n > max(each) for each in own)]
        numbers = set(some(shared, 5)) | {end(each) for each in own for end in (min, max)}
        lines = [[str(n), *(cell(name, n) for name in names)] for n in sorted(numbers)[::-1]]
        title = "The size of the gradient on its way back (the bars are on a log scale)"
        yield Table(title, ["layer", *names], lines)


def _in_detail(flow: Flow) -> Parts:
    headings, rows, _, notes = flow.table()
    yield Table("Layer by layer", headings, rows, "r" * len(headings))
    yield notes + " A dead unit has a slope of 0 for every sample." * ("dead" in headings)
    if flow.equation:
        yield f"\nEach kind of operation multiplies the gradient by a factor: {flow.equation}."
    if (band := flow.trunk[0].gradient_band) and any(band):
        chance = f"In 19 of 20 random draws of the weights, layer {flow.trunk[0].layer}'s gradient"
        yield f"{chance} should lie between {band[0]:.2g} and {band[1]:.2g}."
    if flow.weight_gradient_note:
        yield flow.weight_gradient_note
