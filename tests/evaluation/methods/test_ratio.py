from types import SimpleNamespace

import pytest

import evaluation
from bayes_fl import InputError, Problem


def test_an_optimum_gives_the_ratio_with_its_interval():
    teacher = Problem(d=5, k=2, n=50, noise_var=0.1).teacher()
    student = Problem(d=5, k=2, n=50, noise_var=0.1, seed=1).teacher()
    error = evaluation.score(student, teacher)["error"]
    assert evaluation.score(student, teacher, optimum=error / 4)["ratio"] == pytest.approx(4)
    optimum = SimpleNamespace(
        error=error / 4, error_interval=(error / 5, error / 2), converged=False
    )
    with pytest.warns(UserWarning, match="not converged"):
        scores = evaluation.score(student, teacher, optimum=optimum)
    assert scores["ratio_interval"] == pytest.approx([2, 5])
    with pytest.raises(InputError, match="optimum's error"):
        evaluation.score(student, teacher, optimum="tap")
