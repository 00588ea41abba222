"""Users' own functions and classes: finding them by name, and telling when they have changed."""

import hashlib
import importlib
import inspect
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl.utils._checks import InputError


def import_object(what: str, path: str) -> Any:
    """The object named by `package.module:name`."""
    module, _, name = path.strip().partition(":")
    # The working folder is searched only for this import, and only if the module is nowhere else, so that
    # a user's own evaluation.py or baselines.py cannot shadow our packages.
    try:
        with suppress(ModuleNotFoundError):
            return getattr(importlib.import_module(module), name)
        sys.path.append(folder := os.getcwd())
        try:
            return getattr(importlib.import_module(module), name)
        finally:
            sys.path.remove(folder)
    except Exception as error:
        hint = ""
        if module.endswith(".py"):
            hint = " Name the module without .py."
        elif isinstance(error, ModuleNotFoundError):
            hint = f" Modules are found among the installed packages and in the working folder, {os.getcwd()}."
        raise InputError(f"Cannot import the {what} {path!r}: {type(error).__name__}: {error}.{hint}") from error


def values_hash(function: Callable[[np.ndarray], np.ndarray], *shape: int) -> str:
    """Of a function's values at fixed points, to few enough digits that all machines agree. Stored files hold it."""
    points = 4 * np.sin(np.arange(1.0, 1 + 64 * np.prod(shape))).reshape(64, *shape)
    return _hash(" ".join(f"{round(value, 10) + 0.0:.5e}" for value in function(points).ravel()).encode())


def source_hash(value: Any) -> str:
    """Of the file that defines a class; empty if it has none."""
    try:
        return _hash(Path(inspect.getfile(value)).read_bytes())
    except (TypeError, OSError):
        return ""


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
