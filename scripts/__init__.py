"""Runnable examples and benchmarks. Nothing imports them."""
