import sys
from functools import partial

import pytest

from evaluation.cli import main
from evaluation.sweep._compute import compute
from evaluation.sweep._manifest import build_manifest

ESTIMATORS = '''
import os, signal, time
from pathlib import Path
import numpy as np


class Logged:
    """Least squares on a random half. Logs each fit, and misbehaves while a file tells it to."""

    def __init__(self, pause=0.0, fault="", random_state=None):
        self.pause, self.fault, self.random_state = pause, fault, random_state

    def fit(self, X, y):
        here = Path(__file__).parent
        with open(here / "fits.log", "a") as log:
            print(os.getpid(), len(X), self.random_state, file=log)
        if self.fault and (here / self.fault).exists():
            if self.fault == "raise":
                raise RuntimeError("told to <fail>")
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(self.pause)
        half = np.random.default_rng(self.random_state).random(len(X)) < 0.5
        self.slope = np.linalg.lstsq(X[half], y[half])[0]
        return self

    def predict(self, X):
        return X @ self.slope
'''


@pytest.fixture
def folder(tmp_path):
    """A user's working folder, with their estimator in mine.py."""
    (tmp_path / "mine.py").write_text(ESTIMATORS)
    return tmp_path


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["bayes-fl", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr()
        assert stop.value.code == status, output.err
        return output

    return run


@pytest.fixture
def in_this_process(monkeypatch):
    """Compute a sweep's cells without workers, each of which would import and compile again."""
    monkeypatch.setattr(
        "evaluation.sweep._sweep.execute_locally",
        lambda cells, *_: ((cell, compute(cell)) for cell in cells),
    )


@pytest.fixture
def without_curves(monkeypatch):
    """Solve the theory only at a sweep's own sizes, for a test that draws no curve of it."""
    at_own_sizes = partial(build_manifest, curves=False)
    monkeypatch.setattr("evaluation.sweep._sweep.build_manifest", at_own_sizes)


@pytest.fixture
def in_folder(folder, monkeypatch):
    """Make `folder` the working folder, and forget its mine.py afterwards."""
    monkeypatch.chdir(folder)
    yield
    sys.modules.pop("mine", None)
