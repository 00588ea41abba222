"""What a notebook shows of each result."""

from dataclasses import MISSING, fields, replace
from pathlib import Path

import numpy as np
from bs4 import BeautifulSoup

from bayes_fl import Inference, Posterior, Problem, Tap, Width, solve_theory

STORED = Path(__file__).parents[1] / "stored"


def shown(result):
    rows = BeautifulSoup(result._repr_html_(), "html.parser").find_all("tr")
    assert len(rows) < 10
    return {row.th.text: row.td.text for row in rows[1:]}


def made(kind, **values):
    return kind(**{one.name: None for one in fields(kind) if one.default is MISSING} | values)


def test_the_theory_is_short_whatever_k_and_computes_nothing_more():
    theory = solve_theory(Problem(d=200, k=1000, n=80_000, noise_var=0.01, readout=1 / np.arange(1, 1001)))
    assert shown(theory)["k_c"].startswith(f"{theory.k_c} of 1000") and "n_learned" not in vars(theory)
    assert shown(theory)["error"].startswith(f"{theory.total_error:.4g}") and len(theory._repr_html_()) < 1500


def test_a_failed_verdict_shows_and_text_stays_text():
    posterior = Posterior.load(next(STORED.glob("v1/run/posteriors/*")))
    assert shown(replace(posterior, reasons=()))["verdict"] == "converged"
    lines = shown(replace(posterior, reasons=("ESS <b>3",), warnings=("a & b",), label="<script>"))
    assert (lines["verdict"], lines["warning"], lines["start"]) == ("NOT CONVERGED: ESS <b>3", "a & b", "<script>")
    assert lines["error"].startswith(f"{posterior.error:.4g}, 90% interval")


def test_the_other_results():
    common = {"k_c": 2, "k_c_mean": 2.2, "probabilities": np.ones(5), "reasons": ("lag",)}
    tap = made(Tap, error=0.25, error_interval=(0.125, 0.5), label="teacher", warnings=(), **common)
    assert shown(tap)["error"] == "0.25, 90% interval 0.125 to 0.5" and shown(tap)["k_c"].startswith("2 of 5")
    width = made(Width, k_c_interval=(1, 3), k_c_se=0.3, k_lower=1, k_upper=4, **common)
    assert (shown(width)["k_c"], shown(width)["verdict"]) == ("2, 90% interval 1 to 3", "NOT CONVERGED: lag")
    run = {"sampler": "hmc", "gradients": 9, "label": "search", "warnings": (), "reasons": ()}
    inference = made(Inference, beta=1, beta_interval=(0, 2), **run)
    assert set(shown(inference)) == {"beta", "start", "verdict", "predictions"}
