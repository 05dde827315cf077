"""Watch a real training loop: every forward pass, backward pass and update. Read in this order:

run.py         `watch`, and the report on what it saw
watcher.py     what is noted at each backward pass
objective.py   one loss with its weights, batches and rates
invariants.py  what holds in any sound loop
replay.py      from the calls that made a loss to loss(model(x), y), for the other diagnostics

While the loop runs, none of its code is run a second time. So its numbers are as without us.
"""

from .run import Run, watch

__all__ = ["Run", "watch"]
