"""The lesson's notebook. Running it needs the extra `notebook`: pytest -m notebook"""

from importlib import import_module
from pathlib import Path

import nbformat
import pytest

from tests import emulated_gpu

ROOT = Path(__file__).parents[2]
NOTEBOOK = ROOT / "demos" / "lesson.ipynb"
WHAT_THE_TEXT_SAYS = """
assert by_hand == w1.grad.item() == 24
assert xavier.verdict == "vanishes" and abs(xavier.growth_per_layer - 0.7) < 0.03
assert min(by_scale, key=by_scale.get) == "scale 2 (Kaiming)"
assert by_depth["6 layers"] < by_depth["16 layers"] < by_depth["40 layers"]
assert deep.verdict == "holds" and deep.collapsed
assert max(by_norm["LayerNorm"], by_norm["BatchNorm"]) < by_norm["no norm"] / 2
assert with_norms["LayerNorm"].collapsed and not with_norms["BatchNorm"].collapsed
assert with_norms["BatchNorm"].verdict == with_skips["α = 1"].verdict == "explodes"
assert with_skips["α = 1/√19"].healthy
assert by_skip["100 layers, α = 1/√49"] < by_skip["40 layers, no skips"] / 10
assert my_result["mine"] > 2 and my_result["to beat"] < 0.1
"""


def read():
    notebook = nbformat.read(NOTEBOOK, 4)
    return notebook, [cell for cell in notebook.cells if cell.cell_type == "code"]


def run(notebook, folder):
    client = import_module("nbclient").NotebookClient
    client(notebook, resources={"metadata": {"path": folder}}).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def test_it_is_stored_without_outputs_and_names_no_address():
    notebook, code = read()
    nbformat.validate(notebook)
    assert not any(cell.outputs or cell.execution_count for cell in code)
    assert "http" not in NOTEBOOK.read_text("utf-8")


@pytest.mark.notebook
def test_it_runs_and_its_results_bear_out_its_text(tmp_path):
    notebook, code = read()
    notebook.cells.append(nbformat.v4.new_code_cell(WHAT_THE_TEXT_SAYS))
    outputs = run(notebook, tmp_path)
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    assert all(len(output.get("data", {}).get("text/plain", "")) < 3000 for output in outputs)
    for cell in code:  # each plot shows once
        draws = any(call in cell.source for call in (".plot()", "plot_flows(", "= race("))
        assert sum("image/png" in output.get("data", {}) for output in cell.outputs) == draws


@pytest.mark.notebook
def test_its_last_stage_compares_cupy_with_numpy(cuda, tmp_path):
    """Only the cells that it needs, and one narrow network: the emulated GPU is slow."""
    notebook, code = read()
    start = (
        f"import sys; sys.path.append({str(ROOT)!r}); import tests.emulated_gpu as it; it.start()"
    )
    needed = [cell.source for cell in code if "\ndef " in f"\n{cell.source}"]
    sources = [start * emulated_gpu.is_running(), code[1].source, *needed, "compare(16)"]
    notebook.cells = [nbformat.v4.new_code_cell(source) for source in sources]
    run(notebook, tmp_path)
    printed = "".join(output.text for output in notebook.cells[-1].outputs)
    assert float(printed.partition("differ by ")[2].split()[0]) < 1e-3
