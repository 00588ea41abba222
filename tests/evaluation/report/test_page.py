"""What report.html says, of runs whose results are invented so that the right words are known."""

import json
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
        (400, TEXT): ["3 of 3 seeds tuned to the edge of the grid"],
        (400, "tensor"): ["1 of 3 seeds pending"],
        (900, "spectral"): ["1 of 3 seeds FAILED"],
    }
    assert "1 of 3 seeds NOT CONVERGED" in optima[100, "mclmc (two-sided start)"][1]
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
        "at n = 100, seed 0." in failure.text and "the ratios use \u201chmc\u201d" in failure.text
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
    def said(code, level="warning"):
        return [item.text for item in page.select(f"#{level}-{code} li")]

    def expected(seeds, indices):
        return [
            f"\u201cmclmc\u201d at n = 400, seed {s}: doubt {s}.{i}; {TEXT}"
            for s in seeds
            for i in indices
        ]

    assert said("state_in_doubt", "note") == expected([1, 2], range(5))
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
    assert "3 of 3 seeds tuned to the edge of the grid" in cli(
        "table", out, "--format", "latex", "--compare", "tensor"
    )


def test_a_real_tuning_that_chose_an_edge_is_flagged_as_that(fill, cli, tmp_path):
    tuned = {"name": "sklearn.linear_model:Ridge", "tune": {"alpha": [1e4, 1e5, 1e6]}}
    fill(tmp_path, seeds=1, methods=[tuned], problem={"n": 100})
    assert "1 of 1 seed tuned to the edge of the grid" in cli("table", tmp_path)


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


@pytest.fixture(scope="module")
def illustrated(fill, tmp_path_factory):
    """Return a report whose figures have one panel, three panels and a table."""
    config = TROUBLED | {"figures": ["error", "specialisation", "scaling"]}
    return write_report(fill(tmp_path_factory.mktemp("run"), invent, **config))


def open_all_of(open_page, path, width, scheme="light"):
    window = open_page(path, width, scheme)
    window.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
    return window


def out_of_view(window):
    """Return the text of each value, name or flag that is hidden, cut off or beyond the edge."""
    return window.locator("tbody th, td:not(:empty), .flag").evaluate_all(
        """all => all.filter(one => {
            const box = one.getBoundingClientRect();
            const edge = document.body.getBoundingClientRect().right;
            const isCut = one.scrollWidth > one.clientWidth + 1;
            return box.width == 0 || box.left < 0 || box.right > edge || isCut;
        }).map(one => one.textContent)"""
    )


def page_width(window):
    return window.evaluate("document.documentElement.scrollWidth")


@pytest.mark.slow
@pytest.mark.parametrize(("width", "scheme"), [(375, "dark"), (768, "light"), (1280, "light")])
def test_the_main_figure_comes_first_and_all_else_is_in_view(illustrated, open_page, width, scheme):
    window = open_all_of(open_page, illustrated, width, scheme)
    assert page_width(window) <= width
    assert window.locator(".key").count() > 15 and not out_of_view(window)

    pictures = [one.bounding_box() for one in window.locator("img, .tiles svg").all()]
    pictures = [box for box in pictures if box and box["width"] > 230]
    # On a phone the figure of three panels is cut into them.
    assert len(pictures) == (5 if width == 375 else 3)
    assert all(box["x"] >= 0 and box["x"] + box["width"] <= width for box in pictures)
    bottom = pictures[0]["y"] + pictures[0]["height"]
    assert bottom < window.viewport_size["height"]
    assert bottom < window.locator("#found").bounding_box()["y"]
    assert window.locator(".status .failure").bounding_box()["y"] < pictures[0]["y"]

    paper = window.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(re.search(r"\d+", paper)[0]) < 128) == (scheme == "dark")


@pytest.mark.usefixtures("page")
def test_the_tables_fit_every_width_and_a_phone_names_the_optimums_interval(out, open_page):
    window = open_all_of(open_page, out / "report.html", 375)
    interval = window.locator("#optimum td", has_text="0.980 to 1.02").first
    assert "90% interval" in interval.evaluate("one => getComputedStyle(one, '::before').content")
    # The layout changes after 704 and after 992 pixels.
    for width in [375, 540, 704, *range(705, 951, 35), 768, 992, 993, 1280]:
        window.set_viewport_size({"width": width, "height": 900})
        assert (page_width(window), out_of_view(window)) == (width, [])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler")
@pytest.mark.parametrize("paper", ["A4", "letter"])
def test_the_printed_report_has_the_ratios_flags_and_remarks_and_each_figure_with_its_heading(
    illustrated, open_page, tmp_path, paper
):
    pdf = tmp_path / "report.pdf"
    open_page(illustrated, 1280).pdf(path=pdf, format=paper)
    printed = subprocess.check_output(["pdftotext", "-raw", pdf, "-"], text=True)
    sheets = ["".join(sheet.split()) for sheet in printed.split("\f")]
    page = BeautifulSoup(illustrated.read_text(), "html.parser")
    wanted = [
        "".join(one.text.split())
        for one in page.select(".key, .flag, .grid td:last-child, #remarks li")
    ]
    assert all("".join(sheets).count(text) >= wanted.count(text) for text in wanted if text)
    listing = subprocess.check_output(["pdfimages", "-list", pdf], text=True).splitlines()[2:]
    with_images = [sheets[int(line.split()[0]) - 1] for line in listing]
    for heading in page.select("figure h3"):
        assert any("".join(heading.text.split()) in sheet for sheet in with_images)
