"""The manual as a site: opened from a folder, with no network, in a real browser."""

import dataclasses
import importlib
import inspect
import re
import shutil
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PACKAGES = ["bayes_fl", "bayes_fl.studies", "baselines", "evaluation"]
# The harness alone calls the methods of the first two, and Adam's entry has Optax's settings.
PARTLY_PUBLIC = "Estimator", "ProblemFamily", "Optax"
BUILT_IN_TYPES = bool, int, float, str, bytes, tuple, list, dict, set, object, type(None), property
# What sticks out of the window, and each table that must be scrolled sideways.
OVERFLOWING = """() => [document.documentElement, ...document.querySelectorAll(".table-wrapper")]
    .filter(box => box.scrollWidth > box.clientWidth + 1)
    .map(box => box.innerText.slice(0, 60))"""


def build(source, target):
    pytest.importorskip("sphinx", reason="needs the extra `docs`")
    options = ["--fail-on-warning", "--quiet", "--conf-dir", ROOT / "docs"]
    command = [sys.executable, "-m", "sphinx", *options, source, target]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    built = build(ROOT / "docs", folder)
    assert built.returncode == 0, built.stderr
    yield folder
    shutil.rmtree(folder)


def pages(site):
    sources = sorted((ROOT / "docs").rglob("*.md"))
    return [site / path.relative_to(ROOT / "docs").with_suffix(".html") for path in sources]


def parsed(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


def test_broken_links_and_equations_fail_the_build(tmp_path):
    text = r"# Start" + "\n\n" + r"[A page](gone.md), [a heading](#lost) and $\unknown$."
    (tmp_path / "index.md").write_text(text)
    built = build(tmp_path, tmp_path / "site")
    assert built.returncode != 0
    assert all(name in built.stderr for name in ("gone", "lost", "unknown"))


@pytest.mark.parametrize(
    ("query", "target"),
    [
        ("bayes_fl.sample", "api/bayes_fl.html#bayes_fl.sample"),
        ("--rtol", "api/commands.html#cmdoption-bayes-fl-sample-rtol"),
        ("spinodal", "glossary.html"),
    ],
)
def test_the_search_works_from_a_folder(site, open_page, query, target):
    page = open_page(site / "index.html", 1280)
    page.locator("input.sidebar-search").fill(query)
    page.keyboard.press("Enter")
    page.locator(f'ul.search a[href="{target}"]').first.click(timeout=10_000)
    page.wait_for_url(f"**/{target}")


def test_no_page_needs_the_network(site):
    for path in [*pages(site), site / "search.html"]:
        for element in parsed(path).select("[src], link[href]"):
            assert "//" not in (element.get("src") or element["href"]), path


def test_equations_are_typeset(site, open_page):
    page = open_page(site / "methods/theory.html", 1280)
    fraction = page.locator("math[display=block] mfrac").first
    above = fraction.locator("> *").first.bounding_box()
    below = fraction.locator("> *").last.bounding_box()
    assert above["y"] + above["height"] <= below["y"]


def test_no_latex_is_left_as_text(site):
    for path in pages(site):
        article = parsed(path).article
        for code in article.select("pre, code"):
            code.decompose()
        assert not re.search(r"\$|\\[a-z]{2}", article.get_text()), path


@pytest.mark.parametrize("width", [375, 768, 1280])
def test_every_page_and_table_fits_the_window(site, open_page, width):
    page = open_page(site / "index.html", width)
    overflowing = {}
    for path in pages(site):
        page.goto(path.as_uri())
        overflowing[path.relative_to(site)] = page.evaluate(OVERFLOWING)
    assert not {path: boxes for path, boxes in overflowing.items() if boxes}


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_readers_choice(site, open_page, scheme):
    page = open_page(site / "methods/theory.html", 1280, scheme)

    def brightness(selector, part):
        style = page.locator(selector).first.evaluate(f"one => getComputedStyle(one).{part}")
        return sum(map(int, re.findall(r"\d+", style)[:3])) / 3

    ground = brightness("body", "backgroundColor")
    assert (ground < 60) == (scheme == "dark")
    for text in ("article p", "math"):
        assert abs(brightness(text, "color") - ground) > 150


@pytest.mark.parametrize("package", PACKAGES)
def test_the_api_shows_no_built_in_docstring(site, package):
    article = parsed(site / f"api/{package}.html").article
    text = " ".join(article.get_text().split())
    built_in = [kind.__doc__.split("\n")[0] for kind in BUILT_IN_TYPES if kind.__doc__]
    assert not [line for line in [*built_in, "Alias for field", "Initialize self"] if line in text]
    assert all(entry.dd.get_text().strip() for entry in article.select("dl.py"))


@pytest.mark.parametrize("package", PACKAGES)
def test_the_api_says_what_each_function_returns(site, package):
    page = parsed(site / f"api/{package}.html")
    module = importlib.import_module(package)
    for name in module.__all__:
        value = getattr(module, name)
        entry = page.find(id=f"{package}.{name}").parent
        if inspect.isfunction(value) and inspect.signature(value).return_annotation is not None:
            assert "Return type" in entry.get_text(), name


def attributes(kind):
    """The public fields, properties and methods that we wrote."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith(tuple(PACKAGES))]
    names = list(getattr(kind, "_fields", ()))
    if dataclasses.is_dataclass(kind):
        names += [field.name for field in dataclasses.fields(kind)]
    for base in ours:
        names += [
            name
            for name, member in vars(base).items()
            if inspect.isfunction(member) or isinstance(member, property | cached_property)
        ]
    return {name for name in names if not name.startswith(("_", "set_"))}


@pytest.mark.parametrize("package", PACKAGES)
def test_the_api_describes_every_public_attribute(site, package):
    page = parsed(site / f"api/{package}.html")
    module = importlib.import_module(package)
    values = [getattr(module, name) for name in module.__all__ if name not in PARTLY_PUBLIC]
    returned = [
        inspect.signature(one).return_annotation for one in values if inspect.isfunction(one)
    ]
    lacking = {}
    for kind in filter(inspect.isclass, [*values, *returned]):
        if not (names := attributes(kind)):
            continue
        entry = page.select_one(f'dl.class > dt[id$=".{kind.__name__}"]').find_next_sibling("dd")
        named = " ".join(one.get_text() for one in entry.select("strong, code, .sig-name"))
        lacking[kind.__name__] = names - set(re.findall(r"\w+", named))
    assert not {kind: names for kind, names in lacking.items() if names}
