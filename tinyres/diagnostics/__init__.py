"""Looking inside a network. All of it returns plain data and leaves the model as it was."""

from .cures import is_better
from .doctor import Finding, Report, diagnose
from .examination import measure_flow, over_seeds
from .explain import to_dot, to_mermaid, trace
from .flow import Flow, plot_flows
from .layers import Layer
from .measure import distributions, probe
from .monitor import Monitor
from .paths import gradient_paths
from .prediction import band, predict
from .progress import training_state
from .running import (
    batch_size,
    call_model,
    first_tensor,
    map_tensors,
    on_device,
    sample_batch,
    tensors_in,
    untouched,
)
from .spectra import singular_values, top_hessian_eigenvalue
from .steps import geometric_mean
from .watch import Run, watch

__all__ = [
    "Finding",
    "Flow",
    "Layer",
    "Monitor",
    "Report",
    "Run",
    "band",
    "batch_size",
    "call_model",
    "diagnose",
    "distributions",
    "first_tensor",
    "geometric_mean",
    "gradient_paths",
    "is_better",
    "map_tensors",
    "measure_flow",
    "on_device",
    "over_seeds",
    "plot_flows",
    "predict",
    "probe",
    "sample_batch",
    "singular_values",
    "tensors_in",
    "to_dot",
    "to_mermaid",
    "top_hessian_eigenvalue",
    "trace",
    "training_state",
    "untouched",
    "watch",
]
