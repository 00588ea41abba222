"""What a notebook shows of each result."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
from bs4 import BeautifulSoup

from bayes_fl import Inference, Posterior, Problem, Tap, Width, solve_theory
from bayes_fl.verdict import Finding, Verdict

STORED = Path(__file__).parents[2] / "stored"


def shown(result):
    rows = BeautifulSoup(result._repr_html_(), "html.parser").find_all("tr")
    assert len(rows) < 16
    return {row.th.text: row.td.text for row in rows[1:]}


def made(kind, **values):
    return kind(**{one.name: None for one in fields(kind) if one.name != "verdict"} | values)


def test_the_theory_is_short_whatever_k_and_computes_nothing_more():
    theory = solve_theory(
        Problem(d=200, k=1000, n=80_000, noise_var=0.01, readout=1 / np.arange(1, 1001))
    )
    assert shown(theory)["k_c"].startswith(f"{theory.k_c} of 1000") and "n_learned" not in vars(
        theory
    )
    assert (
        shown(theory)["error"].startswith(f"{theory.error:.6g}")
        and len(theory._repr_html_()) < 2500
    )


def test_a_failed_verdict_shows_and_text_stays_text():
    posterior = Posterior.load(next(STORED.glob("v1/run/posteriors/*")))
    assert shown(replace(posterior, verdict=Verdict()))["verdict"] == "converged"
    lines = shown(
        replace(
            posterior,
            verdict=Verdict.of([Finding("ess", "ESS <b>3")], [Finding("drift", "a & b")]),
            label="<script>",
        )
    )
    assert (lines["verdict"], lines["warning"], lines["how"]) == (
        "NOT CONVERGED: ESS <b>3",
        "a & b",
        "<script>",
    )
    assert lines["error"].startswith(f"{posterior.error:.5g}")


def test_the_notebook_and_the_terminal_show_the_same_lines():
    common = {"k_c": 2, "k_c_mean": 2.2, "probabilities": np.ones(5), "seconds": 1}
    common |= {"verdict": Verdict.of([Finding("lag", "lag")]), "free_energies": np.full(5, -9)}
    tap = made(
        Tap,
        error=0.25,
        error_interval=(0.125, 0.5),
        label="teacher",
        overlaps=[1],
        evaluations=3,
        **common,
    )
    assert shown(tap)["error"] == "0.25, 90% interval 0.125 to 0.5"
    width = made(Width, k_c_interval=(1, 3), k_c_se=0.3, profiles={}, gradients=9, lag=4, **common)
    assert shown(width)["k_c"] == "2, 90% interval 1 to 3"
    assert shown(width)["verdict"] == "NOT CONVERGED: lag"
    for result in (tap, width, Inference.load(STORED / "v0.3/inference.nc")):
        printed = " ".join(result.describe().split())
        lines = {
            name: text for name, text in shown(result).items() if name not in ("verdict", "warning")
        }
        assert len(lines) > 3
        assert all(f"{name} {text}" in printed for name, text in lines.items())
