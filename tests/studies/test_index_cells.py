"""Index problems, analyses, and methods with a problem of their own, in the harness."""

import numpy as np
import pytest

from bayes_fl import InputError, Problem
from evaluation.config import expand
from evaluation.config._config import build_config
from evaluation.methods import lookup

INDEX, NETWORK = {"d": 10, "n": 50, "link": "product"}, {"d": 10, "k": 2, "n": 50, "noise_var": 0.1}


def cells(problem, *methods):
    return [
        entry.cell for entry in expand(build_config({"problem": problem, "methods": list(methods)}))
    ]


def test_a_method_may_have_its_own_problem_and_seeds():
    found = cells(
        INDEX,
        {"name": "spectral"},
        {"name": "ridge", "Seeds": [4, 7], "Problem": {"N_over_d": [2, 3]}},
    )
    expected = [
        ("spectral", 50, 0),
        ("ridge", 20, 4),
        ("ridge", 20, 7),
        ("ridge", 30, 4),
        ("ridge", 30, 7),
    ]
    assert [(cell.method, cell.problem["n"], cell.problem["seed"]) for cell in found] == expected


@pytest.mark.parametrize(
    ("problem", "method", "message"),
    [
        (INDEX | {"readout": "power:1"}, {"name": "ridge"}, "takes no readout"),
        (INDEX | {"k": 3}, {"name": "ridge"}, "has k = 2"),
        (INDEX, {"name": "hmc"}, "Sampling needs a link that is an activation"),
        (INDEX, {"name": "width"}, "needs a network teacher"),
        (INDEX, {"name": "bayesian-student"}, "bayesian-student-blind"),
        (NETWORK, {"name": "width", "dwell": 0}, "at least 2"),
        (NETWORK, {"name": "ridge", "problem": {"nn": 3}}, "Did you mean 'n'"),
        (NETWORK, {"name": "ridge", "problem": 3}, "must be a table"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(problem, method, message):
    with pytest.raises(InputError, match=message):
        cells(problem, method)


def test_only_one_mode_of_the_student_is_told_the_readouts():
    problem = Problem(**NETWORK)
    told, blind = (lookup(f"bayesian-student{mode}").build({}, problem) for mode in ("", "-blind"))
    np.testing.assert_array_equal(told.readouts, problem.readouts)
    assert (told.noise_var, blind.readouts, blind.noise_var) == (0.1, None, None)


def test_a_link_and_a_network_replace_each_other():
    assert cells(NETWORK, {"name": "ridge", "problem": {"link": "he3"}})[0].problem["k"] == 1
    assert (
        "link"
        not in cells(INDEX, {"name": "ridge", "problem": {"k": 3, "noise_var": 1}})[0].problem
    )
