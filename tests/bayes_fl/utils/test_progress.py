import sys
from types import SimpleNamespace

import pytest

from bayes_fl.utils import progress_bar, shows_progress


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_is_shown_by_default_only_where_someone_watches(monkeypatch, is_terminal):
    monkeypatch.setattr("rich.console.Console.is_terminal", is_terminal)
    assert (
        shows_progress(None) == is_terminal and shows_progress(True) and not shows_progress(False)
    )


def test_a_notebook_gets_one_line_that_is_updated_and_then_cleared(monkeypatch):
    shown = []

    def display(content, **_):
        shown.append(content["text/plain"])
        return SimpleNamespace(update=display)

    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    with progress_bar("hmc", shows_progress(None)) as report:
        report(0.5, "warming up")
    assert shown == ["hmc: starting", "hmc: 50%, warming up", ""]
