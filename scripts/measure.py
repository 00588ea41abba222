"""Make and store the measurements that are missing or outdated, and write their pages.

A measurement that is stopped goes on from where it was. Those of speed need the machine to
themselves.
"""

import argparse
import importlib
from pathlib import Path

from scripts._pages import pages
from scripts._stored import status, store
from scripts.cache import Cache
from scripts.measurements import NAMES, ONLY_BY_NAME
from scripts.provenance import ROOT, script_of


def measure(name: str, folder: Path) -> None:
    cache = Cache(folder, script_of(name))
    figures = importlib.import_module(f"scripts.measurements.{name}").measure(cache)
    store(name, figures, cache.seconds)


def write_pages() -> None:
    for path, text in pages().items():
        path.write_text(text, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="measure these, even if they are current"
    )
    parser.add_argument(
        "--list", action="store_true", help="say which are current, and measure nothing"
    )
    parser.add_argument("--pages", action="store_true", help="only write the pages")
    parser.add_argument(
        "--cache", type=Path, default=ROOT / "results/measurements", help="keeps the finished runs"
    )
    given = parser.parse_args()
    if unknown := set(given.names) - set(NAMES):
        parser.error(f"There is no measurement {unknown.pop()!r}. Choose from {', '.join(NAMES)}.")
    if given.list:
        print("\n".join(f"{name:20}{status(name)}" for name in NAMES))
        return
    outdated = [name for name in NAMES if status(name) != "current" and name not in ONLY_BY_NAME]
    due = [] if given.pages else given.names or outdated
    for name in due:
        print(f"Measuring {name}.", flush=True)
        measure(name, given.cache)
        write_pages()
    write_pages()


if __name__ == "__main__":
    main()
