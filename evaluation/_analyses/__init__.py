"""Analyses: cells that fit no predictor, and may use the teacher or the theory.

Each is a frozen dataclass of its settings, with `check(problem)`, `solve(problem)` and `cost(d, k, n)`.
"""
