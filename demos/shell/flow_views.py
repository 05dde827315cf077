"""What `tinyres flow` found, for the terminal."""

import math

from tinyres.diagnostics import Flow

from . import histograms, history, network_flags, terminal
from .terminal import advise, console, cosine_text, heading, number, say, spread_over, table
from .training import Record

ABOUT_COSINE = "Cosine: between two examples. At 1, a layer cannot tell them apart."
LABELS, COLUMN = 10, 17  # the least widths of a table's first column, and of a network's


def show(result: Record) -> None:
    nets = history.best_runs(result["networks"])
    heading(f"Does the gradient survive {result['subject']}?")
    batch = f"{result['batch']} samples of {result['data']}"
    batch += f", {result['seeds']} seeds" if result["seeds"] > 1 else ""
    if any(net["stood_in"] for net in nets):
        say("The file imports torch, and tinyres stood in for it.")
    if len(nets) == 1:
        say(f"{nets[0]['model']}; {batch}")
        _show_one(nets[0])
    else:
        sizes = network_flags.SIZE if "width" in result["subject"] else ()
        shared = network_flags.in_common([net["network"] or {} for net in nets], without=sizes)
        say("; ".join(filter(None, ["RMS of ∂loss/∂activation, log scale", shared, batch])))
        _show_side_by_side(nets)
    reasons = dict.fromkeys(row["no_prediction_reason"] for net in nets for row in net["layers"])
    for reason in filter(None, reasons):
        say(f"No prediction: {reason}.")
    say(ABOUT_COSINE)
    for net in filter(histograms.has, nets):
        histograms.show(net)

    for net in nets:
        _show_verdict(net, alone=len(nets) == 1)
    history.show_runs(result["networks"])
    say("\nMore: --init looks-linear, --steps 100, --histograms, `tinyres --help`")


def trunk(net: Record) -> list[Record]:
    main = history.trunk_of({"in_branch": [row["in_branch"] for row in net["layers"]]})
    return [net["layers"][index] for index in main]


