"""What report.html says, of runs whose results are invented so that the right words are known."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup

from evaluation import load_results, write_report
from evaluation.store import Store
from evaluation.sweep import make_plan

STORED = Path(__file__).parents[2] / "stored"
TEXT = '</pre><b id="mine">`x` & {{ 1 }} \\ "'
METHODS = [
    {"name": "mclmc", "label": "mclmc", "budget": 500},
    {"name": "hmc", "problem": {"n": 100}},
    {"name": "ridge", "label": TEXT},
    {"name": "tensor"},
    {"name": "spectral"},
]
TROUBLED = {
    "title": TEXT,
    "description": TEXT,
    "optimum": "auto",
    "methods": METHODS,
    "problem": {"n": [100, 400, 900]},
}


def invent(cell):
    """The optimum is 1. At n = 900 `spectral` has the best mean, as it failed on the hard seed."""
    n, seed = cell.problem["n"], cell.problem["seed"]
    if cell.method == "ridge":
        edge = {
            "tuned": '{"alpha": 1}',
            "warnings": ["the tuned alpha, 1, is the largest value tried"],
            "warning_codes": ["tuning_edge"],
        }
        return {"error": 57.0 + seed} | (edge if n == 400 else {})
    if cell.method == "tensor":
        return None if (n, seed) == (400, 2) else {"error": [2.0, 2.2, 9.0][seed]}
    if cell.method == "spectral":
        return RuntimeError(TEXT) if (n, seed) == (900, 2) else {"error": [3.0, 3.21, 10.0][seed]}
    error = 1.2 if (cell.method, seed) == ("hmc", 1) else 1.0
    result = {
        "error": error,
        "error_interval": [error - 0.02, error + 0.02],
        "converged": True,
        "mixed": False,
    }
    result |= {"start": "both" if cell.method == "mclmc" else "tap"}
    if (cell.method, n, seed) == ("mclmc", 100, 0):
        result |= {
            "converged": False,
            "reasons": ["bulk ESS is 7.0, under 20"],
            "failed_checks": ["ess"],
        }
    if (cell.method, n) == ("mclmc", 400):
        result |= {"warnings": [f"doubt {seed}.{i}; {TEXT}" for i in range(6)]}
        result |= {"warning_codes": ["state_in_doubt"] * 5 + ["from_the_future"]} if seed else {}
    return result


def page_of(folder):
    return BeautifulSoup(write_report(folder).read_text(), "html.parser")


@pytest.fixture(scope="module")
def out(fill, tmp_path_factory):
    return fill(tmp_path_factory.mktemp("run"), invent, **TROUBLED)


@pytest.fixture(scope="module")
def page(out):
    return page_of(out)


@pytest.fixture
def cli(cli):
    """Return the command's output, or for a refusal its message."""
    return lambda *arguments, status=0: cli(*arguments, status=status)[bool(status)]


def lines(section):
    """The key number and the flags of each line, by its block's n and its name."""
    return {
        (int(re.search(r"n = (\d+)", block.th.text)[1]), row.th.text): (
            row.td.text,
            [flag.text for flag in row.select(".flag")],
        )
        for block in section.select(".sheet tbody")
        for row in block.select("tr:not(.heading)")
    }


def alert(page, words):
    (found,) = (
        one for one in page.select("#checks .alert") if words in one.select_one(".title").text
    )
    return found


def test_only_algorithms_are_ranked_at_one_n_and_on_the_seeds_that_they_share(page):
    found = page.select_one("#found")
    assert (
        "At n = 900, \u201ctensor\u201d came closest to the optimum, with 2.10 \u00b1 0.10 times"
        in found.text
    )
    assert list(lines(found)) == [(900, "tensor"), (900, "spectral"), (900, TEXT)]
    assert (
        "1.005 \u00b1 0.005, is significant" in found.text
        and "the 2 seeds that they share" in found.text
    )


def test_a_gap_within_the_scatter_is_not_called_real(fill, tmp_path):
    errors = {"ridge": [2.0, 3.0, 4.0], "tensor": [3.0, 2.5, 4.0]}
    fill(
        tmp_path,
        lambda cell: {"error": errors[cell.method][cell.problem["seed"]]},
        methods=[*map(named, errors)],
    )
    assert "could be chance" in page_of(tmp_path).select_one("#found").text


def named(name):
    return {"name": name}


def test_a_flag_stands_only_on_the_numbers_that_it_affects(page):
    algorithms, optima = lines(page.select_one("#algorithms")), lines(page.select_one("#optimum"))
    assert {line: flags for line, (_, flags) in algorithms.items() if flags} == {
        (400, TEXT): ["3 tuned to the edge of the grid"],
        (400, "tensor"): ["1 pending"],
        (900, "spectral"): ["1 FAILED"],
    }
    assert "1 NOT CONVERGED" in optima[100, "mclmc (two-sided start)"][1]
    assert optima[900, "mclmc (two-sided start)"] == (
        "1",
        ["used for 3 seeds"],
    )  # although it has not `mixed`


