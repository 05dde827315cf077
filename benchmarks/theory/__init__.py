"""How close `predict` comes to `probe`: python -m benchmarks.theory"""