def _show_side_by_side(nets: list[Record]) -> None:
    """As many tables as it takes, all on one scale."""
    scale = _range([row for net in nets for row in trunk(net)], "gradient")
    tables = math.ceil(len(nets) / max(1, (console().width - LABELS) // COLUMN))
    columns = math.ceil(len(nets) / tables)
    width = min((console().width - LABELS) // columns, 2 * COLUMN) - 10
    for start in range(0, len(nets), columns):
        if start:
            say()
        _show_columns(nets[start : start + columns], *scale, max(width, 1))
    if any(net["layers"][0]["predicted_gradient_rms"] for net in nets):
        say("Predicted: from theory. By chance: where 19 in 20 draws of the weights land.")


def _show_columns(nets: list[Record], low: float, high: float, width: int) -> None:
    """Backward runs down the page, from the last hidden layer to the first."""
    trunks = [{row["layer"]: row for row in trunk(net)} for net in nets]
    shared = [n for n in max(trunks, key=max) if all(n in t or n > max(t) for t in trunks)]
    layers = {shared[index] for index in spread_over(len(shared), 5)}
    layers |= {end(each) for each in trunks for end in (min, max)}
    lines = [
        [str(n), *(_bar(t[n], "gradient", low, high, width) if n in t else "" for t in trunks)]
        for n in sorted(layers, reverse=True)
    ]
    ends = [(each[min(each)], each[max(each)]) for each in trunks]
    lines += [
        [" predicted", *(number(first["predicted_gradient_rms"]) for first, _ in ends)],
        [" by chance", *(_band_text(first["gradient_band"]) for first, _ in ends)],
        ["per layer", *(factor(net["growth_per_layer"]) for net in nets)],
        [" predicted", *(factor(net["predicted_growth_per_layer"]) for net in nets)],
        ["saturated", *(_largest(net, "saturated_share") for net in nets)],
        ["dead units", *(_largest(net, "dead_share") for net in nets)],
        ["verdict", *(net["verdict"].upper() for net in nets)],
        ["cosine", *(_from_to(*rows, "cosine") for rows in ends)],
        [" predicted", *(_from_to(*rows, "predicted_cosine") for rows in ends)],
        ["collapsed", *("YES" if net["collapsed"] else "no" for net in nets)],
        ["healthy", *("YES" if net["healthy"] else "no" for net in nets)],
    ]
    lines = [line for line in lines if set(line[1:]) != {"-"} or line[0] == "per layer"]
    table(["weight\nlayer", *(net["model"].replace(", ", "\n") for net in nets)], lines)


def _largest(net: Record, key: str) -> str:
    share = max(row[key] for row in net["layers"])
    return f"up to {share:.0%}" if share >= 0.005 else "-"


def _from_to(first: Record, last: Record, key: str) -> str:
    return "-" if last[key] is None else f"{cosine_text(first[key])} → {cosine_text(last[key])}"


def _show_one(net: Record) -> None:
    """Some layers of the main path, and the worst one wherever it lies."""
    main = trunk(net)
    shown = {main[index]["layer"] for index in spread_over(len(main), 9)}
    shown |= {net["worst"]["layer"], net["worst"]["start_layer"]} if net["worst"] else set()
    rows, lines = [row for row in net["layers"] if row["layer"] in shown], []
    for row in rows:
        line = [histograms.label(row)]
        for kind in ("activation", "gradient"):
            line += [_bar(row, kind, *_range(rows, kind), 4), number(row[f"predicted_{kind}_rms"])]
        cosines = map(cosine_text, (row["cosine"], row["predicted_cosine"]))
        lines.append([*line, size_text(row, "weight_gradient"), *cosines])
    sizes = "activation\nRMS", "theory", "gradient\nRMS", "theory", "weight\ngrad."
    table(["layer", *sizes, "cosine", "theory"], lines, "rrrrrrrr")
    bands = [
        f"layer {row['layer']}'s {kind} in {_band_text(row[f'{kind}_band'])}"
        for kind, row in (("activation", main[-1]), ("gradient", main[0]))
        if row[f"predicted_{kind}_rms"]
    ]
    if bands:
        say(f"In 19 of 20 draws of the weights, theory puts {' and '.join(bands)}.")


def _show_verdict(net: Record, alone: bool) -> None:
    """The conclusion, the factors that make it, why, and what to try."""
    heading(("The gradient " if alone else f"{net['model']}: ") + f"{net['conclusion']}.")
    notes = [net["equation"], limit := _limit_reached(net["layers"])]
    # Between equal layers the worst stretch is the whole way, which the table shows.
    if (worst := net["worst"]) and not limit and (alone or not net["network"]):
        start = f"{worst['start_name']} (layer {worst['start_layer']})"
        change = f"{factor(worst['change'])} the gradient of {start}"
        notes.append(f"Worst: {worst['name']} (layer {worst['layer']}) has {change}.")
    for note in filter(None, notes):
        say(note, lead="  ")
    advise(net["why"], net["try"])
    if alone and net["weight_gradient_note"]:
        say(net["weight_gradient_note"], lead="  ")


def _limit_reached(rows: list[Record]) -> str | None:
    """Where float32 first gave out, in the order of computing. The rest follows from that."""
    for kind, ordered in (("activation", rows), ("gradient", rows[::-1])):
        for row in ordered:
            if (status := row[f"{kind}_status"]) in ("underflow", "overflow"):
                return f"The {kind}s {status} float32 at layer {row['layer']}."
    return None


def _range(rows: list[Record], kind: str) -> tuple[float, float]:
    """At least three powers of ten, so that a steady size gives steady bars."""
    sizes = [row[f"{kind}_rms"] for row in rows if row[f"{kind}_status"] == "ok"] or [1.0]
    return min(min(sizes) / 3, max(sizes) / 1000), max(sizes)


def _bar(row: Record, kind: str, low: float, high: float, width: int) -> str:
    if row[f"{kind}_status"] != "ok":
        return size_text(row, kind)
    return f"{terminal.log_bar(row[f'{kind}_rms'], low, high, width)} {size_text(row, kind):>7}"


def factor(growth: float | None) -> str:
    return "-" if growth is None else f"×{number(growth)}"


def size_text(row: Record, kind: str) -> str:
    status = row[f"{kind}_status"]
    return number(row[f"{kind}_rms"]) if status in ("ok", "zero") else status


def _band_text(band: tuple[float, float] | None) -> str:
    if band is None or not any(band):
        return "-"
    return "…".join(f"{end:.2g}" if 0.01 <= end < 99 else f"{end:.0e}" for end in band)