def test_a_failed_check_says_what_it_affects_and_what_to_change(page):
    failure, warning = (
        alert(page, "Not converged: mclmc, in 1 of 9 cells"),
        alert(page, "Tuning chose the edge"),
    )
    assert (
        "At n = 100, seed 0." in failure.text and "the ratios use \u201chmc\u201d" in failure.text
    )
    assert "Raise budget. Here budget was 500." in failure.text
    assert "failure" in failure["class"] and "warning" in warning["class"]
    assert "\u201ctensor\u201d at n = 400, seed 2" in alert(page, "partial").text


def test_two_optima_that_disagree_are_named_with_the_one_that_was_used(page, out):
    text = alert(page, "do not overlap").text
    assert (
        "n = 100, seed 1" in text
        and "hmc gives 1.2 (1.18 to 1.22)" in text
        and "the ratios use mclmc" in text
    )
    table = load_results(out)
    noted = table[table["note"].str.contains("disagree", na=False)]
    assert set(zip(noted["n"], noted["seed"], strict=True)) == {(100, 1)} and len(noted) == 5


def test_every_remark_is_under_its_code_with_its_instance(page):
    def said(code):
        return [item.text for item in page.select(f"#warning-{code} li")]

    def expected(seeds, indices):
        return [
            f"\u201cmclmc\u201d at n = 400, seed {s}: doubt {s}.{i}; {TEXT}"
            for s in seeds
            for i in indices
        ]

    assert said("state_in_doubt") == expected([1, 2], range(5))
    assert said("from_the_future") == expected([1, 2], [5]) and said("") == expected([0], range(6))


def test_users_text_stays_text(page, out, cli):
    assert not page.select("#mine, script") and page.title.text == page.h1.text == TEXT
    assert f"RuntimeError: {TEXT}" in alert(page, "Failed: spectral").text
    assert page.select_one("#config").text == (out / "reproduce.toml").read_text()
    assert (out / "tables/results.tex").read_text() == cli("table", out, "--format", "latex")


def test_the_table_for_a_paper_says_where_tuning_chose_an_edge(out, cli):
    rows = json.loads(cli("table", out, "--json"))["rows"]
    assert [(row["n"], row["method"]) for row in rows if "edge of the grid" in row["remarks"]] == [
        (400, TEXT)
    ]
    assert "3 tuned to the edge of the grid" in cli(
        "table", out, "--format", "latex", "--compare", "tensor"
    )


def test_a_real_tuning_that_chose_an_edge_is_flagged_as_that(fill, cli, tmp_path):
    tuned = {"name": "sklearn.linear_model:Ridge", "tune": {"alpha": [1e4, 1e5, 1e6]}}
    fill(tmp_path, seeds=1, methods=[tuned], problem={"n": 100})
    assert "1 tuned to the edge of the grid" in cli("table", tmp_path)


def test_a_run_that_has_only_begun(fill, tmp_path):
    page = page_of(fill(tmp_path, lambda cell: None, figures=["error"]))
    assert "No cell has a result yet" in page.text and "6 cells pending" in page.text
    assert all((tmp_path / link["href"]).is_file() for link in page.select("a:not([href^='#'])"))


def assert_reproduces(folder, scratch):
    """From the page alone, in another folder."""
    page, config = page_of(folder), scratch / "elsewhere/reproduce.toml"
    config.parent.mkdir()
    config.write_text(page.select_one("#config").text)
    assert page.select_one("#command").text.startswith(f"bayes-fl run {config.name} --out ")
    entries = make_plan(config, Store(scratch / "again"), None, 1, None, None).entries
    cells = {(entry.label, entry.cell.key) for entry in entries if not entry.cell.for_optimum}
    assert cells == {(row["label"], row["key"]) for row in Store(folder).manifest()["rows"]}


PERCEPTRON = "sklearn.neural_network:MLPRegressor"


@pytest.mark.parametrize(
    "config",
    [
        TROUBLED,
        {
            "methods": [
                {
                    "name": "adam",
                    "width": ["k_c", 2],
                    "tune": {"learning_rate": [0.1, 1]},
                    "seeds": [7],
                }
            ]
        },
        {"problem": {"n": np.array([50, 60]), "d": np.int64(9)}},
        {"problem": {"n": range(50, 52), "readout": [3, 2, 1]}},
        {"methods": [{"name": PERCEPTRON, "hidden_layer_sizes": (4, 5)}]},
        {"problem": {"readout": "file:readouts.txt", "inputs": "file:rows.npy"}},
    ],
)
def test_the_reports_config_gives_the_same_cells(fill, tmp_path, monkeypatch, config):
    monkeypatch.chdir(tmp_path)
    Path("readouts.txt").write_text("3\n2\n1\n")
    np.save("rows.npy", np.random.default_rng(0).normal(size=(600, 8)))
    assert_reproduces(fill(tmp_path / "run", lambda cell: None, **config), tmp_path)


