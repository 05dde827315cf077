"""Runs a recording on the theory's moments instead of on numbers: which formula does each op get?

reruns        the run that shows the wiring, and what a chain of ops computes, found by running it
signals       what stands for a tensor, and the walk back
layout        which axes hold samples, positions and units
weights       whether they pass as freshly drawn

The rules are in layers, moves, elementwise, reductions and attention. prediction.py walks over the
steps and picks a rule for each. A rule states what it must `assume`. Where that fails, all that
follows gets a reason in place of a number.
"""
