"""The engine. Read graph.py first, then tensor.py."""
