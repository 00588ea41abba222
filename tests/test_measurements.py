"""The manual's figures are the stored ones, and a cache serves only results of the same code."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPT = '''"""A title."""

def compute():
    return 1  # a comment

def measure(cache):
    return cache(compute)
'''


@pytest.fixture
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"scripts.{name}")


def test_the_pages_show_the_stored_data(scripts):
    for path, text in scripts("_pages").pages().items():
        assert path.read_text() == text, "Run python -m scripts.measure --pages."


def test_every_script_and_every_stored_result_is_on_the_page(scripts):
    names = set(scripts("measurements").NAMES)
    assert {path.stem for path in ROOT.glob("scripts/measurements/[a-z]*.py")} == names
    assert {path.stem for path in ROOT.glob("scripts/stored/*")} <= names


@pytest.mark.parametrize(
    ("limit", "verdict"), [({"at_most": 2}, "missed"), ({"at_least": 2}, "is met")]
)
def test_a_missed_target_is_shown_as_one(scripts, limit, verdict):
    assert verdict in scripts("_pages")._target(
        {"name": "x", "value": 3, "at_most": None, "at_least": None} | limit
    )


@pytest.mark.parametrize(
    ("file", "old", "new", "is_served"),
    [
        ("bayes_fl/core.py", "x = 1", "x = 2", False),
        ("script.py", "return 1", "return 2", False),
        ("bayes_fl/core.py", "x = 1", "x = 1  # one", True),
        ("script.py", "A title", "Another title", True),
        ("script.py", "return cache(compute)", "return [cache(compute)]", True),
    ],
)
def test_the_cache_serves_nothing_of_other_code(scripts, tmp_path, file, old, new, is_served):
    (tmp_path / "bayes_fl").mkdir()
    (tmp_path / "bayes_fl/core.py").write_text("x = 1")
    (tmp_path / "script.py").write_text(SCRIPT)
    calls = []

    def compute(size):
        calls.append(size)
        return len(calls)

    def in_a_new_process(size):
        scripts("provenance")._hash_of.cache_clear()
        return scripts("cache").Cache(tmp_path / "kept", tmp_path / "script.py", tmp_path)(
            compute, size
        )

    assert [in_a_new_process(size) for size in (5, 5, 6)] == [1, 1, 2]
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    assert in_a_new_process(5) == (1 if is_served else 3)


@pytest.mark.parametrize(("call", "is_outdated"), [("distil()", True), ("sample()", False)])
def test_distillation_outdates_only_a_script_that_names_it(scripts, tmp_path, call, is_outdated):
    provenance = scripts("provenance")
    (tmp_path / "evaluation/distillation").mkdir(parents=True)
    (tmp_path / "script.py").write_text(call)
    hashes = []
    for code in ("x = 1", "x = 2"):
        (tmp_path / "evaluation/distillation/core.py").write_text(code)
        provenance._hash_of.cache_clear()
        hashes.append(provenance.code_hash(tmp_path / "script.py", root=tmp_path))
    assert (hashes[0] != hashes[1]) == is_outdated


def test_no_other_numerical_code_imports_distillation(scripts):
    for folder in scripts("provenance")._NUMERICAL:
        for path in (ROOT / folder).rglob("*.py"):
            assert not re.search(r"evaluation(\.| import .*)distil", path.read_text()), path
