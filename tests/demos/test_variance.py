import pytest
from matplotlib.figure import Figure

from tinyres.demos import cli, variance
from tinyres.demos.shell import report


def test_kaiming_is_the_answer_for_relu_and_collapse_is_another_problem(command):
    flags = "--activation", "relu", "--init", "xavier", "kaiming", "large"
    out = " ".join(command("variance", *flags)[1].split())
    assert "With ReLU, Kaiming keeps the size of the signal and the gradient." in out
    assert out.index("Kaiming's weights make up") < out.index("another problem") < out.index("slow")


@pytest.mark.parametrize(
    ("activation", "init", "suits"),
    [("sigmoid", "xavier", False), ("tanh", "default", False), ("tanh", "orthogonal", True)],
)
def test_a_signal_that_keeps_its_size_is_not_enough(activation, init, suits, command, demo_json):
    flags = "variance", "--width", 32, "--activation", activation, "--init", init
    (net,) = demo_json(*flags)["networks"]
    assert net["layers"][-1]["activation_rms"] > 0.01
    assert ("none of these" not in command(*flags)[1]) == suits


def test_the_plot_keeps_to_the_middle_powers_of_ten():
    flags = "--width 8 --activation relu --init small large"
    report.plot(variance, variance.run(cli.parse(variance, flags.split())), figure := Figure())
    assert figure.axes[0].get_ylim() == (1e-4, 1e4)
