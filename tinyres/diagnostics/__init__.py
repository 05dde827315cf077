"""Looking inside a network. All of it returns plain data and leaves the model as it was."""

from .measure import Measurement, probe

__all__ = ["Measurement", "probe"]
