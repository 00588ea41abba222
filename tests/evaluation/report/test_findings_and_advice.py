"""What a report claims, warns of and advises. Each run is invented to have one kind of trouble."""

import pytest
from bs4 import BeautifulSoup

from baselines import DivergenceError
from bayes_fl import InputError
from bayes_fl.verdict import Finding, Verdict
from evaluation import write_report
from evaluation.report.page._advice import for_failed, for_unconverged
from evaluation.store import Role, Row

CLEAR = {"tensor": [2.0, 2.1, 2.2], "ridge": [5.0, 5.2, 5.1]}
CLOSE = {"tensor": [2.0, 3.0, 4.0], "ridge": [3.0, 2.5, 4.0]}
OPTIMUM = {"error": 1.0, "error_interval": [0.9, 1.1], "converged": True, "start": "both"}
TOO_SHORT = OPTIMUM | {"converged": False, "reasons": ["short"], "failed_checks": ["too_short"]}


def doubts(*codes):
    return {"warnings": [f"about {code}" for code in codes], "warning_codes": list(codes)}


@pytest.fixture
def report(fill, tmp_path):
    """Return a function that gives a run's page, with plain quotation marks.

    `results` has an entry for a method, or for a method and an n. It is a result, or a list with
    one for each seed. A number stands for a result with that error.
    """

    def page(results, **config):
        def invent(cell):
            result = results.get((cell.method, cell.problem["n"]), results[cell.method])
            result = result[cell.problem["seed"]] if isinstance(result, list) else result
            return {"error": result} if isinstance(result, float) else result

        methods = [{"name": name} for name in results if isinstance(name, str)]
        folder = fill(tmp_path, invent, **{"methods": methods} | config)
        text = write_report(folder).read_text(encoding="utf-8")
        return BeautifulSoup(text.replace("\u201c", "'").replace("\u201d", "'"), "html.parser")

    return page


def headline(page):
    return page.select_one(".headline").text


def finding(page):
    return page.select_one("#found .finding").text


def only_alert(page):
    (alert,) = page.select("#checks .alert")
    return alert.text


def test_no_lead_is_claimed_within_the_noise(report):
    page = report(CLOSE | {("ridge", 100): [2.0, 2.5, 4.1]})
    assert "no algorithm has a clear lead" in headline(page) and "closest" not in finding(page)
    assert "At n = 100, no lead is clear" in finding(page)


def test_a_clear_lead_at_another_size_is_named(report):
    page = report(CLEAR | {("ridge", 100): [1.0, 1.11, 1.2]})
    assert "'tensor' came closest" in headline(page)
    assert "At n = 100, 'ridge' has a clear lead" in finding(page)


def test_one_seed_shows_no_lead(report):
    page = report(CLEAR, seeds=1)
    assert "no algorithm has a clear lead" in headline(page)
    assert "two or more shared seeds" in finding(page) and "lead is the same" not in finding(page)


def test_a_lead_must_be_clear_of_every_algorithm(report):
    page = report(CLEAR | {"spectral": [1.0, 1.5, 30.0]})
    assert "'tensor' has the best mean" in headline(page)
    assert "The gap from 'tensor' to 'spectral' is within the noise" in finding(page)


def test_a_method_that_diverged_is_named_and_not_to_be_retried(report):
    page = report(CLEAR | {"spectral": DivergenceError("Lower learning_rate from 9.")})
    assert "among those that finished" in headline(page)
    assert "'spectral' failed in 6 of 6 cells, at n = 100 and 400, and is not ranked" in finding(
        page
    )
    assert " ".join(page.select("#found tr")[-1].text.split()) == "spectral 3 of 3 seeds FAILED"
    alert = only_alert(page)
    assert "The ranking is affected: it lacks 'spectral'" in alert
    assert "would diverge again" in alert and "retries" not in alert


def test_a_run_whose_only_method_failed_says_so_first(report):
    assert "'ridge' failed in 6 of 6 cells" in headline(report({"ridge": ValueError("no")}))


def test_a_good_run_has_notes_and_no_warning(report):
    sampler = OPTIMUM | doubts("state_in_doubt", "standard_error", "unsettled", "tree_depth")
    page = report(CLEAR | {"mclmc": sampler}, optimum="sampled")
    assert not page.select(".warning, .failure, .status")
    assert "Nothing needs your attention" in page.select_one("#checks").text
    notes = [note.text for note in page.select("#remarks .note")]
    on_rtol = [note for note in notes if "rtol" in note]
    assert len(notes) == 4 and len(on_rtol) == 2 and all("lower rtol" in note for note in on_rtol)


