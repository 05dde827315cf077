"""Looking inside a network. All of it returns plain data and leaves the model as it was."""
# ruff: noqa: F401  # these imports are the public names

from .chart import Chart
from .display import some
from .doctor import Finding, Report, diagnose
from .doctor.case import evaluating
from .examination import measure_flow, over_seeds
from .explain import to_dot, to_mermaid, trace
from .flow import Flow, plot_flows
from .judge import is_better
from .layers import Layer
from .measure import distributions, probe
from .monitor import Monitor, training_state
from .paths import gradient_paths
from .prediction import band, predict
from .running import batch_size, call_model, first_tensor, on_device, sample_batch, tensors_in
from .spectra import singular_values, top_hessian_eigenvalue
from .watch import Run, watch