@pytest.mark.parametrize("name", ["v1-guided/run", "v0.2/merged"])
def test_so_does_that_of_a_folder_whose_samplers_had_another_default_start(tmp_path, name):
    folder = shutil.copytree(STORED / name, tmp_path / "run")
    manifest = Store(folder).manifest()
    Store(folder).write_manifest(manifest | {"config": manifest["config"] | {"figures": []}})
    assert_reproduces(folder, tmp_path)


def test_a_setting_that_toml_cannot_hold_gives_no_config_of_other_cells(fill, tmp_path):
    page = page_of(
        fill(tmp_path, lambda cell: None, methods=[{"name": PERCEPTRON, "random_state": None}])
    )
    assert (
        "TOML cannot hold" in page.text
        and PERCEPTRON in page.text
        and not (tmp_path / "reproduce.toml").exists()
    )


CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
# Chromium's window has a least width, but a frame has none.
MEASURING = """<iframe width="{width}" height="800" frameborder="0" srcdoc="{page}">
</iframe><pre></pre><script>
onload = () => {{
  const page = frames[0].document;
  const box = (one) => one.getBoundingClientRect();
  const boxes = (query) =>
    [...page.querySelectorAll(query)].map(box).map((one) => [one.left, one.right]);
  document.querySelector("pre").textContent = JSON.stringify({{
    width: page.documentElement.scrollWidth,
    key: boxes("#found .key, #algorithms .key, #optimum .key, .flag"),
    figures: boxes("figure img, .tiles svg").filter(([left, right]) => right > left),
    paper: frames[0].getComputedStyle(page.body).backgroundColor,
  }});
}};
</script>"""


def browse(tmp_path, content, *flags):
    (tmp_path / "alone.html").write_text(content)
    quiet = "--no-first-run --disable-background-networking --disable-component-update"
    quiet += " --disable-sync --disable-quic"
    command = [
        CHROMIUM,
        "--headless",
        "--disable-gpu",
        *quiet.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    url = (tmp_path / "alone.html").as_uri()
    return subprocess.run(
        [*command, *flags, url], capture_output=True, text=True, check=True, timeout=300
    ).stdout


@pytest.fixture(scope="module")
def illustrated(fill, tmp_path_factory):
    config = TROUBLED | {"figures": ["error", "ratio", "specialisation"]}
    return write_report(fill(tmp_path_factory.mktemp("run"), invent, **config)).read_text()


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize(("width", "is_dark"), [(375, True), (1280, False)])
def test_the_ratios_flags_and_figures_are_in_view(illustrated, tmp_path, width, is_dark):
    content = '<meta charset="utf-8">' + MEASURING.format(
        width=width, page=html.escape(illustrated)
    )
    scheme = f"--blink-settings=preferredColorScheme={0 if is_dark else 1}"
    found = json.loads(
        BeautifulSoup(browse(tmp_path, content, "--dump-dom", scheme), "html.parser").pre.text
    )
    assert found["width"] <= width and len(found["key"]) > 25
    assert all(0 <= left < right <= width for left, right in found["key"] + found["figures"])
    # On a phone the figure of three panels is cut into them.
    assert sum(right - left > 230 for left, right in found["figures"]) == (5 if width == 375 else 3)
    assert (int(re.search(r"\d+", found["paper"])[0]) < 128) == is_dark


@pytest.mark.slow
@pytest.mark.skipif(
    not (CHROMIUM and shutil.which("pdftotext")), reason="needs Chromium and Poppler"
)
@pytest.mark.parametrize("paper", ["A4", "letter"])
def test_the_printed_report_has_the_ratios_flags_and_remarks_and_each_figure_with_its_heading(
    illustrated, tmp_path, paper
):
    pdf = tmp_path / "report.pdf"
    browse(
        tmp_path, f"{illustrated}<style>@page {{ size: {paper} }}</style>", f"--print-to-pdf={pdf}"
    )
    printed = subprocess.check_output(["pdftotext", "-raw", pdf, "-"], text=True)
    sheets = ["".join(sheet.split()) for sheet in printed.split("\f")]
    page = BeautifulSoup(illustrated, "html.parser")
    wanted = [
        "".join(one.text.split())
        for one in page.select(".key, .flag, .grid td:last-child, #remarks li")
    ]
    assert all("".join(sheets).count(text) >= wanted.count(text) for text in wanted if text)
    listing = subprocess.check_output(["pdfimages", "-list", pdf], text=True).splitlines()[2:]
    with_images = [sheets[int(line.split()[0]) - 1] for line in listing]
    for heading in page.select("figure h3"):
        assert any("".join(heading.text.split()) in sheet for sheet in with_images)
