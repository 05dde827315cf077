import pytest

from tests.support.small_runs import small_run
from tinyres.demos import cli


@pytest.mark.parametrize("name", [name for name in cli.COMMANDS if name not in cli.TOOLS])
def test_every_demo_runs_on_the_device(name, cuda, demo_json, tmp_path):
    assert demo_json(*small_run(name, tmp_path), "--backend", "cupy")


def test_flow_finds_the_same_on_both(cuda, demo_json, tmp_path):
    def sizes(backend):
        result = demo_json(*small_run("flow", tmp_path), "--backend", backend)
        return [row["gradient_rms"] for net in result["networks"] for row in net["layers"]]

    assert sizes("cupy") == pytest.approx(sizes("numpy"), rel=1e-3)
