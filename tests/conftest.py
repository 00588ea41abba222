import multiprocessing
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=300, database=None
)
settings.load_profile("seeded")

# All processes of the tests share their compiled code, and so do later runs.
_COMPILED = Path(__file__).parents[1] / "build/compiled-tests"
os.environ |= {
    "JAX_COMPILATION_CACHE_DIR": str(_COMPILED),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.03",
}

# BlackJAX is not among them. Its import starts JAX's threads, after which a forked process hangs.
_PRELOADED = ["jax.numpy", "optax", "pandas", "scipy.stats", "sklearn.linear_model", "xarray"]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Import ArviZ before the workers do: its first import of a day writes a file, and two at once
    can fail.
    """
    import arviz  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def one_thread_in_each_worker():
    """Workers that each take every core for matrix products slow one another many times over."""
    with threadpool_limits(1 if "PYTEST_XDIST_WORKER" in os.environ else None):
        yield


def _make_room_for_compiled_code():
    """Compiled functions keep their memory maps, and JAX crashes at Linux's limit of 65,530."""
    maps = Path("/proc/self/maps")
    if maps.exists() and len(maps.read_bytes().splitlines()) > 35_000:
        sys.modules["jax"].clear_caches()


@pytest.fixture(scope="module", autouse=True)
def room_for_each_module():
    _make_room_for_compiled_code()


@pytest.fixture(autouse=True)
def room_for_each_slow_test(request):
    if request.node.get_closest_marker("slow"):
        _make_room_for_compiled_code()


@pytest.fixture(scope="session", autouse=True)
def workers_that_start_at_once():
    """A sweep's workers are forked from one process that has imported the libraries, and has run
    nothing.

    A new process would spend most of a small sweep on imports. The installed command still spawns
    its own.
    """
    from evaluation.sweep import _workers

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_workers, "multiprocessing", SimpleNamespace(get_context=lambda _: context))
        yield


@pytest.fixture(scope="session", autouse=True)
def allowance_for_mixing():
    """`sample` stops as in a sweep, since up to a minute more for each run would take hours.

    It yields the usual allowance, with which test_lengthening.py tests the default.
    """
    from bayes_fl.posterior import _lengthening

    usual = _lengthening._ALLOWANCE
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_lengthening, "_ALLOWANCE", 0)
        yield usual


@pytest.fixture(scope="session")
def executable():
    return str(Path(sys.executable).with_name("bayes-fl"))


@pytest.fixture(scope="session")
def command(executable):
    """Run the installed `bayes-fl` in a process of its own."""

    def run(*arguments, cwd=None, status=0, **environment):
        done = subprocess.run(
            [executable, *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=cwd,
            env=os.environ | environment,
            timeout=600,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def browser():
    """The machine's own Chromium, driven by Playwright."""
    from playwright.sync_api import sync_playwright

    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    path = next(found, None)
    if path is None:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser):
    """Return a function that opens a file in a window of some width, with no network."""
    contexts = []

    def open_file(path, width, scheme="light"):
        window = {"width": width, "height": 900}
        contexts.append(browser.new_context(viewport=window, color_scheme=scheme, offline=True))
        page = contexts[-1].new_page()
        page.goto(Path(path).resolve().as_uri())
        return page

    yield open_file
    for context in contexts:
        context.close()


@pytest.fixture
def compilations():
    """A list that gains an item whenever JAX compiles."""
    from evaluation.sweep._compute import _compile_times

    with _compile_times() as times:
        yield times


@pytest.fixture(scope="session")
def fill():
    """Return a function that fills a run's folder in this process, and writes no report.

    Given `invent`, it computes nothing. That returns a cell's result, or an exception, or None to
    leave the cell pending. The theory's curves take most of a small run's time, so they are solved
    once for each set of problems, and for an invented run only if it names `figures`.
    """
    from evaluation.store import Outcome, Store
    from evaluation.sweep import make_plan
    from evaluation.sweep._compute import compute, failure
    from evaluation.sweep._manifest import build_manifest

    with_curves = {}

    def run(folder, invent=None, **config):
        usual = {"seeds": 3, "figures": [], "optimum": "theory", "methods": [{"name": "ridge"}]}
        config = usual | config
        if "link" not in config.setdefault("problem", {}):
            problem = {"d": 8, "k": 3, "n": [100, 400], "noise_var": 0.05}
            config["problem"] = problem | config["problem"]
        store = Store(folder)
        plan = make_plan(config, store, None, 1, None, None)
        manifest = build_manifest(plan.config.model_dump(), plan.entries, curves=False)
        if invent is None or config["figures"]:
            problems = repr(manifest["theory"])
            if problems not in with_curves:
                with_curves[problems] = build_manifest({}, plan.entries)["theory"]
            manifest["theory"] = with_curves[problems]
        store.write_manifest(manifest)
        for cell in plan.missing:
            result = invent and invent(cell)
            if invent is None:
                store.save(cell, compute(cell))
            elif isinstance(result, Exception):
                store.save(cell, failure(cell, result))
            elif result is not None:
                record = {"cell": vars(cell), "status": "ok", "result": {"error_se": 0.0} | result}
                store.save(cell, Outcome(record))
        return folder

    return run


@pytest.fixture(scope="session")
def figures_of():
    """Return a function that draws every figure that a folder has anything for, and saves none."""
    from evaluation.registry import registry
    from evaluation.report.drawing import Layout, Results, draw
    from evaluation.store import open_results

    def draw_all(folder):
        results = Results(*open_results(folder))
        drawings = {
            name: draw(name, results, Layout(), legend=False) for name in registry().figures
        }
        return {name: drawing for name, drawing in drawings.items() if drawing}

    return draw_all


def pytest_runtest_setup(item):
    for mark in item.iter_markers("study"):
        if not (Path(__file__).parent / "studies" / mark.args[0]).exists():
            pytest.skip(f"the study {mark.args[0]} has been removed")
