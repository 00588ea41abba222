import pytest

from bayes_fl import InputError
from evaluation import run
from evaluation.config import expand
from evaluation.config._config import build_config
from evaluation.registry import registry


def test_the_kernel_needs_a_link_on_the_sphere():
    with pytest.raises(InputError, match="gegenbauer:h2:h4"):
        expand(
            build_config(
                {
                    "problem": {"d": 10, "n": 50, "link": "product"},
                    "methods": [{"name": "harmonic-ridge"}],
                }
            )
        )


def test_a_report_of_analyses_alone(tmp_path):
    problem = {"d": 10, "n": 1, "link": "gegenbauer:0.6:0.45"}
    run(
        {
            "figures": list(registry().figures),
            "problem": problem,
            "methods": [{"name": "population", "time": 1}],
        },
        tmp_path,
    )
    assert (tmp_path / "report.html").read_text().count("<img") == 1
