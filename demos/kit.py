"""What a lesson uses besides tinyres itself, under one name. The code is in shell/."""

# ruff: noqa: F401
from tinyres.diagnostics import Chart

from . import cli
from .shell import networks, options, parallel
from .shell.claims import Claims, Outcome, beats, claim, finals, on_every_seed
from .shell.networks import Network
from .shell.report import Code, Figure, Heading, Parts, Sheet, Table, curves, groups
from .shell.study import Build, Study, initialized, kaiming, losses, measure_gradient, percent
from .shell.terminal import note, number, progress, progress_bar, spread
from .shell.training import Data, Recipe, Record, Training, first_batch, load
