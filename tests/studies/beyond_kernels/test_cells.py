import pytest

from bayes_fl import InputError
from evaluation import write_report
from evaluation.config import expand
from evaluation.config._config import build_config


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


def test_a_report_of_analyses_alone(fill, figures_of, tmp_path):
    problem = {"d": 10, "n": 1, "link": "gegenbauer:0.6:0.45"}
    methods = [{"name": "population", "time": 1}]
    fill(tmp_path, seeds=1, optimum="auto", problem=problem, methods=methods)
    assert list(figures_of(tmp_path)) == ["phases"]
    assert "no algorithms' errors to rank" in write_report(tmp_path).read_text()
