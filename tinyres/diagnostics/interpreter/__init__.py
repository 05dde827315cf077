"""Runs a recording on the theory's moments instead of on numbers: which formula does each op get?

blank         the run that shows the wiring
replay        the walk over its steps, the choice of a rule, and each row's numbers
signals       what stands for a tensor, and the walk back
layout        which axes hold samples, positions and units
weights       whether they pass as freshly drawn
curves        finds out what a chain of ops computes, by running it

The rules are in layers, moves, elementwise, reductions and attention. Each states what it must
`assume`. Where that fails, all that follows gets a reason in place of a number.
"""
