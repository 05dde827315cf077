"""The parts into which `gradient_paths` splits a gradient must add up to the whole."""

from contextlib import contextmanager
from unittest.mock import patch

from tinyres.diagnostics import paths
from tinyres.diagnostics.steps import rms


def paths_and_error(*args, **options):
    """Its result, and the largest RMS of (sum of the parts - whole) ÷ RMS of the whole."""
    measuring, carry, runs, errors = paths.measuring, paths._carry, [], []

    @contextmanager
    def kept(*args):
        with measuring(*args) as run:
            runs.append(run)
            yield run

    def checked(grad, steps, counted, longest):
        parts, (run,) = carry(grad, steps, counted, longest), runs
        if steps[-1] in (run.meeting[steps[0]], run.made_by[run.loss]):  # no path goes elsewhere
            whole = run.gradient_or_zeros(steps[0].output)
            errors.append(rms(whole - sum(parts.values())) / (rms(whole) or 1))
        return parts

    with patch.multiple(paths, measuring=kept, _carry=checked):
        return paths.gradient_paths(*args, **options), max(errors)
