import io
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from scipy import stats

from evaluation import load_results
from evaluation.report.wording import with_error

LABELS = ["=50% & x_1", "a|b *c* _d_ <i>&amp; [e](f) `g` \\h ~~$j$~~ #{^} --k"]


@pytest.fixture(scope="module")
def out(fill, tmp_path_factory):
    methods = [
        {"name": "ridge", "label": LABELS[0], "seeds": [0, 1, 2, 3]},
        {"name": "random-features", "width": 30, "label": LABELS[1], "seeds": [4, 2, 1, 3]},
    ]
    return fill(tmp_path_factory.mktemp("run"), methods=methods)


@pytest.fixture
def cli(cli):
    """Return the command's output, or for a refusal its message."""
    return lambda *arguments, status=0: cli(*arguments, status=status)[bool(status)]


def test_means_and_the_paired_difference(out, cli):
    table = pd.read_csv(io.StringIO(cli("table", out, "--format", "csv", "--compare", "ridge")))
    errors = (
        load_results(out).query("n == 400").pivot(index="seed", columns="label", values="error")
    )
    chosen, other = table[table["n"] == 400].to_dict("records")
    assert (chosen["method"], other["method"]) == (f"'{LABELS[0]}", LABELS[1]) and np.isnan(
        chosen["difference"]
    )
    mine = errors[LABELS[1]].dropna().to_numpy()
    np.testing.assert_allclose([other["error"], other["error_sem"]], [mine.mean(), stats.sem(mine)])
    theirs, mine = errors.dropna()[LABELS].to_numpy().T
    assert other["difference"] / other["difference_sem"] == pytest.approx(
        stats.ttest_rel(mine, theirs).statistic
    )
    assert (other["pairs"], other["lower"], other["seeds"], other["optimum"]) == (
        3,
        sum(mine < theirs),
        4,
        "theory",
    )
    assert (
        json.loads(cli("table", out, "--column", "features_found", "--json"))["rows"][0][
            "features_found"
        ]
        >= 0
    )


def test_markdown_renders_the_labels_as_typed(out, cli):
    html = MarkdownIt().enable(["table", "strikethrough"]).render(cli("table", out))
    rows = [
        [cell.text for cell in row.find_all("td")]
        for row in BeautifulSoup(html, "html.parser").select("tbody tr")
    ]
    assert [row[:2] for row in rows] == [[n, label] for n in ("100", "400") for label in LABELS]


def test_latex_has_booktabs_rules_and_one_cell_for_each_column(out, cli, tmp_path):
    cli("table", out, "--format", "latex", "--compare", LABELS[1], "--out", tmp_path / "table.tex")
    text = (tmp_path / "table.tex").read_text()
    assert all(
        rule in text for rule in (r"\toprule", r"\midrule", r"\bottomrule")
    ) and not re.search(r"(?<!\\)%", text)
    assert "& ratio (theory) &" in text
    columns = len(re.findall("[pr]", re.search(r"tabular}{(.*)}", text)[1].replace("pt}", "")))
    rows = [
        line
        for line in text.splitlines()
        if line.endswith(r"\\") and not line.startswith(r"\multicolumn")
    ]
    assert [len(re.split(r"(?<!\\)&", row)) for row in rows] == [columns] * 5
    assert set(re.findall(r"multicolumn{(\d+)}", text)) == {str(columns)}


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX"
)
@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--compare", "ridge"]])
def test_latex_compiles_fits_the_page_and_prints_the_labels(out, cli, tmp_path, flags):
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs}"
    preamble += r"\begin{document}\noindent"
    (tmp_path / "a.tex").write_text(
        f"{preamble}\n{cli('table', out, '--format', 'latex', *flags)}\\end{{document}}"
    )
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, text=True)
    printed = subprocess.check_output(["pdftotext", "-raw", "a.pdf", "-"], cwd=tmp_path, text=True)
    assert "Overfull" not in log
    assert all(
        "".join(label.split()) in "".join(printed.replace("\u2018", "`").split())
        for label in LABELS
    )


def test_an_unfinished_cell_is_named_and_left_out_of_the_mean(out, cli, tmp_path):
    folder, rows = (
        shutil.copytree(out, tmp_path / "run"),
        load_results(out).query("n == 100 and method == 'ridge'"),
    )
    (folder / f"cells/{rows['key'].iloc[0]}.json").unlink()
    row = json.loads(cli("table", folder, "--json"))["rows"][0]
    assert (row["seeds"], row["remarks"], row["error"]) == (
        3,
        "1 of 4 seeds pending",
        pytest.approx(rows["error"][1:].mean()),
    )
    # Nor may a mean pass over, in silence, the seeds that have no value.
    record = json.loads((path := folder / f"cells/{rows['key'].iloc[1]}.json").read_text())
    path.write_text(json.dumps(record | {"result": record["result"] | {"first_hit": 7}}))
    assert "first_hit over only 1 of 3 seeds" in cli("table", folder, "--column", "first_hit")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "tex"], "'latex'"),
        (["--compare", "adam"], LABELS[0]),
        (["--column", "note"], "Unknown column"),
        (["--column", "first_hit"], "No finished cell"),
    ],
)
def test_refusals(out, cli, flags, message):
    assert message in cli("table", out, *flags, status=2)


@pytest.mark.parametrize(
    ("mean", "se", "text"),
    [
        (0.012345, 0.00042, "0.0123 +- 0.0004"),
        (0.012345, 0.00012, "0.01235 +- 0.00012"),
        (56312.0, 4200, "56000 +- 4000"),
        (-0.0001, 0.05, "0.00 +- 0.05"),
        (1.23456, np.nan, "1.23"),
        (0.3, 1e-17, "0.300"),
        (7.0, 0, "7"),
        (1.234e-8, 4e-10, "(1.23 +- 0.04)e-8"),
        (np.nan, np.nan, ""),
    ],
)
def test_digits(mean, se, text):
    assert with_error(mean, se).replace("\u00b1", "+-") == text
