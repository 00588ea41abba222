"""The harness: from a preset or a config to a table and a report."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from evaluation._report import write_report
    from evaluation._scoring import score
    from evaluation._sweep import run
    from evaluation._table import load_results

__all__ = ["load_results", "run", "score", "write_report"]

# Loaded on first use: the command line imports this package, and its help must not wait for pandas.
_LAZY = {"load_results": "_table", "run": "_sweep", "score": "_scoring", "write_report": "_report"}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'evaluation' has no attribute {name!r}")
    return getattr(_import_module(f"evaluation.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