@pytest.mark.parametrize(
    ("method", "n", "effect"),
    [
        ("ridge", 400, "The ranking may be affected: 'ridge' may do better"),
        ("ridge", 100, "not affected, since it uses none of these cells. The order at n = 100 may"),
        ("tensor", 400, "not affected, since better settings would only widen a lead"),
    ],
)
def test_a_warning_says_whether_the_ranking_is_affected(report, method, n, effect):
    at_the_edge = [{"error": error} | doubts("tuning_edge") for error in CLEAR[method]]
    assert effect in only_alert(report(CLEAR | {(method, n): at_the_edge}))


def test_a_doubtful_optimum_affects_a_ranking_that_the_plain_errors_do_not_share(report):
    optima = [
        OPTIMUM | {"error": error, "error_bounds": [0.01, 9]} | doubts("hard_phase")
        for error in (0.1, 1.0, 1.0)
    ]
    results = {"tensor": [1.0, 5.0, 5.0], "ridge": [2.0, 3.0, 3.0], "mclmc": optima}
    alert = only_alert(report(results, optimum="sampled"))
    assert "The ranking may be affected: the plain errors" in alert
    assert "The ratios of 6 instances divide by such a result" in alert


def test_a_sampler_with_too_small_a_budget_has_one_alert_and_one_advice(report):
    methods = [{"name": "tensor"}, {"name": "ridge"}, {"name": "mclmc", "budget": 30}]
    results = CLEAR | {"mclmc": TOO_SHORT | doubts("budget")}
    page = report(results, methods=methods, optimum="auto", problem={"activation": "relu"})
    alert = only_alert(page)
    assert "The ranking is not affected" in alert and "The theory is approximate" in alert
    assert "Raise budget. Here budget was 30." in alert
    assert 'optimum = "sampled"' not in page.text


def test_a_check_that_failed_is_not_also_called_harmless(report):
    imprecise = TOO_SHORT | {"failed_checks": ["standard_error"]} | doubts("standard_error")
    page = report({"mclmc": imprecise}, optimum="sampled", seeds=1)
    assert "Raise budget." in only_alert(page) and not page.select("#remarks .note")


def test_an_approximate_theory_that_was_asked_for_advises_sampling(report):
    page = report(CLEAR, problem={"activation": "relu"})
    assert 'Set optimum = "sampled"' in only_alert(page)
    assert "3 of 3 seeds divided by an approximate theory" in finding(page)


def row_with(**fields):
    problem = {"d": 8, "k": 3, "n": 100, "noise_var": 0.1, "seed": 0, "family": "f"}
    cell = {"method": "m", "label": "m", "status": "ok", "settings": "{}", "key": "k"}
    return Row(**problem | cell | {"role": Role.SAMPLED} | fields)


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (InputError("No setting in it could be fitted. The last gave DivergenceError"), "diverge"),
        (MemoryError(), "fewer `--jobs`"),
        (ChildProcessError("The worker process died twice"), "fewer `--jobs`"),
        (InputError("It needs about 9 GB of memory, and this has 2 GB."), "the problem smaller"),
        (ConnectionResetError("lost"), "Running again retries"),
        (TypeError("no OSError: at all"), "most likely fail again"),
    ],
)
def test_the_advice_for_a_failure_fits_its_error(error, advice):
    assert advice in for_failed([row_with(message=f"{type(error).__name__}: {error}")])


@pytest.mark.parametrize(
    ("culprit", "advice"), [("random_start", "leave `start`"), ("fixed_step", "`step_size`")]
)
def test_a_larger_budget_is_not_advised_where_a_setting_is_to_blame(culprit, advice):
    verdict = Verdict.of([Finding("rhat", "large")], [Finding(culprit, "to blame")])
    given = for_unconverged([row_with(verdict=verdict)])
    assert advice in given and "budget" not in given


def test_a_default_budget_is_given_by_what_was_spent():
    row = row_with(verdict=Verdict.of([Finding("drift", "rising")]), gradients=20_008)
    assert for_unconverged([row]) == "Raise `budget`. Here a cell spent up to 20,008 gradients."


def test_sampling_is_not_advised_where_it_has_been_done():
    declined = {"role": Role.TAP, "verdict": Verdict.of([Finding("tap_tails", "heavy")])}
    assert "Sample the posterior" in for_unconverged([row_with(**declined)])
    assert "ratios are sound" in for_unconverged([row_with(**declined, reference_kind="sampled")])
