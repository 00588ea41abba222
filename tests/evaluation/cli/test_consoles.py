"""Commands and their files under a narrow code page, and in a folder that is denied."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from bayes_fl.utils import InputError, require_writable, write_atomically

NAME = "Adam \u03b2 \u4e2d"
# Streams have Windows's code page, and the default for files is ASCII.
NARROW = {
    "PYTHONIOENCODING": "cp1252",
    "LC_ALL": "C",
    "PYTHONUTF8": "0",
    "PYTHONCOERCECLOCALE": "0",
}
CONFIG = f"""
title = "{NAME}"
problem = {{ d = 6, k = 2, n = [50, 100], noise_var = 0.1 }}
methods = [{{ name = "talker:Talker", label = "{NAME}" }}]
seeds = 2
optimum = "theory"
figures = []
"""
TALKER = """
from sklearn.linear_model import Ridge

class Talker(Ridge):
    def fit(self, X, y):
        print("\\u03b2")
        return super().fit(X, y)
"""


@pytest.fixture
def narrow(executable, tmp_path):
    def run(*words):
        done = subprocess.run(
            [executable, *words], env=os.environ | NARROW, cwd=tmp_path, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode("utf-8")

    return run


def test_redirected_output_is_what_out_writes(narrow, tmp_path):
    (tmp_path / "method.json").write_text(json.dumps({"name": NAME}))
    np.save(tmp_path / "depth-1000.npy", np.zeros(30_000))
    narrow("leaderboard", ".", "--out", "board.md")
    printed = narrow("leaderboard", ".")
    assert NAME in printed and printed.split() == (tmp_path / "board.md").read_text("utf-8").split()


def test_a_sweep_keeps_its_text(narrow, tmp_path):
    (tmp_path / "mine.toml").write_text(CONFIG, "utf-8")
    (tmp_path / "talker.py").write_text(TALKER)
    assert "4 ok" in narrow("run", "mine.toml", "--out", "run", "--jobs", "1")
    assert NAME in narrow("table", "run")
    for file in ("results.csv", "report.html"):
        assert NAME in (tmp_path / "run" / file).read_text("utf-8")


def test_a_name_that_is_no_text_can_be_written(tmp_path):
    write_atomically(tmp_path / "page", "caf\udce9")
    assert (tmp_path / "page").read_bytes() == rb"caf\udce9"


def test_a_denied_folder_is_tried_once(monkeypatch, tmp_path):
    attempts = []

    def deny(path, *_):
        attempts.append(Path(path).parent)
        raise PermissionError(13, "Access is denied")

    require_writable(tmp_path / "out.nc")
    assert not list(tmp_path.iterdir())
    with (
        monkeypatch.context() as patch,
        pytest.raises(InputError, match=r"out\.nc: Access is denied"),
    ):
        patch.setattr(os, "open", deny)
        require_writable(tmp_path / "out.nc")
    assert attempts == [tmp_path]
